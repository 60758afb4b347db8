package journal

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"
)

// Errors of a [Store].
var (
	ErrNotFound   = errors.New("no such run")
	ErrExists     = errors.New("a run with this id already exists")
	ErrForgotten  = errors.New("the memory store has dropped this run to stay within its limit, so it can neither go on nor start again; use another id, or a lasting store")
	ErrBusy       = errors.New("the run is busy: another caller is driving it")
	ErrLeaseLost  = errors.New("another caller has taken over the run")
	ErrNotPending = errors.New("no such call is waiting for approval")
)

// A Store keeps the records of runs. A run belongs to one owner, possibly "", and is not found
// under any other.
type Store interface {
	// Acquire takes the sole right to append to a run, and returns its records so far.
	Acquire(ctx context.Context, run, owner string, mode Mode) (Lease, []Record, error)

	// Read returns a run's records whose Seq is above after.
	Read(ctx context.Context, run, owner string, after int64) ([]Record, error)

	// List returns the runs that match, of any owner unless the filter names one, newest first.
	List(ctx context.Context, filter Filter) ([]Summary, error)

	// Stats sums up the tool calls of all runs, of any owner, that ended in a period.
	Stats(ctx context.Context, period Period) (Stats, error)

	// Delete removes a run that nobody is driving, and its part in Stats.
	Delete(ctx context.Context, run, owner string) error
}

// A Mode says whether the run to acquire must be new.
type Mode int

// The modes.
const (
	Create Mode = iota // or fail with ErrExists
	Resume             // or fail with ErrNotFound
	CreateOrResume
)

// A Lease is the right to append to one run. A store keeps it alive until it is released, and
// frees it within seconds if its process dies.
type Lease interface {
	// Epoch is positive, and rises each time that the run is acquired.
	Epoch() int64

	// Append adds all of the records or none, durably. Calls do not overlap, and the store may
	// keep the records but not the slice. It fails with ErrLeaseLost if the epoch has moved on,
	// and with ErrOvertaken if the [Call.Basis] of an admitted call is out of date.
	Append(ctx context.Context, records []Record) error

	// Release frees the run. A run that still has no records ceases to exist.
	Release(ctx context.Context) error
}

// Load reads a run's state.
func Load(ctx context.Context, store Store, run, owner string) (*State, error) {
	records, err := store.Read(ctx, run, owner, 0)
	if err != nil {
		return nil, err
	}
	return Replay(records), nil
}

// Decide approves or denies a pending call, once. Resuming the run then acts on the decision. In an
// external run, the client's request does.
func Decide(ctx context.Context, store Store, run, owner string, d Decision) error {
	return DecideIf(ctx, store, run, owner, d, func([]Record) error { return nil })
}

// DecideIf is [Decide], unless check returns an error for the run's records. Nothing can be added to
// the run between the check and the decision.
func DecideIf(ctx context.Context, store Store, run, owner string, d Decision, check func([]Record) error) (err error) {
	if external, ok := store.(ExternalStore); ok {
		log := Log{Summary: Summary{Run: run, Owner: owner}}
		if err := external.Refresh(ctx, &log); err != nil {
			return err
		}
		if log.Summary.Via != "" {
			return decideExternal(ctx, external, &log, d, check)
		}
	}
	lease, records, err := store.Acquire(ctx, run, owner, Resume)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lease.Release(context.WithoutCancel(ctx))) }()
	if err := check(records); err != nil {
		return err
	}
	state := Replay(records)
	r, err := state.Decide(d)
	if err != nil {
		return err
	}
	r.Seq, r.Time = state.NextSeq(), time.Now()
	return lease.Append(ctx, []Record{r})
}

// Decide returns the record that would settle a pending call.
func (s *State) Decide(d Decision) (Record, error) {
	for _, slot := range s.Unfinished() {
		if slot.Use.ID == d.ID && slot.Pending() {
			return Record{Kind: KindDecision, Thread: slot.Thread, Decision: &d}, nil
		}
	}
	return Record{}, fmt.Errorf("%w: %q", ErrNotPending, d.ID)
}

// NextSeq returns the first number for whoever takes up the run. A driver that died may have
// numbered events that it never stored, so after one the numbers skip well past them.
func (s *State) NextSeq() int64 {
	if s.Stop == nil && s.Seq > 0 {
		return s.Seq + 1_000_000
	}
	return s.Seq + 1
}

// Follow yields a run's records whose Seq is above after, waiting for more until the run is at
// rest or ctx ends. It works from any process that shares the store.
func Follow(ctx context.Context, store Store, run, owner string, after int64) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		poll := time.NewTicker(100 * time.Millisecond)
		defer poll.Stop()
		// The first read goes back to the start, to learn whether the run is already at rest.
		for read, resting := int64(0), false; ; {
			records, err := store.Read(ctx, run, owner, read)
			if err != nil {
				yield(Record{}, err)
				return
			}
			for _, r := range records {
				read, resting = r.Seq, r.Kind == KindStop
				if r.Seq > after && !yield(r, nil) {
					return
				}
			}
			if resting {
				return
			}
			select {
			case <-poll.C:
			case <-ctx.Done():
				yield(Record{}, ctx.Err())
				return
			}
		}
	}
}
