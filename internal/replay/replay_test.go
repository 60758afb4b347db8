package replay_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/replay"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

type payment struct {
	Amount int `json:"amount"`
}

func pay(options ...toolgate.Option) toolgate.Tool {
	return toolgate.Func("pay", "Pays.", func(_ context.Context, in payment) (string, error) {
		if in.Amount == 13 {
			return "", toolgate.OutcomeUnknown(errors.New("the line dropped"))
		}
		return "paid", nil
	}, options...)
}

func rule(holds func(*toolgate.Call, *toolgate.History) bool) toolgate.Option {
	return toolgate.Require("rule", func(_ payment, call *toolgate.Call, h *toolgate.History) error {
		if !holds(call, h) {
			return errors.New("no")
		}
		return nil
	})
}

// record makes four calls: a plain one, a repaired one, an approved one whose outcome is unknown,
// and one that needs approval only for that reason.
func record(t *testing.T, tool toolgate.Tool) []journal.Record {
	ctx, store := t.Context(), toolgate.NewMemoryStore()
	gate, err := toolgate.NewGate(tool)
	if err != nil {
		t.Fatal(err)
	}
	session, err := gate.Open(ctx, store, toolgate.WithContext(toolgate.Context{"customer": "c-17"}),
		toolgate.WithApprover(func(context.Context, journal.Call) (toolgate.Decision, error) {
			return toolgate.Decision{Approved: true}, nil
		}))
	if err != nil {
		t.Fatal(err)
	}
	for i, amount := range []string{`1`, `"2"`, `13`, `4`} {
		if _, err := session.Call(ctx, llm.ToolUse{ID: fmt.Sprint(i), Name: "pay", Input: []byte(`{"amount":` + amount + `}`)}); err != nil {
			t.Fatal(err)
		}
	}
	session.Close(ctx)
	records, err := store.Journal().Read(ctx, session.ID(), "", 0)
	if err != nil {
		t.Fatal(err)
	}
	return records
}

func TestChanges(t *testing.T) {
	large := toolgate.NeedsApprovalIf(func(in payment) bool { return in.Amount > 10 })
	same := pay(toolgate.Repair(), large)
	began := time.Now()
	records := record(t, same)
	ended := time.Now()
	for name, c := range map[string]struct {
		tool toolgate.Tool
		want string
	}{
		"the same rules": {same, ""},
		"recorded time and context": {same.With(rule(func(c *toolgate.Call, _ *toolgate.History) bool {
			return c.Context["customer"] == "c-17" && !c.Now.Before(began) && !c.Now.After(ended)
		})), ""},
		"history":             {same.With(rule(func(_ *toolgate.Call, h *toolgate.History) bool { return len(h.Calls("pay")) < 3 })), "3:pending>refused "},
		"what the model sent": {pay(large), "1:admitted>refused "},
		"approval removed":    {pay(toolgate.Repair()), "2:pending>admitted "},
		"results": {same.With(toolgate.Ensure("rule", func(string, *toolgate.Call, *toolgate.History) error { return errors.New("no") })),
			"0:ok>invalid 1:ok>invalid 3:ok>invalid "},
	} {
		checker, err := toolgate.NewChecker(c.tool)
		if err != nil {
			t.Fatal(err)
		}
		report, err := replay.Run(t.Context(), checker, nil, nil, records)
		if err != nil {
			t.Fatal(err)
		}
		got := ""
		for _, change := range report.Changes {
			got += fmt.Sprintf("%s:%s>%s ", change.Call, change.Was, change.Now)
		}
		if got != c.want || report.Calls != 4 {
			t.Errorf("%s: got %q of %d calls, want %q", name, got, report.Calls, c.want)
		}
	}
}
