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
	// BookStart calls decide and books a start, as one step for the name. For each n in back, ages has
	// the time since the n-th latest start, if that is known. If decide says so, a start is booked for
	// after the wait, and kept for as long as keep. It may call decide again after a failure.
	BookStart(ctx context.Context, name string, back []int, keep time.Duration, decide func(ages map[int]time.Duration) (wait time.Duration, book bool)) error
}

// ErrStartLog means that a [StartLog] could not answer.
var ErrStartLog = errors.New("the rate limit could not be checked")

// TakeShared counts one attempt among all those of that name in the log, after waiting up to MaxWait
// for room. Any error means that the attempt must not start. If the log failed, it is an [ErrStartLog].
func (r *RateLimit) TakeShared(ctx context.Context, log StartLog, name string) error {
	var back []int
	for _, w := range r.Windows {
		back = append(back, w.Calls)
	}
	var wait time.Duration
	var window Window
	err := log.BookStart(ctx, name, back, r.longest(), func(ages map[int]time.Duration) (time.Duration, bool) {
		wait, window = r.waitForRoom(func(n int) (time.Duration, bool) {
			age, known := ages[n]
			return age, known
		})
		return wait, wait <= r.MaxWait
	})
	if err != nil {
		return fmt.Errorf("%w: %w", ErrStartLog, err)
	}
	return r.await(ctx, wait, window)
}
