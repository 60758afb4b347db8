package guard

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// A StartLog keeps the times at which attempts started, for processes that share a [RateLimit].
// The Store of package store is one.
type StartLog interface {
	// BookStart books the earliest start at which every window has room, as one step for the name, unless
	// that is more than maxWait away. Windows has each one's Per by its Calls. It returns the wait, and the
	// Calls of the window that causes it.
	BookStart(ctx context.Context, name string, windows map[int]time.Duration, maxWait time.Duration) (wait time.Duration, full int, booked bool, err error)
}

// ErrStartLog means that a [StartLog] could not answer.
var ErrStartLog = errors.New("the rate limit could not be checked")

// TakeShared counts one attempt among all those of that name in the log, after waiting up to MaxWait
// for room. Any error means that the attempt must not start. If the log failed, it is an [ErrStartLog].
func (r *RateLimit) TakeShared(ctx context.Context, log StartLog, name string) error {
	windows := map[int]time.Duration{}
	for _, w := range r.Windows {
		windows[w.Calls] = max(windows[w.Calls], w.Per)
	}
	wait, calls, booked, err := log.BookStart(ctx, name, windows, r.MaxWait)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrStartLog, err)
	}
	return r.await(ctx, wait, Window{calls, windows[calls]}, booked)
}
