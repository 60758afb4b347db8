package toolgatetest

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

// A Case is a call for the gate to judge, with all that its contracts can read. No handler runs.
type Case struct {
	Tool, Input string
	Context     toolgate.Context
	Now         time.Time
	History     []Past // oldest first
	// System and UserMessages are what rules about origin read. They come before the history.
	System       string
	UserMessages []string
	// Output, if set, is the call's result, which postconditions then judge too.
	Output string
}

// A Past is an earlier call that was admitted. It is taken as given, not judged.
type Past struct {
	Tool, Input, Output string
	// NoResult marks a call that failed, timed out or is still running. Contracts see it
	// among the calls and not among the results.
	NoResult bool
}

// Admits asserts that the tools' schemas and contracts find no fault with the call.
func Admits(t TB, tools []toolgate.Tool, c Case) {
	t.Helper()
	if faults := judge(t, tools, c); len(faults) > 0 {
		t.Errorf("%s %s: %s by %q, want it admitted: %v", c.Tool, c.Input, outcomeOf(faults), rulesOf(faults), faults)
	}
}

// Refuses asserts that the call, or its output, breaks the named rules and no others.
// A rule is a contract's label, or "schema". It returns the faults.
//
// A rule of APE that has no label is named "precondition" or "postcondition".
func Refuses(t TB, tools []toolgate.Tool, c Case, rule string, more ...string) []toolgate.Fault {
	t.Helper()
	return expectFaults(t, tools, c, refused, append([]string{rule}, more...))
}

// Asks asserts that the named rules, and no others, hold the call for a person. It returns their faults.
func Asks(t TB, tools []toolgate.Tool, c Case, rule string, more ...string) []toolgate.Fault {
	t.Helper()
	return expectFaults(t, tools, c, held, append([]string{rule}, more...))
}

const (
	refused = "refused"
	held    = "held for a person"
)

func outcomeOf(faults []toolgate.Fault) string {
	if faults[0].Ask {
		return held
	}
	return refused
}

func expectFaults(t TB, tools []toolgate.Tool, c Case, outcome string, rules []string) []toolgate.Fault {
	t.Helper()
	faults, want := judge(t, tools, c), sortedSet(rules)
	switch got := rulesOf(faults); {
	case len(faults) == 0:
		t.Errorf("%s %s: admitted, want it %s by %q", c.Tool, c.Input, outcome, want)
	case outcomeOf(faults) != outcome:
		t.Errorf("%s %s: %s by %q, want it %s by %q: %v", c.Tool, c.Input, outcomeOf(faults), got, outcome, want, faults)
	case !slices.Equal(got, want):
		t.Errorf("%s %s: %s by %q, want %q: %v", c.Tool, c.Input, outcome, got, want, faults)
	}
	return faults
}

func judge(t TB, tools []toolgate.Tool, c Case) []toolgate.Fault {
	t.Helper()
	checker, err := toolgate.NewChecker(tools...)
	if err != nil {
		t.Fatalf("%v", err)
		return nil
	}
	var history toolgate.History
	history.Read(journal.Passage{Author: journal.ByOperator, Content: llm.Content{llm.Text(c.System)}})
	for _, text := range c.UserMessages {
		history.Read(journal.Passage{Author: journal.ByUser, Content: llm.Content{llm.Text(text)}})
	}
	for _, past := range c.History {
		if entry := history.Admit(past.Tool, llm.SafeInput([]byte(past.Input))); !past.NoResult {
			history.Succeed(entry, past.Output)
		}
	}
	call := toolgate.Call{Tool: c.Tool, Input: json.RawMessage(c.Input), Context: c.Context, Now: c.Now}
	verdict := checker.Check(call, &history)
	if len(verdict.Faults) > 0 || c.Output == "" {
		return verdict.Faults
	}
	call.Input = verdict.Input
	history.Admit(call.Tool, call.Input)
	return checker.CheckResult(call, toolgate.Output{Text: c.Output}, &history)
}

func rulesOf(faults []toolgate.Fault) []string {
	rules := make([]string, len(faults))
	for i, f := range faults {
		rules[i] = f.Rule
	}
	return sortedSet(rules)
}

func sortedSet(names []string) []string {
	slices.Sort(names)
	return slices.Compact(names)
}
