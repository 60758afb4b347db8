package toolgate

import (
	"context"
	"errors"
	"io"
	"net"
	"syscall"

	"github.com/toolgate/toolgate/internal/feedback"
)

// What a handler's error can say about its outcome. Test for them with errors.Is.
var (
	ErrNoEffect       = errors.New("nothing happened")
	ErrOutcomeUnknown = errors.New("the outcome is unknown")
)

// ErrApproval means that a call given to a [Session] is waiting for a decision.
var ErrApproval = errors.New("a call is waiting for approval")

// NoEffect marks a handler's error as having changed nothing. Even a write may then be retried,
// and the call leaves the history that contracts see.
func NoEffect(err error) error { return mark(err, ErrNoEffect) }

// OutcomeUnknown marks a handler's error as possibly having taken effect. A timeout, a panic
// and a lost connection count as such without it.
func OutcomeUnknown(err error) error { return mark(err, ErrOutcomeUnknown) }

// InvalidResult returns the error for a call that ran, but whose result must not be used.
func InvalidResult(faults ...Fault) error { return invalidResult{faults} }

type invalidResult struct{ feedback.Faults }

type marked struct{ cause, outcome error }

func mark(err, outcome error) error {
	if err == nil {
		return nil
	}
	return &marked{err, outcome}
}

func (m *marked) Error() string        { return m.cause.Error() }
func (m *marked) Unwrap() error        { return m.cause }
func (m *marked) Is(target error) bool { return target == m.outcome }

// HadNoEffect reports whether err says that nothing happened, and nothing in it says otherwise.
// Only then may middleware run a write again.
func HadNoEffect(err error) bool {
	return errors.Is(err, ErrNoEffect) && !errors.Is(err, ErrOutcomeUnknown)
}

// inDoubt reports whether err leaves it open that the work was done.
func inDoubt(err error) bool {
	if err == nil || HadNoEffect(err) {
		return false
	}
	if errors.Is(err, ErrOutcomeUnknown) {
		return true
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Op != "dial"
	}
	// Drivers and HTTP clients report a broken exchange as a net.Error; so does a bare errno.
	if netErr, ok := errors.AsType[net.Error](err); ok {
		if _, errno := netErr.(syscall.Errno); !errno || netErr.Timeout() {
			return true
		}
	}
	for _, lost := range []error{context.Canceled, io.EOF, io.ErrUnexpectedEOF, io.ErrClosedPipe, syscall.ECONNRESET, syscall.EPIPE} {
		if errors.Is(err, lost) {
			return true
		}
	}
	return false
}
