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
func (x *execution) admit(ctx context.Context) (started bool, err error) {
	d := x.dispatcher
	for {
		if err := ctx.Err(); err != nil {
			return false, err
		}
		d.run.mu.Lock()
		pending, decision, verdict := x.slot.Pending(), x.slot.Decision, x.slot.Call
		d.run.mu.Unlock()
		switch {
		case x.rerun && x.tool != nil && x.tool.Effect == Write: // it has become a write since it started
			d.record(interrupted(x.slot, "it was interrupted"))
			return false, nil
		case pending:
			if err := d.askApprover(ctx, *verdict); err != nil {
				return false, err
			}
		case decision != nil && !decision.Approved:
			d.record(denied(x.slot, decision.Reason))
			return false, nil
		default:
			call, verdict, err := x.recordVerdict(ctx)
			if err != nil {
				return false, err
			}
			switch verdict {
			case journal.Refused:
				return false, nil
			case journal.Admitted:
				return x.launch(ctx, call)
			case tooSoon:
				if err := d.awaitInterrupted(ctx, x.slot); err != nil {
					return false, err
				}
			}
		}
	}
}

// tooSoon is never recorded. It is for a call that would be admitted, were it not for noChangesUntil.
const tooSoon journal.Verdict = "too soon"

// recordVerdict judges the call and records the verdict, in one step.
func (x *execution) recordVerdict(ctx context.Context) (*Call, journal.Verdict, error) {
	if x.tool != nil && x.tool.readsAllCalls {
		return x.judgeAcrossRuns(ctx)
	}
	d := x.dispatcher
	call, verdict := d.checkInput(x.slot)
	d.run.mu.Lock()
	defer d.run.mu.Unlock()
	d.checkRules(x.slot, call, &verdict)
	if x.isTooSoon(&verdict) {
		return call, tooSoon, nil
	}
	x.recordLocked(verdict)
	return call, verdict.Verdict, nil
}

// makesChanges reports whether the verdict lets a handler start that can change something.
func (x *execution) makesChanges(verdict *journal.Call) bool {
	return verdict.Verdict == journal.Admitted && x.tool.Effect != Read && x.tool.inner == nil
}

func (x *execution) isTooSoon(verdict *journal.Call) bool {
	return x.makesChanges(verdict) && time.Now().Before(x.dispatcher.run.noChangesUntil)
}

// eventOf returns the record of a verdict.
func (x *execution) eventOf(verdict journal.Call) Event {
	if x.makesChanges(&verdict) {
		verdict.Timeout = journal.Duration(x.tool.Timeout)
	}
	return Event{Kind: journal.KindCall, Thread: x.dispatcher.thread, Call: &verdict}
}

// recordLocked records a verdict, and the result of a refusal.
func (x *execution) recordLocked(verdict journal.Call) {
	d := x.dispatcher
	d.run.recordLocked(x.eventOf(verdict))
	if verdict.Verdict == journal.Refused {
		refusal := errorResult(x.slot, journal.StatusRefused, feedback.Refused(verdict.Faults))
		refusal.Result.Faults = verdict.Faults
		d.run.recordLocked(refusal)
	}
}

// launch starts an admitted call, or gives it a result that says why it did not run.
func (x *execution) launch(ctx context.Context, call *Call) (started bool, err error) {
	d, changes := x.dispatcher, x.tool.Effect != Read
	if changes && !d.run.abandoned.wait(ctx, d.run.id, min(x.tool.Timeout, abandonedWait)) {
		x.skip("an earlier call that was given up on is still running; try again later")
		return false, nil
	}
	account := d.account
	if changes && x.tool.inner == nil { // its result is saved at once, and the price can go with that
		account = account.Batched()
	}
	hold, err := account.HoldTool(ctx, x.tool.Name, x.tool.Price)
	if err == nil && changes {
		// The intent is durable before anything can change, so a crash is never taken for "not started".
		err = d.run.save(ctx)
		if err != nil {
			hold.Release(ctx)
			account.Flush(ctx) // if this fails too, the hold expires
		}
	}
	if err != nil {
		x.skip(d.secrets.Hide(err.Error()))
		return false, err
	}
	x.start(ctx, call, hold)
	return true, nil
}

// skip gives an admitted call a result without running it.
func (x *execution) skip(why string) {
	if x.rerun && x.tool.Effect != Read {
		x.dispatcher.record(errorResult(x.slot, journal.StatusUnknown, feedback.Unknown(x.tool.Effect, "it was interrupted, and could not be run again: "+why)))
		return
	}
	x.dispatcher.record(errorResult(x.slot, journal.StatusNotRun, feedback.NotRun(why)))
}

// checkInput is the part of judging that needs no history, and so no lock.
func (d *dispatcher) checkInput(slot *journal.Slot) (*Call, journal.Call) {
	call := &Call{ID: slot.Use.ID, Tool: slot.Use.Name, Input: slot.Use.Input, Run: d.run.id, Owner: d.run.owner}
	tool, verdict := d.gate.checker.checkInput(call)
	if tool != nil && !slot.Started() {
		tool.checkCaller(slot.Use, &verdict)
	}
	verdict.Direct = d.direct
	return call, verdict
}

// checkRules finishes the verdict on an input. The caller holds the run's lock until it is
// recorded, so that two calls cannot both be the first.
func (d *dispatcher) checkRules(slot *journal.Slot, call *Call, verdict *journal.Call) {
	call.Context, call.Now = d.run.state.Start.Context, time.Now()
	if slot.Started() {
		return // admitted before the run was interrupted, and in the history ever since
	}
	d.gate.checker.tools[call.Tool].judge(*call, d.run.state, slot, verdict)
	verdict.Reason = d.secrets.Hide(verdict.Reason)
	for i, fault := range verdict.Faults {
		verdict.Faults[i].Message = d.secrets.Hide(fault.Message)
	}
}

// precheck marks a call that waits behind a pending one as pending too, if it will be, so that
// a turn's calls can be decided in one sitting.
func (d *dispatcher) precheck(ctx context.Context, slot *journal.Slot) {
	call, verdict := d.checkInput(slot)
	d.run.saving.Lock()
	defer d.run.saving.Unlock()
	d.run.mu.Lock()
	defer d.run.mu.Unlock()
	if slot.Call != nil || slot.Result != nil || verdict.Verdict != journal.Admitted {
		return
	}
	if !d.gate.checker.tools[call.Tool].readsAllCalls {
		d.checkRules(slot, call, &verdict)
	} else if d.checkAcrossRuns(ctx, slot, call, &verdict) != nil {
		return // it is judged again in its turn
	}
	if verdict.Verdict == journal.Pending {
		d.run.recordLocked(Event{Kind: journal.KindCall, Thread: d.thread, Call: &verdict})
	}
}

// askApprover records the approver's decision on a pending call. Without one, it returns ErrApproval.
func (d *dispatcher) askApprover(ctx context.Context, call journal.Call) error {
	if d.approver == nil {
		return ErrApproval
	}
	if err := d.run.save(ctx); err != nil {
		return err
	}
	d.notifyListener()
	decision, err := d.approver(ctx, call)
	if err != nil {
		return err
	}
	decision.ID = call.ID
	if err := d.run.decide(decision); !errors.Is(err, journal.ErrNotPending) { // else someone was quicker
		return err
	}
	return nil
}

// supersede ends the calls that a new user message overtakes: the user may have changed their
// mind, and the model can ask again. A call of the thread itself that was approved still runs.
func (d *dispatcher) supersede() {
	const why = "the user sent a new message first"
	d.run.mu.Lock()
	defer d.run.mu.Unlock()
	for _, slot := range slices.Concat(d.run.state.Unfinished(), d.run.state.Thread(d.thread).Open) {
		switch {
		case slot.Result != nil:
		case slot.Pending():
			d.run.recordLocked(Event{Kind: journal.KindDecision, Thread: slot.Thread, Decision: &Decision{ID: slot.Use.ID, Reason: why}})
			d.run.recordLocked(denied(slot, why))
		case slot.Started() && slot.Call.Effect != Read:
			d.run.recordLocked(interrupted(slot, "it was interrupted"))
		case slot.Decision == nil || slot.Thread != d.thread:
			d.run.recordLocked(errorResult(slot, journal.StatusNotRun, feedback.NotRun(why)))
		}
	}
}
