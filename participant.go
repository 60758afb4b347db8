package toolgate

import (
	"context"
	"errors"
	"fmt"

	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/spend"
)

// A Participant is one transcript and account in a [SharedRun]. After an interruption, calling
// Reply, Execute or Call again finishes what was begun, and repeats neither a request nor a write.
type Participant struct {
	shared  *SharedRun
	thread  string
	agent   *Agent
	account *spend.Account
}

func (p *Participant) newDispatcher(gate *Gate) *dispatcher {
	main := p.shared.main
	approver := main.approver
	if approver == nil && p.agent != nil { // one agent's approver must not decide another's calls
		approver = p.agent.config.Approver
	}
	return &dispatcher{run: main.run, gate: gate, account: p.account, secrets: main.secrets, approver: approver,
		thread: p.thread, listener: main.listener}
}

// checkAgent returns the reason, if any, why the participant's model cannot be used.
func (p *Participant) checkAgent() error {
	if p.agent == nil {
		return fmt.Errorf("the participant with the thread %q has no agent, so it can only make calls", p.thread)
	}
	return p.shared.main.run.checkOpen()
}

// newLoop gives the loop a gate without tools, so that no read starts before its executor has had a say.
func (p *Participant) newLoop() *loop {
	return p.agent.newLoop(p.newDispatcher(p.shared.main.gate), p.agent.request)
}

// Tell gives the agent what it has to answer next. Calls of its last reply that have not run are dropped.
// Rules about origin take the content for an outsider's.
func (p *Participant) Tell(content llm.Content) error { return p.tell(journal.ByOutsider, content) }

// Relay is [Participant.Tell] for content that is made of what the run already has: replies, results,
// and text that was given to [SharedRun.Hear]. It neither taints the run nor vouches for a value.
func (p *Participant) Relay(content llm.Content) error { return p.tell(journal.ByModel, content) }

func (p *Participant) tell(author journal.Author, content llm.Content) error {
	if err := p.checkAgent(); err != nil {
		return err
	}
	l := p.newLoop()
	if len(l.transcript.Open) > 0 {
		l.dispatcher.supersede()
	}
	if len(content) == 0 && (l.transcript.Last != nil || len(l.transcript.Messages) == 0) {
		author, content = journal.ByRuntime, llm.Content{llm.Text("It is your turn.")} // a request must end with the user's turn
	}
	if len(content) > 0 {
		l.dispatcher.record(messageBy(author, content...))
	}
	return nil
}

// Reply returns the agent's whole reply to what it was last told, and does not run its calls.
func (p *Participant) Reply(ctx context.Context) (text string, calls []llm.ToolUse, err error) {
	if err := p.checkAgent(); err != nil {
		return "", nil, err
	}
	l := p.newLoop()
	t := l.transcript
	for len(t.Open) == 0 && (t.Last == nil || !isAnswer(t.Last.StopReason)) {
		l.recordSetup()
		if !t.Sendable() {
			l.dispatcher.record(messageBy(journal.ByRuntime, llm.Text(
				"Your last reply was cut off. Nobody saw it and nothing in it ran. Give it again from the start, more briefly.")))
		}
		err := l.turn(ctx)
		if h, ok := errors.AsType[*halt](err); err != nil && (!ok || h.reason != StopDone) {
			return "", nil, err
		}
	}
	for _, slot := range t.Open {
		calls = append(calls, slot.Use)
	}
	return t.Text(), calls, l.run.save(ctx)
}

// Execute runs the calls of the agent's last reply, through its gate and within its budgets, and
// returns their tool_result blocks, which are also in its transcript.
func (p *Participant) Execute(ctx context.Context) (llm.Content, error) {
	if err := p.checkAgent(); err != nil {
		return nil, err
	}
	t, d := p.newLoop().transcript, p.newDispatcher(p.agent.gate)
	if err := d.runCalls(ctx, t.Open); err != nil {
		return nil, err
	}
	var results llm.Content
	for _, block := range t.Unaccepted() {
		if block.Type() == "tool_result" {
			results = append(results, block)
		}
	}
	return results, nil
}

// Call is [Session.Call], in the shared run and at this participant's expense.
func (p *Participant) Call(ctx context.Context, gate *Gate, use llm.ToolUse) (*journal.Result, error) {
	if err := p.shared.main.run.checkOpen(); err != nil {
		return nil, err
	}
	d := p.newDispatcher(gate)
	d.direct = true
	return (&Session{dispatcher: d}).Call(ctx, use)
}
