package toolgate

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/toolgate/toolgate/internal/retry"
	"github.com/toolgate/toolgate/internal/wire"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/spend"
)

// getReply gets one reply into the transcript, from the first model that gives one. This is the only
// place where a request is retried, and it is outside the meter, so every attempt is paid for.
func (l *loop) getReply(ctx context.Context) error {
	var shortened []Event
	for {
		err := l.askInTurn(ctx, shortened)
		failure, ok := err.(*modelError)
		if !ok {
			return err
		}
		if !contextFull(failure) || ctx.Err() != nil {
			return failure.error
		}
		// Only now, since a fallback may have had more room.
		shortened, err = l.shorten(shortened, failure.error)
		if err != nil {
			return err
		}
	}
}

// askInTurn asks the agent's model, and then each fallback while they fail.
func (l *loop) askInTurn(ctx context.Context, shortened []Event) (err error) {
	for i, model := range l.agent.models {
		if i > 0 {
			l.notePlan("fallback", "asking "+model.Name()+" instead", err)
		}
		err = l.askModel(ctx, model, &repair{changes: slices.Clip(shortened)})
		if _, failed := errors.AsType[*modelError](err); !failed || ctx.Err() != nil {
			break
		}
	}
	return err
}

// A modelError is a model's own failure, as opposed to a budget's or a store's.
type modelError struct{ error }

func (e *modelError) Unwrap() error { return e.error }

func (l *loop) askModel(ctx context.Context, model llm.Model, repairs *repair) error {
	for failures := 0; ; {
		err := l.tryRoutes(ctx, model, repairs.events())
		failure, ok := errors.AsType[*llm.Error](err)
		if !ok || ctx.Err() != nil {
			return err
		}
		switch l.extendRepair(repairs, failure) {
		case repaired:
			continue
		case inputRemoved:
			return failure
		}
		failures++
		wait, worthwhile := l.agent.backoff.Delay(failures, failure.RetryAfter)
		if !failure.Retryable || !worthwhile || failures >= l.agent.config.Retry.Attempts {
			return err
		}
		l.notePlan("retry", "trying again in "+wait.Round(time.Millisecond).String(), failure)
		if err := retry.Sleep(ctx, wait); err != nil {
			return err
		}
	}
}

// tryRoutes makes an attempt at each of the model's upstreams, with no wait, while they are at fault.
func (l *loop) tryRoutes(ctx context.Context, model llm.Model, changes []Event) error {
	routes := llm.Routes(model, l.request.fill(l.transcript), l.transcript.Upstream)
	var best *llm.Error
	for i, route := range routes {
		err := l.attempt(ctx, route, changes)
		failure, ok := errors.AsType[*llm.Error](err)
		if !ok || !failure.FailOver {
			return err
		}
		if wire.IsMoreHopeful(failure, best) {
			best = failure
		}
		if i+1 < len(routes) {
			l.notePlan("failover", "asking the upstream "+routes[i+1].Upstream+" instead of "+route.Upstream, failure)
		} else if best != failure { // or nobody would be told of it
			l.notePlan("failover", "the upstream "+route.Upstream+" failed too", failure)
		}
	}
	return &modelError{best}
}

// notePlan notes what the loop is about to do after a failure.
func (l *loop) notePlan(topic, plan string, failure error) {
	l.dispatcher.record(Event{Kind: journal.KindNote, Note: &journal.Note{Topic: topic, Text: plan + ": " + l.dispatcher.secrets.Hide(failure.Error())}})
	l.dispatcher.notifyListener()
}

// attempt sends one request, with the changes made to the transcript, and records them if the API
// accepts it. It returns nil if the reply entered the transcript and the loop goes on.
func (l *loop) attempt(ctx context.Context, route llm.Route, changes []Event) error {
	if err := l.run.save(ctx); err != nil {
		return err
	}
	l.dispatcher.notifyListener()
	transcript := preview(l.transcript, changes)
	prior := transcript.Prior
	if len(l.agent.models) > 1 { // one model's count says nothing certain about another's
		prior = spend.Prior{}
	}
	// With fallbacks, a later block can void any call, so none starts before the reply is whole.
	s := stream{loop: l, ctx: ctx, ordered: l.request.Fields["fallbacks"] != nil}
	if l.run.watcher != nil {
		ctx = l.run.watcher.Asking(ctx, l.dispatcher.thread, route.Model.Name())
	}
	began := time.Now()
	defer l.dispatcher.account.Flush(ctx) // in case the model panics
	reply, charge, err := l.dispatcher.account.Batched().Send(ctx, route.Model, l.request.fill(transcript), prior, s.onChunk)
	if charge.Model == "" {
		return err
	}
	var turn *llm.Reply
	var stop *halt
	if err == nil {
		turn, stop, err = l.readReply(reply, charge)
	}
	// The cost of a turn with calls goes with its records. Any other may first wait for the listener.
	if err != nil || stop != nil || turn.StopReason != llm.StopToolUse {
		l.dispatcher.account.Flush(ctx)
	}
	attempt := &journal.Attempt{Charge: charge, Elapsed: journal.Duration(time.Since(began)), Upstream: route.Upstream}
	if err != nil {
		attempt.Error = l.dispatcher.secrets.Hide(err.Error())
	}
	l.dispatcher.record(Event{Kind: journal.KindAttempt, Attempt: attempt})
	if err != nil {
		s.drop()
		s.retract(attempt.Error)
		return &modelError{err}
	}
	for _, change := range changes {
		l.dispatcher.record(change)
	}
	if turn.StopReason != llm.StopToolUse {
		s.drop()
	}
	if turn.StopReason == llm.StopRefusal {
		s.retract(stop.detail)
	}
	s.announceIfUnstreamed(turn)

	l.run.mu.Lock()
	l.run.recordLocked(Event{Kind: journal.KindReply, Thread: l.dispatcher.thread, Reply: turn})
	userWaiting := l.transcript.Last == nil
	l.run.mu.Unlock()
	if stop != nil && !userWaiting {
		return stop
	}
	err, _ = l.run.saveWithCosts(ctx) // the reply is paid for, so the run goes on while the meter tries again
	return err
}
