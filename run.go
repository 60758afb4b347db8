package toolgate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/spend"
)

// A run is a journal run that this process holds the lease of. All that changes its state goes
// through record, so the state is always what the journal would rebuild.
type run struct {
	id, owner  string
	lease      journal.Lease
	account    *spend.Account
	approver   Approver
	pause      func() bool
	watcher    Watcher // nil unless the run is observed
	stragglers *stragglers
	inFlight   sync.WaitGroup

	readsHistory bool // some contract does, so results are kept whole
	// noChangesUntil is when the calls that a crash interrupted can no longer be running.
	noChangesUntil time.Time

	mu      sync.Mutex // also held from checking a call to recording it
	state   *journal.State
	nextSeq int64
	flights map[*journal.Slot]*flight
	stopped bool
	unsaved []Event
	unseen  []Event       // by the listener
	wake    chan struct{} // tells the listener's goroutine of events; nil if nobody listens

	saving  sync.Mutex
	saveErr error // once a save fails, nothing more may happen
}

func (r *run) record(e Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.recordLocked(e)
}

// errRunClosed is for using a Session after Close, or a shared run after Host.Run has returned.
var errRunClosed = errors.New("the session is closed")

// recordIfOpen is record for a caller that may come after the run has stopped.
func (r *run) recordIfOpen(e Event) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stopped {
		return errRunClosed
	}
	r.recordLocked(e)
	return nil
}

func (r *run) checkOpen() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stopped {
		return errRunClosed
	}
	return nil
}

func (r *run) recordLocked(e Event) {
	if r.stopped && e.Kind == journal.KindNote { // from an abandoned handler; the stop must stay last
		return
	}
	r.stamp(&e)
	r.unsaved = push(r.unsaved, &e)
	r.state.Apply(&r.unsaved[len(r.unsaved)-1])
	if r.watcher != nil {
		r.watcher.Event(e)
	}
}

// announce tells the listener of an event that is not stored.
func (r *run) announce(e Event) {
	if r.wake != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.stamp(&e)
	}
}

func (r *run) stamp(e *Event) {
	e.Seq, e.Time = r.nextSeq, time.Now()
	r.nextSeq++
	if r.wake == nil {
		return
	}
	r.unseen = push(r.unseen, e)
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

// A run's queues are nearly always short or empty, so they borrow their room.
var queues = sync.Pool{New: func() any { return new([queueRoom]Event) }}

const queueRoom = 4

func push(queue []Event, e *Event) []Event {
	if queue == nil {
		queue = queues.Get().(*[queueRoom]Event)[:0]
	}
	return append(queue, *e)
}

func recycle(queue []Event) {
	if cap(queue) == queueRoom {
		clear(queue)
		queues.Put((*[queueRoom]Event)(queue[:queueRoom]))
	}
}

// takeUnseen returns the events that are waiting for the listener.
func (r *run) takeUnseen() []Event {
	r.mu.Lock()
	defer r.mu.Unlock()
	events := r.unseen
	r.unseen = nil
	return events
}

// save makes all that was recorded durable. A cancel does not interrupt it.
func (r *run) save(ctx context.Context) error {
	r.saving.Lock()
	defer r.saving.Unlock()
	r.mu.Lock()
	batch := r.unsaved
	r.unsaved = nil
	r.mu.Unlock()
	defer recycle(batch)
	if r.saveErr == nil && len(batch) > 0 {
		if err := r.lease.Append(context.WithoutCancel(ctx), batch); err != nil {
			r.saveErr = fmt.Errorf("recording the run: %w", err)
		}
	}
	return r.saveErr
}

// stop waits for the calls in flight, records why the run is at rest, and frees it.
func (r *run) stop(ctx context.Context, stop *journal.Stop) error {
	r.inFlight.Wait()
	// Saved apart, so that the listener is not told "done" of a run that could not be recorded.
	err := r.save(ctx)
	if err != nil {
		stop.Reason, stop.Detail = StopError, err.Error()
	}
	r.mu.Lock()
	stop.Run, stop.Cost, stop.Pending = r.id, r.account.Cost(), r.state.Pending()
	stop.Cached = slices.Clone(r.state.Cached)
	r.recordLocked(Event{Kind: journal.KindStop, Stop: stop})
	r.stopped = true
	r.mu.Unlock()
	if err = r.save(ctx); err != nil {
		r.release(ctx) // the store has failed, so its second error would say nothing new
		return err
	}
	return r.release(ctx)
}

func (r *run) release(ctx context.Context) error {
	if r.watcher != nil {
		defer r.watcher.Done()
	}
	return r.lease.Release(context.WithoutCancel(ctx))
}
