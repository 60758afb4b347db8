package guard

import (
	"errors"
	"fmt"
	"time"

	"github.com/toolgate/toolgate"
)

// Permanent marks a handler's error as one that the same call would meet again, such as "no such
// order". It is not retried, and does not count towards a breaker.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return permanent{err}
}

type permanent struct{ error }

func (p permanent) Unwrap() error { return p.error }

func isPermanent(err error) bool {
	_, ok := errors.AsType[permanent](err)
	return ok
}

// RetryAfter adds to a handler's error the wait that the service asked for. A retry waits that
// long; if there is none, the model is told.
func RetryAfter(err error, wait time.Duration) error {
	if err == nil || wait <= 0 {
		return err
	}
	return postponed{err, wait}
}

type postponed struct {
	cause error
	wait  time.Duration
}

// Error gives no advice, since the call may be a write that must not be repeated.
func (p postponed) Error() string {
	return fmt.Sprintf("%v; the service asks for no further calls for %v", p.cause, roundUp(p.wait))
}

func (p postponed) Unwrap() error { return p.cause }

// heldBack is a guard's reason for not letting an attempt start.
type heldBack string

func (h heldBack) Error() string { return string(h) }

func holdBack(format string, args ...any) error {
	return toolgate.NoEffect(heldBack(fmt.Sprintf(format, args...)))
}

func tryAgain(wait time.Duration) string { return fmt.Sprintf("try again in %v", roundUp(wait)) }

// roundUp gives whole seconds, so that whoever waits that long is not early.
func roundUp(wait time.Duration) time.Duration { return (wait + time.Second - 1).Truncate(time.Second) }
