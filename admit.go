package toolgate

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/toolgate/toolgate/internal/feedback"
	"github.com/toolgate/toolgate/journal"
)

// admit takes a call from its turn in the order to the start of its handler. If it does not
// start, it has a result or the error says why the run must stop.
func (f *flight) admit(ctx context.Context) (started bool, err error) {
	r := f.runner
	for {
		if err := ctx.Err(); err != nil {
			return false, err
		}
		r.mu.Lock()
		pending, decision, verdict := f.slot.Pending(), f.slot.Decision, f.slot.Call
		r.mu.Unlock()
		switch {
		case f.again && f.tool != nil && f.tool.Effect == Write: // it has become a write since it started
			r.record(interrupted(f.slot, "it was interrupted"))
			return false, nil
		case pending:
			if err := r.askApprover(ctx, *verdict); err != nil {
				return false, err
			}
		case decision != nil && !decision.Approved:
			r.record(denied(f.slot, decision.Reason))
			return false, nil
		default:
			switch call, verdict := f.judge(); verdict {
			case journal.Refused:
				return false, nil
			case journal.Admitted:
				return f.launch(ctx, call)
			case tooSoon:
				if err := r.awaitInterrupted(ctx, f.slot); err != nil {
					return false, err
				}
			}
		}
	}
}

// tooSoon is never recorded. It is for a call that would be admitted, were it not for noChangesUntil.
const tooSoon journal.Verdict = "too soon"

// judge checks a call and records the verdict.
func (f *flight) judge() (*Call, journal.Verdict) {
	r := f.runner
	call, verdict := r.checkInput(f.slot)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.checkRules(f.slot, call, &verdict)
	if verdict.Verdict == journal.Admitted && f.tool.Effect != Read && f.tool.inner == nil {
		if time.Now().Before(r.noChangesUntil) {
			return call, tooSoon
		}
		verdict.Timeout = journal.Duration(f.tool.Timeout)
	}
	r.recordLocked(Event{Kind: journal.KindCall, Thread: r.thread, Call: &verdict})
	if verdict.Verdict == journal.Refused {
		refusal := unrun(f.slot, journal.StatusRefused, feedback.Refused(verdict.Faults))
		refusal.Result.Faults = verdict.Faults
		r.recordLocked(refusal)
	}
	return call, verdict.Verdict
}

// launch starts an admitted call, or gives it a result that says why it did not run.
func (f *flight) launch(ctx context.Context, call *Call) (started bool, err error) {
	r, changes := f.runner, f.tool.Effect != Read
	if changes && !r.stragglers.gone(ctx, r.id, min(f.tool.Timeout, stragglerPatience)) {
		f.turnAway("an earlier call that was given up on is still running; try again later")
		return false, nil
	}
	hold, err := r.account.HoldTool(ctx, f.tool.Name, f.tool.Price)
	if err == nil && changes {
		// The intent is durable before anything can change, so a crash is never taken for "not started".
		if err = r.save(ctx); err != nil {
			hold.Release(ctx) // if this fails too, the hold expires
		}
	}
	if err != nil {
		f.turnAway(r.secrets.Hide(err.Error()))
		return false, err
	}
	f.start(ctx, call, hold)
	return true, nil
}

func (f *flight) turnAway(why string) {
	if f.again && f.tool.Effect != Read {
		f.runner.record(unrun(f.slot, journal.StatusUnknown, feedback.Unknown(f.tool.Effect, "it was interrupted, and could not be run again: "+why)))
		return
	}
	f.runner.record(unrun(f.slot, journal.StatusNotRun, feedback.NotRun(why)))
}

func (r *runner) checkInput(slot *journal.Slot) (*Call, journal.Call) {
	call := &Call{ID: slot.Use.ID, Tool: slot.Use.Name, Input: slot.Use.Input, Run: r.id, Owner: r.owner}
	_, verdict := r.gate.checker.checkInput(call)
	verdict.Direct = r.direct
	return call, verdict
}

// checkRules finishes the verdict on an input. The caller holds the run's lock until it is
// recorded, so that two calls cannot both be the first.
func (r *runner) checkRules(slot *journal.Slot, call *Call, verdict *journal.Call) {
	call.Context, call.Now = r.state.Start.Context, time.Now()
	if slot.Started() {
		return // admitted before the run was interrupted, and in the history ever since
	}
	r.gate.checker.tools[call.Tool].judge(*call, r.state, slot, verdict)
	for i, fault := range verdict.Faults {
		verdict.Faults[i].Message = r.secrets.Hide(fault.Message)
	}
}

// foresee marks a call that waits behind a pending one as pending too, if it will be, so that
// a turn's calls can be decided in one sitting.
func (r *runner) foresee(slot *journal.Slot) {
	call, verdict := r.checkInput(slot)
	r.mu.Lock()
	defer r.mu.Unlock()
	if slot.Call != nil || slot.Result != nil || verdict.Verdict != journal.Admitted {
		return
	}
	if r.checkRules(slot, call, &verdict); verdict.Verdict == journal.Pending {
		r.recordLocked(Event{Kind: journal.KindCall, Thread: r.thread, Call: &verdict})
	}
}

func (r *runner) askApprover(ctx context.Context, call journal.Call) error {
	if r.approver == nil {
		return ErrApproval
	}
	if err := r.save(ctx); err != nil {
		return err
	}
	r.deliver()
	decision, err := r.approver(ctx, call)
	if err != nil {
		return err
	}
	decision.ID = call.ID
	if err := r.decide(decision); !errors.Is(err, journal.ErrNotPending) { // else someone was quicker
		return err
	}
	return nil
}

func (r *run) decide(d Decision) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stopped {
		return errRunClosed
	}
	e, err := r.state.Decide(d)
	if err == nil {
		r.recordLocked(e)
	}
	return err
}

// supersede ends the calls that a new user message overtakes: the user may have changed their
// mind, and the model can ask again. A call of the thread itself that was approved still runs.
func (r *runner) supersede() {
	const why = "the user sent a new message first"
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, slot := range slices.Concat(r.state.Unfinished(), r.state.Thread(r.thread).Open) {
		switch {
		case slot.Result != nil:
		case slot.Pending():
			r.recordLocked(Event{Kind: journal.KindDecision, Thread: slot.Thread, Decision: &Decision{ID: slot.Use.ID, Reason: why}})
			r.recordLocked(denied(slot, why))
		case slot.Started() && slot.Call.Effect != Read:
			r.recordLocked(interrupted(slot, "it was interrupted"))
		case slot.Decision == nil || slot.Thread != r.thread:
			r.recordLocked(unrun(slot, journal.StatusNotRun, feedback.NotRun(why)))
		}
	}
}
