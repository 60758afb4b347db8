package toolgate

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/toolgate/toolgate/internal/feedback"
	"github.com/toolgate/toolgate/internal/origin"
	"github.com/toolgate/toolgate/internal/schema"
	"github.com/toolgate/toolgate/internal/suggest"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

// A Checker is the half of the gate that judges calls. It runs and records nothing, so it also
// serves calls that are run elsewhere or were run long ago. It is safe for concurrent use.
type Checker struct {
	tools map[string]*checkedTool
	names []string
}

type checkedTool struct {
	Tool
	schema        *schema.Schema // nil accepts any object
	readsHistory  bool
	readsAllCalls bool
	readsOrigin   bool
	trust         origin.Trust
	handler       Handler // with its middleware; set by a Gate
}

// NewChecker compiles the tools' schemas and contracts. It needs no handlers, and a tool
// without a schema takes any object.
func NewChecker(tools ...Tool) (*Checker, error) {
	c := &Checker{}
	if _, err := c.add(tools); err != nil {
		return nil, err
	}
	return c, nil
}

// add compiles tools into c, which may be a copy of another Checker. It returns those that are sound.
func (c *Checker) add(tools []Tool) ([]*checkedTool, error) {
	known := make(map[string]*checkedTool, len(c.tools)+len(tools))
	maps.Copy(known, c.tools)
	c.tools, c.names = known, slices.Clip(c.names)
	compiled := map[string]*schema.Schema{} // tools often share an input type
	var added []*checkedTool
	var errs []error
	for _, tool := range tools {
		t := &checkedTool{Tool: tool, schema: compiled[string(tool.Schema)]}
		t.Effect = cmp.Or(t.Effect, Write)
		t.readsHistory, t.readsOrigin = t.needsHistory(), t.needsOrigin()
		t.readsAllCalls = slices.ContainsFunc(t.Checks, func(c Check) bool { return len(c.Indexes) > 0 })
		var err error
		t.trust, err = origin.NewTrust(t.Trusted...)
		err = errors.Join(t.err, err)
		if err == nil && t.schema == nil && t.Schema != nil {
			t.schema, err = schema.Compile(t.Schema)
			compiled[string(t.Schema)] = t.schema
		}
		if c.tools[t.Name] != nil {
			err = errors.Join(err, errors.New("another tool has the same name"))
		}
		c.tools[t.Name], c.names = t, append(c.names, t.Name)
		if err != nil {
			errs = append(errs, fmt.Errorf("tool %q: %w", t.Name, err))
			continue
		}
		added = append(added, t)
	}
	return added, errors.Join(errs...)
}

// Check returns the verdict on a call: refused with every fault, pending if it is valid and a rule
// asks or it needs approval, or else admitted. The verdict holds the input as a handler would get it.
func (c *Checker) Check(call Call, history *History) journal.Call {
	tool, verdict := c.checkInput(&call)
	tool.checkRules(call, history, &verdict)
	return verdict
}

// Judge is [Checker.Check] for a call in a run. It is the judge that every way in uses: beside the
// schema and the contracts, it weighs the slot's approval and the run's writes that may have
// taken effect. It records nothing.
func (c *Checker) Judge(call Call, state *journal.State, slot *journal.Slot) journal.Call {
	tool, verdict := c.checkInput(&call)
	tool.judge(call, state, slot, &verdict)
	return verdict
}

// judge finishes the verdict of checkInput. It is the part of [Checker.Judge] that reads the run.
func (t *checkedTool) judge(call Call, state *journal.State, slot *journal.Slot, verdict *journal.Call) {
	t.checkRules(call, &state.History, verdict)
	if t != nil && t.readsAllCalls {
		verdict.Basis = state.History.View.Basis()
	}
	if verdict.Verdict == journal.Refused {
		return
	}
	if doubt := state.Doubt(slot, verdict); doubt != "" {
		verdict.Verdict, verdict.Reason = journal.Pending, feedback.WhyPending(doubt, verdict.Faults)
	} else if slot.DecisionCovers(verdict.Faults) {
		verdict.Verdict, verdict.Reason, verdict.Faults = journal.Admitted, "", nil
	}
}

// CheckResult returns the reasons to withhold the result of an admitted call.
func (c *Checker) CheckResult(call Call, output Output, history *History) []Fault {
	if tool := c.tools[call.Tool]; tool != nil {
		return tool.checkResult(call, output, history)
	}
	return nil
}

// checkInput does all that needs no history, and leaves the handler's input in call.
func (c *Checker) checkInput(call *Call) (*checkedTool, journal.Call) {
	call.Input = llm.SafeInput(call.Input)
	verdict := journal.Call{ID: call.ID, Tool: call.Tool, Input: call.Input, Verdict: journal.Refused}
	tool := c.tools[call.Tool]
	if tool == nil {
		verdict.Faults = []Fault{c.unknownTool(call.Tool)}
		return nil, verdict
	}
	verdict.Effect = tool.Effect
	verdict.Faults = failClosed(tool.Name, func() (faults []Fault) {
		verdict.Repaired, faults = tool.checkInput(call)
		return faults
	})
	if len(verdict.Faults) == 0 {
		if !bytes.Equal(verdict.Input, call.Input) {
			verdict.Sent = verdict.Input
		}
		verdict.Input, verdict.Verdict = call.Input, journal.Admitted
	}
	return tool, verdict
}

func (t *checkedTool) checkInput(call *Call) (repaired []string, faults []Fault) {
	if fault, broken := llm.InputFault(call.Input); broken {
		return nil, []Fault{{Rule: "json", Message: fault}}
	}
	if t.Defaults != nil {
		call.Input = t.Defaults(call.Input)
	}
	s := t.schema
	if s == nil {
		s = anyObject()
	}
	checked := s.Check(call.Input, t.Repair)
	if len(checked.Faults) > 0 {
		return checked.Repaired, schemaFaults(checked.Faults)
	}
	call.Input = checked.Input
	if t.decode != nil {
		call.decoded, faults = t.decode(call.Input)
	}
	return checked.Repaired, faults
}

var anyObject = sync.OnceValue(func() *schema.Schema {
	s, _ := schema.Compile(json.RawMessage(`{"type":"object"}`))
	return s
})

// checkRules applies the contracts and the approval condition to the verdict of checkInput.
func (t *checkedTool) checkRules(call Call, history *History, verdict *journal.Call) {
	if t == nil || len(t.Checks) == 0 && t.Approval == nil {
		return
	}
	view := t.viewFor(call, history)
	if verdict.Verdict == journal.Refused {
		t.explain(view, history, verdict)
		return
	}
	needsApproval := false
	faults := failClosed(t.Name, func() (faults []Fault) {
		for _, check := range t.Checks {
			if check.Before != nil {
				faults = append(faults, unlessMissed(t.runBefore(check, view, history), history)...)
			}
		}
		needsApproval = len(faults) == 0 && t.Approval != nil && t.Approval(view)
		return faults
	})
	refusals, asks := splitFaults(faults)
	switch {
	case len(refusals) > 0:
		verdict.Verdict, verdict.Faults = journal.Refused, refusals
	case len(asks) > 0:
		verdict.Verdict, verdict.Faults, verdict.Reason = journal.Pending, asks, feedback.WhyPending("", asks)
	case needsApproval:
		verdict.Verdict, verdict.Reason = journal.Pending, "this call needs approval"
		if t.ApprovalCondition != "" {
			verdict.Reason += " (" + t.ApprovalCondition + ")"
		}
	}
}

// splitFaults separates the faults that refuse from those that ask. It drops repeats, which come
// from a rule that was bound to the tool twice.
func splitFaults(faults []Fault) (refusals, asks []Fault) {
	seen := map[Fault]bool{}
	for _, fault := range faults {
		switch {
		case seen[fault]:
		case fault.Ask:
			asks = append(asks, fault)
		default:
			refusals = append(refusals, fault)
		}
		seen[fault] = true
	}
	return refusals, asks
}

func (t *checkedTool) explain(call *Call, history *History, verdict *journal.Call) {
	for _, check := range t.Checks {
		if check.Explain == nil {
			continue
		}
		faults := failClosed(t.Name, func() []Fault { return unlessMissed(check.Explain(call, history), history) })
		if refusals, _ := splitFaults(faults); len(refusals) > 0 {
			verdict.Faults = refusals
		}
	}
}

func (t *checkedTool) checkResult(call Call, output Output, history *History) []Fault {
	if len(t.Checks) == 0 {
		return nil
	}
	view := call.forChecks()
	return failClosed(t.Name, func() (faults []Fault) {
		for _, check := range t.Checks {
			if check.After != nil {
				faults = append(faults, unlessMissed(check.After(view, output, history), history)...)
			}
		}
		return faults
	})
}

// unlessMissed returns the faults of a check that has just run. If the check asked for a result that
// is not at hand, its conclusion cannot be trusted, and that is the fault.
func unlessMissed(faults []Fault, history *History) []Fault {
	missed := history.TakeMissed()
	switch missedOthers, err := history.IndexView().TakeMissed(); {
	case errors.Is(err, journal.ErrTooManyCalls):
		return []Fault{{Rule: "history", Message: journal.ErrTooManyCalls.Error()}}
	case missedOthers:
		return []Fault{{Rule: "history", Message: feedback.AllCallsUnread}}
	case missed != nil:
		return []Fault{{Rule: "history", Message: feedback.ResultUnread(missed.Tool)}}
	}
	return faults
}

// forChecks returns a copy that cannot reach the session, whose lock a check runs under.
func (c Call) forChecks() *Call {
	c.execution = nil
	return &c
}

func (c *Checker) unknownTool(name string) Fault {
	const listed = 30
	message := fmt.Sprintf("there is no tool named %.128q", name)
	if hint := suggest.Hint(name, c.names); hint != "" {
		message += hint
	} else if len(c.names) > 0 && len(c.names) <= listed {
		message += "; the tools are " + strings.Join(c.names, ", ")
	}
	return Fault{Rule: journal.RuleUnknownTool, Message: message}
}
