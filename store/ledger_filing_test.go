package store_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/toolgate/toolgate/internal/testkit/storetest"
	"github.com/toolgate/toolgate/spend"
)

func holdAndSettle(t *testing.T, ledger spend.Ledger, id string) error {
	row := spend.Row{ID: id, Time: noon, State: spend.Held, Run: "r", Model: "m", Budgets: []string{"team"}, Amounts: spend.Amounts{Held: 10}}
	ok(t, ledger.Hold(t.Context(), spend.Claim{Row: row, Budgets: []spend.Budget{{Name: "team"}}, TTL: time.Minute}))
	row.State, row.Amounts = spend.Settled, spend.Amounts{Calls: 1, Cost: spend.Cost{Exact: 3}}
	_, err := ledger.Settle(t.Context(), []spend.Row{row})
	return err
}

// After each settlement, another process does all that would end a hold.
func TestARowThatWaitsToBeFiledIsSettled(t *testing.T) {
	location := storetest.SQLite(t)
	s, other := storetest.Open(t, location), storetest.Open(t, location)
	mostWaiting := 0
	for i := range 40 {
		id := fmt.Sprint(i)
		ok(t, holdAndSettle(t, s.Ledger(), id))
		_, err := other.Ledger().Settle(t.Context(), []spend.Row{{ID: id, State: spend.Settled, Amounts: spend.Amounts{Cost: spend.Cost{Exact: 1000}}}})
		ok(t, err)
		ok(t, other.Ledger().Renew(t.Context(), []string{id}, -time.Second))
		ok(t, other.Ledger().Resume(t.Context(), "r", 1))

		want := spend.Amounts{Calls: int64(i + 1), Cost: spend.Cost{Exact: spend.USD(3 * (i + 1))}}
		equal(t, "the total", spent(t, other), want)
		rows, err := other.Ledger().Rows(t.Context(), spend.Filter{Run: "r"})
		ok(t, err)
		equal(t, "the sum of the rows", spend.Sum(rows)[0].Amounts, want)
		balances, err := other.Ledger().Balances(t.Context())
		ok(t, err)
		equal(t, "the balance", [2]spend.USD{balances[0].Total.Spent, balances[0].Held}, [2]spend.USD{want.Cost.Exact, 0})
		mostWaiting = max(mostWaiting, rowsIn(t, location, "toolgate_holds"))
	}
	equal(t, "the most rows that waited", mostWaiting, 15)
	ok(t, holdAndSettle(t, other.Ledger(), "another's first"))
	equal(t, "the rows that a new process leaves", rowsIn(t, location, "toolgate_holds"), 0)
}

func TestARepeatedIDSpoilsNoFiling(t *testing.T) {
	s := storetest.Open(t, storetest.SQLite(t))
	ok(t, holdAndSettle(t, s.Ledger(), "twice"))
	says(t, holdAndSettle(t, s.Ledger(), "twice"), "UNIQUE")
	for _, id := range names("row", 40) {
		ok(t, holdAndSettle(t, s.Ledger(), id))
	}
}
