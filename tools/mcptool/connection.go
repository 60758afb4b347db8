package mcptool

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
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

// The last version of the protocol that has sessions, and the first that has none.
const (
	lastSessionVersion = "2025-11-25"
	statelessVersion   = "2026-07-28"
)

// A connection is one session with a server. Once it is lost, the [Client] makes another.
type connection struct {
	mcp.Connection
	transport mcp.Transport
	session   *mcp.ClientSession
	program   *program     // nil over HTTP
	http      *http.Client // nil over stdio
	overSSE   bool

	notified      func(method string, params json.RawMessage) // must not block
	stopListening context.CancelFunc

	lost    atomic.Bool
	version atomic.Pointer[string] // of the protocol, once agreed
	waiting sync.Map               // jsonrpc.ID to *exchange
	streams sync.Map               // the ids of the requests for a stateless server's notifications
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
	httpStatus     int   // if it was no success
	sessionExpired bool  // the server did not read it, having forgotten the session
}

type exchangeKey struct{}

// dial tries SSE if the server refuses streamable HTTP in one of the ways that the protocol lists for that.
func dial(ctx context.Context, server Server, notified func(string, json.RawMessage)) (*connection, error) {
	c, status, err := shakeHands(ctx, server, notified)
	refused := status == http.StatusBadRequest || status == http.StatusNotFound || status == http.StatusMethodNotAllowed
	if err == nil || server.SSE || !refused {
		return c, err
	}
	server.SSE = true
	c, _, sseErr := shakeHands(ctx, server, notified)
	if sseErr != nil {
		return nil, fmt.Errorf("%w; and over SSE: %v", err, sseErr)
	}
	return c, nil
}

// shakeHands also returns the HTTP status with which the handshake was refused, if it was.
func shakeHands(ctx context.Context, server Server, notified func(string, json.RawMessage)) (*connection, int, error) {
	listening, stopListening := context.WithCancel(context.Background())
	c := &connection{notified: notified, stopListening: stopListening, overSSE: server.SSE}
	if server.URL != "" {
		c.transport = c.overHTTP(server)
	} else {
		c.program = newProgram(server)
		c.transport = c.program
	}
	client := mcp.NewClient(&mcp.Implementation{Name: "toolgate", Version: "1"}, &mcp.ClientOptions{
		// With no capabilities, a server can ask nothing of the model, the user or the file system.
		Capabilities: &mcp.ClientCapabilities{},
		// Read handles the notifications. The SDK asks a stateless server for them only if it has handlers.
		ToolListChangedHandler:     func(context.Context, *mcp.ToolListChangedRequest) {},
		PromptListChangedHandler:   func(context.Context, *mcp.PromptListChangedRequest) {},
		ResourceListChangedHandler: func(context.Context, *mcp.ResourceListChangedRequest) {},
	})
	options := &mcp.ClientSessionOptions{}
	if server.SSE {
		options.ProtocolVersion = lastSessionVersion
	}
	handshake, err := c.do(ctx, &exchange{}, func(ctx context.Context) (err error) {
		c.session, err = client.Connect(ctx, c, options)
		return err
	})
	if err != nil {
		c.end() // first, so that all that the server wrote has been read
		return nil, handshake.httpStatus, c.explain(handshake, err)
	}
	agreed := c.session.InitializeResult()
	c.version.Store(&agreed.ProtocolVersion)
	if server.URL != "" && !server.SSE && !c.stateless() && sendsNotifications(agreed.Capabilities) {
		go c.listen(listening, server.URL)
	}
	return c, 0, nil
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
	c.stopListening()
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
	if request != nil && request.Method == "subscriptions/listen" && c.program == nil {
		c.streams.Store(request.ID, true)
	}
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
		return c.post(ctx, x, message)
	}
	return c.writeToProgram(ctx, x, message)
}

// post notes a response that the SDK cannot read. The SDK then sends no more requests, but does not
// close the connection while a stream of notifications is open.
func (c *connection) post(ctx context.Context, x *exchange, message jsonrpc.Message) error {
	err := c.Connection.Write(ctx, message)
	x.mu.Lock()
	defer x.mu.Unlock()
	if err != nil && x.httpError == nil && ctx.Err() == nil && c.version.Load() != nil {
		c.lost.Store(true)
	}
	return err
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
	if request, ok := message.(*jsonrpc.Request); ok && !request.IsCall() {
		c.notified(request.Method, request.Params)
	}
	if response, ok := message.(*jsonrpc.Response); ok {
		if _, ended := c.streams.LoadAndDelete(response.ID); ended {
			c.lost.Store(true) // so that the next call connects again, and misses no change
		}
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
	default:
		if relayed[x.method] != nil {
			response.Result = json.RawMessage(`{}`)
		}
	}
}
