package mcpserver_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/testkit/testenv"
	"github.com/toolgate/toolgate/mcpserver"
	"github.com/toolgate/toolgate/tools/mcptool"
)

// asJSON returns a result, or the text of its error.
func asJSON(result any, err error) string {
	if err != nil {
		return "error: " + err.Error()
	}
	text, _ := json.Marshal(result)
	return string(text)
}

func await[T any](t *testing.T, events <-chan T) T {
	t.Helper()
	select {
	case event := <-events:
		return event
	case <-time.After(30 * time.Second):
		t.Fatal("no notification came")
		panic("unreachable")
	}
}

func inFrontOf(t *testing.T, options *mcp.ClientOptions, servers ...mcptool.Server) host {
	t.Helper()
	var clients []*mcptool.Client
	for _, server := range servers {
		client, err := mcptool.Connect(t.Context(), server)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(client.Close)
		clients = append(clients, client)
	}
	server, err := mcpserver.New(mcpserver.Config{Tools: mcptool.Merge(nil, clients...), Upstreams: clients})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { server.Close() })
	return (&shop{Server: server, t: t}).overPipes("", options)
}

// library has no tools. Its lists have a page for each item.
func library(t *testing.T, name string, stateless bool) (*mcp.Server, mcptool.Server) {
	server := mcp.NewServer(&mcp.Implementation{Name: name}, &mcp.ServerOptions{Instructions: "Ask " + name + ".", PageSize: 1,
		SubscribeHandler:   func(context.Context, *mcp.SubscribeRequest) error { return nil },
		UnsubscribeHandler: func(context.Context, *mcp.UnsubscribeRequest) error { return nil }})
	read := func(_ context.Context, r *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
		return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{URI: r.Params.URI, Text: name + " read it with dummy-secret"}}}, nil
	}
	server.AddResource(&mcp.Resource{Name: "index", URI: name + "://index"}, read)
	server.AddResourceTemplate(&mcp.ResourceTemplate{Name: "page", URITemplate: name + "://pages/{n}"}, read)
	for _, prompt := range []string{"summarise", "only-" + name} {
		server.AddPrompt(&mcp.Prompt{Name: prompt}, func(_ context.Context, r *mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
			text := fmt.Sprint(name, " ", r.Params.Name, " ", r.Params.Arguments["topic"])
			return &mcp.GetPromptResult{Messages: []*mcp.PromptMessage{{Role: "user", Content: &mcp.TextContent{Text: text}}}}, nil
		})
	}
	web := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: stateless}))
	t.Cleanup(web.Close)
	return server, mcptool.Server{Name: name, URL: web.URL, Secrets: []string{"dummy-secret"}}
}

func TestRequestsReachTheServerThatHasTheResourceOrPrompt(t *testing.T) {
	_, a := library(t, "a", false)
	_, b := library(t, "b", true)
	h, ctx := inFrontOf(t, nil, a, b), t.Context()
	contains(t, h.InitializeResult().Instructions, "# a\n\nAsk a.\n\n# b\n\nAsk b.")
	contains(t, asJSON(h.ListPrompts(ctx, nil)), `"only-a"`, `"a_summarise"`, `"only-b"`, `"b_summarise"`)
	contains(t, asJSON(h.GetPrompt(ctx, &mcp.GetPromptParams{Name: "b_summarise", Arguments: map[string]string{"topic": "tea"}})), "b summarise tea")
	contains(t, asJSON(h.GetPrompt(ctx, &mcp.GetPromptParams{Name: "summarise"})), "error: ", "no prompt named")
	contains(t, asJSON(h.ListResources(ctx, nil)), "a://index", "b://index")
	contains(t, asJSON(h.ListResourceTemplates(ctx, nil)), "a://pages/{n}", "b://pages/{n}")
	for uri, want := range map[string]string{"a://index": "a read it with [redacted]", "b://index": "b read", "b://pages/2": "b read", "c://x": "not found"} {
		contains(t, asJSON(h.ReadResource(ctx, &mcp.ReadResourceParams{URI: uri})), want)
	}
}

func TestChangesUpstreamAreAnnounced(t *testing.T) {
	for _, stateless := range []bool{false, true} {
		upstream, address := library(t, "a", stateless)
		prompts, updates := make(chan bool, 1000), make(chan string, 1000)
		h := inFrontOf(t, &mcp.ClientOptions{
			PromptListChangedHandler: func(context.Context, *mcp.PromptListChangedRequest) { prompts <- true },
			ResourceUpdatedHandler:   func(_ context.Context, r *mcp.ResourceUpdatedNotificationRequest) { updates <- r.Params.URI },
		}, address)
		if err := h.Subscribe(t.Context(), &mcp.SubscribeParams{URI: "a://index"}); err != nil {
			t.Fatal(err)
		}
		// Again and again, since the stream of notifications opens in its own time.
		for tries := 0; tries < 600 && (len(prompts) == 0 || len(updates) == 0); tries++ {
			upstream.AddPrompt(&mcp.Prompt{Name: "later"}, nil)
			upstream.ResourceUpdated(t.Context(), &mcp.ResourceUpdatedNotificationParams{URI: "a://index"})
			time.Sleep(50 * time.Millisecond)
		}
		await(t, prompts)
		contains(t, await(t, updates), "a://index")
		contains(t, asJSON(h.ListPrompts(t.Context(), nil)), `"later"`)
	}
}

func TestSetToolsKeepsARunsHistory(t *testing.T) {
	look := toolgate.Func("look", "", func(context.Context, struct{}) (string, error) { return "seen", nil })
	count := toolgate.Func("count", "", func(context.Context, struct{}) (string, error) { return "", nil },
		toolgate.Require("count", func(_ struct{}, _ *toolgate.Call, h *toolgate.History) error {
			return fmt.Errorf("%d earlier", len(h.Calls("look")))
		}))
	s, changed := shopOf(t, look), make(chan bool, 10)
	h := s.overPipes("", &mcp.ClientOptions{ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) { changed <- true }})
	h.expect("look", `{}`, "seen")
	if err := s.SetTools([]toolgate.Tool{count, count}); err == nil {
		t.Error("two tools of one name were accepted")
	}
	if err := s.SetTools([]toolgate.Tool{count}); err != nil {
		t.Fatal(err)
	}
	await(t, changed)
	h.expect("count", `{}`, "1 earlier")
	h.expect("look", `{}`, "unknown tool")
}

// everythingOverHTTP starts the reference server, and returns its address once it listens.
func everythingOverHTTP(t *testing.T, transport string) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	listener.Close()
	argv := testenv.MCPServer(t, "everything", transport)
	// The server has no setting for its address, and would listen on all.
	const onLoopback = `data:text/javascript,import {Server} from "node:net"; const listen = Server.prototype.listen;` +
		`Server.prototype.listen = function (port, done) { return listen.call(this, port, "127.0.0.1", done) }`
	cmd := exec.Command(argv[0], append([]string{"--import", onLoopback}, argv[1:]...)...)
	cmd.Env = []string{fmt.Sprint("PORT=", listener.Addr().(*net.TCPAddr).Port)}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { cmd.Process.Kill(); cmd.Wait() })
	for range 600 {
		if conn, err := net.Dial("tcp", listener.Addr().String()); err == nil {
			conn.Close()
			break
		}
		time.Sleep(50 * time.Millisecond)
	}
	return "http://" + listener.Addr().String()
}

func TestTheReferenceServerLosesNothing(t *testing.T) {
	argv := testenv.MCPServer(t, "everything", "stdio")
	direct := newHost(t, &mcp.CommandTransport{Command: exec.Command(argv[0], argv[1:]...)}, &mcp.ClientOptions{Capabilities: &mcp.ClientCapabilities{}})
	answers := func(h host) []string {
		ctx := t.Context()
		return []string{
			h.InitializeResult().Instructions,
			asJSON(h.ListPrompts(ctx, nil)),
			asJSON(h.ListResources(ctx, nil)),
			asJSON(h.ListResourceTemplates(ctx, nil)),
			asJSON(h.GetPrompt(ctx, &mcp.GetPromptParams{Name: "args-prompt", Arguments: map[string]string{"city": "Oslo"}})),
			asJSON(h.ReadResource(ctx, &mcp.ReadResourceParams{URI: "demo://resource/static/document/architecture.md"})),
			asJSON(h.Complete(ctx, &mcp.CompleteParams{Ref: &mcp.CompleteReference{Type: "ref/prompt", Name: "completable-prompt"},
				Argument: mcp.CompleteParamsArgument{Name: "department", Value: "E"}})),
			h.call(ctx, "get-sum", `{"a":2,"b":3}`),
		}
	}
	wants := answers(direct)
	for i, part := range []string{"Everything", "args-prompt", "architecture.md", "{resourceId}", "Oslo", "Architecture", "Engineering", "is 5"} {
		contains(t, wants[i], part)
	}
	for _, server := range []mcptool.Server{
		{Name: "stdio", Command: argv},
		{Name: "streamable", URL: everythingOverHTTP(t, "streamableHttp") + "/mcp"},
		{Name: "sse", URL: everythingOverHTTP(t, "sse") + "/sse"},
	} {
		for i, got := range answers(inFrontOf(t, nil, server)) {
			if got != wants[i] {
				t.Errorf("over %s:\n got %.500s\nwant %.500s", server.Name, got, wants[i])
			}
		}
	}
}
