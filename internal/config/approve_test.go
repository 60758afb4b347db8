package config_test

import (
	"strings"
	"testing"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/journal"
)

func TestApprovalIsNotSkippedByTheFormOfAnInput(t *testing.T) {
	const tool = `
tools:
  - name: pay
    command: [cat]
    input_schema: {type: object, required: [amount], properties: {amount: {anyOf: [{type: number}, {type: string}]}}}
    approve: `
	for _, c := range []struct {
		condition, input string
		want             journal.Verdict
	}{
		{`amount > 100`, `{"amount":"80.00"}`, journal.Admitted},
		{`amount > 100`, `{"amount":"100.01"}`, journal.Pending},
		{`amount > 100`, `{"amount":"NaN"}`, journal.Pending},
		{`amount == 100`, `{"amount":"100.00"}`, journal.Pending},
		{`amount == "all"`, `{"amount":"some"}`, journal.Admitted},
		{`{required: [amount], properties: {force: {const: true}}}`, `{"amount":1,"force":false}`, journal.Admitted},
		{`{required: [amount], properties: {force: {const: true}}}`, `{"amount":1,"Force":true}`, journal.Pending},
		{`{properties: {amount: {pattern: '^(?!(a+)+b)'}}}`, `{"amount":"` + strings.Repeat("a", 50) + `"}`, journal.Pending},
	} {
		_, set := mustOpen(t, tool+c.condition)
		checker, _ := toolgate.NewChecker(set.Tools...)
		if got := checker.Check(toolgate.Call{Tool: "pay", Input: []byte(c.input)}, nil); got.Verdict != c.want {
			t.Errorf("%s on %s: got %v, want %s", c.condition, c.input, got, c.want)
		}
	}
}
