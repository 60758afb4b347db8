package toolgate

import (
	"context"
	"errors"
	"time"

	"github.com/toolgate/toolgate/internal/retry"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/spend"
)

// ask gets one reply into the transcript, from the first model that gives one. This is the only
// place where a request is retried, and it is outside the meter, so every attempt is paid for.
func (l *loop) ask(ctx context.Context) (err error) {
	for i, model := range l.agent.models {
		if i > 0 {
			l.notePlan("fallback", "asking "+model.Name()+" instead", err)
		}
		err = l.askModel(ctx, model)
		if _, failed := errors.AsType[*modelError](err); !failed || ctx.Err() != nil {
			break
		}
	}
	failure, ok := err.(*modelError)
	if !ok {
		return err
	}
	if contextFull(failure) && ctx.Err() == nil { // only now, since a fallback may have more room
		return l.shorten(failure.error)
	}
	return failure.error
}

// A modelError is a model's own failure, as opposed to a budget's or a store's.
type modelError struct{ error }

func (e *modelError) Unwrap() error { return e.error }

func (l *loop) askModel(ctx context.Context, model llm.Model) error {
	for failures := 0; ; {
		err := l.attempt(ctx, model)
		failure, ok := errors.AsType[*llm.Error](err)
		if !ok || ctx.Err() != nil {
			return err
		}
		if mended, stop := l.mend(failure); stop {
			return failure
		} else if mended {
			continue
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

// notePlan notes what the loop is about to do after a failure.
func (l *loop) notePlan(topic, plan string, failure error) {
	l.record(Event{Kind: journal.KindNote, Note: &journal.Note{Topic: topic, Text: plan + ": " + l.secrets.Hide(failure.Error())}})
	l.deliver()
}

// attempt sends one request. It returns nil if the reply entered the transcript and the loop goes on.
func (l *loop) attempt(ctx context.Context, model llm.Model) error {
	if err := l.save(ctx); err != nil {
		return err
	}
	l.deliver()
	prior := l.transcript.Prior
	if len(l.agent.models) > 1 { // one model's count says nothing certain about another's
		prior = spend.Prior{}
	}
	// With fallbacks, a later block can void any call, so none starts before the reply is whole.
	s := stream{loop: l, ctx: ctx, ordered: l.request.Fields["fallbacks"] != nil}
	if l.watcher != nil {
		ctx = l.watcher.Asking(ctx, l.thread, model.Name())
	}
	began := time.Now()
	reply, charge, err := l.account.Send(ctx, model, l.request.fill(l.transcript), prior, s.onChunk)
	if charge.Model == "" {
		return err
	}
	var turn *llm.Reply
	var stop *halt
	if err == nil {
		turn, stop, err = l.judge(reply, charge)
	}
	attempt := &journal.Attempt{Charge: charge, Elapsed: journal.Duration(time.Since(began))}
	if err != nil {
		attempt.Error = l.secrets.Hide(err.Error())
	}
	l.record(Event{Kind: journal.KindAttempt, Attempt: attempt})
	if err != nil {
		s.drop()
		s.retract(attempt.Error)
		return &modelError{err}
	}
	if turn.StopReason != llm.StopToolUse {
		s.drop()
	}
	if turn.StopReason == llm.StopRefusal {
		s.retract(stop.detail)
	}
	s.catchUp(turn)

	l.mu.Lock()
	l.recordLocked(Event{Kind: journal.KindReply, Thread: l.thread, Reply: turn})
	userWaiting := l.transcript.Last == nil
	l.mu.Unlock()
	if stop != nil && !userWaiting {
		return stop
	}
	return l.save(ctx)
}
