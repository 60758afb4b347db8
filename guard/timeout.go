package guard

import (
	"context"
	"fmt"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/supervise"
)

// timed runs the handler, and leaves it behind if it ignores the end of its attempt.
func (g *guarded) timed(ctx context.Context, call *toolgate.Call) (toolgate.Output, error) {
	if g.Timeout == 0 {
		return g.run(ctx, call)
	}
	attempt, cancel := context.WithTimeout(ctx, g.Timeout)
	defer cancel()
	var out toolgate.Output
	var err error
	done := make(chan struct{})
	supervise.Go(attempt, func() (toolgate.Output, error) { return g.run(attempt, call) }, func(returned toolgate.Output, failure error) {
		out, err = returned, failure
		close(done)
	})
	<-done
	// The gate catches a handler's panic, but not that of middleware on the other goroutine.
	if _, panicked := err.(*supervise.Panic); panicked || err == supervise.ErrAbandoned {
		err = toolgate.OutcomeUnknown(err)
	}
	if err != nil && attempt.Err() != nil && ctx.Err() == nil {
		err = timedOut{g.Timeout, err}
	}
	return out, err
}

// timedOut keeps what the handler said about the outcome, under plainer words.
type timedOut struct {
	limit time.Duration
	cause error
}

func (t timedOut) Error() string { return fmt.Sprintf("it timed out after %v", t.limit) }
func (t timedOut) Unwrap() error { return t.cause }
