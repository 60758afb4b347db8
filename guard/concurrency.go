package guard

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/failsafe-go/failsafe-go/bulkhead"
)

// Concurrency limits how many handlers run at once; further attempts wait their turn.
// Do not copy or change one that is in use.
type Concurrency struct {
	Max int
	// MaxWait is how long an attempt waits before it is held back; 0 means 30 seconds.
	MaxWait time.Duration

	once   sync.Once
	places bulkhead.Bulkhead[struct{}]
}

func (c *Concurrency) check() error {
	if c == nil {
		return nil
	}
	if c.Max < 1 || c.MaxWait < 0 {
		return errors.New("a concurrency limit must be at least 1, with a wait that is not negative")
	}
	c.once.Do(func() { c.places = bulkhead.New[struct{}](uint(c.Max)) })
	return nil
}

func (c *Concurrency) maxWait() time.Duration {
	if c == nil {
		return 0
	}
	return cmp.Or(c.MaxWait, 30*time.Second)
}

func (c *Concurrency) enter(ctx context.Context) error {
	if c != nil && c.places.AcquirePermitWithMaxWait(ctx, c.maxWait()) != nil {
		return holdBack("the limit of %d at a time is reached; try again when an earlier call has finished", c.Max)
	}
	return nil
}

func (c *Concurrency) leave() {
	if c != nil {
		c.places.ReleasePermit()
	}
}
