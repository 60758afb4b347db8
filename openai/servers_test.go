package openai_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/testkit/wiretest"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/openai"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

// A server calls the first tool once, and then answers. It refuses what its rule finds fault with.
type server struct {
	model     string
	before    []string // deltas ahead of the call
	callExtra string   // further members of the call
	// rule returns a fault. own says that this server made the assistant's turn, which is absent in a first request.
	rule func(body, assistant gjson.Result, own bool) string
}

func faultIf(broken bool, fault string) string {
	if broken {
		return fault
	}
	return ""
}

func needsNoReasoning(body, _ gjson.Result, _ bool) string {
	return faultIf(body.Get("reasoning_effort").Str != "none" || body.Get("max_tokens").Exists(), "set reasoning_effort to 'none'")
}

var servers = []server{
	{model: "gpt-5.6-terra", rule: needsNoReasoning},
	{model: "gpt-6-sol", rule: needsNoReasoning},
	{model: "gpt-35-turbo", rule: func(body, assistant gjson.Result, _ bool) string {
		return faultIf(body.Get("reasoning_effort").Exists() || strings.Contains(assistant.Raw, "_content"), "Unrecognized request argument")
	}},
	{model: "gemini-3-pro", callExtra: `,"extra_content":{"google":{"thought_signature":"c2ln"}}`, rule: func(_, assistant gjson.Result, own bool) string {
		want := map[bool]string{true: "c2ln", false: "skip_thought_signature_validator"}[own]
		return faultIf(assistant.Exists() && assistant.Get("tool_calls.0.extra_content.google.thought_signature").Str != want, "missing a thought_signature")
	}},
	{model: "deepseek-v4-pro", before: []string{`"reasoning_content":"Let me "`, `"reasoning_content":"<look>."`}, rule: func(_, assistant gjson.Result, own bool) string {
		want := map[bool]string{true: `"Let me <look>."`, false: `""`}[own]
		return faultIf(assistant.Exists() && assistant.Get("reasoning_content").Raw != want, "reasoning_content must be passed back")
	}},
	{model: "router/model", before: []string{
		`"reasoning_details":[{"type":"reasoning.text","index":0,"text":"a"}]`, `"reasoning_details":[{"type":"reasoning.text","index":0,"text":"b","signature":"s"}]`,
		`"reasoning_details":[{"type":"reasoning.encrypted","data":"x"}]`,
	}, rule: func(_, assistant gjson.Result, own bool) string {
		const want = `[{"index":0,"signature":"s","text":"ab","type":"reasoning.text"},{"data":"x","type":"reasoning.encrypted"}]`
		return faultIf(own && assistant.Get("reasoning_details").Raw != want, "reasoning_details must be passed back")
	}},
}

func (s server) start(t *testing.T) llm.Model {
	url := wiretest.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		data, _ := io.ReadAll(r.Body)
		body := gjson.ParseBytes(data)
		assistant := body.Get(`messages.#(role=="assistant")`)
		name := body.Get("tools.0.function.name").Str
		fault := s.rule(body, assistant, assistant.Get("tool_calls.0.id").Str == s.model[:3])
		if len(name) > 64 || name == body.Get("tools.1.function.name").Str || assistant.Exists() && assistant.Get("tool_calls.0.function.name").Str != name {
			fault = "bad tool name"
		}
		events := []string{delta(`"content":"done"`), finish("stop")}
		if !assistant.Exists() {
			events = nil
			for _, members := range s.before {
				events = append(events, delta(members))
			}
			call := fmt.Sprintf(`"tool_calls":[{"index":0,"id":%q,"function":{"name":%q,"arguments":"{}"}%s}]`, s.model[:3], name, s.callExtra)
			events = append(events, delta(call), finish("tool_calls"))
		}
		if fault != "" {
			t.Errorf("%s in %s", fault, data)
			http.Error(w, fault, http.StatusBadRequest)
			return
		}
		wiretest.Respond(200, wiretest.Events(append(events, "[DONE]")...))(w, r)
	})
	return openai.New(s.model, openai.Config{BaseURL: url})
}

func TestToolLoopsMeetEachServersRules(t *testing.T) {
	long := strings.Repeat("n", 69)
	for _, s := range servers {
		t.Run(s.model, func(t *testing.T) {
			calls := 0
			handler := func(context.Context, struct{}) (string, error) { calls++; return "ok", nil }
			config := toolgate.Config{Store: toolgate.NewMemoryStore(), Tools: []toolgate.Tool{toolgate.Func(long+"1", "", handler), toolgate.Func(long+"2", "", handler)}}
			run := func(model llm.Model, conversation string) []llm.Message {
				t.Helper()
				config.Model = model
				agent, err := toolgate.NewAgent(config)
				if err != nil {
					t.Fatal(err)
				}
				result, err := agent.Run(t.Context(), "Go.", toolgate.Conversation(conversation))
				if err != nil || result.Text != "done" {
					t.Fatalf("got %q, %v", result.Text, err)
				}
				return result.Messages
			}
			model, claude := s.start(t), tt.New(t, tt.Text("done"), tt.Thinking("hm").Call(long+"1", "{}"), tt.Text("done")).Model()
			run(model, "a")
			messages := run(model, "a") // the reasoning now comes from the store
			// As a fallback, Claude gets the same transcript, and would refuse the other model's reasoning.
			if _, err := claude.Send(t.Context(), &llm.Request{MaxTokens: 100, Messages: messages[:len(messages)-1]}, func(llm.Chunk) {}); err != nil {
				t.Fatal(err)
			}
			run(claude, "b")
			run(model, "b")
			if calls != 2 {
				t.Errorf("%d calls ran, not 2", calls)
			}
		})
	}
}

func TestSettingsThatCannotBeSentAreFoundEarly(t *testing.T) {
	hosted := openai.New("gpt-5.6", openai.Config{BaseURL: "https://api.openai.com/v1", APIKey: dummyKey}) // nothing is sent
	for field, value := range map[string]string{"reasoning_effort": `"low"`, "inference_geo": `"us"`, "mcp_servers": "[]"} {
		err := hosted.CheckSettings(&llm.Request{Tools: []llm.Tool{tool}, Fields: map[string]json.RawMessage{field: json.RawMessage(value)}})
		if err == nil || !strings.Contains(err.Error(), field) {
			t.Errorf("%s: got %v", field, err)
		}
	}
}
