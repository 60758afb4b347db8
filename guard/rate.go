package guard

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/toolgate/toolgate/internal/retry"
)

// A Window allows at most Calls attempts in any span of time of length Per.
type Window struct {
	Calls int
	Per   time.Duration
}

func (w Window) String() string {
	names := map[time.Duration]string{time.Second: "second", time.Minute: "minute", time.Hour: "hour", 24 * time.Hour: "day"}
	if name := names[w.Per]; name != "" {
		return fmt.Sprintf("%d per %s", w.Calls, name)
	}
	return fmt.Sprintf("%d per %v", w.Calls, w.Per)
}

// A RateLimit lets an attempt start only if all its windows have room. One that is held back
// uses up none of them. Do not copy or change a RateLimit that is in use.
type RateLimit struct {
	Windows []Window
	// MaxWait is how long an attempt may wait for room. With 0, it is held back at once.
	MaxWait time.Duration

	// Times are kept, because fixed windows and token buckets let twice the limit through at a boundary.
	mu     sync.Mutex
	epoch  time.Time
	starts []time.Duration // since epoch, oldest first; only those that a window can still see
}

// Validate reports what is wrong with the limit. A nil limit is valid.
func (r *RateLimit) Validate() error {
	if r != nil && (len(r.Windows) == 0 || r.MaxWait < 0 || slices.ContainsFunc(r.Windows, func(w Window) bool { return w.Calls < 1 || w.Per <= 0 })) {
		return errors.New("a rate limit needs windows of at least one call in a positive time, and a wait that is not negative")
	}
	return nil
}

func (r *RateLimit) maxWait() time.Duration {
	if r == nil {
		return 0
	}
	return r.MaxWait
}

// take counts one attempt, after waiting up to MaxWait for room. The error says that there is none.
// A nil limit always has room.
func (r *RateLimit) take(ctx context.Context) error {
	if r == nil {
		return nil
	}
	wait, full := r.reserve()
	return r.await(ctx, wait, full, wait <= r.MaxWait)
}

// await sits out the wait that a full window causes, if a start was booked.
func (r *RateLimit) await(ctx context.Context, wait time.Duration, full Window, booked bool) error {
	if !booked {
		return holdBack("the rate limit of %v is reached; %s", full, tryAgain(wait))
	}
	if wait > 0 && retry.Sleep(ctx, wait) != nil {
		return holdBack("it ended while waiting for the rate limit of %v", full)
	}
	return nil
}

func (r *RateLimit) longest() (span time.Duration) {
	for _, w := range r.Windows {
		span = max(span, w.Per)
	}
	return span
}

// reserve returns the wait for the next start and the window that causes it. It books that
// start unless the wait is too long.
func (r *RateLimit) reserve() (wait time.Duration, full Window) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.starts == nil {
		r.epoch = time.Now()
	}
	now, longest := time.Since(r.epoch), r.longest()
	for _, w := range r.Windows {
		if len(r.starts) < w.Calls {
			continue
		}
		if left := w.Per - (now - r.starts[len(r.starts)-w.Calls]); left > wait {
			wait, full = left, w
		}
	}
	if wait <= r.MaxWait {
		for len(r.starts) > 0 && now-r.starts[0] >= longest {
			r.starts = r.starts[1:]
		}
		r.starts = append(r.starts, now+wait)
	}
	return wait, full
}
