package toolgate

import (
	"context"
	"slices"
	"sync"
	"time"
)

// stragglerPatience is how long a write waits for an abandoned handler before it is turned away.
const stragglerPatience = time.Second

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
