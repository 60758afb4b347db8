package spend_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/spend"
	"pgregory.net/rapid"
)

const (
	cent   = spend.Cent
	sonnet = "claude-sonnet-5-6" // $2 and $10 a million
)

type model func(*llm.Request) (*llm.Reply, error)

func (model) Name() string { return sonnet }

func (m model) Send(_ context.Context, req *llm.Request, _ func(llm.Chunk)) (*llm.Reply, error) {
	return m(req)
}

func used(input, output int64) *llm.Reply {
	return &llm.Reply{StopReason: llm.StopEndTurn, Usage: &llm.Usage{Tokens: llm.Tokens{Input: input, Output: output}}}
}

// wordy uses all of max_tokens.
var wordy = model(func(req *llm.Request) (*llm.Reply, error) { return used(10, int64(req.MaxTokens)), nil })

func ask(text string) *llm.Request {
	return &llm.Request{MaxTokens: 1000, Messages: []llm.Message{{Role: llm.User, Content: llm.Content{llm.Text(text)}}}}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err, kind error, text string) {
	t.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want %q with %q", err, kind, text)
	}
}

func open(t testing.TB, budgets ...spend.Budget) *spend.Account { return openOn(t, nil, budgets...) }

func openOn(t testing.TB, ledger spend.Ledger, budgets ...spend.Budget) *spend.Account {
	account, err := spend.NewMeter(ledger, nil).Open(t.Context(), spend.Scope{Run: "run", Budgets: budgets})
	must(t, err)
	return account
}

func send(t testing.TB, a *spend.Account, m model) (spend.Charge, error) {
	_, charge, err := a.Send(t.Context(), m, ask("Hi"), spend.Prior{}, nil)
	return charge, err
}

func hold(t testing.TB, a *spend.Account) *spend.Attempt {
	t.Helper()
	attempt, err := a.Hold(t.Context(), spend.Call{Model: sonnet, Request: ask("Hi")})
	must(t, err)
	return attempt
}

func newest(t testing.TB, ledger spend.Ledger) spend.Row {
	rows, err := ledger.Rows(t.Context(), spend.Filter{Limit: 1})
	must(t, err)
	return rows[0]
}

func TestHowAnAttemptSettles(t *testing.T) {
	with := func(change func(*llm.Reply)) *llm.Reply {
		reply := used(1000, 0)
		change(reply)
		return reply
	}
	const whole = "at most $0.0113762" // 171 tokens in and 1,000 out, in the dearer region
	for name, test := range map[string]struct {
		reply *llm.Reply
		err   error
		want  string
	}{
		"final usage and an error": {used(1000, 100), errors.New("cut"), "$0.003000"},
		"refused by the API":       {nil, fmt.Errorf("wrapped: %w", &llm.Error{Unbilled: true}), "$0.000000"},
		"no answer":                {nil, &llm.Error{}, whole},
		"no usage":                 {&llm.Reply{StopReason: llm.StopEndTurn}, nil, whole},
		"usage of zeros":           {used(0, 0), nil, whole},
		"usage that is not final":  {with(func(r *llm.Reply) { r.StopReason = "" }), errors.New("cut"), "at most $0.012000"},
		"a free refusal":           {with(func(r *llm.Reply) { r.StopReason = llm.StopRefusal }), nil, "$0.000000"},
		"a billed refusal":         {with(func(r *llm.Reply) { r.StopReason, r.StopDetails = llm.StopRefusal, []byte(`{"category":"bio"}`) }), nil, "$0.002000"},
		"a dated snapshot":         {with(func(r *llm.Reply) { r.Model = sonnet + "-20261101" }), nil, "$0.002000"},
		"another model":            {with(func(r *llm.Reply) { r.Model = "claude-opus-5-6" }), nil, "$0.004000"},
		"a model with no price":    {with(func(r *llm.Reply) { r.Model = "claude-new" }), nil, "unknown"},
	} {
		for _, budget := range []spend.Budget{{}, {Run: spend.Dollar}} {
			a := open(t, budget)
			charge, err := send(t, a, func(*llm.Request) (*llm.Reply, error) { return test.reply, test.err })
			row := newest(t, a.Meter().Ledger())
			if err != test.err || charge.Cost.String() != test.want || a.Cost() != charge.Cost || row.Cost != charge.Cost || row.Held != 0 {
				t.Errorf("%s: charged %v with %v, want %s; the row is %+v", name, charge.Cost, err, test.want, row)
			}
			if charge.Cost.Unknown && charge.Cost.UpperBound < cent {
				t.Errorf("%s: only %v counts against caps", name, charge.Cost.UpperBound)
			}
		}
	}
}

func TestAPanicSettles(t *testing.T) {
	a := open(t)
	defer func() {
		if recover() == nil || a.Cost().UpperBound < cent {
			t.Errorf("the cost after a panic is %v", a.Cost())
		}
	}()
	send(t, a, func(*llm.Request) (*llm.Reply, error) { panic("broken") })
}

func TestLateUsageReplacesAnUpperBoundOnce(t *testing.T) {
	a := open(t)
	attempt := hold(t, a)
	for _, reply := range []*llm.Reply{nil, used(1000, 100), used(9, 9), nil} {
		attempt.Finish(t.Context(), reply, nil)
	}
	if row := newest(t, a.Meter().Ledger()); a.Cost().String() != "$0.003000" || row.Cost != a.Cost() || a.ByModel()[0].Calls != 1 {
		t.Errorf("the cost is %v and the row %+v", a.Cost(), row)
	}
}

func TestEachModelOfARequestHasItsOwnTotal(t *testing.T) {
	a, reply := open(t), used(1000, 0)
	reply.Usage.Iterations = []llm.Iteration{{Tokens: reply.Usage.Tokens}, {Model: "claude-opus-5-6", Tokens: reply.Usage.Tokens}}
	hold(t, a).Finish(t.Context(), reply, nil)
	totals, err := a.Meter().Ledger().Totals(t.Context(), spend.Filter{}, spend.ByModel)
	must(t, err)
	if got := a.ByModel(); len(got) != 2 || got[0].Cost.String() != "$0.004000" || got[1].Calls != 1 || fmt.Sprint(got) != fmt.Sprint(totals) {
		t.Errorf("the account has %v and the ledger %v", got, totals)
	}
}

func TestTheLastOfTheMoneyLowersMaxTokens(t *testing.T) {
	var alerts []spend.Alert
	a, err := spend.NewMeter(nil, nil).Open(t.Context(), spend.Scope{
		Budgets: []spend.Budget{{Run: 28 * cent / 10}}, OnAlert: func(alert spend.Alert) { alerts = append(alerts, alert) },
	})
	must(t, err)
	req := ask("Hi")
	var lowered []int
	for err == nil {
		var charge spend.Charge
		_, charge, err = a.Send(t.Context(), wordy, req, spend.Prior{}, nil)
		lowered = append(lowered, charge.LoweredMaxTokens)
	}
	wantError(t, err, spend.ErrBudget, "left of its run cap of $0.028")
	if fmt.Sprint(lowered) != "[0 0 689 0]" || req.MaxTokens != 1000 || len(alerts) != 1 || alerts[0].Spent != a.Cost().Exact {
		t.Errorf("max_tokens went %v, with the alerts %v", lowered, alerts)
	}

	thinking := request(t, `{"max_tokens":9000,"thinking":{"type":"enabled","budget_tokens":2000}}`)
	_, err = open(t, spend.Budget{Call: 25 * cent / 10}).Hold(t.Context(), spend.Call{Model: sonnet, Request: thinking})
	wantError(t, err, spend.ErrBudget, "call cap")
}

func TestNestedAccounts(t *testing.T) {
	team := spend.Budget{Name: "team", Run: 4 * cent, Total: spend.Dollar}
	parent := open(t, team)
	child := parent.Nested(team, spend.Budget{ModelCalls: 1})
	_, err := send(t, child, wordy)
	must(t, err)
	_, err = send(t, child.Nested(), wordy)
	wantError(t, err, spend.ErrBudget, "model_calls")
	for err = nil; err == nil; {
		_, err = send(t, parent.Nested(spend.Budget{Run: spend.Dollar}), wordy)
	}
	wantError(t, err, spend.ErrBudget, `"team"`)
	balance, err := parent.Meter().Balance(t.Context(), team)
	must(t, err)
	left, err := child.Remaining(t.Context())
	must(t, err)
	if spent := parent.Cost().Exact; spent < 3*cent || balance.Total.Spent != spent || *left != 4*cent-spent || *balance.Remaining() != spend.Dollar-spent {
		t.Errorf("the run spent %v and has %v left; the balance is %+v", spent, left, balance)
	}
	if _, err := send(t, open(t).Nested(spend.Budget{Run: -cent}), wordy); err == nil {
		t.Error("a negative cap was accepted")
	}
}

func TestToolPrices(t *testing.T) {
	for _, budget := range []spend.Budget{{Run: 5 * cent, ToolCalls: 3}, {Total: 5 * cent, ToolCalls: 3}} {
		a, ctx := open(t, budget), t.Context()
		failed, err := a.HoldTool(ctx, "search", 5*cent)
		must(t, err)
		_, err = send(t, a, wordy) // as by a sub-agent, which must not wait for its own tool
		wantError(t, err, spend.ErrBudget, "$0.00 left")
		must(t, errors.Join(failed.Release(ctx), failed.Charge(ctx)))
		for _, price := range []spend.USD{5 * cent, 0} {
			paid, err := a.HoldTool(ctx, "search", price)
			must(t, err)
			must(t, errors.Join(paid.Charge(ctx), paid.Release(ctx)))
		}
		_, err = a.HoldTool(ctx, "search", 0)
		wantError(t, err, spend.ErrBudget, "tool_calls")
		if a.Cost() != (spend.Cost{Exact: 5 * cent}) {
			t.Errorf("the cost is %v", a.Cost())
		}
	}
}

// A remote is one process's connection to a ledger.
type remote struct {
	spend.Ledger
	down atomic.Bool
}

var errDown = errors.New("connection lost")

func (r *remote) Hold(ctx context.Context, claim spend.Claim) error {
	if err := r.Ledger.Hold(ctx, claim); err != nil || !r.down.Load() {
		return err
	}
	return errDown // after the commit, which is the harder case
}

func (r *remote) Settle(ctx context.Context, outcome []spend.Row) ([]spend.Alert, error) {
	if r.down.Load() {
		return nil, errDown
	}
	return r.Ledger.Settle(ctx, outcome)
}

func (r *remote) Renew(ctx context.Context, ids []string, ttl time.Duration) error {
	if r.down.Load() {
		return errDown
	}
	return r.Ledger.Renew(ctx, ids, ttl)
}

func TestAHoldLastsAsLongAsItsProcess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ledger, budget := spend.NewMemoryLedger(), spend.Budget{Total: 2 * cent}
		first := &remote{Ledger: ledger}
		stream, waiter := hold(t, openOn(t, first, budget)), openOn(t, &remote{Ledger: ledger}, budget)
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
		defer cancel()
		_, _, err := waiter.Send(ctx, wordy, ask("Hi"), spend.Prior{}, nil)
		wantError(t, err, context.DeadlineExceeded, "")

		first.down.Store(true)
		died := time.Now()
		charge, err := send(t, waiter, wordy)
		if waited := time.Since(died); err != nil || charge.LoweredMaxTokens == 0 || waited > 35*time.Second {
			t.Errorf("after %v the waiter got %+v, %v", waited, charge, err)
		}
		first.down.Store(false)
		stream.Finish(t.Context(), used(1000, 0), nil)
		if b, _ := waiter.Meter().Balance(t.Context(), budget); b.Total.Spent != charge.Cost.Exact+cent/5 || b.Held != 0 {
			t.Errorf("after late usage the balance is %+v", b)
		}
	})
}

func TestALedgerThatFailsStopsCallsAndLosesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ledger := &remote{Ledger: spend.NewMemoryLedger()}
		a := openOn(t, ledger)
		charge, err := send(t, a, func(*llm.Request) (*llm.Reply, error) {
			ledger.down.Store(true)
			return used(1000, 100), nil
		})
		must(t, err)
		refused, err := send(t, a, nil)
		wantError(t, err, errDown, "not made")
		time.Sleep(2 * time.Minute)
		ledger.down.Store(false)
		time.Sleep(10 * time.Second)
		totals, _ := ledger.Totals(t.Context(), spend.Filter{})
		if got := totals[0]; got.Cost != charge.Cost || got.Held != 0 || got.Calls != 1 || refused.Model != "" {
			t.Errorf("the total is %+v, want %v", got, charge.Cost)
		}
	})
}

func TestNoOrderOfEventsExceedsACap(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		synctest.Test(t, func(t *testing.T) {
			limit := spend.USD(rapid.Int64Range(1, int64(10*cent)).Draw(r, "cap"))
			a := open(t, rapid.SampledFrom([]spend.Budget{{Run: limit}, {Day: limit}, {Total: limit, Call: cent}}).Draw(r, "budget"))
			var attempts []*spend.Attempt
			for _, step := range rapid.SliceOfN(rapid.IntRange(0, 999), 0, 40).Draw(r, "steps") {
				if step%2 == 0 || len(attempts) == 0 {
					ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
					if attempt, err := a.Hold(ctx, spend.Call{Model: sonnet, Request: ask("Hi")}); err == nil {
						attempts = append(attempts, attempt)
					}
					cancel()
				} else {
					attempt := attempts[step/2%len(attempts)]
					attempt.Finish(t.Context(), []*llm.Reply{nil, used(100, int64(min(step, attempt.MaxTokens())))}[min(step%3, 1)], nil)
				}
				totals, _ := a.Meter().Ledger().Totals(t.Context(), spend.Filter{})
				for _, total := range totals {
					if total.Held+*total.Cost.Total() > limit || total.Cost != a.Cost() {
						t.Fatalf("under a cap of %v the ledger has %+v and the account %v", limit, total, a.Cost())
					}
				}
			}
		})
	})
}

func TestTheMemoryLedgerKeepsTotalsAndOnlyTheNewestRows(t *testing.T) {
	ledger := spend.NewMemoryLedger()
	a := openOn(t, ledger)
	early := hold(t, a)
	for range 10_500 {
		send(t, a, wordy)
	}
	ledger.Forget("run")
	early.Finish(t.Context(), used(10, 1000), nil)
	rows, _ := ledger.Rows(t.Context(), spend.Filter{})
	totals, _ := ledger.Totals(t.Context(), spend.Filter{}, spend.ByRun)
	if len(rows) != 10_000 || len(totals) != 1 || totals[0].Run != "" || totals[0].Cost.String() != "$105.220020" {
		t.Errorf("%d rows, and the totals %+v", len(rows), totals)
	}
}

func BenchmarkSend(b *testing.B) {
	reply := used(1000, 100)
	instant := model(func(*llm.Request) (*llm.Reply, error) { return reply, nil })
	for name, budget := range map[string]spend.Budget{"no cap": {}, "caps": {Run: 1e6 * spend.Dollar, Day: 1e6 * spend.Dollar}} {
		for _, messages := range []int{1, 1000} {
			b.Run(fmt.Sprintf("%s/%d messages", name, messages), func(b *testing.B) {
				a, req := open(b, budget), ask(strings.Repeat("Some words. ", 100))
				for len(req.Messages) < messages {
					req.Messages = append(req.Messages, req.Messages[0])
				}
				prior := spend.PriorAfter(messages-1, reply.Usage)
				b.ReportAllocs()
				for b.Loop() {
					if _, _, err := a.Send(b.Context(), instant, req, prior, nil); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
