package toolgate_test

import (
	"errors"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/claude"
	"github.com/toolgate/toolgate/llm"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

func TestTheGateInALoopOnTheOfficialSDK(t *testing.T) {
	srv := tt.New(t, tt.Thinking("t").Call("pay", `{"amount":0}`).Call("pay", `{"amount":1,"id":9007199254740993}`), tt.Text("done"))
	gate, _ := toolgate.NewGate(echo[order]("pay"))
	session, _ := gate.Open(t.Context(), nil)
	client := anthropic.NewClient(srv.Options()...)
	params := anthropic.MessageNewParams{Model: tt.ModelName, MaxTokens: 1024, Tools: claude.ToolParams(gate.Definitions()),
		Messages: []anthropic.MessageParam{anthropic.NewUserMessage(anthropic.NewTextBlock("go"))}}
	for {
		message, err := client.Messages.New(t.Context(), params)
		if err != nil {
			t.Fatal(err)
		}
		reply, _ := claude.Reply(message)
		results, err := session.Answer(t.Context(), reply)
		if err != nil {
			t.Fatal(err)
		}
		if len(results) == 0 {
			break
		}
		params.Messages = append(params.Messages, message.ToParam(), claude.UserMessage(results))
	}
	results := lastRequest(srv).Results()
	wantError(t, results[0], "/amount")
	wantText(t, results[1].Text, "9007199254740993")
}

func TestAnsweringAReplyAgainRunsOnlyWhatIsLeft(t *testing.T) {
	charge, remove := newSpy("charge", anyObject, nil), newSpy("delete", anyObject, nil, toolgate.NeedsApproval())
	gate, _ := toolgate.NewGate(charge.Tool, remove.Tool)
	store, reply := newFragileStore(), replyCalling("charge", "delete")
	session, _ := gate.Open(t.Context(), store)
	results, err := session.Answer(t.Context(), reply)
	if !errors.Is(err, toolgate.ErrApproval) || len(results) != 2 {
		t.Fatalf("got %s, %v", results, err)
	}
	session.Close(t.Context())

	session, _ = gate.Open(t.Context(), store, toolgate.Resume(session.ID()))
	if err := session.Decide(t.Context(), toolgate.Decision{ID: session.Pending()[0].ID, Approved: true}); err != nil {
		t.Fatal(err)
	}
	if results, err = session.Answer(t.Context(), reply); err != nil || results[0].Text() != "charge ok" || results[1].Text() != "delete ok" {
		t.Errorf("got %s, %v", results, err)
	}
	charge.want(t, "{}")
	remove.want(t, "{}")
	_, err = session.Call(t.Context(), llm.ToolUse{ID: "t0", Name: "charge", Input: []byte(`{"other":1}`)})
	wantText(t, errorText(err), "earlier, different call")
}

func TestAReplyThatWasCutOffRunsNothing(t *testing.T) {
	charge, reply := newSpy("charge", anyObject, nil), replyCalling("charge")
	reply.StopReason = llm.StopMaxTokens
	results, _ := openSession(t, charge.Tool).Answer(t.Context(), reply)
	wantText(t, results[0].Text(), "not run", "cut off")
	charge.want(t)
}
