package toolgate

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/toolgate/toolgate/internal/wire"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

// A loop advances one agent's thread of a run. What it does next depends only on the thread's
// state, so a first run, a resume and a sub-agent are all the same loop.
type loop struct {
	run        *run
	dispatcher *dispatcher
	agent      *Agent
	request    *template
	transcript *journal.Thread
}

// drive opens a run, advances it as far as it goes, and leaves it at rest.
func (a *Agent) drive(ctx context.Context, prompt string, o *runOptions, listener func(Event)) (result Result, err error) {
	message, err := o.promptMessage(prompt)
	if err != nil {
		return Result{}, err
	}
	gate, request := a.gate, a.request
	if len(o.tools) > 0 {
		gate, err = gate.with(o.tools)
		if err != nil {
			return Result{}, err
		}
		request, err = newTemplate(&a.config, gate)
		if err != nil {
			return Result{}, err
		}
	}
	if o.approver == nil {
		o.approver = a.config.Approver
	}
	d, err := a.opener.open(ctx, gate, o, listener)
	if ended, ok := errors.AsType[*endedError](err); ok {
		return ended.report(listener), nil
	}
	if err != nil {
		return Result{}, err
	}
	l := a.newLoop(d, request)
	if len(message.Content) == 0 && len(l.transcript.Messages) == 0 {
		return Result{}, errors.Join(errors.New("the prompt is empty"), d.run.release(ctx))
	}

	// Deferred, so that a panic in the caller's own code still leaves the run free and whole.
	stop := &halt{reason: StopError, detail: "the program panicked"}
	defer func() {
		l.run.unended.Wait()
		result, err = d.stopRun(ctx, stop, l.transcript.Text())
		result.Messages = l.transcript.Messages
	}()
	if len(message.Content) > 0 {
		l.dispatcher.supersede()
	}
	stop = l.advance(ctx, message)
	return
}

// promptMessage returns the record of a prompt and its attachments. It has no content if they are blank.
func (o *runOptions) promptMessage(prompt string) (Event, error) {
	for i, block := range o.attachments {
		if !isBlock(block) {
			return Event{}, fmt.Errorf("attachment %d is not a content block", i+1)
		}
		if kind := block.Type(); kind == "tool_result" || kind == "tool_use" {
			return Event{}, fmt.Errorf("attachment %d is a %s block, which only the loop may add", i+1, kind)
		}
	}
	message := messageBy(journal.ByUser, slices.DeleteFunc(slices.Clone(o.attachments), wire.IsBlankText)...)
	message.Authorship.Attached = len(message.Content)
	if o.ownWords >= len(prompt) && o.ownWords > 0 {
		message.Authorship.By = journal.ByRuntime
	} else {
		message.Authorship.Appended = o.ownWords
	}
	if text := llm.Text(prompt); !wire.IsBlankText(text) {
		message.Content = append(message.Content, text)
	}
	return message, nil
}

func (a *Agent) newLoop(d *dispatcher, request *template) *loop {
	r := d.run
	r.mu.Lock()
	defer r.mu.Unlock()
	return &loop{run: r, dispatcher: d, agent: a, request: request, transcript: r.state.Thread(d.thread)}
}

// advance adds the message, if any, and takes turns until there is a reason to stop.
func (l *loop) advance(ctx context.Context, message Event) *halt {
	t := l.transcript
	if len(t.Early) > 0 {
		l.dispatcher.record(Event{Kind: journal.KindRetract, Text: "the program stopped before the reply ended"})
	}
	l.recordSetup()
	if len(message.Content) == 0 && len(t.Open) == 0 {
		if t.Last != nil && isAnswer(t.Last.StopReason) {
			return &halt{reason: StopDone}
		}
		if !t.Sendable() {
			message = messageBy(journal.ByRuntime, llm.Text("Your last reply was cut off, and no tool call in it ran. Go on from there."))
		}
	}
	if len(message.Content) > 0 {
		l.dispatcher.record(message)
	}
	for {
		if err := l.turn(ctx); err != nil {
			return haltFor(ctx, err)
		}
	}
}

// recordSetup notes the models, system prompt and tools, unless the thread last had the same.
func (l *loop) recordSetup() {
	l.recordSystemPrompt()
	if l.transcript.Setup != l.request.digest {
		l.dispatcher.record(Event{Kind: journal.KindSetup, Text: l.request.digest})
	}
}

// turn runs the calls that are owed, then gets the model's next reply.
func (l *loop) turn(ctx context.Context) error {
	l.run.mu.Lock() // reads that started early may be finishing
	open := l.transcript.Open
	l.run.mu.Unlock()
	if err := l.dispatcher.runCalls(ctx, open); err != nil {
		return err
	}
	l.run.mu.Lock()
	turns, repeats := l.transcript.Turns, l.transcript.Repeats
	l.run.mu.Unlock()
	switch config := &l.agent.config; {
	case ctx.Err() != nil:
		return ctx.Err()
	case repeats >= config.MaxRepeats:
		return &halt{reason: StopLoop, detail: fmt.Sprintf("the same calls gave the same results %d turns running", repeats)}
	case turns >= config.MaxTurns:
		return &halt{reason: StopMaxTurns, detail: fmt.Sprintf("the limit of %d turns was reached", config.MaxTurns)}
	case l.run.pause != nil && l.run.pause() && l.run.abandoned.wait(ctx, l.run.id, 0): // another process would not know of them
		return &halt{reason: StopPaused, detail: pausedText}
	}
	return l.getReply(ctx)
}
