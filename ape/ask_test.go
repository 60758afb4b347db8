package ape_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/toolgatetest"
)

func TestARefusalWinsOverAnAsk(t *testing.T) {
	tools, err := compile(t, `
task pay:
    inputs: amount: Decimal, parts: Integer = 1
    constraints:
        - @large amount <= 100 else ask "{amount} is a lot."
        - @share amount / parts <= 200 else ask "A large share."
        - @limit amount <= 1000
        - @round amount % 10 == 0`).Bind(echo("pay", ""))
	if err != nil {
		t.Fatal(err)
	}
	toolgatetest.Admits(t, tools, call{Tool: "pay", Input: `{"amount":100}`})
	toolgatetest.Asks(t, tools, call{Tool: "pay", Input: `{"amount":110}`}, "large")
	toolgatetest.Asks(t, tools, call{Tool: "pay", Input: `{"amount":300}`}, "large", "share")
	toolgatetest.Refuses(t, tools, call{Tool: "pay", Input: `{"amount":301}`}, "round")
	toolgatetest.Refuses(t, tools, call{Tool: "pay", Input: `{"amount":2000}`}, "limit")
	// A rule that cannot be evaluated refuses, since nobody could be told what they approve.
	toolgatetest.Refuses(t, tools, call{Tool: "pay", Input: `{"amount":10,"parts":0}`}, "share")
}

func TestAnApprovalCoversOnlyTheRulesThatWereShown(t *testing.T) {
	p := compile(t, `
task ping:
    steps: return "pong"

task pay:
    inputs: amount: Decimal
    outputs: paid: Decimal
    constraints:
        - let pings = len(calls(ping))
        - amount <= 100 else ask "A lot, after {pings} pings."
        - pings != 1 else ask "One ping."
        - @odd paid != 777
    steps: paid = amount`)
	toolgatetest.Refuses(t, p.Tools(), call{Tool: "pay", Input: `{"amount":777}`}, "odd")
	if got := outcome(p.Execute("pay", []byte(`{"amount":200}`))); !strings.Contains(got, "A lot") {
		t.Errorf("with nobody to ask, the outcome is %s", got)
	}

	checker, err := toolgate.NewChecker(p.Tools()...)
	if err != nil {
		t.Fatal(err)
	}
	var state journal.State
	use := llm.ToolUse{ID: "c", Name: "pay", Input: json.RawMessage(`{"amount":200}`)}
	for pings, want := range []string{
		"rule precondition: A lot, after 0 pings.",
		"rule precondition: A lot, after 1 pings.; rule precondition: One ping.",
		"",
	} {
		verdict := checker.Judge(toolgate.Call{ID: use.ID, Tool: use.Name, Input: use.Input}, &state, state.Slot("", use, true))
		if verdict.Reason != want || (verdict.Verdict == journal.Admitted) != (want == "") {
			t.Fatalf("after %d pings: %+v", pings, verdict)
		}
		verdict.Direct = true
		state.Apply(&journal.Record{Kind: journal.KindCall, Call: &verdict})
		state.Apply(&journal.Record{Kind: journal.KindDecision, Decision: &journal.Decision{ID: use.ID, Approved: true}})
		state.History.Admit("ping", nil)
	}
	if out, err := p.Tools()[1].Handler(t.Context(), &toolgate.Call{Input: use.Input}); out.Text != "200" {
		t.Errorf("once approved, it gave %q, %v", out.Text, err)
	}
}
