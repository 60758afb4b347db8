package httptool_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/guard"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/tools/httptool"
)

// A shop records the requests that reach it.
type shop struct {
	*httptest.Server
	mu   sync.Mutex
	seen []seen
}

type seen struct {
	line   string // method, target and body
	header http.Header
}

func newShop(t *testing.T, answer http.HandlerFunc) *shop {
	s := &shop{}
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		s.mu.Lock()
		s.seen = append(s.seen, seen{strings.TrimSpace(fmt.Sprintf("%s %s %s", r.Method, r.RequestURI, body)), r.Header})
		s.mu.Unlock()
		if answer != nil {
			answer(w, r)
		}
	}))
	t.Cleanup(s.Close)
	return s
}

func (s *shop) take() []seen {
	s.mu.Lock()
	defer s.mu.Unlock()
	all := s.seen
	s.seen = nil
	return all
}

const anything = `{"type":"object"}`

// call makes one call with two retries allowed.
func call(t *testing.T, request httptool.Request, schema, input string, options ...toolgate.Option) *journal.Result {
	t.Helper()
	tool := toolgate.Tool{Name: "shop"}
	if schema != "" {
		tool.Schema = json.RawMessage(schema)
	}
	tool, err := httptool.New(tool, request)
	must(t, err)
	tool, err = guard.Policy{Retries: 2, RetryWait: time.Millisecond}.Apply(tool.With(options...))
	must(t, err)
	gate, err := toolgate.NewGate(tool)
	must(t, err)
	session, err := gate.Open(t.Context(), nil)
	must(t, err)
	result, err := session.Call(t.Context(), llm.ToolUse{Name: "shop", Input: json.RawMessage(input)})
	must(t, err)
	return result
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expect(t *testing.T, result *journal.Result, status journal.Status, text string) {
	t.Helper()
	if result.Status != status || !strings.Contains(result.Text(), text) {
		t.Errorf("got %s %q, want %s with %q", result.Status, result.Text(), status, text)
	}
}

func TestArgumentsGoToTheirPlaces(t *testing.T) {
	s := newShop(t, nil)
	for _, tc := range []struct{ method, url, body, schema, input, want string }{
		{"", "/orders/{id}", "", "", `{"id":"a/b?c#d é"}`, "GET /orders/a%2Fb%3Fc%23d%20%C3%A9"},
		{"", "/my é%2F/{id}.json", "", "", `{"id":"a/b"}`, "GET /my%20%C3%A9%2F/a%2Fb.json"},
		{"", "/o/{id}", "", anything, `{"id":9007199254740993,"tag":["a","b"],"none":null}`, "GET /o/9007199254740993?tag=a&tag=b"},
		{"", "?q=in%3A+{q}&page={page}&shop=1", "", anything, `{"q":"a&shop=2","Shop":2}`, "GET /?q=in%3A+a%26shop%3D2&shop=1"},
		{"", "/?f={{a}", "", "", `{}`, "GET /?f=%7Ba%7D"},
		{"post", "/o/{id}", "", anything, `{"id":"7","amount":19.990}`, `POST /o/7 {"amount":19.990}`},
		{"POST", "/", "", `{"properties":{"a":{}},"anyOf":[{"properties":{"b":{}}}]}`, `{"a":1,"admin":true,"b":2}`, `POST / {"a":1,"b":2}`},
		{"PUT", "/", `{"n":"{n}","s":["say {s}","{no}",1.0,""],"no":"{no}","e":{}}`, anything, `{"n":9007199254740993,"s":"\",\"x\":\"{n}"}`,
			`PUT / {"n":9007199254740993,"s":["say \",\"x\":\"{n}",1.0,""],"e":{}}`},
	} {
		request := httptool.Request{Method: tc.method, URL: s.URL + tc.url}
		if tc.body != "" {
			request.Body = json.RawMessage(tc.body)
		}
		expect(t, call(t, request, tc.schema, tc.input), journal.StatusOK, "200 OK")
		if got := s.take(); len(got) != 1 || got[0].line != tc.want {
			t.Errorf("%s: got %v, want %s", tc.url, got, tc.want)
		}
	}
}

func TestArgumentsStayInTheirPlaces(t *testing.T) {
	s := newShop(t, nil)
	request := httptool.Request{URL: s.URL + "/orders/{id}/items", Headers: map[string]string{"X-Note": "{note}", "Cookie": "c={c}"}}
	for _, input := range []string{`{"id":".."}`, `{"id":"."}`, `{"id":""}`, `{"id":"/"}`, `{"id":"a/../b"}`, `{"id":"..\\b"}`, `{"id":"%2E%2e"}`, `{"id":"..;x"}`, `{}`,
		`{"id":"1","note":"a\r\nX-Admin: 1"}`, `{"id":"1","c":"1; admin=1"}`} {
		expect(t, call(t, request, anything, input), journal.StatusNotRun, "the argument")
	}
	if got := s.take(); got != nil {
		t.Errorf("sent %v", got)
	}
	rapid.Check(t, func(rt *rapid.T) {
		id := rapid.StringOf(rapid.RuneFrom([]rune(`./\%2e?#&@:; {}é`))).Draw(rt, "id")
		input, _ := json.Marshal(map[string]string{"id": id})
		call(t, request, anything, string(input))
		for _, got := range s.take() {
			parts := strings.Split(got.line, "/")
			if sent, _ := url.PathUnescape(parts[2]); len(parts) != 4 || parts[3] != "items" || sent != id || strings.ContainsAny(parts[2], "?#") {
				rt.Fatalf("sent %s", got.line)
			}
		}
	})
}

func TestStatuses(t *testing.T) {
	for _, tc := range []struct {
		method   string
		code     int
		after    string
		requests int
		status   journal.Status
		text     string
	}{
		{"GET", 404, "", 1, journal.StatusFailed, "404 Not Found: why"},
		{"GET", 503, "", 3, journal.StatusFailed, "503"},
		{"GET", 429, "120", 1, journal.StatusNotRun, "no further calls for 2m0s"},
		{"POST", 429, "", 3, journal.StatusNotRun, "429"},
		{"POST", 408, "", 1, journal.StatusUnknown, "408"},
		{"GET", 408, "", 3, journal.StatusFailed, "408"},
		{"POST", 422, "", 1, journal.StatusFailed, "why"},
		{"POST", 503, "", 1, journal.StatusUnknown, "503"},
		{"POST", 307, "", 1, journal.StatusFailed, "never for a write"},
		{"POST", 302, "", 1, journal.StatusUnknown, "302"},
		{"POST", 303, "", 1, journal.StatusOK, "at /next"},
	} {
		s := newShop(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", tc.after)
			w.Header().Set("Location", "/next")
			http.Error(w, "why", tc.code)
		})
		expect(t, call(t, httptool.Request{Method: tc.method, URL: s.URL, IdempotencyHeader: "Idempotency-Key"}, "", "{}"), tc.status, tc.text)
		got := s.take()
		if key := got[0].header.Get("Idempotency-Key"); len(got) != tc.requests || key == "" || got[len(got)-1].header.Get("Idempotency-Key") != key {
			t.Errorf("%s %d: %v", tc.method, tc.code, got)
		}
	}
}

func TestAWriteInDoubtIsNotInvitedAgain(t *testing.T) {
	s := newShop(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "7")
		w.WriteHeader(http.StatusServiceUnavailable)
	})
	result := call(t, httptool.Request{Method: "POST", URL: s.URL}, "", "{}")
	if expect(t, result, journal.StatusUnknown, "7s"); strings.Contains(result.Text(), "try again") {
		t.Errorf("the model is told %q", result.Text())
	}
}

func TestAWriteReachesTheServerOnce(t *testing.T) {
	s := newShop(t, func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/drop" {
			panic(http.ErrAbortHandler)
		}
	})
	write := func(t *toolgate.Tool) { t.Effect = toolgate.Write }
	for _, method := range []string{"POST", "DELETE", "GET"} {
		// Both would leave a connection to reuse, which is when net/http resends.
		call(t, httptool.Request{URL: s.URL}, "", "{}")
		call(t, httptool.Request{Method: "POST", URL: s.URL}, "", "{}")
		s.take()
		result := call(t, httptool.Request{Method: method, URL: s.URL + "/drop", IdempotencyHeader: "Idempotency-Key"}, "", "{}", write)
		expect(t, result, journal.StatusUnknown, "Do not repeat it")
		if got := s.take(); len(got) != 1 {
			t.Errorf("%s arrived %d times", method, len(got))
		}
	}
	s.Close()
	expect(t, call(t, httptool.Request{Method: "POST", URL: s.URL}, "", "{}"), journal.StatusNotRun, "after 3 attempts")
}

func TestWritesWorkOverTLS(t *testing.T) {
	s := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { io.WriteString(w, r.Proto) }))
	s.EnableHTTP2 = true
	s.StartTLS()
	defer s.Close()
	for method, protocol := range map[string]string{"GET": "HTTP/2", "POST": "HTTP/1.1"} {
		request := httptool.Request{Method: method, URL: s.URL, Transport: s.Client().Transport.(*http.Transport)}
		expect(t, call(t, request, "", "{}"), journal.StatusOK, protocol)
	}
}

func TestRedirectsStayOnTheHost(t *testing.T) {
	other := newShop(t, nil)
	s := newShop(t, func(w http.ResponseWriter, r *http.Request) {
		if to := map[string]string{"/near": "/here", "/far": other.URL}[r.URL.Path]; to != "" {
			http.Redirect(w, r, to, http.StatusMovedPermanently)
		}
	})
	expect(t, call(t, httptool.Request{URL: s.URL + "/near"}, "", "{}"), journal.StatusOK, "200")
	expect(t, call(t, httptool.Request{URL: s.URL + "/far"}, "", "{}"), journal.StatusFailed, "same host")
	if got := other.take(); got != nil {
		t.Errorf("the other host got %v", got)
	}
}

func TestARedirectDoesNotTurnARequestIntoAGet(t *testing.T) {
	for code, want := range map[int]journal.Status{301: journal.StatusFailed, 302: journal.StatusUnknown, 303: journal.StatusOK, 307: journal.StatusOK} {
		s := newShop(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/old" {
				http.Redirect(w, r, "/new", code)
			}
		})
		if got := call(t, httptool.Request{Method: "PUT", URL: s.URL + "/old"}, "", "{}", toolgate.SafeToRepeat()); got.Status != want {
			t.Errorf("after a %d the call is %s, and the server saw %v", code, got.Status, s.take())
		}
	}
}

func TestResponses(t *testing.T) {
	for _, tc := range []struct {
		contentType, body string
		status            journal.Status
		want              string
	}{
		{"text/plain; charset=iso-8859-1", "caf\xe9", journal.StatusOK, `"café"`},
		{"application/json", "\ufeff[1]", journal.StatusOK, `"[1]"`},
		{"image/png", "\x89PNG", journal.StatusOK, `"type":"image"`},
		{"application/zip", "PK\x00", journal.StatusOK, "cannot be shown"},
		{"", "your key is s3cret-token", journal.StatusOK, "is [redacted]"},
		{"", strings.Repeat("x", 101), journal.StatusInvalid, "larger than 100 bytes"},
	} {
		s := newShop(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", cmp.Or(tc.contentType, "text/plain"))
			io.WriteString(w, tc.body)
		})
		result := call(t, httptool.Request{URL: s.URL, MaxResponse: 100, Headers: map[string]string{"authorization": "Bearer s3cret-token"}}, "", "{}")
		if result.Status != tc.status || !strings.Contains(result.Block.String(), tc.want) || len(s.take()) != 1 {
			t.Errorf("got %s %s, want %s", result.Status, result.Block, tc.want)
		}
	}
}

func TestBadRequestsAreReported(t *testing.T) {
	for want, request := range map[string]httptool.Request{
		"not in its scheme or host": {URL: "https://shop.example{path}"},
		"start with http":           {URL: "shop.example/orders"},
		"%25":                       {URL: "https://shop.example/100%"},
		"name a query parameter":    {URL: "https://shop.example/?{id}"},
		"Host header":               {URL: "https://shop.example", Headers: map[string]string{"host": "{id}"}},
		"line break":                {URL: "https://shop.example", Headers: map[string]string{"A": "b\n"}},
		"{order}, which is not":     {URL: "https://shop.example/{order}"},
		"not valid JSON":            {URL: "https://shop.example", Body: []byte("{")},
	} {
		_, err := httptool.New(toolgate.Tool{Name: "shop", Schema: []byte(`{"properties":{"id":{}}}`)}, request)
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
