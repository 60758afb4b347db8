package mcptool

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/guard"
)

// The SDK makes the handshake and frames the messages, but it hides two things that the gate needs:
// the exact bytes of a result, since it decodes numbers as float64, and whether a failed request
// reached the server. So a connection stands between the SDK's session and its transport.
//
// To make a request, the caller hands an exchange to connection.do, which passes it down through the
// SDK in the ctx. Write notes the request's id in it, the HTTP transport notes how the POST ended,
// and Read stores the response. The caller then reads the outcome, and ignores what the SDK decoded.

// statelessVersion is the first version of the protocol that has no sessions.
const statelessVersion = "2026-07-28"

// A connection is one session with a server. Once it is lost, the [Client] makes another.
type connection struct {
	mcp.Connection
	transport mcp.Transport
	session   *mcp.ClientSession
	program   *program // nil over HTTP

	lost    atomic.Bool
	version atomic.Pointer[string] // of the protocol, once agreed
	waiting sync.Map               // jsonrpc.ID to *exchange
}

// An exchange is a request in progress.
type exchange struct {
	// These add to the request what the SDK would leave out.
	emptyCursor bool              // send the cursor "", which the SDK takes for no cursor
	headers     map[string]string // for the HTTP request

	mu     sync.Mutex
	id     jsonrpc.ID
	method string
	outcome
}

// An outcome is what became of a request.
type outcome struct {
	sent           bool // the server may have received it
	result         json.RawMessage
	serverError    *jsonrpc.Error
	httpError      error // the HTTP request failed, or its status was no success
	sessionExpired bool  // the server did not read it, having forgotten the session
}

type exchangeKey struct{}

func dial(ctx context.Context, server Server) (*connection, error) {
	c := &connection{}
	if server.URL != "" {
		c.transport = c.overHTTP(server)
	} else {
		c.program = newProgram(server)
		c.transport = c.program
	}
	// With no capabilities, a server can ask nothing of the model, the user or the file system.
	client := mcp.NewClient(&mcp.Implementation{Name: "toolgate", Version: "1"}, &mcp.ClientOptions{Capabilities: &mcp.ClientCapabilities{}})
	handshake, err := c.do(ctx, &exchange{}, func(ctx context.Context) (err error) {
		c.session, err = client.Connect(ctx, c, nil)
		return err
	})
	if err != nil {
		c.end() // first, so that all that the server wrote has been read
		return nil, c.explain(handshake, err)
	}
	c.version.Store(&c.session.InitializeResult().ProtocolVersion)
	return c, nil
}

// do calls ask, and returns the outcome of the last request that ask made.
func (c *connection) do(ctx context.Context, x *exchange, ask func(context.Context) error) (outcome, error) {
	err := ask(context.WithValue(ctx, exchangeKey{}, x))
	x.mu.Lock()
	defer x.mu.Unlock()
	c.waiting.Delete(x.id)
	return x.outcome, err // a copy, which a late answer cannot change
}

// stateless reports whether the agreed protocol is one without sessions.
func (c *connection) stateless() bool {
	version := c.version.Load()
	return version != nil && *version >= statelessVersion
}

// explain returns the error for a request that has no result, marked with what it may have done.
func (c *connection) explain(o outcome, err error) error {
	switch {
	case o.httpError != nil:
		return o.httpError
	case o.serverError != nil && rejected(o.serverError):
		return guard.Permanent(errors.New(describe(o.serverError)))
	case o.serverError != nil: // the server's own crash or timeout, at an unknown point
		return toolgate.OutcomeUnknown(errors.New(describe(o.serverError)))
	case c.lost.Load() && c.program != nil && c.Connection != nil:
		c.Close()
		err = c.program.output.explain(err)
	}
	if o.sent {
		return toolgate.OutcomeUnknown(err)
	}
	return toolgate.NoEffect(err)
}

// rejected reports whether an error says that the request itself was at fault.
func rejected(e *jsonrpc.Error) bool {
	switch e.Code {
	case jsonrpc.CodeParseError, jsonrpc.CodeInvalidRequest, jsonrpc.CodeMethodNotFound, jsonrpc.CodeInvalidParams,
		mcp.CodeHeaderMismatch, mcp.CodeMissingRequiredClientCapabilities, mcp.CodeUnsupportedProtocolVersion:
		return true
	}
	return false
}

func describe(e *jsonrpc.Error) string { return fmt.Sprintf("%s (error %d)", e.Message, e.Code) }

// end closes the connection without waiting for its calls.
func (c *connection) end() {
	if c.Connection != nil {
		c.Close()
	}
	if c.session != nil {
		c.session.Close()
	}
}

// Connect makes the connection its own [mcp.Transport].
func (c *connection) Connect(ctx context.Context) (_ mcp.Connection, err error) {
	c.Connection, err = c.transport.Connect(ctx)
	return c, err
}

func (c *connection) Write(ctx context.Context, message jsonrpc.Message) error {
	x, _ := ctx.Value(exchangeKey{}).(*exchange)
	request, _ := message.(*jsonrpc.Request)
	if x == nil || request == nil || !request.IsCall() {
		return c.Connection.Write(context.WithValue(ctx, exchangeKey{}, nil), message)
	}
	if x.emptyCursor {
		params, err := sjson.SetBytes(request.Params, "cursor", "")
		if err != nil {
			return err
		}
		request.Params = params
	}
	x.mu.Lock()
	x.id, x.method, x.outcome = request.ID, request.Method, outcome{sent: x.sent}
	x.mu.Unlock()
	c.waiting.Store(request.ID, x)
	if c.program == nil {
		return c.Connection.Write(ctx, message)
	}
	return c.writeToProgram(ctx, x, message)
}

// writeToProgram gives up when ctx ends, since a pipe that nobody reads would block for ever.
func (c *connection) writeToProgram(ctx context.Context, x *exchange, message jsonrpc.Message) error {
	written := make(chan error, 1)
	go func() { written <- c.Connection.Write(context.WithoutCancel(ctx), message) }()
	var err error
	select {
	case err = <-written:
		if err != nil {
			c.lost.Store(true)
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

func (c *connection) Read(ctx context.Context) (jsonrpc.Message, error) {
	message, err := c.Connection.Read(ctx)
	if err != nil {
		c.lost.Store(true)
		return nil, err
	}
	if response, ok := message.(*jsonrpc.Response); ok {
		x, awaited := c.waiting.LoadAndDelete(response.ID)
		if awaited {
			c.receive(x.(*exchange), response)
		}
	}
	return message, nil
}

// receive stores a response in its exchange. The SDK is handed an empty result in place of one that
// the caller reads itself, so that it neither decodes it, caches it, nor answers it with more requests.
func (c *connection) receive(x *exchange, response *jsonrpc.Response) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if response.Error != nil {
		x.serverError, _ = errors.AsType[*jsonrpc.Error](response.Error)
		return
	}
	x.result = response.Result
	switch x.method {
	case "initialize":
		c.version.Store(new(gjson.GetBytes(x.result, "protocolVersion").Str))
	case "tools/list":
		response.Result = json.RawMessage(`{"tools":[]}`)
	case "tools/call":
		response.Result = json.RawMessage(`{"content":[]}`)
	}
}
