package mcpserver_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/mcpserver"
)

// A rawHost speaks to a handler without an SDK or a network, so that a test can drop its requests
// and run on a fake clock.
type rawHost struct {
	t       *testing.T
	handler http.Handler
	header  http.Header
	lastID  atomic.Int32
}

func ownerByToken(_ context.Context, token string) (mcpserver.Caller, error) {
	return mcpserver.Caller{Owner: token}, nil
}

func newRawHost(t *testing.T, handler http.Handler, token string) *rawHost {
	h := &rawHost{t: t, handler: handler, header: http.Header{
		"Authorization": {"Bearer " + token}, "Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}}
	opened := h.post(t.Context(), `"id":0,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"host","version":"1"}}`)
	h.header.Set("Mcp-Session-Id", opened.Header().Get("Mcp-Session-Id"))
	h.post(t.Context(), `"method":"notifications/initialized"`)
	return h
}

func (h *rawHost) post(ctx context.Context, members string) *httptest.ResponseRecorder {
	w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, "POST", "/mcp", strings.NewReader(`{"jsonrpc":"2.0",`+members+`}`))
	r.Header = h.header.Clone()
	h.handler.ServeHTTP(w, r)
	return w
}

func (h *rawHost) call(ctx context.Context, tool, input string) string {
	w := h.post(ctx, fmt.Sprintf(`"id":%d,"method":"tools/call","params":{"name":%q,"arguments":%s}`, h.lastID.Add(1), tool, input))
	return fmt.Sprint(w.Code, " ", w.Body)
}

func (h *rawHost) expect(tool, input string, wants ...string) {
	h.t.Helper()
	contains(h.t, h.call(h.t.Context(), tool, input), wants...)
}

// drop makes a call, and hangs up after five seconds.
func (h *rawHost) drop(tool, input string) {
	ctx, cancel := context.WithTimeout(h.t.Context(), 5*time.Second)
	defer cancel()
	h.call(ctx, tool, input)
}

func (h *rawHost) cancelLastCall() int {
	return h.post(h.t.Context(), fmt.Sprintf(`"method":"notifications/cancelled","params":{"requestId":%d}`, h.lastID.Load())).Code
}

func contains(t *testing.T, got string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			t.Errorf("got %s, want %q", got, want)
		}
	}
}

// shopOf is a shop with other tools.
func shopOf(t *testing.T, tools ...toolgate.Tool) *shop {
	server, err := mcpserver.New(mcpserver.Config{Tools: tools})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { server.Close() })
	return &shop{Server: server, t: t}
}

// rawStdio serves a host that has made its handshake. It returns the server's input, whose messages
// are answered to out.
func (s *shop) rawStdio(ctx context.Context, out io.Writer) io.WriteCloser {
	serverIn, hostOut := io.Pipe()
	s.t.Cleanup(func() { hostOut.Close() })
	go s.Serve(ctx, serverIn, out, "")
	fmt.Fprintln(hostOut, `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"host","version":"1"}}}`)
	return hostOut
}
