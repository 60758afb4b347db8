package mcptool

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgate/toolgate/internal/retry"
	"github.com/toolgate/toolgate/internal/sse"
	"github.com/toolgate/toolgate/tools/internal/web"
)

var errNoStream = errors.New("the server offers no stream of events")

// An eventStream is the answer to a GET, on which a server sends messages.
type eventStream struct {
	*http.Response
	events *sse.Reader
}

func openEvents(ctx context.Context, client *http.Client, address, session string) (*eventStream, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, errNoStream
	}
	request.Header.Set("Accept", "text/event-stream")
	if session != "" {
		request.Header.Set(sessionHeader, session)
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, web.Failure(err, false)
	}
	if response.StatusCode == http.StatusOK && strings.HasPrefix(response.Header.Get("Content-Type"), "text/event-stream") {
		return &eventStream{response, sse.NewReader(response.Body)}, nil
	}
	response.Body.Close()
	if response.StatusCode >= 500 || response.StatusCode == http.StatusTooManyRequests || response.StatusCode == http.StatusConflict {
		return nil, fmt.Errorf("the server answered %s", response.Status) // which may pass
	}
	return nil, fmt.Errorf("%w: it answered %s", errNoStream, response.Status)
}

// next returns the data of the next event that has the name. It skips others, such as keep-alives.
func (s *eventStream) next(name string) ([]byte, error) {
	for {
		event, err := s.events.Next()
		if err != nil {
			return nil, err
		}
		if len(event.Data) > mcp.DefaultMaxEventSize {
			return nil, fmt.Errorf("the server sent an event of over %d MiB", mcp.DefaultMaxEventSize>>20)
		}
		if len(event.Data) > 0 && (string(event.Name) == name || len(event.Name) == 0 && name == "message") {
			return bytes.Clone(event.Data), nil
		}
	}
}

// readMessages passes on each message, until the stream ends.
func (s *eventStream) readMessages(deliver func(jsonrpc.Message)) {
	defer s.Body.Close()
	for {
		data, err := s.next("message")
		if err != nil {
			return
		}
		for _, message := range decodeLine(data) {
			deliver(message)
		}
	}
}

func sendsNotifications(has *mcp.ServerCapabilities) bool {
	return has != nil && (has.Tools != nil && has.Tools.ListChanged || has.Prompts != nil && has.Prompts.ListChanged ||
		has.Resources != nil && (has.Resources.ListChanged || has.Resources.Subscribe))
}

// listen keeps open the stream on which a streamable HTTP server sends its notifications, until ctx
// ends or the server says that it has none.
func (c *connection) listen(ctx context.Context, address string) {
	for pause := time.Second; ctx.Err() == nil; pause = min(2*pause, time.Minute) {
		stream, err := openEvents(ctx, c.http, address, c.SessionID())
		if errors.Is(err, errNoStream) {
			return
		}
		if err == nil {
			c.notified(toolsChanged, nil) // one may have been missed while no stream was open
			stream.readMessages(func(message jsonrpc.Message) { c.receiveUnasked(ctx, message) })
			pause = time.Second
		}
		retry.Sleep(ctx, pause) // if ctx ends meanwhile, so does the loop
	}
}

// receiveUnasked handles a message that does not pass through the SDK.
func (c *connection) receiveUnasked(ctx context.Context, message jsonrpc.Message) {
	request, _ := message.(*jsonrpc.Request)
	if request == nil {
		return
	}
	if !request.IsCall() {
		c.notified(request.Method, request.Params)
		return
	}
	answer := &jsonrpc.Response{ID: request.ID, Result: []byte(`{}`)}
	if request.Method != "ping" {
		answer = &jsonrpc.Response{ID: request.ID, Error: &jsonrpc.Error{Code: jsonrpc.CodeMethodNotFound, Message: "method not found"}}
	}
	c.Connection.Write(ctx, answer) // if it fails, so will the next call, which reports it
}

// An sseTransport speaks the protocol's first HTTP transport: every message from the server comes on
// one stream, whose first event says where to POST. It takes the place of the SDK's, which would
// send the headers to any host that the event names, and ends the connection at a keep-alive event
// or a failed POST.
type sseTransport struct {
	client   *http.Client
	address  string
	endpoint string

	open     context.Context
	close    context.CancelFunc
	incoming chan jsonrpc.Message
}

func (t *sseTransport) Connect(ctx context.Context) (mcp.Connection, error) {
	t.open, t.close = context.WithCancel(context.Background())
	defer context.AfterFunc(ctx, t.close)()
	stream, err := openEvents(t.open, t.client, t.address, "")
	if err == nil {
		t.endpoint, err = stream.readEndpoint()
	}
	if err != nil {
		t.close()
		return nil, err
	}
	t.incoming = make(chan jsonrpc.Message)
	go func() {
		defer t.close()
		stream.readMessages(t.deliver)
	}()
	return t, nil
}

func (s *eventStream) readEndpoint() (string, error) {
	data, err := s.next("endpoint")
	if err != nil {
		return "", errors.New("its stream ended before it named an endpoint")
	}
	from := s.Request.URL
	endpoint, err := from.Parse(strings.TrimSpace(string(data)))
	if err != nil || endpoint.Scheme != from.Scheme || !strings.EqualFold(endpoint.Host, from.Host) {
		return "", errors.New("it names an endpoint on another host")
	}
	return endpoint.String(), nil
}

func (t *sseTransport) deliver(message jsonrpc.Message) {
	select {
	case t.incoming <- message:
	case <-t.open.Done():
	}
}

func (t *sseTransport) Read(context.Context) (jsonrpc.Message, error) {
	select {
	case message := <-t.incoming:
		return message, nil
	case <-t.open.Done():
		return nil, io.EOF
	}
}

// Write answers a request itself if its POST fails, since an error would make the SDK end the other
// calls too. The request's exchange already holds the cause.
func (t *sseTransport) Write(ctx context.Context, message jsonrpc.Message) error {
	err := t.post(ctx, message)
	if request, ok := message.(*jsonrpc.Request); ok && request.IsCall() && err != nil {
		t.deliver(&jsonrpc.Response{ID: request.ID, Error: &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: "the request failed"}})
	}
	return nil
}

func (t *sseTransport) post(ctx context.Context, message jsonrpc.Message) error {
	body, err := jsonrpc.EncodeMessage(message)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, t.endpoint, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := t.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	io.Copy(io.Discard, io.LimitReader(response.Body, maxErrorBody)) // so that the connection is used again
	if response.StatusCode/100 != 2 {
		return errors.New(response.Status)
	}
	return nil
}

func (t *sseTransport) SessionID() string { return "" }

func (t *sseTransport) Close() error {
	t.close()
	return nil
}
