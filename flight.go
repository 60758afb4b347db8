package toolgate

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"runtime/debug"
	"sync"
	"time"

	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/spend"
)

// grace is how long a handler has to return once its ctx has ended, before it is given up on.
const grace = 100 * time.Millisecond

// A flight is one call, from taking its place in the order until it has ended.
type flight struct {
	runner    *runner
	slot      *journal.Slot
	tool      *checkedTool // nil if there is no such tool
	again     bool         // it was started before the run was interrupted
	exclusive bool         // later calls wait for it

	done   chan struct{}
	landed bool  // done is closed; guarded by the run's lock
	halt   error // why it ended without a result, or why the run cannot go on after it

	call   *Call
	hold   *spend.Hold
	began  time.Time
	caller context.Context
	cancel context.CancelFunc // of the handler's ctx

	// What the handler itself did, whatever its middleware reports.
	mu       sync.Mutex
	over     bool          // the outcome is settled, and the handler may not be entered again
	acted    int           // attempts that did not say that nothing happened
	doubt    error         // from an attempt that may or may not have taken effect
	running  int           // attempts that have not returned
	returned chan struct{} // closed when the last of them does, if it was given up on
}

// land ends the flight.
func (f *flight) land(halt error) {
	r := f.runner
	r.mu.Lock()
	f.halt, f.landed = halt, true
	delete(r.flights, f.slot)
	r.mu.Unlock()
	close(f.done)
	r.inFlight.Done()
}

// start runs the handler in a goroutine of its own, so that one that ignores its ctx can be left behind.
func (f *flight) start(ctx context.Context, call *Call, hold *spend.Hold) {
	f.call, f.hold, f.began, call.flight = call, hold, time.Now(), f
	f.caller, ctx = ctx, context.WithValue(ctx, callKey{}, call)
	if r := f.runner; r.watcher != nil {
		ctx = r.watcher.Calling(ctx, r.thread, call)
	}
	if f.tool.inner != nil { // its own calls have timeouts, and must end before the run does
		go f.fly(ctx, func() {})
		return
	}
	if f.tool.Effect == Write { // stopping it half way would only make its outcome unknown
		ctx = context.WithoutCancel(ctx)
	}
	ctx, f.cancel = context.WithTimeout(ctx, f.tool.Timeout)
	unwatchCaller := func() bool { return false }
	if f.tool.Effect == Write && len(f.tool.Middleware) > 0 {
		unwatchCaller = context.AfterFunc(f.caller, f.cancelIfUnbegun)
	}
	unwatch := context.AfterFunc(ctx, func() {
		select {
		case <-f.done:
		case <-time.After(grace):
			f.finish(ctx, Output{}, ctx.Err())
		}
	})
	go f.fly(ctx, func() {
		unwatch()
		unwatchCaller()
		f.cancel()
	})
}

// cancelIfUnbegun passes the caller's cancel on to a write that is only waiting in its middleware,
// for a retry or for its turn in a limit.
func (f *flight) cancelIfUnbegun() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.acted == 0 && f.caller.Err() != nil && f.cancel != nil {
		f.cancel()
	}
}

func (f *flight) fly(ctx context.Context, cleanUp func()) {
	defer cleanUp()
	f.shield(func() (Output, error) { return f.tool.handler(ctx, f.call) },
		func(out Output, err error) { f.finish(ctx, out, err) })
}

// shield calls fn and then report, also if fn panics or ends its goroutine.
func (f *flight) shield(fn func() (Output, error), report func(Output, error)) {
	out, err := Output{}, errCrashed
	defer func() {
		if p := recover(); p != nil {
			slog.Error("toolgate: a tool panicked", "run", f.runner.id, "tool", f.tool.Name,
				"panic", f.runner.secrets.Hide(fmt.Sprint(p)), "stack", string(debug.Stack()))
		}
		report(out, err)
	}()
	out, err = fn()
	// A nil pointer in an error is a bug that leaves us none the wiser, and its methods would panic.
	if v := reflect.ValueOf(err); v.Kind() == reflect.Pointer && v.IsNil() {
		err = OutcomeUnknown(fmt.Errorf("the tool returned a nil %T as its error", err))
	}
}

var (
	errCrashed     = OutcomeUnknown(errors.New("the tool panicked"))
	errNotRepeated = errors.New("the call was not tried again, because it may already have taken effect")
)

// enter is the innermost handler, inside all middleware. It keeps a write from being repeated.
func (t *checkedTool) enter(ctx context.Context, call *Call) (out Output, err error) {
	f := call.flight
	if f == nil {
		return Output{}, NoEffect(errors.New("middleware passed on a call that the gate did not admit"))
	}
	f.mu.Lock()
	if f.over || t.Effect == Write && f.acted > 0 {
		f.mu.Unlock()
		return Output{}, errNotRepeated
	}
	if len(t.Middleware) > 0 && f.caller.Err() != nil {
		f.mu.Unlock()
		return Output{}, NoEffect(f.caller.Err())
	}
	f.acted++
	f.running++
	f.mu.Unlock()
	f.shield(func() (Output, error) { return t.Handler(ctx, call) }, func(o Output, e error) {
		out, err = o, e
		f.leave(ctx, e)
		f.cancelIfUnbegun()
	})
	return out, err
}

func (f *flight) leave(ctx context.Context, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case HadNoEffect(err):
		f.acted--
	case inDoubt(err), err != nil && ctx.Err() != nil:
		f.doubt = err
	}
	if f.running--; f.running == 0 && f.returned != nil {
		close(f.returned)
	}
}

// settle classifies the outcome, once: the handler's return and its timeout race to call it.
func (f *flight) settle(err error) (status journal.Status, first bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.over {
		return "", false
	}
	f.over = true
	changes := f.tool.Effect != Read
	if changes && f.running > 0 {
		f.returned = make(chan struct{})
		f.runner.stragglers.add(f.runner.id, f.returned)
	}
	_, invalid := errors.AsType[invalidResult](err)
	switch {
	case err == nil:
		return journal.StatusOK, true
	case f.acted == 0 && !(f.again && changes):
		return journal.StatusNotRun, true
	case invalid:
		return journal.StatusInvalid, true
	case changes && (f.running > 0 || f.doubt != nil || inDoubt(err)):
		return journal.StatusUnknown, true
	}
	return journal.StatusFailed, true
}

func (f *flight) finish(ctx context.Context, out Output, err error) {
	status, first := f.settle(err)
	if !first {
		return
	}
	r, lasting := f.runner, context.WithoutCancel(ctx)
	if h, ok := errors.AsType[*halt](err); ok && f.tool.inner != nil {
		f.hold.Release(lasting) // the call stays open, and is held for again on resume
		f.land(h)
		return
	}
	if err != nil && ctx.Err() != nil {
		err = f.interruption(ctx)
	}
	result, out := f.report(status, out, err)
	var halt error
	if status == journal.StatusNotRun || status == journal.StatusFailed {
		halt = f.hold.Release(lasting)
	} else {
		result.Price, halt = f.tool.Price, f.hold.Charge(lasting)
	}
	f.recordResult(result, out)
	if f.tool.Effect != Read { // so that a crash from here on does not make a known outcome unknown
		halt = errors.Join(halt, r.save(lasting))
	}
	f.land(halt)
}

func (f *flight) interruption(ctx context.Context) error {
	if time.Since(f.began) >= f.tool.Timeout-time.Millisecond && ctx.Err() == context.DeadlineExceeded {
		return fmt.Errorf("it timed out after %v", f.tool.Timeout)
	}
	return errors.New("it was cancelled")
}
