package store_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/ape"
	"github.com/toolgate/toolgate/internal/testkit/storetest"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/spend"
	"github.com/toolgate/toolgate/store"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

// Three processes take turns at random, so each has an old idea of the balances. They must give
// every answer that one ledger in memory gives, through new days, alerts, waiters and changes of caps.
func TestGuessesChangeNoAnswer(t *testing.T) {
	storetest.Each(t, func(t *testing.T, location string) {
		var ledgers []spend.Ledger
		for range 3 {
			ledgers = append(ledgers, storetest.Open(t, location).Ledger())
		}
		model, random := spend.NewMemoryLedger(), rand.New(rand.NewPCG(20, 27))
		budgets := []spend.Budget{{Name: "a", Day: 1000}, {Name: "b", Day: 700, Month: 3000}, {Name: "c", Total: 2500}}
		type hold struct {
			spend.Row
			by spend.Ledger
		}
		var open []hold
		refusals, alerts, now := 0, 0, noon.Truncate(time.Second)
		for step := range 500 {
			if random.IntN(70) == 0 {
				now = now.AddDate(0, 0, 1)
				budgets[2].Total += 300
			}
			if len(open) > 0 && random.IntN(2) == 0 {
				i := random.IntN(len(open))
				h := open[i]
				open = slices.Delete(open, i, i+1)
				h.State, h.Held, h.Cost.Exact = spend.Settled, 0, spend.USD(random.Int64N(int64(h.Held)))
				want, err := model.Settle(t.Context(), []spend.Row{h.Row})
				ok(t, err)
				got, err := h.by.Settle(t.Context(), []spend.Row{h.Row})
				ok(t, err)
				equal(t, fmt.Sprint("the alerts at step ", step), got, want)
				alerts += len(got)
				continue
			}
			claim := spend.Claim{Row: spend.Row{ID: fmt.Sprint(step), Time: now, State: spend.Held, Model: "m", Amounts: spend.Amounts{Held: 1 + spend.USD(random.IntN(150))}}}
			for _, b := range budgets {
				if random.IntN(3) > 0 {
					claim.Budgets, claim.Row.Budgets = append(claim.Budgets, b), append(claim.Row.Budgets, b.Name)
				}
			}
			if claim.Row.Run = fmt.Sprint(step / 12); random.IntN(3) > 0 {
				name := store.RunBudgetPrefix + claim.Row.Run
				claim.Budgets, claim.Row.Budgets = append(claim.Budgets, spend.Budget{Name: name, Total: 140}), append(claim.Row.Budgets, name)
			}
			switch random.IntN(8) {
			case 0:
				claim.Row.Model, claim.Row.Tool = "", "search"
			case 1:
				claim.Since = now.Add(-time.Second)
			}
			ledger := ledgers[random.IntN(len(ledgers))]
			want, got := model.Hold(t.Context(), claim), ledger.Hold(t.Context(), claim)
			equal(t, fmt.Sprint("admitted at step ", step), got == nil, want == nil)
			if got == nil {
				open = append(open, hold{claim.Row, ledger})
			} else if refusals++; !errors.Is(got, spend.ErrBudget) {
				t.Fatal(got)
			}
		}
		want, err := model.Balances(t.Context())
		ok(t, err)
		got, err := ledgers[0].Balances(t.Context())
		ok(t, err)
		equal(t, "the balances", got, want)
		if refusals < 20 || alerts < 5 {
			t.Errorf("the steps missed what matters: %d refusals, %d alerts", refusals, alerts)
		}
	})
}

// The four are for the hold, the reply with its cost, the intent, and the result with any price. The median
// leaves out the turns that meet a heartbeat, or prepare a statement.
func TestRoundTripsOfATurn(t *testing.T) {
	once, err := ape.Compile("once.ape", "task pay:\n    inputs: n: Integer\n    constraints:\n        - @once is_empty(all_calls(pay, same: n)) else \"Paid.\"\n")
	ok(t, err)
	pay := toolgate.Func("pay", "Pays.", func(context.Context, numbered) (string, error) { return "Paid.", nil })
	underRule, err := once.Bind(pay)
	ok(t, err)
	for name, trial := range map[string]struct {
		tool toolgate.Tool
		want int64
	}{
		"a write":               {pay, 4},
		"with a price":          {pay.With(toolgate.Price(spend.Cent)), 5},
		"with a rule over runs": {underRule[0], 5},
	} {
		t.Run(name, func(t *testing.T) {
			link, err := storetest.NewLink(storetest.Postgres(t), 0)
			ok(t, err)
			defer link.Close()
			const turns = 21
			var mu sync.Mutex
			var counts []int64
			var last int64
			srv := tt.NewFunc(t, func(req *tt.Request) tt.Reply {
				mu.Lock()
				defer mu.Unlock()
				now := link.RoundTrips()
				counts, last = append(counts, now-last), now
				if req.Turn() == turns {
					return tt.Text("Done.")
				}
				return tt.Call("pay", fmt.Sprintf(`{"n":%d}`, req.Turn()))
			})
			s := storetest.Open(t, link.Location)
			agent, err := toolgate.NewAgent(toolgate.Config{Model: srv.Model(), Store: s, MaxTokens: 2048, MaxTurns: 50,
				Budgets: []spend.Budget{{Name: "team", Total: 1000 * spend.Dollar}}, Tools: []toolgate.Tool{trial.tool}})
			ok(t, err)
			result, err := agent.Run(t.Context(), "Go.")
			ok(t, err)
			slices.Sort(counts)
			equal(t, "round trips", counts[turns/2], trial.want)
			equal(t, "the ledger", spent(t, s).Cost, result.Cost)
		})
	}
}

func TestALockedRunHoldsUpNoOther(t *testing.T) {
	location := storetest.Postgres(t)
	j := storetest.Open(t, location).Journal()
	lease, _, err := j.Acquire(t.Context(), "locked", "", journal.Create)
	ok(t, err)
	lock, err := direct(t, location).Begin()
	ok(t, err)
	defer lock.Rollback()
	_, err = lock.Exec(`SELECT FROM toolgate_runs FOR UPDATE`)
	ok(t, err)
	appended := make(chan error, 1)
	go func() { appended <- lease.Append(t.Context(), []journal.Record{{Seq: 1, Kind: journal.KindSetup}}) }()
	for _, run := range names("free", 5) {
		record(t, j, run, "", noon, message("hello"))
	}
	equal(t, "appends to the locked run", len(appended), 0)
	ok(t, lock.Rollback())
	ok(t, <-appended)
}
