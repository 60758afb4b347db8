package toolgate

import (
	"context"
	"slices"
	"sync"
	"time"
)

// abandonedWait is how long a call that changes something waits for an abandoned handler, before it is skipped.
const abandonedWait = time.Second

// abandonedHandlers are those of calls that change something, which ignored their timeouts and are
// still running. They can outlive the call that drove their run, so the gate remembers them.
type abandonedHandlers struct {
	mu   sync.Mutex
	runs map[string][]<-chan struct{} // each closes when its handler returns
}

func (a *abandonedHandlers) add(run string, returned <-chan struct{}) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.runs == nil {
		a.runs = map[string][]<-chan struct{}{}
	}
	a.runs[run] = append(a.runs[run], returned)
	go func() {
		<-returned
		a.remove(run, returned)
	}()
}

func (a *abandonedHandlers) remove(run string, returned <-chan struct{}) {
	a.mu.Lock()
	defer a.mu.Unlock()
	// Cloned, since wait reads the slice without the lock.
	a.runs[run] = slices.DeleteFunc(slices.Clone(a.runs[run]), func(c <-chan struct{}) bool { return c == returned })
	if len(a.runs[run]) == 0 {
		delete(a.runs, run)
	}
}

// wait waits up to limit for a run's abandoned handlers, and reports whether all have returned.
func (a *abandonedHandlers) wait(ctx context.Context, run string, limit time.Duration) bool {
	a.mu.Lock()
	running := a.runs[run]
	a.mu.Unlock()
	if len(running) == 0 {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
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
