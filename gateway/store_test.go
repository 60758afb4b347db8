package gateway_test

import (
	"slices"
	"testing"
	"time"

	"github.com/toolgate/toolgate/gateway"
	"github.com/toolgate/toolgate/internal/testkit/storetest"
	"github.com/toolgate/toolgate/spend"
	"github.com/toolgate/toolgate/store"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

// They are for the key, the run, the hold, and the settlement with the records. The median leaves out
// the requests that prepare a statement.
func TestARequestMakesFourRoundTrips(t *testing.T) {
	link, err := storetest.NewLink(storetest.Postgres(t), 0)
	ok(t, err)
	defer link.Close()
	c := newRig(t, func(c *gateway.Config) { c.Store = storetest.Open(t, link.Location) }).chat(style{})
	var counts []int64
	for range 15 {
		before := link.RoundTrips()
		c.delivers(tt.Call("get_order", `{"id":"A"}`)).answer(`{"id":"A","customer":"c-17","total":40}`)
		counts = append(counts, link.RoundTrips()-before)
	}
	if slices.Sort(counts); counts[len(counts)/2] != 4 {
		t.Errorf("the requests made %v round trips", counts)
	}
}

func TestAnExpiredRunLeavesOnlyItsSums(t *testing.T) {
	r := newRig(t, func(c *gateway.Config) { c.Retention = 100 * time.Millisecond })
	r.key = r.newKey(store.Key{Name: "capped", Budget: spend.Budget{Run: spend.Dollar}})
	for range 3 {
		r.chat(style{}).delivers(tt.Call("get_order", `{"id":"A"}`))
	}
	for giveUp := time.Now().Add(30 * time.Second); ; time.Sleep(100 * time.Millisecond) {
		balances, err := r.store.Ledger().Balances(t.Context())
		ok(t, err)
		rows := r.rows()
		if len(balances) == 1 && len(rows) == 1 && rows[0].Calls == 3 && rows[0].Cost.Exact == balances[0].Total.Spent {
			return
		}
		if time.Now().After(giveUp) {
			t.Fatalf("the ledger still has %+v and %+v", rows, balances)
		}
	}
}
