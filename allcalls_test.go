package toolgate_test

import (
	"context"
	"encoding/json"
	"errors"
	"testing"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/journal"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

type orderRefund struct {
	Order  string `json:"order"`
	Amount int    `json:"amount"`
}

var oncePerOrder = toolgate.RequireAcrossRuns("once", toolgate.AllCalls{Tools: []string{"refund"}, Same: []string{"order"}},
	func(_ orderRefund, _ *toolgate.Call, earlier []*journal.Entry) error {
		if len(earlier) > 0 {
			return errors.New("already refunded")
		}
		return nil
	})

func newRefundSpy(options ...toolgate.Option) *spy {
	return newSpy("refund", `{"type":"object"}`, func(context.Context) (string, error) { return "done", nil }, options...)
}

func TestASubAgentsCallsAreJudgedAcrossRuns(t *testing.T) {
	refund := newRefundSpy(oncePerOrder)
	inner := tt.New(t, tt.Call("refund", `{"order":"1"}`), tt.Text("Done."), tt.Call("refund", `{"order":"1"}`), tt.Text("Refused."))
	clerk := newAgent(t, inner, toolgate.Config{}, refund.Tool).AsTool("clerk", "Refunds.")
	delegate := tt.Call("clerk", `{"task":"Refund 1."}`)
	outer := tt.New(t, delegate, tt.Text("Done."), delegate, tt.Text("No."))
	agent := newAgent(t, outer, toolgate.Config{Store: toolgate.NewMemoryStore()}, clerk)
	mustRun(t, agent, toolgate.StopDone, "Refund 1.")
	mustRun(t, agent, toolgate.StopDone, "Refund 1 again.")
	refund.want(t, `{"order":"1"}`)
	wantError(t, lastRequest(inner).Results()[0], "already refunded")

	if _, err := newAgent(t, tt.New(t), toolgate.Config{}, clerk).Run(t.Context(), "Go."); !errors.Is(err, toolgate.ErrNeedsStore) {
		t.Errorf("with no store: %v", err)
	}
}

func TestARuleAcrossRunsNeedsAStore(t *testing.T) {
	tool := newRefundSpy(oncePerOrder).Tool
	agent := newAgent(t, tt.New(t), toolgate.Config{}, tool)
	gate, _ := toolgate.NewGate(tool)
	host, _ := toolgate.NewHost(toolgate.Config{}, agent)
	errorOf := func(_ any, err error) error { return err }
	for name, err := range map[string]error{
		"an agent":  errorOf(agent.Run(t.Context(), "Go.")),
		"WithTools": errorOf(newAgent(t, tt.New(t), toolgate.Config{}).Run(t.Context(), "Go.", toolgate.WithTools(tool))),
		"a session": errorOf(gate.Open(t.Context(), nil)),
		"a host":    errorOf(host.Run(t.Context(), nil, nil)),
	} {
		if !errors.Is(err, toolgate.ErrNeedsStore) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestAnApprovedCallIsJudgedAgainOnOtherRuns(t *testing.T) {
	daily := toolgate.AskUnlessAcrossRuns("daily", toolgate.AllCalls{Tools: []string{"refund"}, Keep: []string{"amount"}},
		func(in orderRefund, _ *toolgate.Call, earlier []*journal.Entry) error {
			for _, entry := range earlier {
				var past orderRefund
				json.Unmarshal(entry.Input, &past)
				in.Amount += past.Amount
			}
			if in.Amount > 100 {
				return errors.New("over 100 in all")
			}
			return nil
		})
	const first, second, third = `{"order":"1","amount":60}`, `{"order":"2","amount":60}`, `{"order":"3","amount":60}`
	refund := newRefundSpy(oncePerOrder, daily)
	srv := tt.New(t, tt.Call("refund", first).Call("refund", second).Call("refund", third), tt.Call("refund", second), tt.Text("Done."), tt.Text("Too late."))
	agent := newAgent(t, srv, toolgate.Config{Store: toolgate.NewMemoryStore()}, refund.Tool)
	slow, quick := mustRun(t, agent, toolgate.StopApproval, "Three."), mustRun(t, agent, toolgate.StopApproval, "One.")
	if len(slow.Pending) != 2 {
		t.Fatalf("%d calls wait, want both of those over the total", len(slow.Pending))
	}
	for _, run := range []toolgate.Result{quick, slow} {
		for _, call := range run.Pending {
			if err := agent.Decide(t.Context(), run.Run, toolgate.Decision{ID: call.ID, Approved: true}); err != nil {
				t.Fatal(err)
			}
		}
		mustRun(t, agent, toolgate.StopDone, "", toolgate.Resume(run.Run))
	}
	refund.want(t, first, second, third)
	wantError(t, lastRequest(srv).Results()[1], "already refunded")
}

// An unreadableIndexes is a store whose journal works, and whose indexes do not answer.
type unreadableIndexes struct{ toolgate.Store }

type unreadableJournal struct{ *journal.Memory }

func (s unreadableIndexes) Journal() journal.Store {
	return unreadableJournal{s.Store.Journal().(*journal.Memory)}
}

func (unreadableJournal) ReadIndex(context.Context, []journal.KeyQuery) ([]journal.KeyCalls, error) {
	return nil, errors.New("the database is down")
}

func TestACallDoesNotRunIfOtherRunsCannotBeRead(t *testing.T) {
	undeclared := toolgate.Require("once", func(_ orderRefund, call *toolgate.Call, history *toolgate.History) error {
		history.AllCalls(journal.Index{Tool: "refund"}, nil, call.Now)
		return nil
	})
	for _, rule := range []toolgate.Option{oncePerOrder, undeclared} {
		refund, srv := newRefundSpy(rule), tt.New(t, tt.Call("refund", `{"order":"1"}`), tt.Text("Later."))
		mustRun(t, newAgent(t, srv, toolgate.Config{Store: unreadableIndexes{toolgate.NewMemoryStore()}}, refund.Tool), toolgate.StopDone, "Go.")
		refund.want(t)
		wantError(t, lastRequest(srv).Results()[0], "could not be read")
	}
}

func TestAFieldThatCallsMustShareCannotBeMissing(t *testing.T) {
	refund, srv := newRefundSpy(oncePerOrder), tt.New(t, tt.Call("refund", `{}`), tt.Text("Sorry."))
	mustRun(t, newAgent(t, srv, toolgate.Config{Store: toolgate.NewMemoryStore()}, refund.Tool), toolgate.StopDone, "Go.")
	wantError(t, lastRequest(srv).Results()[0], "order is missing")

	noTools := toolgate.RequireAcrossRuns("once", toolgate.AllCalls{}, func(orderRefund, *toolgate.Call, []*journal.Entry) error { return nil })
	if _, err := toolgate.NewGate(newRefundSpy(noTools).Tool); err == nil {
		t.Error("a rule that names no tool was accepted")
	}
}
