package openai_test

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/toolgate/toolgate/internal/testkit/testenv"
	"github.com/toolgate/toolgate/internal/testkit/wiretest"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/openai"
)

func TestMain(m *testing.M) {
	testenv.ClearCredentials()
	os.Exit(m.Run())
}

const dummyKey = "dummy-key-0123456789"

var (
	tool    = llm.NewTool("f", "Does it.", json.RawMessage(`{"type":"object"}`), map[string]json.RawMessage{"strict": json.RawMessage("true")})
	request = &llm.Request{
		MaxTokens: 100, System: llm.Content{llm.Text("one"), llm.Text("two")}, Tools: []llm.Tool{tool},
		Messages: []llm.Message{
			{Role: llm.User, Content: llm.Content{llm.Text("hi")}},
			{Role: llm.Assistant, Content: llm.Content{
				llm.Block(`{"type":"thinking","thinking":"","signature":"s"}`),
				llm.ToolUse{ID: "old", Name: "f", Input: json.RawMessage(`{"n":9007199254740993}`)}.Block(), llm.ToolUse{ID: "old2", Name: "f"}.Block(),
			}},
			{Role: llm.User, Content: llm.Content{
				llm.ToolResult{ID: "old", Text: "see", Media: []llm.Block{llm.Image("image/png", []byte("png"))}}.Block(),
				llm.ToolResult{ID: "old2", Text: "no", IsError: true}.Block(), llm.Text("go on"),
			}},
		},
		Fields: map[string]json.RawMessage{
			"cache_control": json.RawMessage(`{"type":"ephemeral"}`), "seed": json.RawMessage("7"), "stop_sequences": json.RawMessage(`["x"]`),
			"tool_choice":   json.RawMessage(`{"type":"any","disable_parallel_tool_use":true}`),
			"output_config": json.RawMessage(`{"format":{"type":"json_schema","schema":{"type":"object"}}}`),
		},
	}
)

func send(t *testing.T, config openai.Config, handler http.HandlerFunc) (*llm.Reply, *llm.Error) {
	t.Helper()
	config.BaseURL = wiretest.Serve(t, handler) + "/v1/"
	var text string
	var blocks llm.Content
	reply, err := openai.New("m", config).Send(t.Context(), request, func(c llm.Chunk) {
		if text += c.Text; c.Block != nil {
			blocks = append(blocks, c.Block)
		}
	})
	if err == nil {
		wiretest.Equal(t, []any{text, blocks}, []any{reply.Content.Text(), reply.Content})
		return reply, nil
	}
	failure, ok := errors.AsType[*llm.Error](err)
	if !ok {
		t.Fatalf("got a %T", err)
	}
	return reply, failure
}

func delta(members string) string { return `{"choices":[{"index":0,"delta":{` + members + `}}]}` }
func finish(reason string) string {
	return `{"choices":[{"delta":{},"finish_reason":"` + reason + `"}]}`
}

func TestRequest(t *testing.T) {
	t.Setenv("OPENAI_API_KEY", dummyKey)
	_, failure := send(t, openai.Config{}, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if r.URL.Path != "/v1/chat/completions" || r.Header.Get("Authorization") != "" {
			t.Errorf("got %s with %v; OpenAI's key must not go to another server", r.URL, r.Header)
		}
		wiretest.Equal(t, body, `{"model":"m","max_tokens":100,"stream":true,"stream_options":{"include_usage":true},
			"seed":7,"stop":["x"],"tool_choice":"required","parallel_tool_calls":false,
			"response_format":{"type":"json_schema","json_schema":{"name":"answer","schema":{"type":"object"}}},
			"tools":[{"type":"function","function":{"name":"f","description":"Does it.","parameters":{"type":"object"}}}],
			"messages":[{"role":"system","content":"one\n\ntwo"},{"role":"user","content":"hi"},
			{"role":"assistant","content":null,"tool_calls":[{"id":"old","type":"function","function":{"name":"f","arguments":"{\"n\":9007199254740993}"}},
				{"id":"old2","type":"function","function":{"name":"f","arguments":"{}"}}]},
			{"role":"tool","tool_call_id":"old","content":"see"},{"role":"tool","tool_call_id":"old2","content":"Error: no"},
			{"role":"user","content":[{"type":"image_url","image_url":{"url":"data:image/png;base64,cG5n"}},{"type":"text","text":"go on"}]}]}`)
		wiretest.Respond(200, wiretest.Events(finish("stop"), "[DONE]"))(w, r)
	})
	if failure != nil {
		t.Fatal(failure)
	}
}

func TestReplies(t *testing.T) {
	const usage = `"usage":{"prompt_tokens":30,"completion_tokens":5,"prompt_tokens_details":{"cached_tokens":20}}`
	const counted = `"usage":{"input_tokens":10,"output_tokens":5,"cache_read_input_tokens":20,"cache_creation_input_tokens":0}`
	use := func(id, input string) string {
		return llm.ToolUse{ID: id, Name: "f", Input: json.RawMessage(input)}.Block().String()
	}
	generated := regexp.MustCompile(`call_[A-Z2-7]{26}`)
	for name, c := range map[string]struct{ body, want string }{
		"text and usage": {
			wiretest.Events(delta(`"reasoning_content":"hm"`), delta(`"content":"a\ud83d"`), delta(`"content":"\ude00"`), finish("stop"), `{"choices":[],`+usage+`}`, "[DONE]"),
			`{"content":[{"type":"thinking","openai_model":"m","thinking":"hm"},{"type":"text","text":"a😀"}],"stop_reason":"end_turn",` + counted + `}`,
		},
		"interleaved calls, a running total and no [DONE]": {
			wiretest.Events(`{`+usage+`}`, delta(`"tool_calls":[{"index":0,"id":"a","function":{"name":"f","arguments":"{\"n\":"}},{"index":1,"id":"b","function":{"name":"f"}}]`),
				delta(`"tool_calls":[{"index":0,"function":{"arguments":"1}"}}]`), finish("tool_calls")),
			`{"content":[` + use("a", `{"n":1}`) + `,` + use("b", "") + `],"stop_reason":"tool_use"}`,
		},
		"calls with no index, and unusable ids": {
			wiretest.Events(delta(`"tool_calls":[{"id":"old","function":{"name":"f","arguments":{"n":1}}}]`),
				delta(`"tool_calls":[{"id":"f:1","function":{"name":"f","arguments":"{}"}}]`), finish("stop"), "[DONE]"),
			`{"content":[` + use("new", `{"n":1}`) + `,` + use("new", "") + `],"stop_reason":"tool_use"}`,
		},
		"a call cut off before its input": {
			wiretest.Events(delta(`"function_call":{"name":"f","arguments":""}`), finish("length"), "[DONE]"),
			`{"content":[` + use("new", "{") + `],"stop_reason":"max_tokens"}`,
		},
		"a refusal": {wiretest.Events(delta(`"refusal":"No."`), finish("stop"), "[DONE]"), `{"content":[{"type":"text","text":"No."}],"stop_reason":"refusal"}`},
		"not streamed": {
			`{"id":"c1","model":"m-2025",` + usage + `,"choices":[{"finish_reason":"tool_calls","message":{"content":"ok","tool_calls":[
				{"id":"a","function":{"name":"f","arguments":"{}"}},{"id":"a","function":{"name":"f","arguments":"{}"}}]}}]}`,
			`{"id":"c1","content":[{"type":"text","text":"ok"},` + use("a", "") + `,` + use("new", "") + `],"stop_reason":"tool_use",` + counted + `}`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			reply, failure := send(t, openai.Config{}, wiretest.Respond(200, c.body))
			if failure != nil {
				t.Fatal(failure)
			}
			got, _ := json.Marshal(reply)
			wiretest.Equal(t, generated.ReplaceAll(got, []byte("new")), c.want)
		})
	}
}

func TestFailures(t *testing.T) {
	elsewhere := wiretest.Serve(t, func(http.ResponseWriter, *http.Request) { t.Error("the redirect was followed") })
	for name, c := range map[string]struct {
		handler             http.HandlerFunc
		says                string
		retryable, unbilled bool
	}{
		"wrong key":  {wiretest.Respond(401, `{"error":{"message":"Incorrect key: `+dummyKey+`"}}`), "key: [redacted]; the key is missing or wrong", false, true},
		"rate limit": {wiretest.Respond(429, `{"error":{"message":"slow","code":"rate_limit_exceeded"}}`), "slow", true, true},
		"no quota":   {wiretest.Respond(429, `{"error":{"message":"x","code":"insufficient_quota"}}`), "spend limit", false, true},
		"no model":   {wiretest.Respond(404, `{"error":"not found"}`), `has the model "m"`, false, true},
		"redirect":   {wiretest.Respond(307, "", "Location", elsewhere), "redirects are not followed", false, true},
		"cut short":  {wiretest.Respond(200, wiretest.Events(delta(`"content":"a"`), "[DONE]")), "ended before", true, false},
		"mid-stream": {wiretest.Respond(200, wiretest.Events(`{"error":{"message":"oops","code":502}}`)), "oops", true, false},
		"silent": {func(_ http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			<-r.Context().Done()
		}, "sent nothing", true, false},
	} {
		config := openai.Config{APIKey: dummyKey, HTTPClient: &http.Client{}}
		if name == "silent" {
			config.IdleTimeout = 300 * time.Millisecond
		}
		_, e := send(t, config, c.handler)
		if e == nil || !strings.Contains(e.Error(), c.says) || e.Retryable != c.retryable || e.Unbilled != c.unbilled {
			t.Errorf("%s: got %#v", name, e)
		}
	}
}

func TestToolDefinitions(t *testing.T) {
	got, _ := openai.ToolDefinitions([]llm.Tool{tool})
	wiretest.Equal(t, got, `[{"type":"function","function":{"name":"f","description":"Does it.","parameters":{"type":"object"}}}]`)
	if _, err := openai.ToolDefinitions([]llm.Tool{llm.Tool(`{"type":"web_search_20250305","name":"web_search"}`)}); err == nil {
		t.Error("a server tool was given a definition")
	}
}
