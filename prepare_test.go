package toolgate_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/spend"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

func TestPreparingTwiceAddsThePromptOnce(t *testing.T) {
	const prompt = "Refund <order> 7 & say so."
	store := toolgate.NewMemoryStore()
	prepare := func(ctx context.Context, prompt string, customer int, options ...toolgate.RunOption) error {
		_, err := toolgate.Prepare(ctx, store, prompt, append(options, toolgate.RunID("r"), toolgate.WithContext(toolgate.Context{"customer": customer}))...)
		return err
	}
	check := func(ctx context.Context, when string) {
		if err := prepare(ctx, prompt, 17); err != nil {
			t.Errorf("%s, the same prompt: %v", when, err)
		}
		if err := prepare(ctx, "Refund order 8.", 17); !errors.Is(err, journal.ErrExists) {
			t.Errorf("%s, another prompt: %v", when, err)
		}
		if err := prepare(ctx, prompt, 18); !errors.Is(err, journal.ErrExists) {
			t.Errorf("%s, another customer: %v", when, err)
		}
	}
	check(t.Context(), "before the run")
	check(t.Context(), "once more")

	srv := tt.New(t, tt.Call("refund", `{}`), tt.Text("Refunded."), tt.Text("You are welcome."))
	agent := newAgent(t, srv, toolgate.Config{Store: store}, newSpy("refund", anyObject, func(ctx context.Context) (string, error) {
		check(ctx, "during the run")
		if err := prepare(ctx, prompt, 17, toolgate.WithBudgets(spend.Budget{Run: spend.Cent})); !errors.Is(err, journal.ErrBusy) {
			t.Errorf("a new budget that could not be recorded: %v", err)
		}
		return "ok", nil
	}).Tool)
	mustRun(t, agent, toolgate.StopDone, "", toolgate.Finish("r"))
	check(t.Context(), "after the run")
	result := mustRun(t, agent, toolgate.StopDone, "", toolgate.Finish("r"))
	if result.Text != "Refunded." || len(result.Messages) != 4 || result.Messages[0].Content.Text() != prompt {
		t.Errorf("the result is %+v", result)
	}

	if _, err := toolgate.Prepare(t.Context(), store, "Thanks.", toolgate.Resume("r")); err != nil {
		t.Fatal(err)
	}
	if result := mustRun(t, agent, toolgate.StopDone, "", toolgate.Finish("r")); result.Text != "You are welcome." {
		t.Errorf("the further message got %q", result.Text)
	}
}

func TestPausesDoNotStretchTheTurnLimit(t *testing.T) {
	srv := tt.NewFunc(t, func(r *tt.Request) tt.Reply { return tt.Call("step", fmt.Sprintf(`{"n":%d}`, r.Turn())) })
	step := newSpy("step", anyObject, nil)
	agent := newAgent(t, srv, toolgate.Config{MaxTurns: 3}, step.Tool)
	id, err := toolgate.Prepare(t.Context(), agent.Store(), "Go.")
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []toolgate.StopReason{toolgate.StopPaused, toolgate.StopPaused, toolgate.StopMaxTurns, toolgate.StopMaxTurns} {
		mustRun(t, agent, want, "", toolgate.Finish(id), afterOneTurn())
	}
	if len(srv.Requests()) != 3 || len(step.seen()) != 3 {
		t.Errorf("%d requests and %d calls, want 3 of each", len(srv.Requests()), len(step.seen()))
	}
}

func TestASubAgentPausesItsCaller(t *testing.T) {
	inner := tt.New(t, tt.Call("step", `{}`), tt.Text("Inner."))
	outer := tt.New(t, tt.Call("helper", `{"task":"Help."}`), tt.Text("Outer."))
	step := newSpy("step", anyObject, nil)
	agent := newAgent(t, outer, toolgate.Config{}, newAgent(t, inner, toolgate.Config{}, step.Tool).AsTool("helper", "Helps."))
	mustRun(t, agent, toolgate.StopPaused, "Go.", toolgate.RunID("r"), afterOneTurn())
	mustRun(t, agent, toolgate.StopPaused, "", toolgate.Finish("r"), afterOneTurn())
	mustRun(t, agent, toolgate.StopPaused, "", toolgate.Finish("r"), afterOneTurn())
	mustRun(t, agent, toolgate.StopDone, "", toolgate.Finish("r"), afterOneTurn())
	if got := outer.Requests()[1].Results()[0].Text; got != "Inner." || len(step.seen()) != 1 {
		t.Errorf("the caller got %q after %d calls", got, len(step.seen()))
	}
}

func afterOneTurn() toolgate.RunOption {
	var asked atomic.Bool
	return toolgate.PauseWhen(func() bool { return asked.Swap(true) })
}

// A rememberingModel has every reply in its response cache.
type rememberingModel struct{ llm.Model }

func (rememberingModel) Recall(*llm.Request) *llm.Reply {
	return &llm.Reply{StopReason: llm.StopEndTurn, Content: llm.Content{llm.Text("Hi.")}, Usage: &llm.Usage{Tokens: llm.Tokens{Input: 10}}}
}

func TestFinishingAnEndedRunReportsWhatTheCacheSaved(t *testing.T) {
	srv := tt.New(t)
	agent := newAgent(t, srv, toolgate.Config{Model: rememberingModel{srv.Model()}})
	first := mustRun(t, agent, toolgate.StopDone, "Hello.")
	again := mustRun(t, agent, toolgate.StopDone, "", toolgate.Finish(first.Run))
	if got, want := again.CostWithoutCache(), first.CostWithoutCache(); got != want || want.Exact == 0 {
		t.Errorf("without the cache it cost %v, then %v", want, got)
	}
}
