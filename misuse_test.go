package toolgate_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

func TestAClosedSessionTakesNothing(t *testing.T) {
	session := openSession(t, newSpy("pay", anyObject, nil, toolgate.NeedsApproval()).Tool)
	session.Call(t.Context(), llm.ToolUse{ID: "c", Name: "pay"})
	session.Close(t.Context())
	_, callErr := session.Call(t.Context(), llm.ToolUse{Name: "pay"})
	for _, err := range []error{callErr, session.Note(t.Context(), journal.Note{Topic: "late"}), session.Decide(t.Context(), toolgate.Decision{ID: "c"})} {
		if err == nil || err.Error() != "the session is closed" {
			t.Errorf("got %v", err)
		}
	}
}

func TestFinishGivesTheResultOfASharedRunThatHasEnded(t *testing.T) {
	host, _ := toolgate.NewHost(toolgate.Config{})
	host.Run(t.Context(), func(*toolgate.SharedRun) (string, error) { return "the end", nil }, nil, toolgate.RunID("r"))
	var last toolgate.Event
	result, err := host.Run(t.Context(), func(*toolgate.SharedRun) (string, error) { return "", errors.New("it ran again") },
		func(e toolgate.Event) { last = e }, toolgate.Finish("r"))
	if err != nil || result.Text != "the end" || last.Kind != toolgate.EventStop {
		t.Errorf("got %+v and %v, with a last event of kind %q", result, err, last.Kind)
	}
}

func TestAParticipantNeedsAnAgentAndAnOpenRun(t *testing.T) {
	agent := newAgent(t, tt.New(t), toolgate.Config{})
	host, _ := toolgate.NewHost(toolgate.Config{}, agent)
	wantErrors := func(p *toolgate.Participant, want string) {
		_, _, replyErr := p.Reply(t.Context())
		_, executeErr := p.Execute(t.Context())
		for _, err := range []error{p.Tell(llm.Content{llm.Text("hi")}), replyErr, executeErr} {
			if err == nil {
				t.Fatalf("no error, want %q", want)
			}
			wantText(t, err.Error(), want)
		}
	}
	var late *toolgate.Participant
	host.Run(t.Context(), func(shared *toolgate.SharedRun) (string, error) {
		wantErrors(shared.Participant("person", "person", nil), "no agent")
		late = shared.Participant("late", "late", agent)
		return "", nil
	}, nil)
	wantErrors(late, "closed")
}

func TestASettingThatWouldBeIgnoredIsAnError(t *testing.T) {
	ctx, agent := t.Context(), newAgent(t, tt.New(t), toolgate.Config{})
	gate, _ := toolgate.NewGate()
	host, _ := toolgate.NewHost(toolgate.Config{}, agent)
	pause, customer := toolgate.PauseWhen(func() bool { return true }), toolgate.WithContext(toolgate.Context{"customer": 1})
	approver := toolgate.WithApprover(func(context.Context, journal.Call) (toolgate.Decision, error) { return toolgate.Decision{}, nil })
	errorOf := func(_ any, err error) error { return err }
	for want, err := range map[string]error{
		"Gate.Open cannot apply Attach, PauseWhen":  errorOf(gate.Open(ctx, nil, toolgate.Attach(pixel()), pause, customer)),
		"Gate.Open cannot apply Finish":             errorOf(gate.Open(ctx, nil, toolgate.Finish("r"))),
		"Prepare cannot apply Finish, WithApprover": errorOf(toolgate.Prepare(ctx, agent.Store(), "go", toolgate.Finish("r"), approver)),
		"Decide cannot apply WithContext":           agent.Decide(ctx, "r", toolgate.Decision{}, toolgate.Owner("ann"), customer),
		"Decide cannot apply Resume":                host.Decide(ctx, "r", toolgate.Decision{}, toolgate.Resume("other")),
		"Pending cannot apply WithApprover":         errorOf(agent.Pending(ctx, "r", approver)),
		"a shared run cannot apply Attach":          errorOf(host.Run(ctx, nil, nil, toolgate.Attach(pixel()))),
		"NewHost cannot apply Config.MaxTurns":      errorOf(toolgate.NewHost(toolgate.Config{MaxTurns: 3}, agent)),
	} {
		wantText(t, fmt.Sprint(err), want)
	}
}
