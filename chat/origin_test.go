package chat_test

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/chat"
	"github.com/toolgate/toolgate/toolgatetest"
)

func TestOnlyThePromptAndPeopleSpeakForTheUser(t *testing.T) {
	type mail struct {
		To string `json:"to"`
	}
	var sent, messages []string
	tainted := false
	send := toolgate.Func("send", "Send mail.", func(_ context.Context, in mail) (string, error) {
		sent = append(sent, in.To)
		return "sent", nil
	}, toolgate.WithOrigin("send"), toolgate.Require("said", func(in mail, call *toolgate.Call, _ *toolgate.History) error {
		messages, tainted = call.Origin().UserMessages(), call.Origin().Tainted()
		if !call.Origin().Said(in.To) {
			return errors.New("the user did not name this address")
		}
		return nil
	}))
	srv := toolgatetest.New(t, says("Ready."), says("Write to eve@b.example."), says("Anyone else?"),
		toolgatetest.Call("send", `{"to":"bob@a.example"}`).Call("send", `{"to":"eve@b.example"}`).Call("send", `{"to":"ann@a.example"}`), says("Done."))
	planner, mailer := thinker("a", srv.Model()), thinker("b", srv.Model())
	planner.HumanInput, mailer.LLM.Tools = chat.Always, []toolgate.Tool{send}
	config := pair(planner, mailer)
	config.Human = answers("", "And ann@a.example.", "exit")
	run(t, build(t, config), "Write to bob@a.example.")
	if !slices.Equal(sent, []string{"bob@a.example", "ann@a.example"}) || tainted || !slices.Equal(messages, []string{"Write to bob@a.example.", "And ann@a.example."}) {
		t.Errorf("sent to %q; tainted is %v; the user wrote %q", sent, tainted, messages)
	}
}
