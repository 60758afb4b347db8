package chat_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/ape"
	"github.com/toolgate/toolgate/chat"
	"github.com/toolgate/toolgate/toolgatetest"
)

func TestChatsShareARuleAcrossRuns(t *testing.T) {
	var paid []string
	program, err := ape.Compile("shop.ape", "task pay:\n  inputs: to: String\n  constraints: is_empty(all_calls(pay, same: to))")
	if err != nil {
		t.Fatal(err)
	}
	tools, err := program.Bind(payTool(&paid))
	if err != nil {
		t.Fatal(err)
	}
	pay := calls("pay", `{"to":"ann"}`)
	srv := toolgatetest.New(t, pay, says("TERMINATE"), pay, says("TERMINATE"))
	config := pair(chat.UserProxy("a", chat.Never, "pay"), thinker("b", srv.Model(), tools...))
	if _, err := build(t, config).Run(t.Context(), "go"); !errors.Is(err, toolgate.ErrNeedsStore) {
		t.Errorf("with no store: %v", err)
	}
	config.Store = toolgate.NewMemoryStore()
	run(t, build(t, config), "go")
	run(t, build(t, config), "go again")
	if !slices.Equal(paid, []string{"ann"}) {
		t.Errorf("paid %q", paid)
	}
}
