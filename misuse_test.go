package toolgate_test

import (
	"errors"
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
	host.Run(t.Context(), func(*toolgate.Room) (string, error) { return "the end", nil }, nil, toolgate.RunID("r"))
	var last toolgate.Event
	result, err := host.Run(t.Context(), func(*toolgate.Room) (string, error) { return "", errors.New("it ran again") },
		func(e toolgate.Event) { last = e }, toolgate.Finish("r"))
	if err != nil || result.Text != "the end" || last.Kind != toolgate.EventStop {
		t.Errorf("got %+v and %v, with a last event of kind %q", result, err, last.Kind)
	}
}

func TestAParticipantNeedsAnAgentAndAnOpenRun(t *testing.T) {
	agent := newAgent(t, tt.New(t), toolgate.Config{})
	host, _ := toolgate.NewHost(toolgate.Config{}, agent)
	wantErrors := func(p *toolgate.Seat, want string) {
		_, _, replyErr := p.Reply(t.Context())
		_, executeErr := p.Execute(t.Context())
		for _, err := range []error{p.Tell(llm.Content{llm.Text("hi")}), replyErr, executeErr} {
			if err == nil {
				t.Fatalf("no error, want %q", want)
			}
			wantText(t, err.Error(), want)
		}
	}
	var late *toolgate.Seat
	host.Run(t.Context(), func(shared *toolgate.Room) (string, error) {
		wantErrors(shared.Seat("person", "person", nil), "no agent")
		late = shared.Seat("late", "late", agent)
		return "", nil
	}, nil)
	wantErrors(late, "closed")
}
