package toolgate_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/toolgatetest"
)

type typedForecast struct {
	City string `json:"city"`
	Rain int    `json:"rain" jsonschema:"minimum=0,maximum=100"`
}

func answeringAgent(t *testing.T, script ...toolgatetest.Reply) (*toolgate.Agent, *toolgatetest.Server) {
	t.Helper()
	srv := toolgatetest.New(t, script...)
	look := toolgate.Func("look", "Look outside.", func(context.Context, struct{}) (string, error) { return "wet", nil })
	agent, err := toolgate.NewAgent(toolgate.Config{Model: srv.Model(), Tools: []toolgate.Tool{look}, Thinking: &toolgate.Thinking{},
		Fields: map[string]any{"output_config": map[string]any{"effort": "low"}}})
	if err != nil {
		t.Fatal(err)
	}
	return agent, srv
}

func TestAskCorrectsAWrongAnswerInTheSameRun(t *testing.T) {
	agent, srv := answeringAgent(t, toolgatetest.Thinking("hm").Call("look", `{}`),
		toolgatetest.Thinking("so").Text(`{"city":"Oslo","rain":140}`), toolgatetest.Text(`{"city":"Oslo","rain":90}`), toolgatetest.Text("plain"))
	got, result, err := toolgate.Ask[typedForecast](t.Context(), agent, "Rain?", toolgate.RunID("r"), toolgate.Owner("ann"))
	if err != nil || got != (typedForecast{"Oslo", 90}) || result.Run != "r" || result.Usage[0].Calls != 3 {
		t.Fatalf("got %+v, %+v, %v", got, result, err)
	}
	last := srv.Requests()[2]
	if told := last.Messages[len(last.Messages)-1].Content.Text(); !strings.Contains(told, "/rain") {
		t.Errorf("the model was told %q", told)
	}
	if config := string(last.Field("output_config")); !strings.Contains(config, `"json_schema"`) || !strings.Contains(config, `"effort":"low"`) {
		t.Errorf("output_config = %s", config)
	}
	if _, err := agent.Run(t.Context(), "And now?"); err != nil || strings.Contains(string(srv.Requests()[3].Field("output_config")), "format") {
		t.Errorf("the schema outlived Ask, or %v", err)
	}
}

func TestAskNeverReturnsABadAnswer(t *testing.T) {
	for name, script := range map[string][]toolgatetest.Reply{
		"always wrong": {toolgatetest.Text(`it rains`), toolgatetest.Text(`{"city":"Oslo"}`), toolgatetest.Text(`{"city":"Oslo","rain":"9"}`)},
		"cut off":      {toolgatetest.Text(`{"city":"Oslo","rain":9}`).Stop(llm.StopMaxTokens)},
	} {
		agent, srv := answeringAgent(t, script...)
		got, _, err := toolgate.Ask[typedForecast](t.Context(), agent, "Rain?")
		if !errors.Is(err, toolgate.ErrNoAnswer) || got != (typedForecast{}) || srv.Remaining() != 0 {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestAskForOtherShapes(t *testing.T) {
	type tree struct {
		Kids []tree `json:"kids,omitempty"`
	}
	agent, srv := answeringAgent(t, toolgatetest.Text(`{"value":[1,9007199254740993]}`), toolgatetest.Text(`{"kids":[{}]}`), toolgatetest.Text(`{"n":9007199254740993}`))
	if got, _, err := toolgate.Ask[[]int64](t.Context(), agent, "List"); err != nil || !slices.Equal(got, []int64{1, 9007199254740993}) {
		t.Errorf("a list: %v, %v", got, err)
	}
	if got, _, err := toolgate.Ask[tree](t.Context(), agent, "Tree"); err != nil || len(got.Kids) != 1 || !strings.Contains(srv.Requests()[1].Prompt(), `"kids"`) {
		t.Errorf("a recursive type: %v, %v", got, err)
	}
	got, _, err := agent.AskJSON(t.Context(), json.RawMessage(`{"type":"object","properties":{"n":{"type":"integer"}}}`), "N")
	if err != nil || string(got) != `{"n":9007199254740993}` {
		t.Errorf("a schema: %s, %v", got, err)
	}
	if _, _, err := agent.AskJSON(t.Context(), json.RawMessage(`{"type":"string"}`), "S"); err == nil || !strings.Contains(err.Error(), "must be an object") {
		t.Errorf("a schema of a string: %v", err)
	}
}

func TestAskFindsTheAnswerAfterOtherText(t *testing.T) {
	const found = `{"type":"web_search_tool_result","tool_use_id":"srvtoolu_1","content":[]}`
	searching := toolgatetest.Text("I will search.").Block(`{"type":"server_tool_use","id":"srvtoolu_1","name":"web_search","input":{"query":"rain"}}`)
	for name, script := range map[string][]toolgatetest.Reply{
		"a search":      {searching.Block(found).Text(`{"city":"Oslo","rain":90}`)},
		"a paused turn": {searching.Stop(llm.StopPauseTurn), toolgatetest.Reply{}.Block(found).Text("Found it.").Text(`{"city":"Oslo",`).Text(`"rain":90}`)},
		"a fence":       {toolgatetest.Text("Here:\n```json\n{\"city\":\"Oslo\",\"rain\":90}\n```")},
	} {
		agent := newAgent(t, toolgatetest.New(t, script...), toolgate.Config{ServerTools: []llm.Tool{llm.Tool(searchTool)}})
		if got, _, err := toolgate.Ask[typedForecast](t.Context(), agent, "Rain?"); err != nil || got != (typedForecast{"Oslo", 90}) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestAskKeepsWithinTheLimitsOfStructuredOutputs(t *testing.T) {
	fields := func(n int, schema string) string {
		properties := make([]string, n)
		for i := range properties {
			properties[i] = fmt.Sprintf(`"p%d":%s`, i, schema)
		}
		return `{"type":"object","properties":{` + strings.Join(properties, ",") + `}}`
	}
	const text, nullable = `{"type":"string"}`, `{"type":["string","null"]}`
	strict := toolgate.WithTools(newSpy("strict", fields(1, text), nil, toolgate.Strict()).Tool)
	for _, c := range []struct {
		schema     string
		tools      toolgate.RunOption
		structured bool
	}{
		{fields(24, text), toolgate.WithTools(), true},
		{fields(25, text), toolgate.WithTools(), false},
		{fields(24, text), strict, false},
		{fields(17, nullable), toolgate.WithTools(), false},
		{fields(5, `{"type":"array","items":`+fields(4, text)+`}`), toolgate.WithTools(), false},
	} {
		agent, srv := answeringAgent(t, toolgatetest.Text(`{}`))
		got, _, err := agent.AskJSON(t.Context(), json.RawMessage(c.schema), "Fill it in.", c.tools)
		if err != nil || string(got) != "{}" || strings.Contains(string(srv.Requests()[0].Field("output_config")), "json_schema") != c.structured {
			t.Errorf("%s: got %s, %v", c.schema, got, err)
		}
	}

	agent, srv := answeringAgent(t, toolgatetest.HTTPError(400, "Schema is too complex for compilation."), toolgatetest.Text(`{"city":"Oslo","rain":90}`))
	if got, _, err := toolgate.Ask[typedForecast](t.Context(), agent, "Rain?"); err != nil || got.Rain != 90 {
		t.Fatalf("got %+v, %v", got, err)
	}
	wantText(t, lastRequest(srv).Messages[0].Content.Text(), "Rain?", "JSON Schema")
}
