package toolgate

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"runtime/debug"
	"slices"

	"github.com/toolgate/toolgate/journal"
)

// A Check is a contract on a tool: rules that its schema cannot state. Package ape compiles
// them from source; [Require], [AskUnless] and [Ensure] make them of Go functions.
//
// Checking a call and recording it are one step, so checks run under the run's lock. They should
// be quick, and must not keep the history. One that panics has failed.
type Check struct {
	// Before returns the reasons to refuse a call whose input has passed the schema. If all of
	// them have Ask set, the call waits for a person instead.
	Before func(call *Call, history *History) []Fault
	// After returns the reasons to withhold a result from the model and from history.
	// The history that it sees includes the call itself.
	After func(call *Call, output Output, history *History) []Fault
	// Explain is for a check whose rules are also in the tool's schema. It is given a call that the
	// schema has refused, and any faults that it returns replace the schema's. It cannot admit it.
	Explain func(call *Call, history *History) []Fault
	// History says that the check reads history, so a call waits for those before it.
	History bool
	// Indexes are those that Before gives to [journal.History.AllCalls]. See [RequireAcrossRuns].
	Indexes []journal.Index
	// Origin says that the check also asks where values came from, or reads a past call's Turn. A
	// gateway keeps what that takes only if some check does. See [WithOrigin].
	Origin bool
}

func (t Tool) needsHistory() bool {
	return slices.ContainsFunc(t.Checks, func(c Check) bool { return c.History || c.Origin })
}

// Require adds a precondition. The model is shown the error, so it should say what to do instead.
func Require[In any](rule string, check func(in In, call *Call, history *History) error) Option {
	return precondition(Fault{Rule: rule}, check)
}

// AskUnless adds a precondition that a person may overrule, as "else ask" does in APE. If check
// returns an error and no other rule refuses the call, it waits, and the approver is shown the rule
// and the error. An approval covers the rules that were shown, so give each a name of its own.
func AskUnless[In any](rule string, check func(in In, call *Call, history *History) error) Option {
	return precondition(Fault{Rule: rule, Ask: true}, check)
}

func precondition[In any](fault Fault, check func(in In, call *Call, history *History) error) Option {
	before := func(call *Call, history *History) []Fault {
		in, faults := decodeAs[In](call.Input)
		if len(faults) > 0 {
			return faults
		}
		return broken(fault, check(in, call, history))
	}
	return func(t *Tool) { t.Checks = append(t.Checks, Check{Before: before, History: true}) }
}

// Ensure adds a postcondition. The result is decoded as JSON unless Out is string.
func Ensure[Out any](rule string, check func(out Out, call *Call, history *History) error) Option {
	after := func(call *Call, output Output, history *History) []Fault {
		out, isText := any(output.Value()).(Out)
		if _, wantsText := any(new(Out)).(*string); !isText || !wantsText {
			var faults []Fault
			if out, faults = decodeAs[Out](json.RawMessage(output.Value())); len(faults) > 0 {
				return []Fault{{Rule: rule, Path: faults[0].Path, Message: "the result does not have the expected form"}}
			}
		}
		return broken(Fault{Rule: rule}, check(out, call, history))
	}
	return func(t *Tool) { t.Checks = append(t.Checks, Check{After: after, History: true}) }
}

func broken(fault Fault, err error) []Fault {
	if err == nil {
		return nil
	}
	fault.Message = err.Error()
	return []Fault{fault}
}

// failClosed runs the user's part of a check, and turns its panic into a fault.
func failClosed(tool string, check func() []Fault) (faults []Fault) {
	defer func() {
		if p := recover(); p != nil {
			slog.Error("toolgate: a check panicked", "tool", tool, "panic", fmt.Sprintf("%T", p), "stack", string(debug.Stack()))
			faults = []Fault{{Rule: "internal", Message: "a check on this tool could not be carried out"}}
		}
	}()
	return check()
}
