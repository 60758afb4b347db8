package toolgate

import (
	"context"
	"errors"
	"slices"

	"github.com/toolgate/toolgate/internal/redact"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/spend"
)

// A runner takes the calls of one thread of a run through a gate, in the right order.
type runner struct {
	*run
	gate     *Gate
	account  *spend.Account // a sub-agent's is nested in the run's
	secrets  redact.Secrets
	thread   string
	direct   bool        // the calls are the host's, and in no transcript of ours
	listener func(Event) // set only on the goroutine that it must be called from

	queue []*flight // calls that have a place in the order; guarded by run.mu
}

func (r *runner) record(e Event) {
	e.Thread = r.thread
	r.run.record(e)
}

// deliver hands the listener, if this runner has it, the events that it has not seen.
func (r *runner) deliver() {
	if r.listener == nil {
		return
	}
	events := r.takeUnseen()
	for _, e := range events {
		r.listener(e)
	}
	recycle(events)
}

// runCalls gives each call a result, or returns the reason to stop first. Either way it returns
// only when those that it started have ended.
func (r *runner) runCalls(ctx context.Context, slots []*journal.Slot) error {
	var flights []*flight
	var stop error
	for _, slot := range slots {
		if errors.Is(stop, ErrApproval) {
			r.foresee(slot)
			continue
		}
		f, err := r.dispatch(ctx, slot)
		if f != nil {
			flights = append(flights, f)
		}
		if stop = err; err != nil && !errors.Is(err, ErrApproval) {
			break
		}
	}
	for _, f := range flights {
		r.await(context.Background(), f.done)
		if stop == nil {
			stop = f.halt
		}
	}
	return stop
}

// dispatch waits for a call's turn, then admits and starts it. It returns the flight to wait for, if any.
func (r *runner) dispatch(ctx context.Context, slot *journal.Slot) (*flight, error) {
	f, before, mine := r.join(slot)
	for r.direct && f != nil && !mine { // another caller has it, and may give up before it starts
		if err := r.await(ctx, f.done); err != nil {
			return nil, err
		}
		f, before, mine = r.join(slot)
	}
	if !mine {
		return f, nil
	}
	started := false
	defer func() { // also when the listener or the approver panics, or the run would wait for ever
		if !started {
			f.land(nil)
		}
	}()
	for _, earlier := range before {
		err := r.await(ctx, earlier.done)
		if err == nil && !r.direct {
			err = earlier.halt
		}
		if err != nil {
			return nil, err
		}
	}
	started, err := f.admit(ctx)
	if !started {
		return nil, err
	}
	return f, nil
}

// join gives a call its place in the order, and returns the calls that it must wait for.
// The flight is not mine to start if the call is finished or already under way.
func (r *runner) join(slot *journal.Slot) (f *flight, before []*flight, mine bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if f := r.flights[slot]; f != nil || slot.Result != nil {
		return f, nil, false
	}
	f = &flight{runner: r, slot: slot, tool: r.gate.checker.tools[slot.Use.Name], again: slot.Started(), done: make(chan struct{})}
	f.exclusive = f.tool != nil && f.tool.Effect != Read && !f.tool.Parallel
	waitsForAll := f.exclusive || f.tool != nil && f.tool.readsHistory
	r.queue = slices.DeleteFunc(r.queue, func(earlier *flight) bool { return earlier.landed && (r.direct || earlier.halt == nil) })
	for _, earlier := range r.queue {
		if waitsForAll || earlier.exclusive {
			before = append(before, earlier)
		}
	}
	r.queue, r.flights[slot] = append(r.queue, f), f
	r.inFlight.Add(1)
	return f, before, true
}

// await blocks until done closes or ctx ends, and keeps the listener informed meanwhile.
func (r *runner) await(ctx context.Context, done <-chan struct{}) error {
	var wake <-chan struct{}
	if r.listener != nil {
		wake = r.wake
	}
	for {
		r.deliver()
		select {
		case <-done:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		case <-wake:
		}
	}
}
