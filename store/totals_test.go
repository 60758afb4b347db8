package store_test

import (
	"fmt"
	"testing"

	"github.com/toolgate/toolgate/internal/testkit/storetest"
	"github.com/toolgate/toolgate/spend"
	"github.com/toolgate/toolgate/store"
)

func TestTotalsOfOwnersAreKeptReady(t *testing.T) {
	storetest.Each(t, func(t *testing.T, location string) {
		s := openFormat(t, location, 2) // whose rows the upgrade must sum
		ok(t, s.Ledger().Renew(t.Context(), nil, 0))
		for i := range 12 {
			row := spend.Row{ID: fmt.Sprint("row-", i), Time: noon.AddDate(0, 0, -i%2), State: spend.Held, Owner: []string{"", "ann", "bo"}[i%3], Model: "m"}
			ok(t, s.Ledger().Hold(t.Context(), spend.Claim{Row: row}))
			for _, row.State = range []spend.State{spend.Bounded, spend.Settled} {
				row.Amounts = spend.Amounts{Calls: 1, Cost: spend.Cost{Exact: spend.USD(i + len(row.State))}}
				_, err := s.Ledger().Settle(t.Context(), []spend.Row{row})
				ok(t, err)
			}
		}
		rows, err := s.Ledger().Rows(t.Context(), spend.Filter{})
		ok(t, err)
		anns, err := s.Ledger().Rows(t.Context(), spend.Filter{Owner: "ann"})
		ok(t, err)
		execute(t, direct(t, location), `DELETE FROM toolgate_ledger`) // so that only the sums can answer

		check := func(s *store.Store) {
			t.Helper()
			for _, by := range [][]spend.Group{nil, {spend.ByOwner}, {spend.ByOwner, spend.ByDay, spend.ByModel}} {
				for owner, rows := range map[string][]spend.Row{"": rows, "ann": anns} {
					totals, err := s.Ledger().Totals(t.Context(), spend.Filter{Owner: owner}, by...)
					ok(t, err)
					equal(t, fmt.Sprintf("the totals of %q by %v", owner, by), totals, spend.Sum(rows, by...))
				}
			}
		}
		check(s)
		ok(t, s.Close()) // which folds the recent sums
		check(storetest.Open(t, location))
	})
}
