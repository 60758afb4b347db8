package mcpserver

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"
)

// Serve answers one client, as over stdio, until its input ends or ctx does. In the second case the
// writes in progress are answered first. If run is not empty, it names the run to start or go on with.
func (s *Server) Serve(ctx context.Context, in io.Reader, out io.Writer, run string) error {
	if run == "" {
		run = "mcp_" + strings.ToLower(rand.Text()[:16])
	} else if err := CheckRunName(run); err != nil {
		return err
	}
	transport := &stdioTransport{sdk: &mcp.IOTransport{Reader: io.NopCloser(in), Writer: unclosed{out}}, conn: newConnection(), runName: run}
	server := s.newSDKServer()
	defer s.dropSDKServer(server)
	session, err := server.Connect(ctx, transport, nil)
	if err != nil {
		return err
	}
	ended := make(chan error, 1)
	go func() {
		err := session.Wait()
		transport.endExchanges()
		ended <- err
	}()
	select {
	case err := <-ended:
		transport.conn.calls.drain()
		return err
	case <-ctx.Done():
	case <-s.open.Done():
	}
	transport.conn.calls.drain()
	go session.Close()
	select {
	case <-ended:
	case <-time.After(time.Second): // the client is not reading, so a write is stuck
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return context.Canceled
}

type unclosed struct{ io.Writer }

func (unclosed) Close() error { return nil }

// A stdioTransport wraps the SDK's, to give each call an [exchange].
type stdioTransport struct {
	mcp.Connection
	sdk        mcp.Transport
	conn       *connection
	runName    string
	unanswered sync.Map // jsonrpc.ID to *exchange
}

func (t *stdioTransport) Connect(ctx context.Context) (_ mcp.Connection, err error) {
	t.Connection, err = t.sdk.Connect(ctx)
	return t, err
}

func (t *stdioTransport) Read(ctx context.Context) (jsonrpc.Message, error) {
	message, err := t.Connection.Read(ctx)
	request, _ := message.(*jsonrpc.Request)
	switch {
	case request == nil:
	case request.Method == cancelMethod:
		t.conn.cancelled(gjson.ParseBytes(request.Params))
	case request.Method == "tools/call":
		x := newExchange(context.Background(), t.conn, fmt.Sprint(request.ID.Raw()), Caller{}, t.runName)
		request.Extra = &mcp.RequestExtra{TokenInfo: &auth.TokenInfo{Extra: map[string]any{exchangeKey: x}}}
		t.unanswered.LoadOrStore(request.ID, x) // the SDK refuses a request whose id is in use
	}
	return message, err
}

func (t *stdioTransport) Write(ctx context.Context, message jsonrpc.Message) error {
	var answered any
	if response, ok := message.(*jsonrpc.Response); ok {
		answered, _ = t.unanswered.LoadAndDelete(response.ID) // first, since the client may use the id again
	}
	err := t.Connection.Write(ctx, message)
	if x, ok := answered.(*exchange); ok {
		x.wrote(err == nil)
		x.end()
	}
	return err
}

// endExchanges ends those that the SDK did not answer. Its session must have ended.
func (t *stdioTransport) endExchanges() {
	for _, x := range t.unanswered.Range {
		x.(*exchange).end()
	}
}
