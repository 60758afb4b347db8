// Package replay checks a recorded run again, against today's schemas and contracts. It runs no tool.
package replay

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/external"
	"github.com/toolgate/toolgate/internal/feedback"
	"github.com/toolgate/toolgate/internal/origin"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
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
	// UncheckedResults counts the results that the journal does not hold whole: those that were
	// withheld as invalid, very large ones, and those of a client that were not kept.
	UncheckedResults int
	// UncheckedCalls counts the calls whose verdict depends on something that the journal lacks.
	UncheckedCalls int
}

// Run judges each call with the time, context and history that it had. History stays as it was
// recorded, so a change in one verdict does not spill into those after it.
//
// The checker has only the contracts of the partial tools, so their schemas and approvals are
// taken to be as they were. Today's system prompts stand in for those of a run that recorded none.
func Run(ctx context.Context, checker *toolgate.Checker, partial []string, all *AllCalls, records []journal.Record, systemPrompts ...string) (Report, error) {
	r := replayer{all: all, checkerFor: func(string) *toolgate.Checker { return checker }, partial: partial}
	if !slices.ContainsFunc(records, func(r journal.Record) bool { return r.Passage != nil && r.Passage.Author == journal.ByOperator }) {
		for _, text := range systemPrompts {
			r.state.History.Read(journal.Passage{Author: journal.ByOperator, Content: llm.Content{llm.Text(text)}})
		}
	}
	return r.replay(ctx, records)
}

// External is [Run] for a run whose tools a client ran. The client's own schemas are not recorded, so
// what they refused is taken to be as it was.
func External(ctx context.Context, policy *external.Policy, all *AllCalls, records []journal.Record) (Report, error) {
	r := replayer{all: all, checkerFor: policy.Checker}
	r.state.History.Alias = policy.HistoryName
	return r.replay(ctx, records)
}

type replayer struct {
	Report
	checkerFor func(tool string) *toolgate.Checker
	partial    []string
	all        *AllCalls
	state      journal.State
	open       map[callKey]*followed
	lacksText  bool // a passage so far was stored without its text, or a message without its author
}

type callKey struct{ thread, id string }

type followed struct {
	call toolgate.Call // as a handler would get it today
	done bool          // it has been reported as changed or unchecked
}

func (r *replayer) replay(ctx context.Context, records []journal.Record) (Report, error) {
	r.open = map[callKey]*followed{}
	for i := range records {
		switch record := &records[i]; record.Kind {
		case journal.KindCall:
			if err := r.call(ctx, record); err != nil {
				return Report{}, err
			}
		case journal.KindResult:
			r.result(record)
		case journal.KindMessage:
			r.lacksText = r.lacksText || record.Authorship == nil && r.state.Start.Via == ""
		case journal.KindPassage:
			r.lacksText = r.lacksText || len(record.Passage.Content) == 0
		}
		r.state.Apply(&records[i])
	}
	return r.Report, nil
}

func (r *replayer) call(ctx context.Context, record *journal.Record) error {
	recorded, start, key := record.Call, r.state.Start, callKey{record.Thread, record.Call.ID}
	slot := r.state.Slot(record.Thread, recorded.Use(), recorded.Direct)
	f := r.open[key]
	if f == nil {
		f = new(followed)
		r.open[key] = f
		r.Calls++
	}
	if f.done || slot.Started() { // a call that is run again after an interruption is not judged again
		return nil
	}
	f.call = toolgate.Call{ID: recorded.ID, Tool: recorded.Tool, Input: recorded.Use().Input,
		Run: start.Run, Owner: start.Owner, Context: start.Context, Now: record.Time}
	if recorded.External != nil {
		f.call.Input = recorded.Input // with the client's own names, which only its schema could restore
	}
	var today journal.Call
	r.state.History.View = &journal.IndexView{Reader: earlierCalls{r.all, start.Run, record}, Run: start.Run, Policy: start.Policy}
	err := r.state.History.View.Judge(ctx, func() { today = r.checkerFor(recorded.Tool).Judge(f.call, &r.state, slot) })
	if err != nil && !errors.Is(err, journal.ErrTooManyCalls) {
		return err
	}
	f.call.Input = today.Input
	lacksOrigin := origin.TakeAsked(&r.state.History) && (r.lacksText || recorded.External != nil && len(r.state.History.Passages()) == 0)
	switch was := recorded.Ruling(); {
	case len(today.Faults) > 0 && !slices.ContainsFunc(today.Faults, isCertain), today.Verdict != was && r.lacksHistory(recorded), lacksOrigin:
		f.done = true
		r.UncheckedCalls++
	case today.Verdict == was, today.Verdict != journal.Refused && r.standsAsRecorded(recorded):
	case today.Verdict == journal.Refused:
		r.change(record, f, string(was), string(today.Verdict), slices.DeleteFunc(today.Faults, feedback.SaysResultUnread))
	default:
		r.change(record, f, string(was), string(today.Verdict), recorded.Faults)
	}
	return nil
}

func isCertain(fault journal.Fault) bool { return !feedback.SaysResultUnread(fault) }

// lacksHistory reports whether a call was judged on calls that are not in this run's records.
func (r *replayer) lacksHistory(recorded *journal.Call) bool {
	return recorded.External != nil && (recorded.External.Imported > 0 || len(r.state.Start.Earlier) > 0)
}

// standsAsRecorded reports whether a verdict came from something that a replay does not have.
func (r *replayer) standsAsRecorded(recorded *journal.Call) bool {
	notOfContracts := []string{"schema", "json", journal.RuleUnknownTool, external.RuleUnusable, external.RuleRate, external.RuleBudget, external.RuleToolChoice}
	byContract := slices.ContainsFunc(recorded.Faults, func(f journal.Fault) bool { return !slices.Contains(notOfContracts, f.Rule) && isCertain(f) })
	if recorded.External == nil {
		return slices.Contains(r.partial, recorded.Tool) && !byContract
	}
	return recorded.Ruling() == journal.Refused && !byContract || strings.HasPrefix(recorded.Reason, external.MayHaveRun(recorded.Tool))
}

func (r *replayer) result(record *journal.Record) {
	result, key := record.Result, callKey{record.Thread, record.Result.ID}
	f := r.open[key]
	delete(r.open, key)
	switch {
	case f == nil || f.done:
	case result.Status == journal.StatusInvalid, !result.Whole():
		r.UncheckedResults++
	case result.Status == journal.StatusOK:
		if faults := r.checkerFor(result.Tool).CheckResult(f.call, OutputOf(result), &r.state.History); len(faults) > 0 {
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
	f.done = true
	r.Changes = append(r.Changes, Change{r.state.Start.Run, record.Thread, f.call.ID, f.call.Tool, f.call.Input, was, now, faults})
}
