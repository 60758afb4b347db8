package store_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/toolgate/toolgate/internal/testkit/storetest"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/spend"
	"github.com/toolgate/toolgate/store"
)

// serve does to a store what a gateway does for a request under a run cap. With no lifetime, the request gets no run.
func serve(t *testing.T, s *store.Store, key, run string, lifetime time.Duration, state spend.State) {
	row := spend.Row{ID: run, Time: time.Date(2020, 5, 1, 9, 0, 0, 0, time.UTC), State: spend.Held, Run: run, Owner: key, Model: "m",
		Budgets: []string{"key:" + key, store.RunBudgetPrefix + run}, Amounts: spend.Amounts{Calls: 1, Held: spend.Cent}}
	ok(t, s.Ledger().Hold(t.Context(), spend.Claim{Row: row, Budgets: []spend.Budget{{Name: row.Budgets[0]}, {Name: row.Budgets[1], Total: spend.Dollar}}}))
	if state != spend.Held {
		row.State, row.Amounts = state, spend.Amounts{Calls: 1, Cost: spend.Cost{Exact: 7, UpperBound: 3}, InputTokens: 11}
		_, err := s.Ledger().Settle(t.Context(), []spend.Row{row})
		ok(t, err)
	}
	if lifetime > 0 {
		ok(t, s.External().Extend(t.Context(), &journal.Log{Summary: journal.Summary{Run: run, Owner: key}}, journal.Extension{Lifetime: lifetime, Records: []journal.Record{
			{Kind: journal.KindStart, Time: time.Now(), Start: &journal.Start{Run: run, Owner: key, Via: "gateway"}},
			{Kind: journal.KindCall, Time: time.Now(), Call: &journal.Call{ID: "c", Tool: "look", Input: []byte(`{}`), Verdict: journal.Admitted,
				Direct: true, External: &journal.External{Anchor: run}}},
		}}))
	}
}

func TestTheStoreLevelsOff(t *testing.T) {
	storetest.Each(t, func(t *testing.T, location string) {
		s := storetest.Open(t, location)
		serve(t, s, "a", "lives on", time.Hour, spend.Settled)
		serve(t, s, "a", "in progress", 0, spend.Held)
		own := spend.Row{ID: "own", Time: noon.AddDate(-5, 0, 0), State: spend.Held, Run: "a library's", Owner: "a", Model: "m"}
		ok(t, s.Ledger().Hold(t.Context(), spend.Claim{Row: own}))
		own.State = spend.Settled
		_, err := s.Ledger().Settle(t.Context(), []spend.Row{own})
		ok(t, err)
		ok(t, s.Close())

		var first map[string]int
		for period := range 10 {
			s := storetest.Open(t, location)
			requests := 12
			if period == 1 {
				requests = 220 // more than one step
			}
			inParallel(requests, func(i int) {
				lifetime, state := time.Duration(min(i%4, 1))*time.Millisecond, []spend.State{spend.Settled, spend.Settled, spend.Bounded}[i%3]
				serve(t, s, string(rune('a'+i%2)), fmt.Sprint(period, "/", i), lifetime, state)
			})
			before := allTotals(t, s)
			time.Sleep(5 * time.Millisecond)
			ok(t, s.External().Sweep(t.Context()))
			ok(t, s.RollUp(t.Context(), time.Millisecond))
			equal(t, "the totals", allTotals(t, s), before)
			ok(t, s.Close()) // which folds the recent sums
			if counts := countRows(t, location); period == 0 {
				first = counts
			} else {
				equal(t, "the rows of each table", counts, first)
			}
		}

		s = storetest.Open(t, location)
		balances, err := s.Ledger().Balances(t.Context())
		ok(t, err)
		left := map[string]spend.USD{}
		for _, b := range balances {
			left[b.Budget.Name] = b.Total.Spent + b.Held
		}
		const each = 10 * (9*12 + 220) / 2
		equal(t, "the balances", left, map[string]spend.USD{"key:a": each + 10 + spend.Cent, "key:b": each, "run:lives on": 10, "run:in progress": spend.Cent})
		byRun, err := s.Ledger().Totals(t.Context(), spend.Filter{}, spend.ByRun)
		ok(t, err)
		var runs []string
		for _, total := range byRun {
			runs = append(runs, total.Run)
		}
		equal(t, "the runs in the ledger", runs, []string{"", "a library's", "in progress", "lives on"})
		equal(t, "the calls in the statistics", stats(t, s.Journal(), journal.Period{}).Tools[0].Calls, 1+(9*12+220)*3/4)
	})
}

func allTotals(t *testing.T, s *store.Store) (all [][]spend.Total) {
	for _, filter := range []spend.Filter{{}, {Owner: "a"}, {Budget: "key:b"}, {Run: "lives on"}} {
		for _, by := range [][]spend.Group{nil, {spend.ByDay, spend.ByModel}, {spend.ByOwner}} {
			totals, err := s.Ledger().Totals(t.Context(), filter, by...)
			ok(t, err)
			all = append(all, totals)
		}
	}
	return all
}

func countRows(t *testing.T, location string) map[string]int {
	db, counts := direct(t, location), map[string]int{}
	defer db.Close()
	for _, table := range []string{"runs", "records", "anchors", "tags", "holds", "ledger", "ledger_days", "balances", "recent_spending", "recent_calls"} {
		var n int
		ok(t, db.QueryRow(`SELECT count(*) FROM toolgate_`+table).Scan(&n))
		counts[table] = n
	}
	return counts
}
