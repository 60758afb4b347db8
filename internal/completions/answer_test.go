package completions_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/internal/completions"
	"github.com/toolgate/toolgate/internal/testkit/wiretest"
	"github.com/toolgate/toolgate/internal/wire"
	"github.com/toolgate/toolgate/llm"
	"github.com/tidwall/gjson"
)

var twoCallReply = &llm.Reply{
	Content: llm.Content{
		llm.Block(`{"type":"thinking","thinking":"hm","signature":"s"}`), llm.Text("Looking.\n"),
		llm.ToolUse{ID: "a", Name: "f", Input: json.RawMessage(`{"id":9007199254740993}`)}.Block(), llm.ToolUse{ID: "b", Name: "f"}.Block(),
	},
	StopReason: llm.StopToolUse,
	Usage:      &llm.Usage{Tokens: llm.Tokens{Input: 10, CacheWrite: 1000, CacheRead: 2000, Output: 100}},
}

const (
	functionA = `{"name":"f","arguments":"{\"id\":9007199254740993}"}`
	callA     = `"id":"a","type":"function","function":` + functionA
	callB     = `"id":"b","type":"function","function":{"name":"f","arguments":"{}"}`
	usage     = `{"prompt_tokens":3010,"completion_tokens":100,"total_tokens":3110,"prompt_tokens_details":{"cached_tokens":2000}}`
)

func TestCompletion(t *testing.T) {
	cut := *twoCallReply
	cut.StopReason = llm.StopMaxTokens
	for _, c := range []struct {
		request       string
		reply         *llm.Reply
		calls, reason string
	}{
		{oneTool, twoCallReply, `,"tool_calls":[{` + callA + `},{` + callB + `}]`, "tool_calls"},
		{legacy, twoCallReply, `,"function_call":` + functionA, "function_call"},
		{oneTool, &cut, "", "length"},
	} {
		got := wiretest.Value(t, parse(t, c.request).Completion(c.reply)).(map[string]any)
		delete(got, "id")
		delete(got, "created")
		wiretest.Equal(t, got, `{"object":"chat.completion","model":"claude-sonnet-5-6","usage":`+usage+`,"choices":[{"index":0,"logprobs":null,
			"finish_reason":"`+c.reason+`","message":{"role":"assistant","refusal":null,"content":"Looking.\n"`+c.calls+`}}]}`)
	}
}

func TestChunks(t *testing.T) {
	const start = `{"delta":{"role":"assistant","content":""},"end":null},{"delta":{"content":"Looking.\n"},"end":null},`
	for request, want := range map[string]string{
		oneTool + `,"stream_options":{"include_usage":true}`: `[` + start + `{"delta":{"tool_calls":[{"index":0,` + callA + `}]},"end":null},
			{"delta":{"tool_calls":[{"index":1,` + callB + `}]},"end":null},{"delta":{},"end":"tool_calls"},{"usage":` + usage + `}]`,
		legacy: `[` + start + `{"delta":{"function_call":` + functionA + `},"end":null},{"delta":{},"end":"function_call"}]`,
	} {
		chunks := parse(t, request).Chunks()
		var stream []byte
		wire.Replay(twoCallReply.Content, func(c llm.Chunk) { stream = chunks.Append(stream, c) })
		events, ok := strings.CutSuffix(string(chunks.Finish(stream, twoCallReply.StopReason, twoCallReply.Usage)), "\n\ndata: [DONE]\n\n")
		if !ok {
			t.Fatalf("no [DONE] in %s", events)
		}
		var got []json.RawMessage
		for event := range strings.SplitSeq(events, "\n\n") {
			data := strings.TrimPrefix(event, "data: ")
			if !json.Valid([]byte(data)) {
				t.Errorf("not JSON: %s", data)
			}
			got = append(got, json.RawMessage(gjson.Get(data, `{choices.0.delta,"end":choices.0.finish_reason,usage}`).Raw))
		}
		wiretest.Equal(t, got, want)
	}
}

func TestEncodeError(t *testing.T) {
	status, body := completions.EncodeError(&llm.Error{Status: 529, Message: "busy", Advice: "wait"})
	wiretest.Equal(t, []any{status, json.RawMessage(body)}, `[503,{"error":{"message":"busy; wait","type":"server_error","param":null,"code":null}}]`)
	status, body = completions.EncodeError(&llm.Error{Status: 402, Type: "billing_error", Code: "spent", Message: "no"})
	wiretest.Equal(t, []any{status, json.RawMessage(body)}, `[402,{"error":{"message":"no","type":"billing_error","param":null,"code":"spent"}}]`)
}
