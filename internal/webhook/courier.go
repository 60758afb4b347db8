package webhook

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/toolgate/toolgate/internal/retry"
	"github.com/toolgate/toolgate/store"
)

const (
	pollEvery = 500 * time.Millisecond
	// attemptTime is how long an attempt keeps other senders off, and so the delay that a kill can cause.
	attemptTime = requestTimeout + 5*time.Second
	// grace lets a request finish when the sender stops, so that a restart seldom causes a repeat.
	grace = time.Second
	// forgetEvery is how often the runs that have had no event are dropped from memory.
	forgetEvery = 10 * time.Minute
	// perRound is counted for each type, so that a flood of refusals does not hold up an approval.
	perRound = 16
)

var (
	eventBackoff    = retry.Backoff{First: 2 * time.Second, Max: 10 * time.Minute}
	endpointBackoff = retry.Backoff{First: time.Second, Max: time.Minute}
)

// A courier delivers to one endpoint, one request at a time, so that events mostly arrive in order.
type courier struct {
	store    *store.Store
	config   *Config
	endpoint Endpoint
	log      *slog.Logger
	runs     *runs
}

func newCourier(s *store.Store, config *Config, endpoint Endpoint, log *slog.Logger) *courier {
	return &courier{s, config, endpoint, log.With("receiver", endpoint.host()), newRuns(s.Journal(), config.Policy)}
}

func (c *courier) run(ctx context.Context) {
	forgotten := time.Now()
	for failures := 0; ctx.Err() == nil; {
		if time.Since(forgotten) > forgetEvery {
			c.runs.forgetIdle()
			forgotten = time.Now()
		}
		found, err := c.round(ctx)
		if err == nil {
			failures = 0
			if !found {
				retry.Sleep(ctx, pollEvery)
			}
			continue
		}
		var asked time.Duration
		if failed, ok := errors.AsType[*failure](err); ok {
			asked = failed.retryAfter
		} else if ctx.Err() == nil {
			c.log.Warn("webhooks are held up by the store", "error", err.Error())
		}
		failures++
		wait, _ := endpointBackoff.Delay(failures, asked)
		retry.Sleep(ctx, min(wait, eventBackoff.Max))
	}
}

// round tries what is due, oldest first. It fails if the receiver or the store is unavailable.
func (c *courier) round(ctx context.Context) (found bool, _ error) {
	seen, err := c.readDue(ctx)
	if err != nil || len(seen) == 0 {
		return false, err
	}
	// Types are read one after another, so an older event may have come just after its own was read.
	due, err := c.readDue(ctx)
	if err != nil {
		return false, err
	}
	newest := seen[len(seen)-1].Event.Time
	due = slices.DeleteFunc(due, func(d store.Delivery) bool { return d.Event.Time.After(newest) })
	for i := range due {
		if err := c.attempt(ctx, &due[i]); err != nil {
			return true, err
		}
	}
	return true, nil
}

func (c *courier) readDue(ctx context.Context) (due []store.Delivery, _ error) {
	for _, subscription := range c.endpoint.subscriptions() {
		some, err := c.store.Outbox().Due(ctx, subscription, perRound)
		if err != nil {
			return nil, err
		}
		due = append(due, some...)
	}
	slices.SortStableFunc(due, func(a, b store.Delivery) int { return a.Event.Time.Compare(b.Event.Time) })
	return due, nil
}

// attempt returns no error if the receiver has refused only this event.
func (c *courier) attempt(ctx context.Context, d *store.Delivery) error {
	outbox := c.store.Outbox()
	body, err := c.encode(ctx, d.Event)
	if errors.Is(err, errOtherProject) {
		return outbox.Done(ctx, d)
	}
	if err != nil {
		return err
	}
	if taken, err := outbox.Take(ctx, d, attemptTime); !taken {
		return err
	}
	ending := context.WithoutCancel(ctx)
	posting, cutOff := context.WithCancel(ending)
	defer cutOff()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(grace, cutOff) })()
	failed := c.endpoint.post(posting, d.Event.ID, body)
	if failed == nil {
		return outbox.Done(ending, d)
	}
	if ctx.Err() != nil { // the next sender need not wait
		return errors.Join(ctx.Err(), outbox.Postpone(ending, d, 0))
	}
	wait, _ := eventBackoff.Delay(d.Attempts, failed.retryAfter)
	wait = min(wait, eventBackoff.Max)
	if err := outbox.Postpone(ending, d, wait); err != nil {
		return err
	}
	c.log.Warn("a webhook was not delivered, and will be tried again", "event", string(d.Event.Type), "id", d.Event.ID,
		"attempts", d.Attempts, "wait", wait.Round(time.Second).String(), "error", failed.Error())
	if failed.unavailable {
		return failed
	}
	return nil
}
