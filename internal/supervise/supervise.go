// Package supervise calls code that may panic, or may go on long after its context has ended, as a
// tool's handler can. The gate and the guards both use it, so they give up on a handler alike.
package supervise

import (
	"context"
	"errors"
	"runtime/debug"
	"sync/atomic"
	"time"
)

// Grace is how long a function has to return once its context has ended.
const Grace = 100 * time.Millisecond

// ErrAbandoned is reported for a function that did not return within [Grace]. It is still running.
var ErrAbandoned = errors.New("the handler is still running")

// A Panic is reported for a function that panicked or ended its goroutine. Its text leaves out the
// value, which may hold a secret.
type Panic struct {
	Value any // nil after runtime.Goexit
	Stack []byte
}

func (*Panic) Error() string { return "the tool panicked" }

// Call calls fn, and then report with its results or a [*Panic]. It takes a callback because after
// runtime.Goexit nothing can be returned.
func Call[T any](fn func() (T, error), report func(T, error)) {
	var value T
	var err error
	returned := false
	defer func() {
		if !returned {
			err = &Panic{Value: recover(), Stack: debug.Stack()}
		}
		report(value, err)
	}()
	value, err = fn()
	returned = true
}

// Go is [Call] on a new goroutine. If fn is still running [Grace] after ctx has ended, report gets
// [ErrAbandoned] instead, and what fn returns later is discarded. Report is called exactly once.
func Go[T any](ctx context.Context, fn func() (T, error), report func(T, error)) {
	var reported atomic.Bool
	stopWatching := context.AfterFunc(ctx, func() {
		time.AfterFunc(Grace, func() {
			if reported.CompareAndSwap(false, true) {
				var none T
				report(none, ErrAbandoned)
			}
		})
	})
	go Call(fn, func(value T, err error) {
		stopWatching()
		if reported.CompareAndSwap(false, true) {
			report(value, err)
		}
	})
}
