// Package guard protects a tool and the service behind it: retries, a timeout for each attempt,
// a circuit breaker, rate and concurrency limits, and verification of results.
//
//	shop := &guard.Breaker{Failures: 3} // shared by every tool that is given it
//	tool, err := guard.Policy{Retries: 2, Timeout: 5 * time.Second, Breaker: shop}.Apply(tool)
//
// Guards see only calls that the gate admitted. They run in a fixed order, outermost first:
//
//	retry ▸ breaker ▸ concurrency ▸ rate ▸ verification ▸ timeout ▸ handler
//
// So every attempt counts towards the breaker and the limits, and time spent waiting for a turn
// is no part of an attempt. Their state belongs to the process.
//
// [Policy] lists the guards. A handler steers them by wrapping its error in [toolgate.NoEffect],
// [Permanent] or [RetryAfter]. A call that a guard holds back is not retried, and the model is told
// why and when to try again.
package guard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/retry"
	"github.com/toolgate/toolgate/internal/supervise"
)

// The topics of the notes that guards add to the journal.
const (
	TopicRetry   = "retry"
	TopicBreaker = "breaker"
	TopicFlag    = "flag"
)

// A Policy is the set of guards around a tool. The zero Policy has none.
type Policy struct {
	// Retries is how many more attempts may follow a failed one. A write is tried again only
	// after an error marked [toolgate.NoEffect], and nothing is after one marked [Permanent].
	Retries int
	// RetryWait is the first wait, which doubles up to RetryMaxWait and is spread at random by
	// half. They default to a second and a minute.
	RetryWait, RetryMaxWait time.Duration
	// Timeout bounds each attempt. With 0, the tool's own Timeout bounds all of them together.
	Timeout time.Duration

	// Tools that are given the same pointer share that guard.
	Breaker     *Breaker
	Concurrency *Concurrency
	Rate        *RateLimit

	Verify *Rules
}

// Apply returns the tool with the guards inside any middleware that it has, and with a Timeout
// that leaves room for every attempt and wait. The error lists what is wrong with the policy.
func (p Policy) Apply(tool toolgate.Tool) (toolgate.Tool, error) {
	verifier, err := p.Verify.compile()
	if p.Retries < 0 || p.RetryWait < 0 || p.RetryMaxWait < 0 || p.Timeout < 0 {
		err = errors.Join(err, errors.New("retries, their waits and the timeout cannot be negative"))
	}
	err = errors.Join(err, p.Breaker.check(), p.Concurrency.check(), p.Rate.Validate())
	if err != nil {
		return toolgate.Tool{}, fmt.Errorf("tool %q: %w", tool.Name, err)
	}
	backoff := retry.Backoff{First: cmp.Or(p.RetryWait, time.Second), Max: cmp.Or(p.RetryMaxWait, max(time.Minute, p.RetryWait))}
	if !tool.IsAgent() {
		tool.Timeout = p.wholeCall(cmp.Or(tool.Timeout, toolgate.DefaultTimeout), backoff)
	}
	return tool.With(toolgate.Use(func(tool toolgate.Tool, next toolgate.Handler) toolgate.Handler {
		g := &guarded{Policy: p, backoff: backoff, verifier: verifier, effect: cmp.Or(tool.Effect, toolgate.Write), next: next}
		return g.retry
	})), nil
}

// wholeCall returns the longest that a call can take.
func (p Policy) wholeCall(own time.Duration, backoff retry.Backoff) time.Duration {
	queues := float64(p.Concurrency.maxWait()) + float64(p.Rate.maxWait())
	total := float64(own) + queues
	if p.Timeout > 0 {
		retries := float64(p.Retries)
		total = (retries+1)*(queues+float64(p.Timeout)+2*float64(supervise.Grace)) + retries*float64(backoff.Max)
	}
	return time.Duration(min(total, math.MaxInt64/2))
}

// guarded is one tool's handler inside its guards.
type guarded struct {
	Policy
	backoff  retry.Backoff
	verifier *verifier
	effect   toolgate.Effect
	next     toolgate.Handler
}

// attempt takes one attempt past the breaker and the limits.
func (g *guarded) attempt(ctx context.Context, call *toolgate.Call) (toolgate.Output, error) {
	round, err := g.Breaker.admit(ctx, call)
	if err != nil {
		return toolgate.Output{}, err
	}
	if err := g.takeTurn(ctx, round); err != nil {
		g.Breaker.report(call, round, inconclusive)
		return toolgate.Output{}, err
	}
	out, err := g.verified(ctx, call)
	g.Breaker.report(call, round, healthOf(ctx, err))
	return out, err
}

// takeTurn waits for the limits. If it succeeds, the caller holds a place in g.Concurrency.
func (g *guarded) takeTurn(ctx context.Context, round breakerRound) error {
	if err := g.Concurrency.enter(ctx); err != nil {
		return err
	}
	var err error
	if g.Concurrency != nil { // the breaker may have opened while this call was in the queue
		err = g.Breaker.recheck(round)
	}
	if err == nil {
		err = g.Rate.take(ctx)
	}
	if err != nil {
		g.Concurrency.leave()
	}
	return err
}

func (g *guarded) verified(ctx context.Context, call *toolgate.Call) (toolgate.Output, error) {
	if g.verifier == nil {
		return g.timed(ctx, call)
	}
	began := time.Now()
	out, err := g.timed(ctx, call)
	if err == nil {
		err = g.verifier.verify(call, out, time.Since(began))
	}
	if err != nil {
		return toolgate.Output{}, err
	}
	return out, nil
}

// run gives up the call's place only when the handler returns, even one that was given up on.
func (g *guarded) run(ctx context.Context, call *toolgate.Call) (toolgate.Output, error) {
	defer g.Concurrency.leave()
	return g.next(ctx, call)
}
