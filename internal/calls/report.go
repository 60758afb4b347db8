package calls

import (
	"context"
	"slices"

	"github.com/toolgate/toolgate/internal/external"
	"github.com/toolgate/toolgate/internal/feedback"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

// Statuses are the ways in which a program can say that a call ended.
var Statuses = []journal.Status{journal.StatusOK, journal.StatusFailed, journal.StatusUnknown, journal.StatusNotRun}

// Report judges the result of a call, and records it. The status is one of [Statuses]. Only a call's
// first report is recorded, but each is judged, since its output may be about to reach the model.
// A pending call can be reported as not run, which takes it out of the approvers' queue.
func (r *Run) Report(ctx context.Context, status journal.Status, output llm.ToolResult) (Answer, error) {
	var answer Answer
	records, err := r.update(ctx, nil, func(d *draft) (err error) {
		answer, err = r.planReport(d, status, output)
		return err
	})
	answer.Run, answer.Records = r.Journal.ID, records
	return answer, err
}

func (r *Run) planReport(d *draft, status journal.Status, output llm.ToolResult) (Answer, error) {
	slot := d.conversation.State.Direct(output.ID)
	switch {
	case slot == nil:
		return Answer{}, ErrNoCall
	case status == journal.StatusNotRun:
		if slot.Result == nil {
			d.end(slot.Call, status, feedback.NotRun("the program did not run it"))
		}
		return Answer{Verdict: journal.Admitted, Status: slot.Result.Status}, nil
	case slot.Call.Verdict != journal.Admitted, slot.Result != nil && slot.Result.Status == journal.StatusNotRun:
		return Answer{}, ErrNotAdmitted
	}
	result := d.conversation.JudgeReport(slot.Call, status, output)
	if status == journal.StatusUnknown && r.StatesUnknown {
		result.Failure = journal.FailedUnconfined
	}
	if slot.Result == nil {
		keepsOutput := r.RecordFull || result.Status == journal.StatusOK && r.Policy.OutputIsReadLater(result.Tool)
		if !keepsOutput || result.Status == journal.StatusInvalid {
			d.unkept = append(d.unkept, output.Text)
		}
		d.add(journal.Record{Kind: journal.KindResult, Result: external.Storable(*result, keepsOutput)})
		d.addApplied(d.conversation.HearResult(slot.Call, output, result.Status)...)
	}
	if result.Status == journal.StatusInvalid && !r.Observe {
		return Answer{Verdict: Withheld, Faults: result.Faults, Message: result.Text(), Status: slot.Result.Status}, nil
	}
	return Answer{Verdict: journal.Admitted, Status: slot.Result.Status}, nil
}

// Withdraw takes admitted calls that have no result out of the history, if notRun says that they did not run.
func (r *Run) Withdraw(ctx context.Context, notRun func(*journal.Call) bool) error {
	return r.withdraw(ctx, func(open []*journal.Call) []*journal.Call {
		return slices.DeleteFunc(open, func(call *journal.Call) bool { return !notRun(call) })
	})
}

// WithdrawDeclined is for a program which says that its user declined a call in some turn, but not
// which call. If the turn has several with no result, any of them may be running, and all go on counting.
func (r *Run) WithdrawDeclined(ctx context.Context, promptID string) error {
	return r.withdraw(ctx, func(open []*journal.Call) []*journal.Call {
		open = slices.DeleteFunc(open, func(call *journal.Call) bool { return call.External.PromptID != promptID })
		if len(open) > 1 {
			return nil
		}
		return open
	})
}

func (r *Run) withdraw(ctx context.Context, choose func(open []*journal.Call) []*journal.Call) error {
	_, err := r.update(ctx, nil, func(d *draft) error {
		var open []*journal.Call
		for _, slot := range d.conversation.State.Unfinished() {
			if slot.Started() {
				open = append(open, slot.Call)
			}
		}
		for _, call := range choose(open) {
			d.end(call, journal.StatusNotRun, feedback.NotRun("it was not given permission"))
		}
		return nil
	})
	return err
}
