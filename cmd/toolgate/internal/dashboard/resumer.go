package dashboard

import (
	"context"
	"sync"
)

// A resumer goes on with runs in the background, each at most once at a time.
type resumer struct {
	life   context.Context
	resume func(ctx context.Context, run, owner string) error // nil if runs cannot be resumed here

	running sync.WaitGroup
	mu      sync.Mutex
	resumed map[string]error // by run: nil while it goes on, or why it could not
	decided map[string]bool  // the runs to go on with again, once they have stopped going on
}

// start goes on with a run. A decision can come while the last resume is still winding up, and
// then it needs another.
func (r *resumer) start(run, owner string, decided bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.resume == nil || r.life.Err() != nil {
		return
	}
	if failure, known := r.resumed[run]; known && failure == nil {
		r.decided[run] = r.decided[run] || decided
		return
	}
	r.resumed[run] = nil
	r.running.Go(func() {
		if again := r.finish(run, r.resume(r.life, run, owner)); again {
			r.start(run, owner, false)
		}
	})
}

func (r *resumer) finish(run string, failure error) (again bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.resumed[run] = failure; failure == nil {
		delete(r.resumed, run)
	}
	again = r.decided[run]
	delete(r.decided, run)
	return again
}

// status reports whether a run is going on, or why it last could not.
func (r *resumer) status(run string) (going bool, failure error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	failure, known := r.resumed[run]
	return known && failure == nil, failure
}

// wait returns once the runs have come to rest.
func (r *resumer) wait() {
	r.mu.Lock() // a run that is starting now has been counted once this is held
	defer r.running.Wait()
	r.mu.Unlock()
}
