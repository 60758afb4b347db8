package mcpserver_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/testkit/testenv"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/mcpserver"
)

type order struct {
	ID   int64  `json:"id"`
	Note string `json:"note,omitempty"`
}

// A shop refunds an order once, after it was looked up. Order 500 needs approval.
type shop struct {
	*mcpserver.Server
	t             *testing.T
	refunds, paid atomic.Int32
}

func newShop(t *testing.T, store toolgate.Store, options ...toolgate.RunOption) *shop {
	s := &shop{t: t}
	var err error
	s.Server, err = mcpserver.New(mcpserver.Config{Store: store, Options: options, Tools: []toolgate.Tool{
		toolgate.Func("get_order", "", func(_ context.Context, o order) (order, error) { return o, nil }, toolgate.ReadOnly()),
		toolgate.Func("photo", "", func(context.Context, struct{}) (llm.Block, error) { return llm.Image("image/png", []byte("png")), nil }),
		toolgate.Func("pay", "", func(context.Context, order) (string, error) {
			time.Sleep(30 * time.Second)
			return fmt.Sprint("payment ", s.paid.Add(1)), nil
		}),
		toolgate.Func("refund", "", func(context.Context, order) (string, error) { s.refunds.Add(1); return "refunded", nil },
			toolgate.NeedsApprovalIf(func(o order) bool { return o.ID == 500 }),
			toolgate.Require("once", func(_ order, _ *toolgate.Call, h *toolgate.History) error {
				if len(h.Results("get_order")) == 0 {
					return errors.New("look the order up first")
				} else if len(h.Calls("refund")) > 0 {
					return errors.New("only once")
				}
				return nil
			})),
	}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { s.Close() })
	return s
}

type host struct {
	*mcp.ClientSession
	t *testing.T
}

func newHost(t *testing.T, transport mcp.Transport, options *mcp.ClientOptions) host {
	t.Helper()
	session, err := mcp.NewClient(&mcp.Implementation{Name: "host"}, options).Connect(context.Background(), transport, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { session.Close() })
	return host{session, t}
}

func (s *shop) overPipes(run string, options *mcp.ClientOptions) host {
	serverIn, hostOut := io.Pipe()
	hostIn, serverOut := io.Pipe()
	go func() {
		s.Serve(context.Background(), serverIn, serverOut, run)
		serverOut.Close()
	}()
	return newHost(s.t, &mcp.IOTransport{Reader: hostIn, Writer: hostOut}, options)
}

func (h host) call(ctx context.Context, tool, input string) string {
	result, err := h.CallTool(ctx, &mcp.CallToolParams{Name: tool, Arguments: json.RawMessage(input)})
	if err != nil {
		return err.Error()
	}
	content, _ := json.Marshal(result.Content)
	return fmt.Sprintf("error=%t %s", result.IsError, content)
}

func (h host) expect(tool, input string, wants ...string) {
	h.t.Helper()
	got := h.call(context.Background(), tool, input)
	for _, want := range wants {
		if !strings.Contains(got, want) {
			h.t.Errorf("%s %s: got %s, want %q", tool, input, got, want)
		}
	}
}

func TestAConnectionIsARun(t *testing.T) {
	s := newShop(t, nil)
	first, second := s.overPipes("", nil), s.overPipes("", nil)
	first.expect("get_order", `{"id":"1"}`, "error=true", "/id")
	first.expect("get_order", `{"id":9007199254740993}`, "error=false", "9007199254740993")
	first.expect("photo", `null`, `"type":"image"`)
	second.expect("refund", `{"id":1}`, "error=true", "look the order up first")
	var calls sync.WaitGroup
	for range 20 {
		calls.Go(func() { first.call(t.Context(), "refund", `{"id":1}`) })
	}
	if calls.Wait(); s.refunds.Load() != 1 {
		t.Errorf("overlapping calls made %d refunds", s.refunds.Load())
	}
}

func TestANamedRunOutlastsConnectionsAndProcesses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := toolgate.NewMemoryStore()
		here, elsewhere := newShop(t, store), newShop(t, store)
		here.overPipes("ticket", nil).expect("get_order", `{"id":1}`, "error=false")
		again, other := here.overPipes("ticket", nil), elsewhere.overPipes("ticket", nil)
		again.expect("refund", `{"id":1}`, "refunded")
		other.expect("refund", `{"id":1}`, "error=true", "in use by another process; try again in 10s")
		time.Sleep(10 * time.Second)
		other.expect("refund", `{"id":1}`, "only once")
		elsewhere.Close()
		again.expect("refund", `{"id":1}`, "only once")
	})
}

func TestApproval(t *testing.T) {
	for want, answer := range map[string]*mcp.ElicitResult{
		"refunded":                     {Action: "accept", Content: map[string]any{"approve": true}},
		"the user did not approve it":  {Action: "accept", Content: map[string]any{"approve": false}},
		"denied approval":              {Action: "cancel"},
		"does not support elicitation": nil,
	} {
		s, options := newShop(t, nil), &mcp.ClientOptions{}
		if answer != nil {
			options.ElicitationHandler = func(_ context.Context, r *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
				if !strings.Contains(r.Params.Message, `{"id":500,"note":"\u202e"}`) {
					t.Errorf("asked %q", r.Params.Message)
				}
				return answer, nil
			}
		}
		h := s.overPipes("", options)
		h.expect("get_order", `{"id":500}`)
		h.expect("refund", "{\"id\":500,\"note\":\"\u202e\"}", want)
		if ran := s.refunds.Load() > 0; ran != (want == "refunded") {
			t.Errorf("%s: ran is %t", want, ran)
		}
	}
}

type headers map[string]string

func (h headers) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	for name, value := range h {
		r.Header.Set(name, value)
	}
	return http.DefaultTransport.RoundTrip(r)
}

func (s *shop) listen(authenticate mcpserver.Authenticator) string {
	server := httptest.NewServer(s.Handler(authenticate, "https://app.example"))
	s.t.Cleanup(func() { s.Close(); server.Close() })
	return server.URL
}

func TestHTTPNeedsATokenAndAKnownOrigin(t *testing.T) {
	url := newShop(t, nil).listen(mcpserver.Token("dummy"))
	for _, tc := range []struct {
		headers
		want int
	}{
		{headers{}, 401},
		{headers{"Authorization": "Bearer wrong"}, 401},
		{headers{"Authorization": "Bearer dummy", "Origin": "https://other.example"}, 403},
		{headers{"Authorization": "Bearer dummy", mcpserver.RunHeader: "ann:ticket"}, 400},
		{headers{"Authorization": "Bearer dummy", "Origin": "https://app.example"}, 200},
	} {
		tc.headers["Accept"] = "application/json, text/event-stream"
		response, err := (&http.Client{Transport: tc.headers}).Post(url, "application/json", strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"ping"}`))
		if err != nil {
			t.Fatal(err)
		}
		if response.Body.Close(); response.StatusCode != tc.want {
			t.Errorf("%v: got %d", tc.headers, response.StatusCode)
		}
	}
}

func TestACallerOverItsLimitIsToldToWait(t *testing.T) {
	url := newShop(t, nil).listen(func(context.Context, string) (mcpserver.Caller, error) {
		return mcpserver.Caller{}, &mcpserver.RetryError{Status: http.StatusTooManyRequests, After: 1500 * time.Millisecond}
	})
	response, err := (&http.Client{Transport: headers{"Authorization": "Bearer dummy"}}).Post(url, "application/json", nil)
	if err != nil {
		t.Fatal(err)
	}
	if response.Body.Close(); response.StatusCode != http.StatusTooManyRequests || response.Header.Get("Retry-After") != "2" {
		t.Errorf("got %d, %v", response.StatusCode, response.Header)
	}
}

func TestRunsAreKeptPerOwner(t *testing.T) {
	url := newShop(t, nil).listen(func(_ context.Context, token string) (mcpserver.Caller, error) {
		return mcpserver.Caller{Owner: token}, nil
	})
	connect := func(h headers) host {
		return newHost(t, &mcp.StreamableClientTransport{Endpoint: url, HTTPClient: &http.Client{Transport: h}}, nil)
	}
	named := func(owner string) host {
		return connect(headers{"Authorization": "Bearer " + owner, mcpserver.RunHeader: "ticket"})
	}
	named("a").expect("get_order", `{"id":1}`, "error=false")
	named("b").expect("refund", `{"id":1}`, "look the order up first")
	named("a").expect("refund", `{"id":1}`, "refunded")
	unnamed := connect(headers{"Authorization": "Bearer a"})
	unnamed.expect("refund", `{"id":1}`, "look the order up first")
	unnamed.expect("get_order", `{"id":1}`)
	unnamed.expect("refund", `{"id":1}`, "refunded")
	connect(headers{"Authorization": "Bearer b"}).expect("refund", `{"id":1}`, "look the order up first")
}

func TestTheTypeScriptClient(t *testing.T) {
	if !testenv.Isolate(t) {
		return
	}
	cmd := testenv.Client(t, testenv.Program(t, "node"), "testdata/client.cjs", newShop(t, nil).listen(mcpserver.Token("dummy")), "dummy")
	cmd.Env = append(cmd.Env, "NODE_PATH="+testenv.NodeModules(t))
	out, err := cmd.CombinedOutput()
	want := `get_order pay photo refund
refund error: The call was refused and did not run:
- look the order up first
get_order ok: {"id":500}
asked: refund: this call needs approval
{"id":500}
refund ok: refunded
photo ok: image/png
`
	if err != nil || string(out) != want {
		t.Errorf("%v\n%s", err, out)
	}
}
