package store_test

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/toolgate/toolgate/internal/testkit/storetest"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/spend"
	"github.com/toolgate/toolgate/store"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

// openFormat opens a store as that format wrote it. The fixtures must never change.
func openFormat(t *testing.T, location string, format int) *store.Store {
	dialect := "sqlite"
	if isPostgres(location) {
		dialect = "postgres"
	}
	for i := range format {
		dump, err := os.ReadFile(fmt.Sprintf("testdata/format%d.%s.sql", i+1, dialect))
		ok(t, err)
		execute(t, direct(t, location), string(dump))
	}
	return storetest.Open(t, location)
}

// It has a run that was refused one call and waits for approval of another, and a hold whose process died.
func TestFormatOneStillOpens(t *testing.T) {
	storetest.Each(t, func(t *testing.T, location string) {
		s := openFormat(t, location, 1)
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

func TestFormatTwoStillOpens(t *testing.T) {
	storetest.Each(t, func(t *testing.T, location string) {
		s := openFormat(t, location, 2)
		equal(t, "the list", ids(t, s.Journal(), journal.Filter{Pending: true}), []string{"waiting"})
		key, err := s.Keys().Find(t.Context(), "tg_UEUNETHIZEADT6SKH3PGAONLKT")
		ok(t, err)
		equal(t, "the key", *key, store.Key{
			Name: "shop", Created: time.Date(2027, 1, 2, 10, 17, 59, 0, time.UTC), PerMinute: 600, Models: []string{"claude-sonnet-*"},
			Budget:  spend.Budget{Name: "key:shop", Day: 5 * spend.Dollar, Total: 20 * spend.Dollar},
			Context: map[string]string{"region": "eu"}, HeaderContext: []string{"customer"},
		})
		heads, err := s.External().Find(t.Context(), "shop", []string{"toolu_1"})
		ok(t, err)
		equal(t, "the call's run", heads[0].Run, "shop:x")
		state, err := journal.Load(t.Context(), s.Journal(), "shop:x", "shop")
		ok(t, err)
		equal(t, "the call", string(state.History.Calls("get_order")[0].Input), `{"id":"A"}`)
		equal(t, "the runs that broke a schema", ids(t, s.Journal(), journal.Filter{Tool: "look", Rule: "schema"}), []string{"waiting"})
	})
}
