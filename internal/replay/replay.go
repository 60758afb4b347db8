// Package replay checks a recorded run again, against today's schemas and contracts. It runs no tool.
package replay

import (
	"encoding/json"
	"slices"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/journal"
)

// A Change is a call that today's rules judge differently.
type Change struct {
	Run    string          `json:"run"`
	Thread string          `json:"thread,omitempty"`
	Call   string          `json:"call"`
	Tool   string          `json:"tool"`
	Input  json.RawMessage `json:"input"`
	// Was and Now are verdicts on the call, or "ok" and "invalid" for its result.
	Was string `json:"was"`
	Now string `json:"now"`
	// Faults are today's or, for a call that is no longer refused, the recorded ones.
	Faults []journal.Fault `json:"faults,omitempty"`
}

// A Report is the outcome for one run.
type Report struct {
	Calls   int
	Changes []Change // at most one for each call
	// Unchecked counts the results that the journal does not hold whole: those that were withheld
	// as invalid, and very large ones.
	Unchecked int
}

// Run judges each call with the time, context and history that it had. History stays as it was
// recorded, so a change in one verdict does not spill into those after it.
//
// The checker has only the contracts of the partial tools, so their schemas and approvals are
// taken to be as they were.
func Run(checker *toolgate.Checker, partial []string, records []journal.Record) Report {
	r := replayer{checker: checker, partial: partial, open: map[callKey]*followed{}}
	for i := range records {
		switch record := &records[i]; record.Kind {
		case journal.KindCall:
			r.call(record)
		case journal.KindResult:
			r.result(record)
		}
		r.state.Apply(&records[i])
	}
	return r.Report
}

type replayer struct {
	Report
	checker *toolgate.Checker
	partial []string
	state   journal.State
	open    map[callKey]*followed
}

type callKey struct{ thread, id string }

type followed struct {
	call    toolgate.Call // as a handler would get it today
	changed bool
}

func (r *replayer) call(record *journal.Record) {
	recorded, start, key := record.Call, r.state.Start, callKey{record.Thread, record.Call.ID}
	slot := r.state.Slot(record.Thread, recorded.Use(), recorded.Direct)
	f := r.open[key]
	if f == nil {
		f = new(followed)
		r.open[key] = f
		r.Calls++
	}
	if f.changed || slot.Started() { // a call that is run again after an interruption is not judged again
		return
	}
	f.call = toolgate.Call{ID: recorded.ID, Tool: recorded.Tool, Input: recorded.Use().Input,
		Run: start.Run, Owner: start.Owner, Context: start.Context, Now: record.Time}
	today := r.checker.Check(f.call, &r.state.History)
	f.call.Input = today.Input
	switch {
	case today.Verdict == journal.Refused:
	case slices.Contains(r.partial, recorded.Tool) && !byContract(recorded.Faults):
		today.Verdict = recorded.Verdict
	case r.state.Doubt(slot, &today) != "":
		today.Verdict = journal.Pending
	case slot.Decision != nil:
		today.Verdict = journal.Admitted
	}
	if today.Verdict == recorded.Verdict {
		return
	}
	if today.Verdict != journal.Refused {
		today.Faults = recorded.Faults
	}
	r.change(record, f, string(recorded.Verdict), string(today.Verdict), today.Faults)
}

func byContract(faults []journal.Fault) bool {
	return slices.ContainsFunc(faults, func(f journal.Fault) bool { return f.Rule != "schema" && f.Rule != journal.RuleUnknownTool })
}

func (r *replayer) result(record *journal.Record) {
	result, key := record.Result, callKey{record.Thread, record.Result.ID}
	f := r.open[key]
	delete(r.open, key)
	switch {
	case f == nil || f.changed:
	case result.Status == journal.StatusInvalid, !result.Whole():
		r.Unchecked++
	case result.Status == journal.StatusOK:
		if faults := r.checker.CheckResult(f.call, OutputOf(result), &r.state.History); len(faults) > 0 {
			r.change(record, f, string(journal.StatusOK), string(journal.StatusInvalid), faults)
		}
	}
}

// OutputOf returns what the handler of a successful call returned, apart from media.
func OutputOf(result *journal.Result) toolgate.Output {
	if result.Output != "" && !result.Cut {
		return toolgate.Output{Text: result.Block.Text(), Structured: json.RawMessage(result.Output)}
	}
	return toolgate.Output{Text: result.Text()}
}

func (r *replayer) change(record *journal.Record, f *followed, was, now string, faults []journal.Fault) {
	f.changed = true
	r.Changes = append(r.Changes, Change{r.state.Start.Run, record.Thread, f.call.ID, f.call.Tool, f.call.Input, was, now, faults})
}
