package toolgate

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"time"

	"github.com/toolgate/toolgate/internal/supervise"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/spend"
)

// A call passes through three layers: start, then the tool's middleware, then enter, which calls
// the handler. Middleware is not trusted to say what happened. enter counts the handler's attempts
// itself, and classify works out the status from those counts.

// start runs the handler in a goroutine of its own, so that one that ignores its ctx can be left behind.
func (x *execution) start(ctx context.Context, call *Call, hold *spend.Hold) {
	x.call, x.hold, x.began, x.callerCtx = call, hold, time.Now(), ctx
	call.execution = x
	ctx = context.WithValue(ctx, callKey{}, call)
	if d := x.dispatcher; d.run.watcher != nil {
		ctx = d.run.watcher.Calling(ctx, d.thread, call)
	}
	if x.tool.inner != nil { // a sub-agent's own calls have timeouts, and must end before the run does
		go supervise.Call(func() (Output, error) { return x.tool.handler(ctx, call) },
			func(out Output, err error) { x.finish(ctx, out, x.safeError(err)) })
		return
	}
	x.startWithTimeout(ctx)
}

func (x *execution) startWithTimeout(ctx context.Context) {
	if x.tool.Effect == Write { // stopping it half way would only make its outcome unknown
		ctx = context.WithoutCancel(ctx)
	}
	timed, cancel := context.WithTimeout(ctx, x.tool.Timeout)
	x.cancel = cancel
	stopWatchingCaller := func() bool { return false }
	if x.tool.Effect == Write && len(x.tool.Middleware) > 0 {
		stopWatchingCaller = context.AfterFunc(x.callerCtx, x.cancelIfNotBegun)
	}
	supervise.Go(timed, func() (Output, error) { return x.tool.handler(timed, x.call) }, func(out Output, err error) {
		x.finish(timed, out, x.safeError(err))
		stopWatchingCaller()
		cancel()
	})
}

// cancelIfNotBegun passes the caller's cancel on to a write that is only waiting in its middleware,
// for a retry or for its turn in a limit.
func (x *execution) cancelIfNotBegun() {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.acted == 0 && x.callerCtx.Err() != nil && x.cancel != nil {
		x.cancel()
	}
}

// safeError marks as unknown the outcome of code that panicked, was abandoned or returned a broken error.
func (x *execution) safeError(err error) error {
	// A nil pointer in an error is a bug that leaves us none the wiser, and its methods would panic.
	if v := reflect.ValueOf(err); v.Kind() == reflect.Pointer && v.IsNil() {
		return OutcomeUnknown(fmt.Errorf("the tool returned a nil %T as its error", err))
	}
	p, panicked := err.(*supervise.Panic)
	if panicked && p.Value != nil {
		slog.Error("toolgate: a tool panicked", "run", x.dispatcher.run.id, "tool", x.tool.Name,
			"panic", x.dispatcher.secrets.Hide(fmt.Sprint(p.Value)), "stack", string(p.Stack))
	}
	if panicked || err == supervise.ErrAbandoned {
		return OutcomeUnknown(err)
	}
	return err
}

var errNotRepeated = errors.New("the call was not tried again, because it may already have taken effect")

// enter is the innermost handler, inside all middleware. It keeps a write from being repeated.
func (t *checkedTool) enter(ctx context.Context, call *Call) (out Output, err error) {
	x := call.execution
	if x == nil {
		return Output{}, NoEffect(errors.New("middleware passed on a call that the gate did not admit"))
	}
	if err := x.beginAttempt(t); err != nil {
		return Output{}, err
	}
	supervise.Call(func() (Output, error) { return t.Handler(ctx, call) }, func(returned Output, failure error) {
		out, err = returned, x.safeError(failure)
		x.endAttempt(ctx, err)
		x.cancelIfNotBegun()
	})
	return out, err
}

// beginAttempt counts an attempt, or returns why it may not be made.
func (x *execution) beginAttempt(t *checkedTool) error {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.classified || t.Effect == Write && x.acted > 0 {
		return errNotRepeated
	}
	if len(t.Middleware) > 0 && x.callerCtx.Err() != nil {
		return NoEffect(x.callerCtx.Err())
	}
	x.acted++
	x.running++
	return nil
}

func (x *execution) endAttempt(ctx context.Context, err error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	switch {
	case HadNoEffect(err):
		x.acted--
	case inDoubt(err), err != nil && ctx.Err() != nil:
		x.inDoubt = true
	}
	x.running--
	if x.running == 0 && x.returned != nil {
		close(x.returned)
	}
}

// classify returns the call's status, given the error of its outermost handler.
func (x *execution) classify(err error) journal.Status {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.classified = true
	changes := x.tool.Effect != Read
	if changes && x.running > 0 {
		x.returned = make(chan struct{})
		r := x.dispatcher.run
		r.abandoned.add(r.id, x.returned)
	}
	_, invalid := errors.AsType[invalidResult](err)
	switch {
	case err == nil:
		return journal.StatusOK
	case x.acted == 0 && !(x.rerun && changes):
		return journal.StatusNotRun
	case invalid:
		return journal.StatusInvalid
	case changes && (x.running > 0 || x.inDoubt || inDoubt(err)):
		return journal.StatusUnknown
	}
	return journal.StatusFailed
}

// finish charges the call, records its result and ends the execution. ctx is the handler's.
func (x *execution) finish(ctx context.Context, out Output, err error) {
	status := x.classify(err)
	lasting := context.WithoutCancel(ctx)
	if h, ok := errors.AsType[*halt](err); ok && x.tool.inner != nil {
		x.hold.Release(lasting) // the call stays open, and is held for again on resume
		x.end(h)
		return
	}
	if err != nil && ctx.Err() != nil {
		err = x.interruption(ctx)
	}
	result, out := x.makeResult(status, out, err)
	var stopErr error
	if status == journal.StatusNotRun || status == journal.StatusFailed && x.tool.Effect == Read { // any other may have taken effect
		stopErr = x.hold.Release(lasting)
	} else {
		result.Price = x.tool.Price
		stopErr = x.hold.Charge(lasting)
	}
	x.recordResult(result, out)
	if x.tool.Effect != Read { // so that a crash from here on does not make a known outcome unknown
		saveErr, ledgerErr := x.dispatcher.run.saveWithCosts(lasting)
		stopErr = errors.Join(stopErr, ledgerErr, saveErr)
	}
	x.end(stopErr)
}

// interruption says why the handler's ctx ended.
func (x *execution) interruption(ctx context.Context) error {
	if time.Since(x.began) >= x.tool.Timeout-time.Millisecond && ctx.Err() == context.DeadlineExceeded {
		return fmt.Errorf("it timed out after %v", x.tool.Timeout)
	}
	return errors.New("it was cancelled")
}
