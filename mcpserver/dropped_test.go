package mcpserver_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/toolgate/toolgate/mcpserver"
)

func TestAWriteWhoseRequestWasDroppedIsNotRepeated(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		handler := newShop(t, nil).Handler(mcpserver.Token("dummy"))
		header := http.Header{"Authorization": {"Bearer dummy"}, "Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
		post := func(ctx context.Context, members string) *httptest.ResponseRecorder {
			w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, "POST", "/mcp", strings.NewReader(`{"jsonrpc":"2.0",`+members+`}`))
			r.Header = header.Clone()
			handler.ServeHTTP(w, r)
			return w
		}
		opened := post(t.Context(), `"id":0,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"host","version":"1"}}`)
		header.Set("Mcp-Session-Id", opened.Header().Get("Mcp-Session-Id"))
		post(t.Context(), `"method":"notifications/initialized"`)

		const pay = `"method":"tools/call","params":{"name":"pay","arguments":{"id":1}}`
		dropped, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		post(dropped, `"id":1,`+pay)
		time.Sleep(time.Minute)
		if got := post(t.Context(), `"id":2,`+pay).Body.String(); !strings.Contains(got, "payment 1") {
			t.Errorf("asked again, it answered %s", got)
		}
		if got := post(t.Context(), `"id":3,`+pay).Body.String(); !strings.Contains(got, "payment 2") {
			t.Errorf("a new call got %s", got)
		}
	})
}
