package config_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/toolgate/toolgate/internal/config"
	"github.com/toolgate/toolgate/llm"
)

// echoShop serves at ${SHOP}. It fails at /down, leaves the first request to /slow unanswered, and
// otherwise repeats the request.
func echoShop(t *testing.T) {
	var slow atomic.Int32
	shop := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		switch {
		case r.URL.Path == "/down":
			w.WriteHeader(http.StatusServiceUnavailable)
		case r.URL.Path == "/slow" && slow.Add(1) == 1:
			<-r.Context().Done()
		case r.URL.Path == "/search.json":
			fmt.Fprintf(w, `{"answer_box":{"answer":%q}}`, r.URL.RawQuery)
		default:
			fmt.Fprintf(w, "%s %s %s auth=%q key=%d", r.Method, r.RequestURI, body, r.Header.Get("Authorization"), len(r.Header.Get("Idempotency-Key")))
		}
	}))
	t.Cleanup(shop.Close)
	t.Setenv("SHOP", shop.URL)
}

// expectCalls makes calls, each a tool, its input and a part of its result.
func expectCalls(t *testing.T, tools *config.Toolset, calls ...string) {
	t.Helper()
	gate, err := tools.NewGate()
	if err != nil {
		t.Fatal(err)
	}
	for ; len(calls) > 0; calls = calls[3:] {
		session, _ := gate.Open(t.Context(), nil)
		result, err := session.Call(t.Context(), llm.ToolUse{Name: calls[0], Input: []byte(calls[1])})
		if err != nil {
			t.Fatal(err)
		}
		if !strings.Contains(result.Text(), calls[2]) {
			t.Errorf("%s: got %q, want %q", calls[0], result.Text(), calls[2])
		}
	}
}

func TestHTTPAndSearchTools(t *testing.T) {
	echoShop(t)
	t.Setenv("SHOP_TOKEN", "dummy{braced}token")
	t.Setenv("SERPAPI_API_KEY", "dummy-serp")
	_, tools := mustOpen(t, `
contracts: [shop.ape]
tools:
  - name: get_order
    http: {url: "${SHOP}/orders/{order_id}", headers: {Authorization: "Bearer ${SHOP_TOKEN}"}}
  - name: refund
    http: {method: POST, url: "${SHOP}/refunds/{id}", idempotency_header: Idempotency-Key}
  - name: note
    http: {method: PUT, url: "${SHOP}", body: {note: {text: "{text}", n: 1.50}}}
  - {builtin: web_search, name: google, search: {base_url: "${SHOP}", country: ca}}
`, "shop.ape", "task refund:\n  inputs: id: String, amount: Decimal\n  constraints: amount < 100\n")
	expectCalls(t, tools,
		"get_order", `{"order_id":"A 1"}`, `GET /orders/A%201  auth="Bearer [redacted]"`,
		"refund", `{"id":"7","amount":19.99}`, `POST /refunds/7 {"amount":19.99} auth="" key=32`,
		"refund", `{"id":"7","amount":100}`, "refused",
		"note", `{"text":"hi"}`, `{"note":{"text":"hi","n":1.50}}`,
		"google", `{"query":"x"}`, "api_key=[redacted]&engine=google&gl=ca&q=x")
}

func TestGuardSettings(t *testing.T) {
	echoShop(t)
	_, tools := mustOpen(t, `
defaults: {retries: 1, retry_wait: 1ms, rate: 2/h}
shared_guards:
  shop: {breaker: {failures: 2, cooldown: 5m}, concurrency: 2}
tools:
  - {name: slow, timeout: 300ms, http: {url: "${SHOP}/slow"}}
  - {name: down, share: shop, http: {url: "${SHOP}/down"}}
  - {name: pay, share: shop, http: {method: POST, url: "${SHOP}"}}
  - {name: once, retries: 0, rate: [], breaker: false, http: {url: "${SHOP}/down"}}
  - {name: checked, verify: {patterns: ^POST}, http: {url: "${SHOP}"}}
`)
	expectCalls(t, tools,
		"slow", "{}", "GET /slow",
		"slow", "{}", "rate limit of 2 per hour",
		"pay", "{}", "POST",
		"down", "{}", "after 2 attempts",
		"pay", "{}", "paused; try again in 5m0s",
		"once", "{}", "503", "once", "{}", "503", "once", "{}", "503",
		"checked", "{}", "does not match ^POST")
	if warnings := tools.Warnings().Error(); strings.Count(warnings, "retries apply only when nothing happened") != 1 || !strings.Contains(warnings, `"pay" is a write`) {
		t.Error(warnings)
	}
}

func TestFaultsInGuardsAndRemoteTools(t *testing.T) {
	const tool = "tools:\n  - name: t\n    http: {url: 'https://shop.example'}\n"
	for text, want := range map[string]string{
		tool + "    rate: 10":                                                  `c.yaml:4:11: rate: "10" is not a rate`,
		tool + "    breaker: {failure: 1}":                                     `did you mean "failures"?`,
		tool + "    verify: {patterns: ['(']}":                                 "missing closing )",
		tool + "    share: shp\nshared_guards: {shop: {}}":                     `did you mean "shop"?`,
		tool + "    share: s\n    rate: 1/s\nshared_guards: {s: {rate: 2/s}}":  "also shares",
		"tools: [{name: t, http: {url: 'https://{host}/'}}]":                   "not in its scheme or host",
		"tools: [{name: t, http: {url: 'https://a.example', body: {n: {n}}}}]": `needs quotes: "{n}"`,
		"tools: [{name: t, http: }]":                                           "needs a url",
		"tools: [{builtin: websearch}]":                                        `did you mean "web_search"?`,
		"tools: [{builtin: web_search}]":                                       "SERPAPI_API_KEY",
		"tools: [{mcp: {name: s}}]":                                            "either a command or a url",
		"tools: [{mcp: {name: s, command: [./absent]}}]":                       `MCP server "s"`,
	} {
		if _, _, err := open(t, text); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s\ngot %v, want %q", text, err, want)
		}
	}
}
