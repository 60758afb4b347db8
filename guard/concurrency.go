package guard

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"
)

// Concurrency limits how many handlers run at once; further attempts wait their turn.
// Do not copy or change one that is in use.
//
// A handler that outlives its timeout keeps its place until it returns.
type Concurrency struct {
	Max int
	// MaxWait is how long an attempt waits before it is held back; 0 means 30 seconds.
	MaxWait time.Duration

	once   sync.Once
	places chan struct{} // holds a value for each attempt that is running
}

func (c *Concurrency) check() error {
	if c == nil {
		return nil
	}
	if c.Max < 1 || c.MaxWait < 0 {
		return errors.New("a concurrency limit must be at least 1, with a wait that is not negative")
	}
	c.once.Do(func() { c.places = make(chan struct{}, c.Max) })
	return nil
}

func (c *Concurrency) maxWait() time.Duration {
	if c == nil {
		return 0
	}
	return cmp.Or(c.MaxWait, 30*time.Second)
}

// enter takes a place, waiting for one if need be.
func (c *Concurrency) enter(ctx context.Context) error {
	if c == nil {
		return nil
	}
	select {
	case c.places <- struct{}{}: // most attempts need no timer
		return nil
	default:
	}
	select {
	case c.places <- struct{}{}:
		return nil
	case <-ctx.Done():
	case <-time.After(c.maxWait()):
	}
	return holdBack("the limit of %d at a time is reached; try again when an earlier call has finished", c.Max)
}

func (c *Concurrency) leave() {
	if c != nil {
		<-c.places
	}
}
