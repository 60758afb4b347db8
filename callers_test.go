package toolgate_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/toolgatetest"
)

var codeExecutionTool = []llm.Tool{llm.Tool(`{"type":"code_execution_20260120","name":"code_execution"}`)}

func calledBy(callers string) toolgate.Option {
	return func(t *toolgate.Tool) {
		t.Fields = map[string]json.RawMessage{"allowed_callers": json.RawMessage(callers)}
	}
}

func TestAllowedCallersAreEnforced(t *testing.T) {
	ran := map[string]int{}
	tool := func(name, callers string) toolgate.Tool {
		return toolgate.Func(name, "", func(context.Context, struct{}) (llm.Block, error) {
			ran[name]++
			return llm.Image("image/png", []byte("png")), nil
		}, calledBy(callers), toolgate.ReadOnly())
	}
	byCode := func(name string) string {
		return fmt.Sprintf(`{"type":"tool_use","id":"toolu_%s","name":%[1]q,"input":{},"caller":{"type":"code_execution_20260120","tool_id":"srvtoolu_1"}}`, name)
	}
	api := toolgatetest.New(t,
		toolgatetest.Call("chart", `{}`),
		toolgatetest.Block(`{"type":"server_tool_use","id":"srvtoolu_1","name":"code_execution","input":{"code":"await chart()"}}`).
			Block(byCode("chart")).Block(byCode("wire")).Field("container", `{"id":"container_1"}`),
		toolgatetest.Block(`{"type":"code_execution_tool_result","tool_use_id":"srvtoolu_1","content":{"type":"code_execution_result","stdout":""}}`).Text("Done."))
	agent, err := toolgate.NewAgent(toolgate.Config{Model: api.Model(), ServerTools: codeExecutionTool,
		Tools: []toolgate.Tool{tool("chart", `["code_execution_20260120"]`), tool("wire", `["direct"]`)}})
	if err != nil {
		t.Fatal(err)
	}
	result, err := agent.Run(t.Context(), "Go.")
	if err != nil || result.Text != "Done." || ran["chart"] != 1 || ran["wire"] != 0 {
		t.Fatal(result.Text, err, ran)
	}
	results := append(api.Requests()[1].Results(), api.Requests()[2].Results()...)
	for i, want := range []string{"only from code", "image content, which code cannot be given", "cannot be called from code"} {
		if !strings.Contains(results[i].Text, want) {
			t.Errorf("result %d is %q, want %q", i, results[i].Text, want)
		}
	}
}

func TestWhatTheAPIRefusesOfCallsFromCodeIsAnError(t *testing.T) {
	type tree struct {
		Children []tree `json:"children,omitempty"`
	}
	code := calledBy(`["code_execution_20260120"]`)
	plain := toolgate.Func("f", "", func(context.Context, struct{}) (string, error) { return "", nil }, code)
	recursive := toolgate.Func("f", "", func(context.Context, tree) (string, error) { return "", nil }, code)
	choosing := func(choice string) toolgate.Config {
		return toolgate.Config{Tools: []toolgate.Tool{plain}, ServerTools: codeExecutionTool, Fields: map[string]any{"tool_choice": json.RawMessage(choice)}}
	}
	for want, config := range map[string]toolgate.Config{
		"must include code execution": {Tools: []toolgate.Tool{plain}},
		"a strict tool":               {Tools: []toolgate.Tool{plain.With(toolgate.Strict())}, ServerTools: codeExecutionTool},
		"refers to itself":            {Tools: []toolgate.Tool{recursive}, ServerTools: codeExecutionTool},
		"disable_parallel_tool_use":   choosing(`{"type":"auto","disable_parallel_tool_use":true}`),
		"only code may call":          choosing(`{"type":"tool","name":"f"}`),
	} {
		config.Model = toolgatetest.New(t).Model()
		if _, err := toolgate.NewAgent(config); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
