package ape_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/toolgatetest"
)

func TestAllCallsKeepsOnlyTheFieldsThatAreReadThroughIt(t *testing.T) {
	for constraint, want := range map[string][]string{
		`is_empty(all_calls(pay, same: id))`:                                                    nil,
		`is_empty(all_calls(pay, same: id)) and all(c.input.note != "" for c in calls(pay))`:    nil,
		`sum(c.input.amount for c in all_calls(pay, same: [])) < 9`:                             {"amount"},
		`(last(all_calls(pay, same: id))?.input?.note ?? "") == ""`:                             {"note"},
		`let c = last(all_calls(pay, same: id)) else skip, false else "{c.input.amount}"`:       {"amount"},
		`all(i.amount > 0 for i in [c.input for c in all_calls(pay, same: [])])`:                {"id", "amount", "note"},
		`all(hours_between(c.at, context.now) > 1 for c in all_calls(pay, same: [], hours: 2))`: nil,
	} {
		p := compile(t, "context: now: DateTime\ntask pay:\n  inputs: id: String, amount: Decimal, note: String\n  constraints: "+constraint)
		pay, _ := p.Task("pay")
		if indexes := p.Indexes(); len(indexes) != 1 || !slices.Equal(indexes[0].Keep, want) || !pay.IsCounted() {
			t.Errorf("%s: the indexes are %+v, want one that keeps %q", constraint, indexes, want)
		}
	}
}

// Each call is made in a run of its own, and each line says whether it runs.
func TestAllCallsFindsTheCallsThatShareValues(t *testing.T) {
	const declarations = `
entity Payee: iban: String
fn is_new(id: String) -> Boolean:
    return is_empty(all_calls(pay, same: id))
task credit:
    inputs: id: String
task pay:
    inputs: id: String = "main", amount: Decimal = 1, payee: Payee?, ids: List<String> = [], n: Integer?
`
	for name, test := range map[string]struct {
		rule  string
		calls []string
	}{
		"a default": {`is_empty(all_calls(pay, same: id))`,
			[]string{`runs pay {}`, `refused pay {"id":"main"}`, `runs pay {"id":"Main"}`, `refused pay {"id":"\u004dain"}`}},
		"a number however it is written": {`is_empty(all_calls(pay, same: [id, amount]))`,
			[]string{`runs pay {"amount":80.5}`, `refused pay {"amount":8.050e1}`, `refused pay {"amount":"80.50"}`, `runs pay {"amount":80.51}`}},
		"integers beyond a float": {`is_empty(all_calls(pay, same: n))`,
			[]string{`runs pay {"n":9007199254740992}`, `runs pay {"n":9007199254740993}`, `refused pay {"n":9007199254740993}`, `runs pay {}`, `refused pay {"n":null}`}},
		"text that JSON may escape": {`is_empty(all_calls(pay, same: id))`,
			[]string{`runs pay {"id":"<é>\u2028"}`, `refused pay {"id":"\u003c\u00e9>\u2028"}`}},
		"a field of an entity": {`is_empty(all_calls(pay, same: payee?.iban))`,
			[]string{`runs pay {"payee":{"iban":"X"}}`, `runs pay {"payee":{"iban":"Y"}}`, `refused pay {"id":"2","payee":{"iban":"X"}}`}},
		"two tools": {`is_empty(all_calls(pay, credit, same: id))`,
			[]string{`runs credit {"id":"1"}`, `refused pay {"id":"1"}`, `runs pay {"id":"2"}`, `refused pay {"id":"2"}`}},
		"two tools, oldest first": {`[c.tool for c in all_calls(credit, pay, same: [])] != ["pay", "credit"]`,
			[]string{`runs pay {}`, `runs credit {"id":"1"}`, `refused pay {}`}},
		"each item of a list": {`all(is_new(id) for id in ids)`,
			[]string{`runs pay {"id":"1"}`, `runs pay {"ids":["2","3"]}`, `refused pay {"ids":["2","1"]}`}},
		"a look-up that depends on another": {`is_empty(all_calls(credit, same: id)) or is_new(id)`,
			[]string{`runs pay {"id":"1"}`, `runs pay {"id":"1"}`, `runs credit {"id":"1"}`, `refused pay {"id":"1"}`}},
		"a rule on several tools": {"true\nrule on pay, credit:\n    inputs: id: String\n    constraints: is_empty(all_calls(pay, credit, same: id))",
			[]string{`runs pay {"id":"1"}`, `refused credit {"id":"1"}`, `runs credit {"id":"2"}`}},
	} {
		t.Run(name, func(t *testing.T) {
			// Attach fills in no defaults, as at the gateway.
			tools, _ := compile(t, declarations+"    constraints: "+test.rule).Attach(echo("pay", `{"type":"object"}`), echo("credit", `{"type":"object"}`))
			gate, err := toolgate.NewGate(tools...)
			if err != nil {
				t.Fatal(err)
			}
			store := toolgate.NewMemoryStore()
			for _, line := range test.calls {
				words := strings.SplitN(line, " ", 3)
				s, err := gate.Open(t.Context(), store)
				if err != nil {
					t.Fatal(err)
				}
				result, err := s.Call(t.Context(), llm.ToolUse{Name: words[1], Input: json.RawMessage(words[2])})
				s.Close(t.Context())
				if err != nil || (result.Status == journal.StatusOK) != (words[0] == "runs") || len(result.Faults) > 0 && result.Faults[0].Rule != "precondition" {
					t.Errorf("%s: got %+v, %v", line, result, err)
				}
			}
		})
	}
}

func TestAllCallsReadsTheHistoryOfATestCase(t *testing.T) {
	tools := compile(t, "task pay:\n  inputs: id: String\n  constraints: @once is_empty(all_calls(pay, same: id, hours: 1))").Checked()
	history := past{{Tool: "pay", Input: `{"id":"1"}`}}
	toolgatetest.Refuses(t, tools, call{Tool: "pay", Input: `{"id":"1"}`, History: history, Now: time.Now()}, "once")
	toolgatetest.Admits(t, tools, call{Tool: "pay", Input: `{"id":"2"}`, History: history})
}

func TestEntriesSayWhenTheyWereAdmitted(t *testing.T) {
	for _, query := range []string{"calls(ping)", "results(ping)"} {
		tools, err := compile(t, fmt.Sprintf("task ping:\n  constraints: let c = last(%s) else skip, c.seq < 0 else \"<{c.at}>\"", query)).Bind(echo("ping", ""))
		if err != nil {
			t.Fatal(err)
		}
		ping, before := session(t, tools...), time.Now()
		ping("ping", `{}`)
		after := time.Now()
		_, text, _ := strings.Cut(strings.TrimSuffix(ping("ping", `{}`), ">"), "<")
		if at, err := time.Parse(time.RFC3339, text); err != nil || at.Before(before) || at.After(after) {
			t.Errorf("%s: at is %q, want a time from %v to %v", query, text, before, after)
		}
	}
}
