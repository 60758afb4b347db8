package mcptool

import (
	"context"
	"encoding/json"
	"errors"
	"os/exec"
	"sync"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/toolgate/toolgate"
)

// A link is one connection to a server. It stands between the SDK and its transport to keep each
// result as it arrived, since the SDK decodes numbers as float64, and to know what was sent.
type link struct {
	mcp.Connection
	transport mcp.Transport
	session   *mcp.ClientSession
	cmd       *exec.Cmd // nil over HTTP, as is stderr
	stderr    *tail
	stop      sync.Once

	lost    atomic.Bool
	version atomic.Pointer[string] // of the protocol, once agreed
	waiting sync.Map               // jsonrpc.ID to *exchange
}

// An exchange is a request in progress.
type exchange struct {
	mu     sync.Mutex
	id     jsonrpc.ID
	method string
	outcome
}

// An outcome is what became of a request.
type outcome struct {
	sent     bool // the server may have received it
	result   json.RawMessage
	declined *jsonrpc.Error // the server's own error
	status   int            // of an HTTP response that was no success
	failure  error          // of the HTTP request
}

type exchangeKey struct{}

func dial(ctx context.Context, server Server) (*link, error) {
	l := &link{}
	if server.URL != "" {
		l.transport = l.overHTTP(server)
	} else {
		l.transport = l.overStdio(server)
	}
	// With no capabilities, a server can ask nothing of the model, the user or the file system.
	client := mcp.NewClient(&mcp.Implementation{Name: "toolgate", Version: "1"}, &mcp.ClientOptions{Capabilities: &mcp.ClientCapabilities{}})
	x, err := l.exchange(ctx, func(ctx context.Context) (err error) {
		l.session, err = client.Connect(ctx, l, nil)
		return err
	})
	if err != nil {
		l.close() // first, so that all it wrote has been read
		return nil, l.explain(x, err)
	}
	l.version.Store(&l.session.InitializeResult().ProtocolVersion)
	return l, nil
}

// exchange follows the last request that ask makes.
func (l *link) exchange(ctx context.Context, ask func(context.Context) error) (outcome, error) {
	x := &exchange{}
	err := ask(context.WithValue(ctx, exchangeKey{}, x))
	x.mu.Lock()
	defer x.mu.Unlock()
	l.waiting.Delete(x.id)
	return x.outcome, err // a copy, which a late answer cannot change
}

// explain returns the error for a request that has no result, marked with what it may have done.
func (l *link) explain(x outcome, err error) error {
	switch {
	case x.failure != nil:
		return x.failure
	case x.declined != nil:
		return declined(x.declined)
	case l.lost.Load() && l.stderr != nil && l.Connection != nil:
		l.Close()
		err = l.stderr.explain(err)
	}
	if x.sent {
		return toolgate.OutcomeUnknown(err)
	}
	return toolgate.NoEffect(err)
}

func (l *link) close() {
	if l.Connection != nil {
		l.Close() // the session alone would wait for its calls
	}
	if l.session != nil {
		l.session.Close()
	}
}

// Connect makes the link its own [mcp.Transport].
func (l *link) Connect(ctx context.Context) (_ mcp.Connection, err error) {
	l.Connection, err = l.transport.Connect(ctx)
	return l, err
}

// Close also ends what the server leaves behind, such as the real server under a launcher.
func (l *link) Close() error {
	err := l.Connection.Close()
	if l.cmd != nil {
		l.stop.Do(func() { l.cmd.Cancel() })
	}
	return err
}

func (l *link) Write(ctx context.Context, message jsonrpc.Message) error {
	x, _ := ctx.Value(exchangeKey{}).(*exchange)
	request, _ := message.(*jsonrpc.Request)
	if x == nil || request == nil || !request.IsCall() {
		return l.Connection.Write(context.WithValue(ctx, exchangeKey{}, nil), message)
	}
	x.mu.Lock()
	x.id, x.method, x.declined, x.status, x.failure = request.ID, request.Method, nil, 0, nil
	x.mu.Unlock()
	l.waiting.Store(request.ID, x)
	if l.stderr == nil {
		return l.Connection.Write(ctx, message)
	}
	written := make(chan error, 1) // a pipe that nobody reads would block for ever
	go func() { written <- l.Connection.Write(context.WithoutCancel(ctx), message) }()
	var err error
	select {
	case err = <-written:
		if err != nil {
			l.lost.Store(true)
			return err
		}
	case <-ctx.Done():
		err = ctx.Err()
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	x.sent = true
	return err
}

func (l *link) Read(ctx context.Context) (jsonrpc.Message, error) {
	message, err := l.Connection.Read(ctx)
	if err != nil {
		l.lost.Store(true)
		return nil, err
	}
	if response, ok := message.(*jsonrpc.Response); ok {
		if x, ok := l.waiting.LoadAndDelete(response.ID); ok {
			l.receive(x.(*exchange), response)
		}
	}
	return message, nil
}

func (l *link) receive(x *exchange, response *jsonrpc.Response) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if response.Error != nil {
		x.declined, _ = errors.AsType[*jsonrpc.Error](response.Error)
		return
	}
	x.result = response.Result
	switch x.method {
	case "initialize":
		l.version.Store(new(gjson.GetBytes(x.result, "protocolVersion").Str))
	case "tools/call": // spare the SDK a decoding that nobody reads, and a second round that nobody asked for
		response.Result = json.RawMessage(`{"content":[]}`)
	}
}
