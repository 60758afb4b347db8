package store_test

import (
	"os"
	"testing"
	"time"

	"github.com/toolgate/toolgate/internal/storetest"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/spend"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

// The fixtures are dumps of what format 1 wrote, and must never change. Each has a run that was
// refused one call and waits for approval of another, and a hold whose process died.
func TestFormatOneStillOpens(t *testing.T) {
	storetest.Each(t, func(t *testing.T, location string) {
		fixture := "testdata/format1.sqlite.sql"
		if isPostgres(location) {
			fixture = "testdata/format1.postgres.sql"
		}
		dump, err := os.ReadFile(fixture)
		ok(t, err)
		execute(t, direct(t, location), string(dump))

		s := storetest.Open(t, location)
		j := s.Journal()
		equal(t, "the list", ids(t, j, journal.Filter{Pending: true, Refused: true, Text: "invoice"}), []string{"waiting"})
		equal(t, "refusals", stats(t, j, journal.Period{}).Refusals, []journal.Refusals{{Tool: "look", Rule: "schema", Calls: 1}})
		ok(t, s.Ledger().Renew(t.Context(), nil, time.Minute))
		equal(t, "the cost", spent(t, s).Cost, spend.Cost{Exact: 6_000_000, UpperBound: spend.Cent})

		state, err := journal.Load(t.Context(), j, "waiting", "")
		ok(t, err)
		ok(t, journal.Decide(t.Context(), j, "waiting", "", journal.Decision{ID: state.Pending()[0].ID, Approved: true}))
		r := newRole(t, location)
		ok(t, finish(t.Context(), r.here(t, tt.New(t, tt.Text("Paid.")), s), "waiting"))
		equal(t, "the effects", r.effects(t), map[string]int{"waiting/pay/0": 1})
		ok(t, j.Delete(t.Context(), "waiting", ""))
		equal(t, "the statistics after a delete", stats(t, j, journal.Period{}), journal.Stats{})
	})
}
