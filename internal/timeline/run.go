package timeline

import (
	"fmt"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/spend"
)

// A Run is all that a run's records say.
type Run struct {
	journal.Summary
	Context journal.Context `json:"context,omitempty"`
	Tokens  llm.Tokens      `json:"tokens"`
	Saved   spend.USD       `json:"cache_saved_usd"`
	Steps   []*Step         `json:"steps"`

	Records []journal.Record `json:"-"`
}

// Read returns the run that records describe, with its steps in the order that they began.
func Read(records []journal.Record) *Run {
	run := &Run{Records: records}
	var reader Reader
	for i := range records {
		record := &records[i]
		run.Apply(record)
		switch record.Kind {
		case journal.KindStart:
			run.Run, run.Owner, run.Context = record.Start.Run, record.Start.Owner, record.Start.Context
		case journal.KindAttempt:
			run.count(record.Attempt.Charge)
		}
		if step := reader.Apply(record); step != nil && (step.Seq == record.Seq || step.Judged == record.Seq) {
			run.add(step)
		}
	}
	run.keepLatest()
	return run
}

func (r *Run) count(charge spend.Charge) {
	r.Saved += charge.Saved
	if u := charge.Usage; u != nil {
		r.Tokens.Add(u.Tokens)
	}
}

// add puts a request, which is recorded when it ends, before the reads and alerts that came during it.
func (r *Run) add(step *Step) {
	at := len(r.Steps)
	for step.Kind == Model && at > 0 && r.Steps[at-1].Start.After(step.Start) && (r.Steps[at-1].Kind == Call || r.Steps[at-1].Kind == Note) {
		at--
	}
	r.Steps = slices.Insert(r.Steps, at, step)
}

// keepLatest leaves a call that was judged again, as after an approval, only where it last was,
// and a wait for a worker or a client only while it lasts.
func (r *Run) keepLatest() {
	seen := map[*Step]bool{}
	for i, step := range slices.Backward(r.Steps) {
		waits := step.Kind == Stop && (step.Stop.Reason == journal.StopPaused || step.Stop.Reason == journal.StopClient)
		if seen[step] || waits && i < len(r.Steps)-1 {
			r.Steps[i] = nil
		}
		seen[step] = true
	}
	r.Steps = slices.DeleteFunc(r.Steps, func(s *Step) bool { return s == nil })
}

// Waiting returns the calls that wait for a decision.
func (r *Run) Waiting() []*Step {
	return slices.DeleteFunc(slices.Clone(r.Steps), func(s *Step) bool { return !s.Waiting() })
}

// Status returns a run's stop reason or, if it is not at rest, "running" or "stalled".
func Status(s journal.Summary) string {
	switch {
	case s.Stop != "":
		return string(s.Stop)
	case s.Stalled:
		return stalled
	}
	return running
}

const running, stalled = "running", "stalled"

// Subject returns a run's prompt or, if that was not recorded, its way in, its owner and its tools.
func Subject(s journal.Summary) string {
	if s.Prompt != "" || s.Via == "" {
		return s.Prompt
	}
	source := strings.TrimSuffix(s.Via+", "+s.Owner, ", ")
	return strings.TrimSpace(fmt.Sprintf("(%s) %s", source, strings.Join(s.Tools, ", ")))
}

// Cost returns what to show as a run's cost. The calls API and the hook never see the model, so what
// their runs cost in all is unknown.
func Cost(s journal.Summary) spend.Cost {
	cost := s.Cost
	cost.Unknown = cost.Unknown || s.Via != "" && s.Via != "gateway"
	return cost
}

// Statuses are those that a list can be filtered by.
var Statuses = []string{running, stalled, string(journal.StopDone), string(journal.StopApproval), string(journal.StopInput), string(journal.StopClient),
	string(journal.StopError), string(journal.StopBudget), string(journal.StopCancelled), string(journal.StopMaxTurns), string(journal.StopMaxTokens),
	string(journal.StopLoop), string(journal.StopContext), string(journal.StopRefusal), string(journal.StopPaused)}

// SelectStatus has a filter select the runs of one [Status], or with "" those of any.
func SelectStatus(filter *journal.Filter, status string) {
	filter.Running, filter.Stalled, filter.Stop = status == running, status == stalled, ""
	if !filter.Running && !filter.Stalled {
		filter.Stop = journal.StopReason(status)
	}
}
