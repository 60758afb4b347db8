package toolgate

import (
	"context"
	"errors"
	"fmt"

	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/spend"
)

// A Seat is one participant's transcript and account in a [Room]. After an interruption, calling
// Reply, Execute or Call again finishes what was begun, and repeats neither a request nor a write.
type Seat struct {
	room    *Room
	thread  string
	agent   *Agent
	account *spend.Account
}

func (s *Seat) runner(gate *Gate) *runner {
	shared := s.room.runner
	// One agent's approver must not decide another's calls. Nothing is in flight between turns.
	if shared.approver = s.room.approver; shared.approver == nil && s.agent != nil {
		shared.approver = s.agent.config.Approver
	}
	return &runner{run: shared.run, gate: gate, account: s.account, secrets: shared.secrets, thread: s.thread, listener: shared.listener}
}

// checkAgent returns the reason, if any, why the participant's model cannot be used.
func (s *Seat) checkAgent() error {
	if s.agent == nil {
		return fmt.Errorf("the participant with the thread %q has no agent, so it can only make calls", s.thread)
	}
	return s.room.runner.checkOpen()
}

// loop has a gate without tools, so that no read starts before its executor has had a say.
func (s *Seat) loop() *loop {
	return s.agent.newLoop(s.runner(s.room.runner.gate), s.agent.request)
}

// Tell gives the agent what it has to answer next. Calls of its last reply that have not run are dropped.
func (s *Seat) Tell(content llm.Content) error {
	if err := s.checkAgent(); err != nil {
		return err
	}
	l := s.loop()
	if len(l.transcript.Open) > 0 {
		l.supersede()
	}
	if len(content) == 0 && (l.transcript.Last != nil || len(l.transcript.Messages) == 0) {
		content = llm.Content{llm.Text("It is your turn.")} // a request must end with the user's turn
	}
	if len(content) > 0 {
		l.record(Event{Kind: journal.KindMessage, Content: content})
	}
	return nil
}

// Reply returns the agent's whole reply to what it was last told, and leaves its calls unrun.
func (s *Seat) Reply(ctx context.Context) (text string, calls []llm.ToolUse, err error) {
	if err := s.checkAgent(); err != nil {
		return "", nil, err
	}
	l := s.loop()
	t := l.transcript
	for len(t.Open) == 0 && (t.Last == nil || !isAnswer(t.Last.StopReason)) {
		l.recordSetup()
		if !t.Sendable() {
			l.record(Event{Kind: journal.KindMessage, Content: llm.Content{llm.Text(
				"Your last reply was cut off. Nobody saw it and nothing in it ran. Give it again from the start, more briefly.")}})
		}
		err := l.turn(ctx)
		if h, ok := errors.AsType[*halt](err); err != nil && (!ok || h.reason != StopDone) {
			return "", nil, err
		}
	}
	for _, slot := range t.Open {
		calls = append(calls, slot.Use)
	}
	return t.Text(), calls, l.save(ctx)
}

// Execute runs the calls of the agent's last reply, through its gate and within its budgets, and
// returns their tool_result blocks, which are also in its transcript.
func (s *Seat) Execute(ctx context.Context) (llm.Content, error) {
	if err := s.checkAgent(); err != nil {
		return nil, err
	}
	t, r := s.loop().transcript, s.runner(s.agent.gate)
	if err := r.runCalls(ctx, t.Open); err != nil {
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

// Call is [Session.Call], in the room's run and at this seat's expense.
func (s *Seat) Call(ctx context.Context, gate *Gate, use llm.ToolUse) (*journal.Result, error) {
	if err := s.room.runner.checkOpen(); err != nil {
		return nil, err
	}
	r := s.runner(gate)
	r.direct = true
	return (&Session{runner: r}).Call(ctx, use)
}
