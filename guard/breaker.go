package guard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/failsafe-go/failsafe-go/circuitbreaker"

	"github.com/toolgate/toolgate"
)

// A Breaker stops calls to a service that keeps failing. After its cooldown it lets one call
// through as a probe, whose success closes it. Cancellations and [Permanent] errors count neither
// way. The zero Breaker is ready to use; do not copy or change one after that.
type Breaker struct {
	Failures int           // how many failed attempts in a row open it; 0 means 5
	Cooldown time.Duration // 0 means a minute

	mu      sync.Mutex
	circuit circuitbreaker.CircuitBreaker[struct{}]
	// The library cannot take back the permit of a probe that proved nothing, so it is kept here.
	probe context.Context // of the probe in progress
	round uint64          // moves on with each opening and probe, which makes earlier passes stale
}

// maxFailures bounds the library's record of recent attempts.
const maxFailures = 1_000_000

// A pass is the round in which a breaker admitted an attempt.
type pass uint64

// health is what an attempt showed about the service.
type health int

const (
	inconclusive health = iota
	healthy
	failing
)

func healthOf(ctx context.Context, err error) health {
	switch {
	case err == nil:
		return healthy
	case errors.Is(ctx.Err(), context.Canceled), isPermanent(err):
		return inconclusive
	}
	return failing
}

func (b *Breaker) failures() int           { return cmp.Or(b.Failures, 5) }
func (b *Breaker) cooldown() time.Duration { return cmp.Or(b.Cooldown, time.Minute) }

func (b *Breaker) check() error {
	if b == nil {
		return nil
	}
	if b.Failures < 0 || b.Failures > maxFailures || b.Cooldown < 0 {
		return fmt.Errorf("a breaker needs 1 to %d failures, and a cooldown that is not negative", maxFailures)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.circuit == nil {
		b.circuit = circuitbreaker.NewBuilder[struct{}]().
			WithFailureThreshold(uint(b.failures())).WithSuccessThreshold(1).WithDelay(b.cooldown()).Build()
	}
	return nil
}

func (b *Breaker) admit(ctx context.Context, call *toolgate.Call) (pass, error) {
	if b == nil {
		return 0, nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.circuit.IsClosed() {
		return pass(b.round), nil
	}
	// A probe that outlives its ctx has been given up on, and must not block the next for ever.
	if b.circuit.RemainingDelay() > 0 || b.probe != nil && b.probe.Err() == nil {
		return 0, b.refusal()
	}
	b.circuit.HalfOpen()
	b.probe = ctx
	b.round++
	call.Note(TopicBreaker, "half open: this call is the probe")
	return pass(b.round), nil
}

// recheck holds back an attempt whose breaker has opened since it was admitted.
func (b *Breaker) recheck(p pass) error {
	if b == nil {
		return nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if p == pass(b.round) || b.circuit.IsClosed() {
		return nil
	}
	return b.refusal()
}

func (b *Breaker) refusal() error {
	if wait := b.circuit.RemainingDelay(); wait > 0 {
		return holdBack("the service keeps failing, so calls to it are paused; %s", tryAgain(wait))
	}
	return holdBack("the service has been failing, and another call is testing it now; try again in a few seconds")
}

func (b *Breaker) report(call *toolgate.Call, p pass, h health) {
	if b == nil {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if p != pass(b.round) {
		return
	}
	probed := b.probe != nil
	b.probe = nil
	switch h {
	case healthy:
		if b.circuit.RecordSuccess(); probed {
			call.Note(TopicBreaker, "closed: the probe succeeded")
		}
	case failing:
		if b.circuit.RecordFailure(); b.circuit.IsOpen() {
			b.round++
			why := fmt.Sprintf("%d attempts in a row failed", b.failures())
			if probed {
				why = "the probe failed"
			}
			call.Note(TopicBreaker, fmt.Sprintf("open for %v: %s", b.cooldown(), why))
		}
	}
}
