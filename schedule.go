package toolgate

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/toolgate/toolgate/internal/redact"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/spend"
)

// A runner takes the calls of one thread of a run through a gate, in the right order.
type runner struct {
	*run
	gate    *Gate
	account *spend.Account // a sub-agent's is nested in the run's
	secrets redact.Secrets
	thread  string
	direct  bool   // the calls are the host's, and in no transcript of ours
	deliver func() // hands events to the listener; set only on the listener's goroutine

	queue []*flight // calls that have a place in the order; guarded by run.mu
}

func (r *runner) record(e Event) {
	e.Thread = r.thread
	r.run.record(e)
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
	for {
		if r.deliver != nil {
			wake = r.wake
			r.deliver()
		}
		select {
		case <-done:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		case <-wake:
		}
	}
}

// stragglers are handlers that changed something, were given up on, and are still running.
// They outlive the call that drove their run, so the gate remembers them.
type stragglers struct {
	mu   sync.Mutex
	runs map[string][]<-chan struct{} // each closes when its handler returns
}

func (s *stragglers) add(run string, returned <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.runs == nil {
		s.runs = map[string][]<-chan struct{}{}
	}
	s.runs[run] = append(s.runs[run], returned)
	go func() {
		<-returned
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.runs[run] = slices.DeleteFunc(slices.Clone(s.runs[run]), func(c <-chan struct{}) bool { return c == returned }); len(s.runs[run]) == 0 {
			delete(s.runs, run)
		}
	}()
}

// gone waits a while for a run's stragglers, and reports whether all have returned.
func (s *stragglers) gone(ctx context.Context, run string, patience time.Duration) bool {
	s.mu.Lock()
	running := s.runs[run]
	s.mu.Unlock()
	if len(running) == 0 {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for _, returned := range running {
		select {
		case <-returned:
		case <-ctx.Done():
			return false
		}
	}
	return true
}
