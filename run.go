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
// through record, so the state is always what the journal would rebuild. Records are applied at
// once, and become durable in batches, at each save.
//
// # Locks
//
// A goroutine that needs several of these takes them in this order:
//
//  1. Session.open, held for reading during each call, so that Close can wait for them.
//  2. run.saving, held while a batch is appended, so that batches keep their order.
//  3. run.mu, which guards the state. It is held from judging a call to recording the verdict, so
//     two calls cannot both be the first. Contracts and [Watcher.Event] run under it; handlers,
//     approvers and listeners never do. The store does only for a rule that reads all runs.
//
// execution.mu guards one call's counts of attempts. It is never held together with run.mu, and
// the only lock that is taken under it is abandonedHandlers.mu.
type run struct {
	id, owner string
	lease     journal.Lease
	indexes   journal.IndexReader // nil if the store keeps none
	account   *spend.Account
	pause     func() bool
	watcher   Watcher // nil unless the run is observed
	abandoned *abandonedHandlers
	unended   sync.WaitGroup // counts the executions that have not ended

	readsHistory bool // some contract does, so results are kept whole
	readsOrigin  bool // some contract does, so system prompts are recorded
	// noChangesUntil is when the calls that a crash interrupted can no longer be running.
	noChangesUntil time.Time

	mu         sync.Mutex
	state      *journal.State
	nextSeq    int64
	executions map[*journal.Slot]*execution // those that have not ended
	stopped    bool
	unsaved    []Event
	published  []Event       // for the listener
	seen       int           // how many of them it has had
	wake       chan struct{} // tells the listener's goroutine of events; nil if nobody listens

	saving  sync.Mutex
	saveErr error // once a save fails, nothing more may happen
}

// errRunClosed is for using a Session after Close, or a SharedRun after Host.Run has returned.
var errRunClosed = errors.New("the session is closed")

func (r *run) checkOpen() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stopped {
		return errRunClosed
	}
	return nil
}

func (r *run) record(e Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.recordLocked(e)
}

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

func (r *run) recordLocked(e Event) {
	if r.stopped && e.Kind == journal.KindNote { // from an abandoned handler; the stop must stay last
		return
	}
	r.publishLocked(&e)
	r.unsaved = append(r.unsaved, e)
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
		r.publishLocked(&e)
	}
}

// publishLocked gives an event its number and time, and queues it for the listener.
func (r *run) publishLocked(e *Event) {
	e.Seq, e.Time = r.nextSeq, time.Now()
	r.nextSeq++
	r.queueLocked(e)
}

func (r *run) queueLocked(e *Event) {
	if r.wake == nil {
		return
	}
	r.published = append(r.published, *e)
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

// nextForListener returns the oldest event that the listener has not seen, if there is one.
func (r *run) nextForListener() (Event, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.seen == len(r.published) {
		r.published, r.seen = r.published[:0], 0
		return Event{}, false
	}
	r.seen++
	return r.published[r.seen-1], true
}

// decide records the decision on a pending call.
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

// save makes all that was recorded durable. A cancel does not interrupt it.
func (r *run) save(ctx context.Context) error {
	r.saving.Lock()
	defer r.saving.Unlock()
	r.mu.Lock()
	batch := r.unsaved
	r.unsaved = nil
	r.mu.Unlock()
	if r.saveErr == nil && len(batch) > 0 {
		if err := r.lease.Append(context.WithoutCancel(ctx), batch); err != nil {
			r.saveErr = fmt.Errorf("recording the run: %w", err)
		}
	}
	r.reuse(batch)
	return r.saveErr
}

// saveWithCosts is save for records whose costs a batched account has left to go with them. Those may
// raise an alert, whose note is then saved too.
func (r *run) saveWithCosts(ctx context.Context) (saveErr, ledgerErr error) {
	r.save(ctx) // the second returns any error of the first
	ledgerErr = r.account.Flush(ctx)
	return r.save(ctx), ledgerErr
}

// reuse lets the next records take the room of a batch that has been saved.
func (r *run) reuse(batch []Event) {
	clear(batch)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.unsaved == nil {
		r.unsaved = batch[:0]
	}
}

// stop waits for the calls in progress, records why the run is at rest, and frees it.
func (r *run) stop(ctx context.Context, stop *journal.Stop) error {
	r.unended.Wait()
	// Saved apart, so that the listener is not told "done" of a run that could not be recorded.
	if err := r.save(ctx); err != nil {
		stop.Reason, stop.Detail = StopError, err.Error()
	}
	r.mu.Lock()
	stop.Run, stop.Cost, stop.Pending = r.id, r.account.Cost(), r.state.Pending()
	stop.Cached = slices.Clone(r.state.Cached)
	r.recordLocked(Event{Kind: journal.KindStop, Stop: stop})
	r.stopped = true
	r.mu.Unlock()
	if err := r.save(ctx); err != nil {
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
