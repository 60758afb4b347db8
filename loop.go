package toolgate

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/toolgate/toolgate/internal/wire"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/spend"
)

// A loop advances one agent's thread of a run. What it does next depends only on the thread's
// state, so a first run, a resume and a sub-agent are all the same loop.
type loop struct {
	*runner
	agent      *Agent
	request    *template
	transcript *journal.Thread
}

// drive opens a run, advances it as far as it goes, and leaves it at rest.
func (a *Agent) drive(ctx context.Context, prompt string, o *runOptions, listener func(Event)) (result Result, err error) {
	message, err := userMessage(prompt, o.attachments)
	if err != nil {
		return Result{}, err
	}
	gate, request := a.gate, a.request
	if len(o.tools) > 0 {
		if gate, err = gate.with(o.tools); err != nil {
			return Result{}, err
		}
		if request, err = newTemplate(&a.config, gate); err != nil {
			return Result{}, err
		}
	}
	if o.approver == nil {
		o.approver = a.config.Approver
	}
	r, err := a.home.open(ctx, gate, o, listener)
	if ended, ok := errors.AsType[*endedError](err); ok {
		return ended.report(listener), nil
	}
	if err != nil {
		return Result{}, err
	}
	l := a.newLoop(r, request)
	if len(message) == 0 && len(l.transcript.Messages) == 0 {
		return Result{}, errors.Join(errors.New("the prompt is empty"), r.release(ctx))
	}

	// Deferred, so that a panic in the caller's own code still leaves the run free and whole.
	stop := &halt{reason: StopError, detail: "the program panicked"}
	defer func() {
		l.inFlight.Wait()
		result, err = l.rest(ctx, stop, l.transcript.Text())
		result.Messages = l.transcript.Messages
	}()
	if len(message) > 0 {
		l.supersede()
	}
	stop = l.advance(ctx, message)
	return
}

func userMessage(prompt string, attachments llm.Content) (llm.Content, error) {
	for i, block := range attachments {
		if !isBlock(block) {
			return nil, fmt.Errorf("attachment %d is not a content block", i+1)
		}
		if kind := block.Type(); kind == "tool_result" || kind == "tool_use" {
			return nil, fmt.Errorf("attachment %d is a %s block, which only the loop may add", i+1, kind)
		}
	}
	return slices.DeleteFunc(append(slices.Clone(attachments), llm.Text(prompt)), wire.IsBlankText), nil
}

func (a *Agent) newLoop(r *runner, request *template) *loop {
	r.mu.Lock()
	defer r.mu.Unlock()
	return &loop{runner: r, agent: a, request: request, transcript: r.state.Thread(r.thread)}
}

// rest ends this call's hold on the run.
func (r *runner) rest(ctx context.Context, h *halt, text string) (Result, error) {
	stop := &journal.Stop{Reason: h.reason, Detail: r.secrets.Hide(h.detail), Text: text}
	err := h.err
	if stopErr := r.stop(ctx, stop); stopErr != nil && !errors.Is(err, stopErr) {
		err = errors.Join(err, stopErr)
	}
	r.deliver()
	result := resultOf(stop)
	result.Usage = r.account.ByModel()
	return result, mask(err, r.secrets)
}

// advance adds the message, if any, and takes turns until there is a reason to stop.
func (l *loop) advance(ctx context.Context, message llm.Content) *halt {
	t := l.transcript
	if len(t.Early) > 0 {
		l.record(Event{Kind: journal.KindRetract, Text: "the program stopped before the reply ended"})
	}
	l.recordSetup()
	if len(message) == 0 && len(t.Open) == 0 {
		if t.Last != nil && isAnswer(t.Last.StopReason) {
			return &halt{reason: StopDone}
		}
		if !t.Sendable() {
			message = llm.Content{llm.Text("Your last reply was cut off, and no tool call in it ran. Go on from there.")}
		}
	}
	if len(message) > 0 {
		l.record(Event{Kind: journal.KindMessage, Content: message})
	}
	for {
		if err := l.turn(ctx); err != nil {
			return haltFor(ctx, err)
		}
	}
}

// recordSetup notes the models, system prompt and tools, unless the thread last had the same.
func (l *loop) recordSetup() {
	if l.transcript.Setup != l.request.digest {
		l.record(Event{Kind: journal.KindSetup, Text: l.request.digest})
	}
}

// turn runs the calls that are owed, then gets the model's next reply.
func (l *loop) turn(ctx context.Context) error {
	l.mu.Lock() // reads that started early may be finishing
	open := l.transcript.Open
	l.mu.Unlock()
	if err := l.runCalls(ctx, open); err != nil {
		return err
	}
	l.mu.Lock()
	turns, repeats := l.transcript.Turns, l.transcript.Repeats
	l.mu.Unlock()
	switch config := &l.agent.config; {
	case ctx.Err() != nil:
		return ctx.Err()
	case repeats >= config.MaxRepeats:
		return &halt{reason: StopLoop, detail: fmt.Sprintf("the same calls gave the same results %d turns running", repeats)}
	case turns >= config.MaxTurns:
		return &halt{reason: StopMaxTurns, detail: fmt.Sprintf("the limit of %d turns was reached", config.MaxTurns)}
	case l.pause != nil && l.pause() && l.stragglers.gone(ctx, l.id, 0): // another process would not know of them
		return &halt{reason: StopPaused, detail: pausedText}
	}
	return l.ask(ctx)
}

func haltFor(ctx context.Context, err error) *halt {
	if h, ok := errors.AsType[*halt](err); ok {
		return h
	}
	switch {
	case ctx.Err() != nil:
		return &halt{reason: StopCancelled, detail: "the run was cancelled", err: ctx.Err()}
	case errors.Is(err, ErrApproval):
		return &halt{reason: StopApproval, detail: ErrApproval.Error()}
	case errors.Is(err, spend.ErrBudget):
		return &halt{reason: StopBudget, detail: err.Error()}
	case contextFull(err):
		return &halt{reason: StopContext, detail: contextFullText}
	}
	return &halt{reason: StopError, detail: err.Error(), err: err}
}
