package completions_test

import (
	"encoding/json"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/toolgate/toolgate/internal/testkit/wiretest"
	"github.com/toolgate/toolgate/llm"
)

func TestMembersAreTranslatedForTheModelThatAnswers(t *testing.T) {
	const adaptive = `"thinking":{"type":"adaptive"}`
	send := strict(t)
	for _, c := range []struct{ model, members, fields string }{
		{"sonnet-5-6", `"reasoning_effort":"minimal"`, adaptive + `,"output_config":{"effort":"low"}`},
		{"sonnet-5-6", `"reasoning_effort":"none"`, `"output_config":{"effort":"low"}`},
		{"sonnet-5-5", `"reasoning":{"effort":"none"}`, `"thinking":{"type":"between_tools"},"output_config":{"effort":"low"}`},
		{"sonnet-5-6", `"reasoning_effort":"low","output_config":{"effort":"max"}`, adaptive + `,"output_config":{"effort":"max"}`},
		{"opus-4-6", `"reasoning_effort":"xhigh","temperature":0`, adaptive + `,"output_config":{"effort":"high"}`},
		{"haiku-4-5", `"reasoning_effort":"high","max_tokens":4000`, `"thinking":{"type":"enabled","budget_tokens":2000}`},
		{"haiku-4-5", `"reasoning_effort":"high","max_tokens":1000`, ``},
		{"haiku-4-5", `"reasoning_effort":"none","temperature":1.5,"top_p":0.5,"max_tokens":100000`, `"thinking":{"type":"disabled"},"temperature":1`},
		{"sonnet-5-6", `"temperature":0,"seed":1,"logit_bias":{},"modalities":["text"],"store":true,"metadata":{"a":"b"}`, ``},
		{"sonnet-5-6", `"user":"u-1","service_tier":"flex","inference_geo":"us"`, `"metadata":{"user_id":"u-1"},"service_tier":"standard_only","inference_geo":"us"`},
		{"sonnet-5-6", `"prompt_cache_retention":"24h"`, `"cache_control":{"type":"ephemeral","ttl":"1h"}`},
		{"opus-5", `"tool_choice":{"type":"required"}`, `"tool_choice":{"type":"any"}`},
		{"opus-5", `"tool_choice":{"type":"none"}`, `"tool_choice":{"type":"none"}`},
		{"opus-5", `"tool_choice":{"type":"function","name":"f"}`, `"tool_choice":{"type":"tool","name":"f"}`},
		{"opus-5", `"tool_choice":{"type":"tool","name":"f","disable_parallel_tool_use":true}`, `"tool_choice":{"type":"tool","name":"f","disable_parallel_tool_use":true}`},
		{"opus-5", `"tool_choice":{"type":"allowed_tools","mode":"required","tools":[{"type":"function","name":"f"}]}`, `"tool_choice":{"type":"any"}`},
	} {
		r := parse(t, oneTool+","+c.members)
		r.UseModel("claude-haiku-4-5") // nothing of an earlier model may remain
		r.UseModel("claude-" + c.model)
		wiretest.Equal(t, map[string]any{c.members: r.Fields}, map[string]any{c.members: json.RawMessage("{" + c.fields + "}")})
		send(r)
	}
}

func TestTextIsTheSameHoweverItIsSplit(t *testing.T) {
	const asJSON, value = `"response_format":{"type":"json_object"}`, "{\"a\": [\"}\\\"```\", 1]}"
	random := rand.New(rand.NewPCG(5, 6))
	for _, c := range []struct{ members, answer, want string }{
		{asJSON, value, value},
		{asJSON, "\n```json\n" + value + "\n```\nAnything else?", value},
		{asJSON, "```" + value + "```", value},
		{asJSON, "Here is {it}:\n```JSON\n{\"é\": 1}\n```", `{"é": 1}`},
		{asJSON, "Not {} but " + value + ".", value},
		{asJSON, "```json\n[1]\n```", "[1]"},
		{asJSON, "```json\n{\"cut\": ", `{"cut": `},
		{asJSON, "I cannot.", "I cannot."},
		{`"response_format":{"type":"json_schema","json_schema":{"schema":{"type":"object"}}}`, "```json\n{}\n```", "{}"},
		{`"stop":["\n\n"," \n\n\t"]`, "one\ntwo \n\n\tthree", "one\ntwo "},
		{`"stop":"\n\n"`, "one\n", "one\n"},
		{`"stop":null`, "```json\n{}\n```", "```json\n{}\n```"},
	} {
		r := parse(t, oneTool+","+c.members)
		whole := r.Completion(&llm.Reply{Content: llm.Content{llm.Text(c.answer)}, StopReason: llm.StopEndTurn})
		if got := gjson.GetBytes(whole, "choices.0.message.content").Str; got != c.want {
			t.Errorf("%q gives %q, want %q", c.answer, got, c.want)
		}
		for range 20 {
			chunks := r.Chunks()
			var stream []byte
			for rest := []rune(c.answer); len(rest) > 0; {
				n := min(1+random.IntN(5), len(rest))
				stream, rest = chunks.Append(stream, llm.Chunk{Text: string(rest[:n])}), rest[n:]
			}
			var got string
			for event := range strings.SplitSeq(string(chunks.Finish(stream, llm.StopEndTurn, nil)), "\n\n") {
				got += gjson.Get(strings.TrimPrefix(event, "data: "), "choices.0.delta.content").Str
			}
			if got != c.want {
				t.Fatalf("%q streams as %q, want %q", c.answer, got, c.want)
			}
		}
	}
}

func TestFencedJSONStreamsAsItArrives(t *testing.T) {
	chunks := parse(t, oneTool+`,"response_format":{"type":"json_object"}`).Chunks()
	if stream := chunks.Append(nil, llm.Chunk{Text: "```json\n{\"early\":"}); !strings.Contains(string(stream), "early") {
		t.Errorf("got %s", stream)
	}
}
