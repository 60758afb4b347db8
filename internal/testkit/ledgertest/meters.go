package ledgertest

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/spend"
)

// A billingModel charges a cent or two a call, and keeps its own bill.
type billingModel struct{ calls, bill atomic.Int64 }

func (*billingModel) Name() string { return "claude-sonnet-5-6" }

func (m *billingModel) Send(_ context.Context, req *llm.Request, _ func(llm.Chunk)) (*llm.Reply, error) {
	tokens := llm.Tokens{Input: 100, Output: min(1000+m.calls.Add(1)*397%1000, int64(req.MaxTokens))}
	m.bill.Add(tokens.Input*2000 + tokens.Output*10_000)
	time.Sleep(time.Millisecond)
	return &llm.Reply{StopReason: llm.StopEndTurn, Usage: &llm.Usage{Tokens: tokens}}, nil
}

func request() *llm.Request {
	return &llm.Request{MaxTokens: 8192, Messages: []llm.Message{{Role: llm.User, Content: llm.Content{llm.Text("Hello")}}}}
}

func (s *suite) resume() {
	ctx, model := s.Context(), &billingModel{}
	scope := spend.Scope{Run: "run", Epoch: s.Lease("run"), Budgets: []spend.Budget{{Run: spend.Dollar, ToolCalls: 1}}}
	critic := spend.Budget{Name: "critic", ModelCalls: 1}
	before, err := spend.NewMeter(s.Ledger, nil).Open(ctx, scope)
	s.ok(err)
	_, charge, err := before.Nested(critic).Send(ctx, model, request(), spend.Prior{}, nil)
	s.ok(err)
	running, err := before.HoldTool(ctx, "search", 5*cent)
	s.ok(err)

	scope.Epoch, scope.Resumed = s.Lease("run"), true
	after, err := spend.NewMeter(s.Peer, nil).Open(ctx, scope)
	s.ok(err)
	equal(s, "the cost", after.Cost(), spend.Cost{Exact: charge.Cost.Exact, UpperBound: 5 * cent})
	_, _, err = after.Nested(critic).Send(ctx, model, request(), spend.Prior{}, nil)
	equal(s, "the sub-agent's calls are spent", errors.Is(err, spend.ErrBudget), true)
	_, err = after.HoldTool(ctx, "search", 0)
	equal(s, "the tool calls are spent", errors.Is(err, spend.ErrBudget), true)
	_, _, err = before.Send(ctx, model, request(), spend.Prior{}, nil)
	equal(s, "the old process is shut out", errors.Is(err, spend.ErrLeaseLost), true)
	equal(s, "calls made", model.calls.Load(), 1)
	s.ok(running.Release(ctx))
}

func (s *suite) contention() {
	ctx, cancel := context.WithTimeout(s.Context(), time.Minute)
	defer cancel()
	meters := []*spend.Meter{spend.NewMeter(s.Ledger, nil), spend.NewMeter(s.Peer, nil), spend.NewMeter(s.Ledger, nil), spend.NewMeter(s.Peer, nil)}
	var model billingModel
	var alerts atomic.Int64
	var runs sync.WaitGroup
	for i := range 200 {
		runs.Go(func() {
			account, err := meters[i%len(meters)].Open(ctx, spend.Scope{
				Run: fmt.Sprint("run-", i), Budgets: []spend.Budget{{Name: "team", Total: spend.Dollar}, {Name: "all"}},
				OnAlert: func(spend.Alert) { alerts.Add(1) },
			})
			for err == nil {
				_, _, err = account.Send(ctx, &model, request(), spend.Prior{}, nil)
			}
			if !errors.Is(err, spend.ErrBudget) {
				s.Error(err)
			}
		})
	}
	runs.Wait()
	bill := spend.USD(model.bill.Load())
	if bill < 90*cent || bill > spend.Dollar {
		s.Errorf("the bill is $%v, want $0.90 to $1.00", bill)
	}
	s.wantBalance("team", bill, 0)
	s.wantBalance("all", bill, 0)
	equal(s, "the rows' cost", s.totals(spend.Filter{})[0].Cost, spend.Cost{Exact: bill})
	equal(s, "alerts", alerts.Load(), 1)
}
