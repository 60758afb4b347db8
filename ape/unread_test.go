package ape_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

func TestARuleThatCannotReadAResultDoesNotPass(t *testing.T) {
	checker, err := toolgate.NewChecker(compile(t, `
task screen:
    inputs: id: String
    outputs: id_seen: String, flagged: Boolean
task never_after:
    constraints: @never not any(r.output.flagged for r in results(screen))
task any_clear:
    constraints: @any any(not r.output.flagged for r in results(screen))
task newest_clear:
    constraints:
        - @newest let r = last(r.output for r in results(screen)) else "Screen first."
        - @clear not r.flagged
task was_screened:
    constraints: @screened len(results(screen)) > 0`).Checked()...)
	if err != nil {
		t.Fatal(err)
	}
	results := map[rune]journal.Result{
		'c': {Status: journal.StatusOK, Block: llm.ToolResult{Text: `{"id_seen":"A","flagged":false}`}.Block()},
		'm': {Status: journal.StatusInvalid, Faults: []journal.Fault{{Rule: journal.RuleResultForm}}},
		'w': {Status: journal.StatusInvalid, Faults: []journal.Fault{{Rule: "owner"}}},
		'u': {Status: journal.StatusOK, Unkept: true},
	}
	// A letter for each result: clear, malformed, withheld by a postcondition, or unkept.
	for history, want := range map[string]string{
		"c": "[]", "cw": "[]",
		"m": "[never any newest screened]", "mc": "[never]", "cm": "[never newest]",
		"u": "[never any newest]", "uc": "[never]", "cu": "[never newest]",
	} {
		var state journal.State
		for i, letter := range history {
			result := results[letter]
			result.ID = fmt.Sprint(i)
			state.Apply(&journal.Record{Kind: journal.KindCall, Call: &journal.Call{ID: result.ID, Tool: "screen",
				Input: json.RawMessage(`{"id":"A"}`), Effect: journal.Read, Verdict: journal.Admitted, Direct: true}})
			state.Apply(&journal.Record{Kind: journal.KindResult, Result: &result})
		}
		var broken []string
		for _, tool := range []string{"never_after", "any_clear", "newest_clear", "was_screened"} {
			for _, fault := range checker.Check(toolgate.Call{Tool: tool}, &state.History).Faults {
				broken = append(broken, fault.Rule)
			}
		}
		if got := fmt.Sprint(broken); got != want {
			t.Errorf("after %q the rules %s refuse; want %s", history, got, want)
		}
	}
}
