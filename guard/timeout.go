package guard

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/toolgate/toolgate"
)

// grace is how long a handler has to return once its attempt has timed out.
const grace = 100 * time.Millisecond

var errAbandoned = toolgate.OutcomeUnknown(errors.New("the handler is still running"))

// timed runs the handler, and leaves it behind if it ignores the end of its attempt.
func (g *guarded) timed(ctx context.Context, call *toolgate.Call) (toolgate.Output, error) {
	if g.Timeout == 0 {
		return g.run(ctx, call)
	}
	attempt, cancel := context.WithTimeout(ctx, g.Timeout)
	defer cancel()
	done := make(chan outcome, 1)
	go g.runApart(attempt, call, done)
	var o outcome
	select {
	case o = <-done:
	case <-time.After(g.Timeout + grace):
		o.err = errAbandoned
	}
	if o.err != nil && attempt.Err() != nil && ctx.Err() == nil {
		o.err = timedOut{g.Timeout, o.err}
	}
	return o.out, o.err
}

type outcome struct {
	out toolgate.Output
	err error
}

func (g *guarded) runApart(ctx context.Context, call *toolgate.Call, done chan<- outcome) {
	o := outcome{err: toolgate.OutcomeUnknown(errors.New("the tool panicked"))}
	defer func() {
		recover() // the gate catches a handler's panic, but not that of middleware on this goroutine
		done <- o
	}()
	o.out, o.err = g.run(ctx, call)
}

// timedOut keeps what the handler said about the outcome, under plainer words.
type timedOut struct {
	limit time.Duration
	cause error
}

func (t timedOut) Error() string { return fmt.Sprintf("it timed out after %v", t.limit) }
func (t timedOut) Unwrap() error { return t.cause }
