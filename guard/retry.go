package guard

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/retry"
	"github.com/toolgate/toolgate/internal/supervise"
)

// retry makes attempts until one succeeds or another would be unsafe or of no use.
func (g *guarded) retry(ctx context.Context, call *toolgate.Call) (toolgate.Output, error) {
	var previous error
	for attempts := 1; ; attempts++ {
		out, err := g.attempt(ctx, call)
		if err == nil {
			return out, nil
		}
		if held, ok := errors.AsType[heldBack](err); ok {
			if previous != nil { // which did run, so this call cannot claim that nothing happened
				err = fmt.Errorf("%w; it was not retried, because %v", previous, held)
			}
			return out, err
		}
		wait, again := g.waitAfter(ctx, attempts, err)
		if !again {
			if attempts > 1 {
				err = fmt.Errorf("%w (after %d attempts)", err, attempts)
			}
			return out, err
		}
		call.Note(TopicRetry, fmt.Sprintf("attempt %d failed, and the next is in %v: %.500s", attempts, wait.Round(time.Millisecond), err))
		if retry.Sleep(ctx, wait) != nil {
			return out, err
		}
		previous = err
	}
}

// waitAfter returns how long to wait after a failed attempt, and whether to make another.
func (g *guarded) waitAfter(ctx context.Context, attempts int, err error) (wait time.Duration, again bool) {
	if attempts > g.Retries || ctx.Err() != nil || isPermanent(err) || !g.safeToRepeat(err) {
		return 0, false
	}
	asked, _ := errors.AsType[postponed](err)
	wait, again = g.backoff.Delay(attempts, asked.wait)
	if deadline, ok := ctx.Deadline(); ok && wait >= time.Until(deadline) {
		return 0, false
	}
	return wait, again
}

func (g *guarded) safeToRepeat(err error) bool {
	switch g.effect {
	case toolgate.Read:
		return true
	case toolgate.Idempotent: // but not while the last attempt may yet take effect after the next
		return !errors.Is(err, supervise.ErrAbandoned)
	}
	return toolgate.HadNoEffect(err)
}
