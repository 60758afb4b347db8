package airline_test

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/tidwall/gjson"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/testkit/testenv"
	"github.com/toolgate/toolgate/journal"
)

func data(t testing.TB, name string) string {
	text, err := os.ReadFile(testenv.Data(t, "airline/"+name))
	if err != nil {
		t.Fatal(err)
	}
	return strings.TrimSpace(string(text))
}

// The contracts bind to the airline's own tools, and refuse exactly the recorded calls that are
// labelled as breaking the policy.
func TestRecordedConversations(t *testing.T) {
	var tools []toolgate.Tool
	for _, f := range gjson.Get(data(t, "tools.json"), "#.function").Array() {
		tools = append(tools, toolgate.Tool{Name: f.Get("name").Str, Schema: json.RawMessage(f.Get("parameters").Raw)})
	}
	tools, err := load(t).Bind(tools...)
	if err != nil {
		t.Fatal(err)
	}
	checker, err := toolgate.NewChecker(tools...)
	if err != nil {
		t.Fatal(err)
	}
	got := []string{"conversation\tcall\ttool\trules"}
	for i, line := range strings.Split(data(t, "conversations.jsonl"), "\n") {
		for _, refusal := range refusals(t, checker, gjson.Get(line, "messages").Array()) {
			got = append(got, fmt.Sprintf("%d\t%s", i, refusal))
		}
	}
	if diff := cmp.Diff(strings.Split(data(t, "expected.tsv"), "\n"), got); diff != "" {
		t.Error(diff)
	}
}

func refusals(t *testing.T, checker *toolgate.Checker, messages []gjson.Result) (lines []string) {
	var history toolgate.History
	entries := map[string]*journal.Entry{}
	for _, message := range messages {
		for _, c := range message.Get("tool_calls").Array() {
			call := toolgate.Call{Tool: c.Get("function.name").Str, Input: []byte(c.Get("function.arguments").Str), Context: context}
			var rules []string
			for _, fault := range checker.Check(call, &history).Faults {
				rules = append(rules, fault.Rule)
			}
			if slices.Sort(rules); rules != nil {
				lines = append(lines, fmt.Sprintf("%d\t%s\t%s", history.Len(), call.Tool, strings.Join(rules, ",")))
			}
			entries[c.Get("id").Str] = history.Admit(call.Tool, call.Input)
		}
		if e, text := entries[message.Get("tool_call_id").Str], message.Get("content").Str; e != nil && !strings.HasPrefix(text, "Error") {
			if faults := checker.CheckResult(toolgate.Call{Tool: e.Tool, Input: e.Input, Context: context}, toolgate.Output{Text: text}, &history); faults != nil {
				t.Errorf("a result of %s is withheld: %v", e.Tool, faults)
			}
			history.Succeed(e, text)
		}
	}
	return lines
}
