package dashboard

import (
	"context"
	"sync"
)

// A resumer goes on with runs in the background, each at most once at a time.
//
// A resume frees its run a moment before it returns. A decision that is recorded in that moment
// would be missed, so it is noted and the run is resumed once more.
type resumer struct {
	ctx    context.Context                                    // ends when the dashboard stops
	resume func(ctx context.Context, run, owner string) error // nil if runs cannot be resumed here

	goroutines sync.WaitGroup
	mu         sync.Mutex
	runs       map[string]*resumeState // those that are being resumed, or could not be
}

type resumeState struct {
	running bool
	again   bool  // a decision came while it was running
	failure error // of the last resume
}

// start goes on with a run, unless that is already happening.
func (r *resumer) start(run, owner string, afterDecision bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.resume == nil || r.ctx.Err() != nil {
		return
	}
	if state := r.runs[run]; state != nil && state.running {
		state.again = state.again || afterDecision
		return
	}
	r.runs[run] = &resumeState{running: true}
	r.goroutines.Go(func() {
		failure := r.resume(r.ctx, run, owner)
		again := r.finish(run, failure)
		if again {
			r.start(run, owner, false)
		}
	})
}

func (r *resumer) finish(run string, failure error) (again bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	again = r.runs[run].again
	delete(r.runs, run)
	if failure != nil {
		r.runs[run] = &resumeState{failure: failure}
	}
	return again
}

// status reports whether a run is being resumed, or why it last could not be.
func (r *resumer) status(run string) (running bool, failure error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if state := r.runs[run]; state != nil {
		return state.running, state.failure
	}
	return false, nil
}

// wait returns once every resume has ended.
func (r *resumer) wait() {
	r.mu.Lock() // a resume that is starting now has been counted once this is held
	defer r.goroutines.Wait()
	r.mu.Unlock()
}
