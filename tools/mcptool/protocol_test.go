package mcptool_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/tools/mcptool"
)

func TestLinesThatAreNotMessagesGoToTheLog(t *testing.T) {
	var logged bytes.Buffer
	log.SetOutput(&logged)
	defer log.SetOutput(os.Stderr)
	for _, greeting := range []string{"Shelf server ready\n", "Shelf server ready", "\ufeffShelf server ready {v1}\r\n\n"} {
		logged.Reset()
		server := fake(t, "a")
		server.Secrets = []string{"s3cret"}
		server.Env["GREETING"] = greeting
		server.Env["CHATTER"] = strings.Join([]string{"key s3cret", `{"level":30}`, "[1,2]", "[]", "42", `{"open`, "\x1b[31mred",
			`upstream said {"jsonrpc":"2.0","id":5,"result":{"content":[]}}`, ""}, "\n")
		client := connect(t, server)
		contains(t, call(t, client.Tools(), "do", `{}`, 0).Block.Text(), "a ran do")
		client.Close()
		contains(t, logged.String(), "Shelf server ready", "key [redacted]", "level", `\x1b[31mred`, "upstream said")
	}
}

func TestTheModelIsShownStructuredContentOnce(t *testing.T) {
	client := connect(t, fake(t, "a"))
	text := func(texts ...string) string {
		var parts []string
		for _, text := range texts {
			parts = append(parts, fmt.Sprintf(`{"type":"text","text":%q}`, text))
		}
		return strings.Join(parts, ",")
	}
	const pdf = `{"type":"resource","resource":{"uri":"a:b","mimeType":"application/pdf","blob":"JVBERi0xLjQ="}}`
	for _, tc := range []struct{ content, structured, want string }{
		{text("Found 2 shelves."), `{"shelves":["A","B"]}`, "Found 2 shelves.\n" + `{"shelves":["A","B"]}`},
		{text("Found 2 shelves."), `["A","B"]`, "Found 2 shelves.\n" + `["A","B"]`},
		{text("Found 12."), `{"id":1}`, "Found 12.\n" + `{"id":1}`},
		{text("Done."), `{"result":[]}`, "Done.\n" + `{"result":[]}`},
		{text("A"), `{"first":"A","second":"B"}`, "A\n" + `{"first":"A","second":"B"}`},
		{text(`{"id":9007199254740992}`), `{"id":9007199254740993}`, `{"id":9007199254740992}` + "\n" + `{"id":9007199254740993}`},
		{text(`{"b": 1.0, "a": "\u00e9"}`), `{"a":"é","b":1}`, `{"b": 1.0, "a": "\u00e9"}`},
		{text("a file"), `{"content":"a file"}`, "a file"},
		{text("A", `{"id": 2}`), `{"result":["A",{"id":2}]}`, "A\n" + `{"id": 2}`},
		{text("A") + "," + pdf, `{"content":["A",` + pdf + `]}`, "A"},
	} {
		for _, isError := range []bool{false, true} {
			answer := fmt.Sprintf(`"result":{"isError":%t,"content":[%s],"structuredContent":%s}`, isError, tc.content, tc.structured)
			result := call(t, client.Tools(), "do", fmt.Sprintf(`{"what":"answer","with":%q}`, answer), 0)
			shown, _ := result.Block.ToolResult()
			if isError && !strings.Contains(shown.Text, tc.want) || !isError && (shown.Text != tc.want || result.Text() != tc.structured) {
				t.Errorf("%s: the model is shown %q, and contracts read %q", answer, shown.Text, result.Text())
			}
		}
	}
}

func TestAnEmptyCursorIsFollowed(t *testing.T) {
	const first = "either:write order_get:write search:write"
	for name, want := range map[string]string{"empty cursor": "do:write " + first, "empty cursor, ignored": first, "empty cursor, refused": first} {
		server := fake(t, name)
		server.OnSkip = func(why error) {
			if strings.Contains(why.Error(), "twice") {
				t.Error(why)
			}
		}
		if got := names(connect(t, server).Tools()); got != want {
			t.Errorf("%s: got %s", name, got)
		}
	}
}

// serveShop serves the tool pay over HTTP. Intercept sees each request first, and reports whether it has answered.
func serveShop(t *testing.T, stateless bool, schema string, pay mcp.ToolHandler, intercept func(http.ResponseWriter, *http.Request, gjson.Result) bool) *mcptool.Client {
	server := mcp.NewServer(&mcp.Implementation{Name: "shop"}, nil)
	server.AddTool(&mcp.Tool{Name: "pay", InputSchema: json.RawMessage(schema)}, pay)
	streamable := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: stateless})
	shop := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		if !intercept(w, r, gjson.ParseBytes(body)) {
			streamable.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(shop.Close)
	return connect(t, mcptool.Server{Name: "shop", URL: shop.URL})
}

func paid(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "paid"}}}, nil
}

// failOnRequest answers a call with the status and body that its arguments name, if they do.
func failOnRequest(w http.ResponseWriter, _ *http.Request, message gjson.Result) bool {
	arguments := message.Get("params.arguments")
	if !arguments.Get("status").Exists() {
		return false
	}
	w.WriteHeader(int(arguments.Get("status").Int()))
	io.WriteString(w, arguments.Get("body").Str)
	return true
}

func TestAnHTTPErrorFailsOnlyItsOwnCall(t *testing.T) {
	for _, stateless := range []bool{true, false} {
		started, finish := make(chan bool), make(chan bool)
		client := serveShop(t, stateless, `{"type":"object","properties":{"region":{"type":"string","x-mcp-header":"Region"}}}`,
			func(ctx context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				switch gjson.GetBytes(r.Params.Arguments, "region").Str {
				case "nowhere":
					return nil, &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: "no such region"}
				case "slow":
					close(started)
					<-finish
				}
				return paid(ctx, r)
			}, failOnRequest)
		slow := make(chan *journal.Result)
		go func() { slow <- call(t, client.Tools(), "pay", `{"region":"slow"}`, 0) }()
		<-started
		for input, wants := range map[string][]string{
			`{"region":"nowhere"}`:                      {"failed ", "no such region (error -32602)"},
			`{"status":403,"body":"not your account"}`:  {"failed ", "403 Forbidden: not your account"},
			`{"status":400,"body":"amount is missing"}`: {"failed ", "amount is missing"},
			`{"status":400,"body":"{\"id\":null,\"error\":{\"code\":-32603,\"message\":\"disk full\"}}"}`: {"unknown ", "disk full"},
		} {
			result := call(t, client.Tools(), "pay", input, 0)
			contains(t, fmt.Sprint(result.Status, " ", result.Text()), wants...)
			contains(t, call(t, client.Tools(), "pay", `{"region":"eu"}`, 0).Text(), "paid")
		}
		close(finish)
		contains(t, (<-slow).Text(), "paid")
	}
}

func TestArgumentsAreRepeatedInHeaders(t *testing.T) {
	var got atomic.Pointer[map[string]string]
	client := serveShop(t, true, `{"type":"object","properties":{"note":{"type":["string","null"]},
		"region":{"type":"string","x-mcp-header":"Region"},"fast":{"type":"boolean","x-mcp-header":"Fast"},
		"to":{"type":"object","properties":{"a.b":{"type":"integer","x-mcp-header":"Shelf"}}}}}`, paid,
		func(w http.ResponseWriter, r *http.Request, message gjson.Result) bool {
			headers := map[string]string{}
			for name := range r.Header {
				if short, ok := strings.CutPrefix(name, "Mcp-Param-"); ok {
					headers[short] = r.Header.Get(name)
				}
			}
			got.Store(&headers)
			return failOnRequest(w, r, message)
		})
	for input, want := range map[string]map[string]string{
		`{}`: {},
		`{"region":"eu west","fast":false,"to":{"a.b":7.0}}`: {"Region": "eu west", "Fast": "false", "Shelf": "7"},
		`{"region":"é\n"}`:          {"Region": "=?base64?w6kK?="},
		`{"region":" a"}`:           {"Region": "=?base64?IGE=?="},
		`{"region":"=?base64?a?="}`: {"Region": "=?base64?PT9iYXNlNjQ/YT89?="},
	} {
		call(t, client.Tools(), "pay", `{"status":200,"body":"no message"}`, 0) // which ends the connection
		contains(t, call(t, client.Tools(), "pay", input, 0).Text(), "paid")
		if !maps.Equal(*got.Load(), want) {
			t.Errorf("%s: got %v", input, *got.Load())
		}
	}
}

func TestASessionThatIsRefusedWith400IsMadeAgain(t *testing.T) {
	var forgotten atomic.Bool
	client := serveShop(t, false, `{"type":"object"}`, paid, func(w http.ResponseWriter, _ *http.Request, _ gjson.Result) bool {
		if !forgotten.Swap(false) {
			return false
		}
		http.Error(w, `{"jsonrpc":"2.0","id":null,"error":{"code":-32000,"message":"Bad Request: No valid session ID provided"}}`, 400)
		return true
	})
	forgotten.Store(true)
	contains(t, call(t, client.Tools(), "pay", `{}`, 0).Text(), "paid")
}
