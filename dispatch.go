package toolgate

import (
	"context"
	"errors"
	"slices"

	"github.com/toolgate/toolgate/internal/redact"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/spend"
)

// A dispatcher takes the calls of one thread of a run through a gate, in the right order. A run has
// one for its own agent or session, and one for each sub-agent and participant.
//
// Calls keep the model's order. One that is not a read, unless its tool is Parallel, waits for all
// earlier calls, and later calls wait for it. One whose contract reads history waits too.
type dispatcher struct {
	run      *run
	gate     *Gate
	account  *spend.Account // a sub-agent's is nested in the run's
	secrets  redact.Secrets
	approver Approver // may be nil
	thread   string
	direct   bool        // the calls are the host's, and in no transcript of ours
	listener func(Event) // set only on the goroutine that it must be called from

	queue []*execution // calls that have a place in the order; guarded by run.mu
}

// record records an event in the dispatcher's thread.
func (d *dispatcher) record(e Event) {
	e.Thread = d.thread
	d.run.record(e)
}

// notifyListener hands the listener, if this dispatcher has it, the events that it has not seen.
func (d *dispatcher) notifyListener() {
	if d.listener == nil {
		return
	}
	for {
		e, ok := d.run.nextForListener()
		if !ok {
			return
		}
		d.listener(e)
	}
}

// runCalls gives each call a result, or returns the reason to stop first. Either way it returns
// only when those that it started have ended.
func (d *dispatcher) runCalls(ctx context.Context, slots []*journal.Slot) error {
	var started []*execution
	var stopErr error
	for _, slot := range slots {
		if errors.Is(stopErr, ErrApproval) {
			d.precheck(ctx, slot)
			continue
		}
		x, err := d.dispatch(ctx, slot)
		if x != nil {
			started = append(started, x)
		}
		stopErr = err
		if err != nil && !errors.Is(err, ErrApproval) {
			break
		}
	}
	for _, x := range started {
		d.await(context.Background(), x.done)
		if stopErr == nil {
			stopErr = x.stopErr
		}
	}
	return stopErr
}

// dispatch waits for a call's turn, then admits and starts it. It returns the execution to wait for, if any.
func (d *dispatcher) dispatch(ctx context.Context, slot *journal.Slot) (*execution, error) {
	x, before, isNew := d.enqueue(slot)
	for d.direct && x != nil && !isNew { // another caller has it, and may give up before it starts
		if err := d.await(ctx, x.done); err != nil {
			return nil, err
		}
		x, before, isNew = d.enqueue(slot)
	}
	if !isNew {
		return x, nil
	}
	started := false
	defer func() { // also when the listener or the approver panics, or the run would wait for ever
		if !started {
			x.end(nil)
		}
	}()
	for _, earlier := range before {
		err := d.await(ctx, earlier.done)
		if err == nil && !d.direct {
			err = earlier.stopErr
		}
		if err != nil {
			return nil, err
		}
	}
	started, err := x.admit(ctx)
	if !started {
		return nil, err
	}
	return x, nil
}

// enqueue gives a call its place in the order, and returns the calls that it must wait for. The
// caller must start or end a new execution. If the call is already under way, x is its execution;
// if it has a result, x is nil.
func (d *dispatcher) enqueue(slot *journal.Slot) (x *execution, before []*execution, isNew bool) {
	r := d.run
	r.mu.Lock()
	defer r.mu.Unlock()
	if x := r.executions[slot]; x != nil || slot.Result != nil {
		return x, nil, false
	}
	x = &execution{dispatcher: d, slot: slot, tool: d.gate.checker.tools[slot.Use.Name], rerun: slot.Started(), byCode: slot.Use.ByCode, done: make(chan struct{})}
	x.exclusive = x.tool != nil && x.tool.Effect != Read && !x.tool.Parallel
	waitsForAll := x.exclusive || x.tool != nil && x.tool.readsHistory
	// In a transcript, a call that stopped the run stays in the queue, so that it stops the later ones.
	d.queue = slices.DeleteFunc(d.queue, func(earlier *execution) bool { return earlier.ended && (d.direct || earlier.stopErr == nil) })
	for _, earlier := range d.queue {
		if waitsForAll || earlier.exclusive {
			before = append(before, earlier)
		}
	}
	d.queue = append(d.queue, x)
	r.executions[slot] = x
	r.unended.Add(1)
	return x, before, true
}

// await blocks until done closes or ctx ends, and keeps the listener informed meanwhile.
func (d *dispatcher) await(ctx context.Context, done <-chan struct{}) error {
	var wake <-chan struct{}
	if d.listener != nil {
		wake = d.run.wake
	}
	for {
		d.notifyListener()
		select {
		case <-done:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		case <-wake:
		}
	}
}
