package mcptool_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/guard"
	"github.com/toolgate/toolgate/internal/testkit/testenv"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/toolgatetest"
	"github.com/toolgate/toolgate/tools/mcptool"
)

func fake(t *testing.T, name string) mcptool.Server {
	self, err := os.Executable()
	must(t, err)
	return mcptool.Server{Name: name, Command: []string{self}, Dir: t.TempDir(), OnSkip: func(error) {},
		Env: map[string]string{"FAKE_MCP_SERVER": name, "GORACE": "atexit_sleep_ms=0"}}
}

func connect(t *testing.T, server mcptool.Server) *mcptool.Client {
	t.Helper()
	client, err := mcptool.Connect(t.Context(), server)
	must(t, err)
	t.Cleanup(client.Close)
	return client
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func contains(t *testing.T, got any, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if text := fmt.Sprint(got); !strings.Contains(text, want) {
			t.Errorf("%.400q lacks %q", text, want)
		}
	}
}

// converse has a scripted model make calls, each a tool and its input, and returns what it was shown.
func converse(t *testing.T, tools []toolgate.Tool, calls ...string) ([]llm.ToolResult, *toolgatetest.Server) {
	t.Helper()
	var reply toolgatetest.Reply
	for i := 0; i < len(calls); i += 2 {
		reply = reply.Call(calls[i], calls[i+1])
	}
	api := toolgatetest.New(t, reply, toolgatetest.Text("Done."))
	agent, err := toolgate.NewAgent(toolgate.Config{Model: api.Model(), Tools: tools})
	must(t, err)
	result, err := agent.Run(t.Context(), "Go.")
	if err != nil || result.Text != "Done." {
		t.Fatal(result, err)
	}
	return api.Requests()[1].Results(), api
}

// call makes one call, in a run of its own, with retries allowed.
func call(t *testing.T, tools []toolgate.Tool, name, input string, timeout time.Duration) *journal.Result {
	t.Helper()
	for i := range tools {
		var err error
		tools[i], err = guard.Policy{Retries: 2, RetryWait: time.Millisecond, Timeout: timeout}.Apply(tools[i])
		must(t, err)
	}
	gate, err := toolgate.NewGate(tools...)
	must(t, err)
	session, err := gate.Open(t.Context(), nil)
	must(t, err)
	result, err := session.Call(t.Context(), llm.ToolUse{Name: name, Input: []byte(input)})
	must(t, err)
	return result
}

func names(tools []toolgate.Tool) string {
	var all []string
	for _, tool := range tools {
		all = append(all, tool.Name+":"+string(tool.Effect))
	}
	return strings.Join(all, " ")
}

func TestListing(t *testing.T) {
	var skipped []error
	server := fake(t, "a")
	server.OnSkip = func(why error) { skipped = append(skipped, why) }
	if got := names(connect(t, server).Tools()); got != "do:write either:write order_get:write search:write" {
		t.Error(got)
	}
	contains(t, skipped, `"bad_schema" is left out: invalid schema`, `"no_schema" is left out`)

	server.TrustHints, server.Include, server.Exclude = true, []string{"*r*"}, []string{"order.get"}
	if got := names(connect(t, server).Tools()); got != "either:write search:read" {
		t.Error(got)
	}

	server.Include, server.Exclude = []string{"bad_schema"}, []string{"serch"}
	_, err := mcptool.Connect(t.Context(), server)
	contains(t, err, `tool "bad_schema": invalid schema`, `did you mean "search"?`)
}

func TestNumbersStayExact(t *testing.T) {
	const input = `{"id":9007199254740993}`
	tools := connect(t, fake(t, "a")).Tools()
	var history string
	tools[2] = tools[2].With(toolgate.Ensure("spy", func(_ string, _ *toolgate.Call, h *toolgate.History) error {
		history = string(h.Calls("order_get")[0].Input)
		return nil
	}))
	result := call(t, tools, "order_get", input, 0)
	if result.Block.Text() != "a ran order.get with "+input || result.Output != input || history != input {
		t.Errorf("shown %q, structured %q, history %q", result.Block.Text(), result.Output, history)
	}
	contains(t, call(t, tools, "order_get", `{"id":9007199254740994}`, 0).Text(), "refused", "9007199254740993")
}

func TestARootCombinatorIsEnforcedButNotSent(t *testing.T) {
	results, api := converse(t, connect(t, fake(t, "a")).Tools(), "either", `{}`, "either", `{"b":1}`)
	contains(t, results[0].Text, "refused")
	contains(t, results[1].Text, "ran either")
	if sent := string(api.Requests()[0].Tools[1].Schema()); strings.Contains(sent, `"anyOf":`) {
		t.Error(sent)
	}
}

func TestAHugeResultIsCut(t *testing.T) {
	results, _ := converse(t, connect(t, fake(t, "a")).Tools(), "do", `{"what":"flood"}`)
	text := results[0].Text
	if len(text) > toolgate.DefaultMaxResult+100 || strings.ContainsRune(text, utf8.RuneError) || !strings.HasSuffix(text, "of 5242898 bytes.]") {
		t.Errorf("%d bytes, ending %q", len(text), text[len(text)-80:])
	}
}

func TestCollidingNames(t *testing.T) {
	one, two := fake(t, "docs"), fake(t, "my web")
	one.Include, two.Include = []string{"search", "either"}, []string{"search", "do"}
	docs, web := connect(t, one), connect(t, two)
	if got := names(mcptool.Merge(nil, web, docs)); got != "do:write my_web_search:write either:write docs_search:write" {
		t.Error(got)
	}
	results, _ := converse(t, mcptool.Merge(nil, docs, web), "docs_search", `{}`, "my_web_search", `{}`)
	contains(t, results[0].Text, "docs ran search")
	contains(t, results[1].Text, "my web ran search")
	contains(t, names(mcptool.Merge([]toolgate.Tool{{Name: "search"}, {Name: "docs_search"}}, docs)), "search: docs_search: either:write docs_search_")
}

func TestAServerThatDiesMidWrite(t *testing.T) {
	server := fake(t, "a")
	client := connect(t, server)
	result := call(t, client.Tools(), "do", `{"what":"die"}`, 0)
	contains(t, result.Text(), "Outcome unknown", "the server exited", "out of memory", "Do not repeat it")
	if deaths, _ := os.ReadFile(filepath.Join(server.Dir, "deaths")); string(deaths) != "x" {
		t.Errorf("it was called %d times", len(deaths))
	}
	contains(t, call(t, client.Tools(), "do", `{}`, 0).Block.Text(), "a ran do")
}

func TestAServerThatHangs(t *testing.T) {
	t.Parallel()
	client := connect(t, fake(t, "a"))
	for _, input := range []string{`{"what":"hang"}`, `{"more than a pipe holds":"` + strings.Repeat("x", 1<<20) + `"}`} {
		contains(t, call(t, client.Tools(), "do", input, 200*time.Millisecond).Text(), "Outcome unknown: it timed out")
	}
}

func TestAServerThatDoesNotStart(t *testing.T) {
	crash, mute := fake(t, "crash"), fake(t, "mute")
	crash.Env["KEY"], crash.Secrets, mute.StartTimeout = "s3cret", []string{"s3cret"}, 200*time.Millisecond
	for want, server := range map[string]mcptool.Server{
		"no such folder; my key is [redacted]": crash,
		"did not answer within 200ms":          mute,
		"no-such-program":                      {Name: "a", Command: []string{"no-such-program"}},
		"either a command or a URL":            {Name: "a"},
	} {
		_, err := mcptool.Connect(t.Context(), server)
		contains(t, err, want)
	}
}

func TestTheEnvironmentIsOnlyWhatIsListed(t *testing.T) {
	t.Setenv("SHOP_TOKEN", "dummy")
	text := call(t, connect(t, fake(t, "a")).Tools(), "do", `{"what":"env"}`, 0).Block.Text()
	if contains(t, text, "PATH=", "FAKE_MCP_SERVER=a"); strings.Contains(text, "SHOP_TOKEN") {
		t.Error("the server saw SHOP_TOKEN")
	}
}

func TestAnswers(t *testing.T) {
	client := connect(t, fake(t, "a"))
	for answer, want := range map[string]string{
		`"result":{"isError":true,"content":[{"type":"text","text":"no stock"}]}`:                 "failed no stock",
		`"error":{"code":-32602,"message":"bad id"}`:                                              "failed MCP server \"a\": bad id",
		`"error":{"code":-32603,"message":"lost the database"}`:                                   "unknown Outcome unknown",
		`"result":{"structuredContent":{"n":1.10}}`:                                               `ok {"n":1.10}`,
		`"result":{"content":[{"type":"hologram"},{"type":"resource","resource":{"text":"hi"}}]}`: "which cannot be shown]\nhi",
	} {
		result := call(t, client.Tools(), "do", fmt.Sprintf(`{"what":"answer","with":%q}`, answer), 0)
		contains(t, fmt.Sprint(result.Status, " ", result.Text()), want)
	}
}

func TestOverHTTP(t *testing.T) {
	for _, stateless := range []bool{false, true} {
		var ran, status atomic.Int32
		// It announces no changes, so that every request is that of a call.
		server := mcp.NewServer(&mcp.Implementation{Name: "shop"}, &mcp.ServerOptions{Capabilities: &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{}}})
		server.AddTool(&mcp.Tool{Name: "pay", InputSchema: map[string]any{"type": "object"}}, func(_ context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			ran.Add(1)
			return &mcp.CallToolResult{StructuredContent: r.Params.Arguments}, nil
		})
		streamable := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: stateless})
		shop := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			switch code := int(status.Swap(0)); {
			case r.Header.Get("Authorization") != "Bearer dummy-token":
				w.WriteHeader(http.StatusUnauthorized)
			case r.Header.Get("Mcp-Session-Id") != "" && r.Header.Get("Mcp-Protocol-Version") == "":
				t.Error("a request lacks the protocol version")
			case code < 0: // act, then drop the connection
				streamable.ServeHTTP(httptest.NewRecorder(), r)
				panic(http.ErrAbortHandler)
			case code > 0:
				w.WriteHeader(code)
			default:
				streamable.ServeHTTP(w, r)
			}
		}))
		_, err := mcptool.Connect(t.Context(), mcptool.Server{Name: "shop", URL: shop.URL})
		contains(t, err, "401")
		client := connect(t, mcptool.Server{Name: "shop", URL: shop.URL, Headers: map[string]string{"Authorization": "Bearer dummy-token"}})
		expect := func(code, runs int32, want string) {
			t.Helper()
			status.Store(code)
			contains(t, call(t, client.Tools(), "pay", `{"id":9007199254740993}`, 0).Text(), want)
			if got := ran.Swap(0); got != runs {
				t.Errorf("with status %d it ran %d times", code, got)
			}
		}
		expect(0, 1, "9007199254740993")
		expect(-1, 1, "Outcome unknown")
		expect(http.StatusTooManyRequests, 1, "9007199254740993")
		expect(http.StatusBadGateway, 0, "Outcome unknown")
		for session := range server.Sessions() {
			session.Close()
		}
		expect(0, 1, "9007199254740993")
		shop.Close()
		call(t, client.Tools(), "pay", `{}`, 0) // it may yet meet the old connection
		expect(0, 0, "nothing was changed")
	}
}

func TestTheReferenceServers(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	files := connect(t, mcptool.Server{Name: "files", Command: testenv.MCPServer(t, "filesystem", dir), TrustHints: true})
	everything := connect(t, mcptool.Server{Name: "everything", Command: testenv.MCPServer(t, "everything", "stdio"), OnSkip: func(why error) { t.Error(why) }})
	path := fmt.Sprintf(`{"path":%q`, filepath.Join(dir, "a.txt"))
	results, _ := converse(t, mcptool.Merge(nil, files, everything),
		"read_text_file", path+"}", "write_file", path+`,"content":"héllo"}`, "read_text_file", path+"}",
		"get-sum", `{"a":2,"b":3}`, "get-sum", `{"a":"2"}`,
		"get-structured-content", `{"location":"Chicago"}`, "get-resource-links", `{"count":1}`)
	for i, want := range []string{"true ENOENT", "false Successfully", "false héllo", "is 5", "true The call was refused", "temperature", "<demo://"} {
		contains(t, fmt.Sprint(results[i].IsError, " ", results[i].Text), want)
	}
	// Not through the scripted API, which refuses this image for a bad checksum in its colour profile.
	shown, _ := call(t, everything.Tools(), "get-tiny-image", `{}`, 0).Block.ToolResult()
	if media := shown.Media; len(media) != 1 || media[0].Type() != "image" {
		t.Errorf("media: %v", media)
	}
}
