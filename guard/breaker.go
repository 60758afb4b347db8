package guard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/toolgate/toolgate"
)

// A Breaker stops calls to a service that keeps failing. After its cooldown it lets one call
// through as a probe, whose success closes it. Cancellations and [Permanent] errors count neither
// way. The zero Breaker is ready to use; do not copy or change one after that.
type Breaker struct {
	Failures int           // how many failed attempts in a row open it; 0 means 5
	Cooldown time.Duration // 0 means a minute

	mu        sync.Mutex
	failed    int             // attempts in a row
	openUntil time.Time       // zero while it is closed; once past, it is half open
	probe     context.Context // of the probe in progress
	round     breakerRound
}

// A breakerRound moves on with each opening and each probe. An attempt carries the round that
// admitted it, so that a slow one from an earlier round cannot open or close the breaker.
type breakerRound uint64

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

func (b *Breaker) closed() bool { return b.openUntil.IsZero() }

func (b *Breaker) check() error {
	if b != nil && (b.Failures < 0 || b.Cooldown < 0) {
		return errors.New("a breaker needs at least 1 failure, and a cooldown that is not negative")
	}
	return nil
}

// admit lets an attempt start, as the probe if the cooldown has passed.
func (b *Breaker) admit(ctx context.Context, call *toolgate.Call) (breakerRound, error) {
	if b == nil {
		return 0, nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed() {
		return b.round, nil
	}
	// A probe that outlives its ctx has been given up on, and must not block the next for ever.
	if time.Now().Before(b.openUntil) || b.probe != nil && b.probe.Err() == nil {
		return 0, b.refusal()
	}
	b.probe = ctx
	b.round++
	call.Note(TopicBreaker, "half open: this call is the probe")
	return b.round, nil
}

// recheck holds back an attempt whose breaker has opened since it was admitted.
func (b *Breaker) recheck(round breakerRound) error {
	if b == nil {
		return nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if round == b.round || b.closed() {
		return nil
	}
	return b.refusal()
}

func (b *Breaker) refusal() error {
	if wait := time.Until(b.openUntil); wait > 0 {
		return holdBack("the service keeps failing, so calls to it are paused; %s", tryAgain(wait))
	}
	return holdBack("the service has been failing, and another call is testing it now; try again in a few seconds")
}

// report takes account of how an attempt ended. After an inconclusive probe, the next call is one.
func (b *Breaker) report(call *toolgate.Call, round breakerRound, h health) {
	if b == nil {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if round != b.round {
		return
	}
	probed := b.probe != nil
	b.probe = nil
	switch {
	case h == healthy:
		b.failed, b.openUntil = 0, time.Time{}
		if probed {
			call.Note(TopicBreaker, "closed: the probe succeeded")
		}
	case h == failing && probed:
		b.open(call, "the probe failed")
	case h == failing:
		b.failed++
		if b.failed >= b.failures() {
			b.open(call, fmt.Sprintf("%d attempts in a row failed", b.failed))
		}
	}
}

func (b *Breaker) open(call *toolgate.Call, why string) {
	b.openUntil = time.Now().Add(b.cooldown())
	b.round++
	call.Note(TopicBreaker, fmt.Sprintf("open for %v: %s", b.cooldown(), why))
}
