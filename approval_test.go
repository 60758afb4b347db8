package toolgate_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/spend"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

func decide(t *testing.T, agent *toolgate.Agent, run string, d toolgate.Decision) {
	t.Helper()
	if err := agent.Decide(t.Context(), run, d); err != nil {
		t.Fatal(err)
	}
	if err := agent.Decide(t.Context(), run, d); !errors.Is(err, journal.ErrNotPending) {
		t.Fatalf("deciding twice gave %v", err)
	}
}

func TestApprovalWaitsAcrossARestart(t *testing.T) {
	list, remove := newSpy("list", anyObject, nil, toolgate.ReadOnly()), newSpy("delete", anyObject, nil, toolgate.NeedsApproval())
	srv := tt.New(t, tt.Thinking("t").Call("list", "{}").Call("delete", `{"n":1}`).Call("delete", `{"n":2}`), tt.Text("done"))
	config := toolgate.Config{Store: newFragileStore(), Tools: []toolgate.Tool{list.Tool, remove.Tool}}
	paused := mustRun(t, newAgent(t, srv, config), toolgate.StopApproval, "go")

	agent := newAgent(t, srv, config)
	mustRun(t, agent, toolgate.StopApproval, "", toolgate.Resume(paused.Run))
	pending, err := agent.Pending(t.Context(), paused.Run)
	if len(pending) != 2 || len(paused.Pending) != 2 || err != nil {
		t.Fatalf("pending %+v, %v", pending, err)
	}
	decide(t, agent, paused.Run, toolgate.Decision{ID: pending[0].ID, Approved: true, By: "ops"})
	decide(t, agent, paused.Run, toolgate.Decision{ID: pending[1].ID, By: "ops", Reason: "still in use"})
	mustRun(t, agent, toolgate.StopDone, "", toolgate.Resume(paused.Run))
	list.want(t, "{}")
	remove.want(t, `{"n":1}`)
	wantError(t, lastRequest(srv).Results()[2], "denied", "still in use")
}

func TestApprovalIsAskedOnlyOfValidCallsThatMeetTheCondition(t *testing.T) {
	var asked []string
	config := toolgate.Config{Approver: func(_ context.Context, call journal.Call) (toolgate.Decision, error) {
		asked = append(asked, string(call.Input))
		return toolgate.Decision{Approved: true}, nil
	}}
	srv := tt.New(t, tt.Call("pay", `{"amount":1}`).Call("pay", `{"amount":99}`).Call("pay", `{"amount":8}`), tt.Text("done"))
	mustRun(t, newAgent(t, srv, config, echo[order]("pay", toolgate.NeedsApprovalIf(func(in order) bool { return in.Amount > 5 }))), toolgate.StopDone, "go")
	if got := lastRequest(srv).Results()[2]; len(asked) != 1 || asked[0] != got.Text {
		t.Errorf("asked about %q, result %+v", asked, got)
	}
}

func TestContractsAreCheckedAgainOnApproval(t *testing.T) {
	refund := newSpy("refund", anyObject, nil, toolgate.NeedsApproval(), once("refund"))
	srv := tt.New(t, tt.Call("refund", "{}").Call("refund", "{}"), tt.Text("done"))
	agent := newAgent(t, srv, toolgate.Config{}, refund.Tool)
	paused := mustRun(t, agent, toolgate.StopApproval, "go")
	for _, call := range paused.Pending {
		decide(t, agent, paused.Run, toolgate.Decision{ID: call.ID, Approved: true})
	}
	mustRun(t, agent, toolgate.StopDone, "", toolgate.Resume(paused.Run))
	refund.want(t, "{}")
	wantError(t, lastRequest(srv).Results()[1], "already done")
}

func TestAnApprovalDoesNotCoverADoubtThatCameLater(t *testing.T) {
	charge := newSpy("charge", anyObject, func(context.Context) (string, error) { return "", io.ErrUnexpectedEOF }, toolgate.NeedsApproval())
	srv := tt.New(t, tt.Call("charge", "{}").Call("charge", "{}"))
	agent := newAgent(t, srv, toolgate.Config{}, charge.Tool)
	paused := mustRun(t, agent, toolgate.StopApproval, "go")
	for _, call := range paused.Pending {
		decide(t, agent, paused.Run, toolgate.Decision{ID: call.ID, Approved: true})
	}
	wantText(t, mustRun(t, agent, toolgate.StopApproval, "", toolgate.Resume(paused.Run)).Pending[0].Reason, "may or may not")
	charge.want(t, "{}")
}

func TestANewMessageDeniesWhatIsPending(t *testing.T) {
	remove := newSpy("delete", anyObject, nil, toolgate.NeedsApproval())
	srv := tt.New(t, tt.Call("delete", "{}"), tt.Text("left alone"))
	agent := newAgent(t, srv, toolgate.Config{}, remove.Tool)
	paused := mustRun(t, agent, toolgate.StopApproval, "go")
	if result := mustRun(t, agent, toolgate.StopDone, "no, wait", toolgate.Resume(paused.Run)); len(result.Pending) > 0 {
		t.Errorf("still pending: %+v", result.Pending)
	}
	remove.want(t)
	wantError(t, lastRequest(srv).Results()[0], "denied")
}

func TestASpentBudgetStopsARunUntilItIsRaised(t *testing.T) {
	search := newSpy("search", anyObject, nil, toolgate.Price(10*spend.Cent))
	srv := tt.New(t, tt.Call("search", "{}").Tokens(100, 1000), tt.Text("done").Tokens(100, 10))
	agent := newAgent(t, srv, toolgate.Config{MaxTokens: 1000}, search.Tool)
	stopped := mustRun(t, agent, toolgate.StopBudget, "go", toolgate.WithBudgets(spend.Budget{Run: 111 * spend.Dollar / 1000}))
	mustRun(t, agent, toolgate.StopBudget, "", toolgate.Resume(stopped.Run))
	result := mustRun(t, agent, toolgate.StopDone, "", toolgate.Resume(stopped.Run), toolgate.WithBudgets(spend.Budget{Run: spend.Dollar}))
	if search.want(t, "{}"); result.Cost.String() != "$0.110500" {
		t.Errorf("cost %v", result.Cost)
	}
	_, err := toolgate.NewAgent(toolgate.Config{Model: srv.Model(), Budgets: []spend.Budget{{Day: spend.Dollar}}})
	wantText(t, errorText(err), "need a Store")
}

func errorText(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

func TestASubAgentSharesHistoryBudgetAndApproval(t *testing.T) {
	refund := newSpy("refund", anyObject, nil, toolgate.NeedsApproval(), once("refund"))
	inner := tt.New(t, tt.Thinking("t").Call("refund", "{}").Tokens(1000, 0), tt.Text("refunded").Tokens(1000, 0))
	outer := tt.New(t, tt.Call("billing", `{"task":"refund it"}`).Call("refund", "{}").Tokens(1000, 0), tt.Text("done").Tokens(1000, 0))
	billing := newAgent(t, inner, toolgate.Config{}, refund.Tool).AsTool("billing", "Handles money.")
	agent := newAgent(t, outer, toolgate.Config{Store: newFragileStore()}, billing, refund.Tool)

	paused := mustRun(t, agent, toolgate.StopApproval, "go")
	decide(t, agent, paused.Run, toolgate.Decision{ID: paused.Pending[0].ID, Approved: true})
	result := mustRun(t, agent, toolgate.StopDone, "", toolgate.Resume(paused.Run))
	refund.want(t, "{}")
	results := lastRequest(outer).Results()
	wantError(t, results[1], "already done")
	if results[0].Text != "refunded" || result.Cost.String() != "$0.008000" {
		t.Errorf("results %+v, cost %v", results, result.Cost)
	}
}

func TestACapOnToolCallsStopsARunOfReads(t *testing.T) {
	look := newSpy("look", anyObject, nil, toolgate.ReadOnly())
	srv := tt.NewFunc(t, func(r *tt.Request) tt.Reply { return tt.Call("look", fmt.Sprintf(`{"n":%d}`, r.Turn())) })
	mustRun(t, newAgent(t, srv, toolgate.Config{}, look.Tool), toolgate.StopBudget, "go", toolgate.WithBudgets(spend.Budget{ToolCalls: 2}))
	look.want(t, `{"n":0}`, `{"n":1}`)
}

// With compaction on, a reply's usage counts only what the API kept of the conversation.
func TestAHoldDoesNotTrustTheLastUsageOnceCompactionIsOff(t *testing.T) {
	srv := tt.New(t, tt.Text("noted").Tokens(100, 10))
	config := toolgate.Config{Store: toolgate.NewMemoryStore(), Compact: 50_000, MaxTokens: 100}
	first := mustRun(t, newAgent(t, srv, config), toolgate.StopDone, strings.Repeat("word ", 80_000))
	config.Compact, config.Budgets = 0, []spend.Budget{{Call: 5 * spend.Cent}}
	mustRun(t, newAgent(t, srv, config), toolgate.StopBudget, "more", toolgate.Resume(first.Run))
}
