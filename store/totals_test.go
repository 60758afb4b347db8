package store_test

import (
	"fmt"
	"testing"

	"github.com/toolgate/toolgate/internal/testkit/storetest"
	"github.com/toolgate/toolgate/spend"
	"github.com/toolgate/toolgate/store"
)

func TestTotalsOfOwnersAndBudgetsAreKeptReady(t *testing.T) {
	storetest.Each(t, func(t *testing.T, location string) {
		s := openFormat(t, location, 2) // whose rows the upgrade must sum
		ok(t, s.Ledger().Renew(t.Context(), nil, 0))
		for i := range 12 {
			row := spend.Row{ID: fmt.Sprint("row-", i), Time: noon.AddDate(0, 0, -i%2), State: spend.Held, Owner: []string{"", "ann", "bo"}[i%3], Model: "m"}
			row.Budgets = [][]string{nil, {"team"}, {"run:r"}, {"run:r", "team"}, {"per:customer=c", "team"}}[i%5]
			claim := spend.Claim{Row: row}
			for _, name := range row.Budgets {
				claim.Budgets = append(claim.Budgets, spend.Budget{Name: name, Total: spend.Dollar})
			}
			ok(t, s.Ledger().Hold(t.Context(), claim))
			for _, row.State = range []spend.State{spend.Bounded, spend.Settled} {
				row.Amounts = spend.Amounts{Calls: 1, Cost: spend.Cost{Exact: spend.USD(i + len(row.State))}}
				_, err := s.Ledger().Settle(t.Context(), []spend.Row{row})
				ok(t, err)
			}
		}
		owners := [][]spend.Group{nil, {spend.ByOwner}, {spend.ByOwner, spend.ByDay, spend.ByModel}}
		budgets := [][]spend.Group{nil, {spend.ByDay}, {spend.ByBudget}}
		groups := map[spend.Filter][][]spend.Group{{}: append(owners, budgets...), {Owner: "ann"}: owners,
			{Budget: "team"}: budgets, {Budget: "run:r"}: budgets, {Budget: "per:customer=c"}: budgets}
		rows := map[spend.Filter][]spend.Row{}
		for filter := range groups {
			var err error
			rows[filter], err = s.Ledger().Rows(t.Context(), filter)
			ok(t, err)
		}
		execute(t, direct(t, location), `DELETE FROM toolgate_ledger`) // so that only the sums can answer

		check := func(s *store.Store) {
			t.Helper()
			for filter := range groups {
				for _, by := range groups[filter] {
					totals, err := s.Ledger().Totals(t.Context(), filter, by...)
					ok(t, err)
					equal(t, fmt.Sprintf("the totals of %+v by %v", filter, by), totals, spend.Sum(rows[filter], by...))
				}
			}
		}
		check(s)
		ok(t, s.Close()) // which folds the recent sums
		check(storetest.Open(t, location))
	})
}
