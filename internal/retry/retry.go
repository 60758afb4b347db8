// Package retry decides how long to wait between attempts, for models and tools alike.
package retry

import (
	"context"
	"math/rand/v2"
	"time"
)

// A Backoff doubles its wait from First up to Max.
type Backoff struct{ First, Max time.Duration }

// Delay returns the wait after the given number of failures, counted from 1. It is spread at
// random so that callers who failed together do not return together. A wait that the other
// side asked for is honoured instead; ok is false if that is longer than Max, since an earlier
// attempt would only fail again.
func (b Backoff) Delay(failures int, asked time.Duration) (wait time.Duration, ok bool) {
	if asked > 0 {
		return asked, asked <= b.Max
	}
	wait = b.First
	for ; failures > 1 && wait < b.Max; failures-- {
		wait *= 2
	}
	return min(time.Duration(float64(wait)*(0.5+rand.Float64())), b.Max), true
}

// AfterConflict waits before the next try of a change that others have overtaken that many times.
// The first conflict costs no wait. Later ones spread out a crowd that wants the same row.
func AfterConflict(ctx context.Context, conflicts int) error {
	if conflicts < 2 {
		return ctx.Err()
	}
	wait, _ := Backoff{First: 2 * time.Millisecond, Max: 250 * time.Millisecond}.Delay(conflicts-1, 0)
	return Sleep(ctx, rand.N(wait))
}

// Sleep waits for d, or returns the error of a ctx that ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
