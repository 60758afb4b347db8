package claudemodel_test

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/cache"
	"github.com/toolgate/toolgate/claude"
	"github.com/toolgate/toolgate/internal/claudemodel"
	"github.com/toolgate/toolgate/llm"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

func TestEveryFormOfAnIDFindsItsModel(t *testing.T) {
	for id, base := range map[string]string{
		"claude-haiku-4-5-20251001":                  "claude-haiku-4-5",
		"us.anthropic.claude-opus-4-5-20251101-v1:0": "claude-opus-4-5",
		"global.anthropic.claude-opus-4-6-v1":        "claude-opus-4-6",
		"claude-opus-4-5@20251101":                   "claude-opus-4-5",
		"claude-opus-4-20250514":                     "claude-opus-4-0",
		"claude-3-5-sonnet-latest":                   "claude-3-5-sonnet",
	} {
		got, known := claudemodel.Lookup(id)
		want, _ := claudemodel.Lookup(base)
		if !known || !reflect.DeepEqual(got, want) {
			t.Errorf("%s is not read as %s", id, base)
		}
	}
	if _, known := claudemodel.Lookup("claude-opus-5-9"); known {
		t.Error("a future model is taken for an earlier one")
	}
}

func TestNewAgentNamesWhatAModelOrItsFallbackRefuses(t *testing.T) {
	srv := tt.New(t)
	old := claude.New("claude-opus-4-6", srv.Options()...)
	for want, config := range map[string]toolgate.Config{
		"cannot have thinking turned off": {Fields: map[string]any{"thinking": map[string]any{"type": "disabled"}}},
		"takes no fixed budget":           {Thinking: &toolgate.Thinking{Budget: 2000}},
		"does not take temperature":       {Fields: map[string]any{"temperature": 0}},
		"does not take a forced":          {Fields: map[string]any{"tool_choice": map[string]any{"type": "any"}}},
	} {
		config.Model = old
		if _, err := toolgate.NewAgent(config); err != nil {
			t.Errorf("%s: %v", old.Name(), err)
		}
		for _, models := range [][]llm.Model{{srv.Model()}, {old, srv.Model()}, {cache.New(srv.Model(), t.TempDir(), "1")}} {
			config.Model, config.Fallbacks = models[0], models[1:]
			if _, err := toolgate.NewAgent(config); err == nil || !strings.Contains(err.Error(), tt.ModelName+" "+want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
	}
}

func TestSettingsPassTheCheckExactlyWhenTheAPITakesThem(t *testing.T) {
	const budget = `"thinking":{"type":"enabled","budget_tokens":2000}`
	settings := []string{
		budget, `"thinking":{"type":"enabled","budget_tokens":10}`, `"thinking":{"type":"adaptive"}`, `"thinking":{"type":"disabled"}`,
		`"thinking":{"type":"between_tools"}`, `"thinking":{"type":"between_tools"},"output_config":{"effort":"max"}`,
		`"thinking":{"type":"disabled"},"output_config":{"effort":"xhigh"}`, `"thinking":true`,
		`"output_config":{"effort":"low"}`, `"output_config":{"effort":"max"}`, `"output_config":{"effort":"minimal"}`,
		`"temperature":0`, `"top_k":5`, `"temperature":0,"top_p":0.9`, budget + `,"temperature":0.5`, budget + `,"temperature":1`,
		`"tool_choice":{"type":"any"}`, `"tool_choice":"auto"`, budget + `,"tool_choice":{"type":"any"}`,
		`"inference_geo":"us"`, `"context_management":{"edits":[{"type":"compact_20260112"}]}`, `"max_tokens":100000`,
	}
	srv := tt.New(t).Respond(func(*tt.Request) tt.Reply { return tt.Text("ok") }).ExpectRefusal("")
	for _, name := range strings.Fields("haiku-4-5 opus-4-5 sonnet-4-6 opus-4-7 opus-5 fable-5 sonnet-5-5 sonnet-5-6") {
		model := claude.New("claude-"+name, srv.Options()...)
		for _, members := range settings {
			req := &llm.Request{MaxTokens: 4096, Messages: []llm.Message{{Role: llm.User, Content: llm.Content{llm.Text("Hi")}}}}
			if err := json.Unmarshal([]byte("{"+members+"}"), &req.Fields); err != nil {
				t.Fatal(err)
			}
			if req.Fields["max_tokens"] != nil {
				req.MaxTokens, req.Fields = 100_000, nil
			}
			checked := model.CheckSettings(req)
			_, sent := model.Send(t.Context(), req, func(llm.Chunk) {})
			if (checked == nil) != (sent == nil) {
				t.Errorf("%s with %s: the check says %v, and the API %v", name, members, checked, sent)
			}
		}
	}
}
