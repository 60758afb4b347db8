package gateway_test

import (
	"crypto/rand"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/toolgate/toolgate/gateway"
	"github.com/toolgate/toolgate/internal/testkit/storetest"
	"github.com/toolgate/toolgate/spend"
	"github.com/toolgate/toolgate/store"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

// They are for the key, the run, the hold, and the settlement with the records. The slowest third leaves room
// for the requests that prepare a statement.
func TestARequestMakesFourRoundTrips(t *testing.T) {
	for _, trial := range []struct {
		name      string
		key       store.Key
		instances int
		turns     int // of each conversation
	}{
		{name: "one instance", instances: 1, turns: 15},
		{name: "a rate limit", key: store.Key{PerMinute: 1000}, instances: 1, turns: 15},
		{name: "instances in turn", instances: 3, turns: 36},
		{name: "instances that are new to the run", instances: 3, turns: 3},
		{name: "a cap on each run", key: store.Key{Budget: spend.Budget{Run: spend.Dollar}}, instances: 2, turns: 2},
	} {
		t.Run(trial.name, func(t *testing.T) {
			link, err := storetest.NewLink(storetest.Postgres(t), 0)
			ok(t, err)
			defer link.Close()
			r := newRig(t, underRules(t, onceRule), func(c *gateway.Config) { c.Store = storetest.Open(t, link.Location) })
			trial.key.Name, trial.key.Budget.Total = "fleet", 100*spend.Dollar
			r.key = r.newKey(trial.key)
			fleet := []*rig{r}
			for len(fleet) < trial.instances {
				next := *r
				next.config.Store = storetest.Open(t, link.Location)
				ok(t, next.config.Store.Indexes().AddIndexes(t.Context(), r.config.Policy.Contracts.Indexes()))
				fleet = append(fleet, next.another())
			}
			var counts []int64
			var c *chat
			for i := range 36 {
				turn := tt.Call("refund", fmt.Sprintf(`{"id":"A%d","amount":1}`, i))
				if i%trial.turns == 0 {
					c = r.chat(style{}).say(rand.Text())
				}
				c.rig = fleet[i%len(fleet)]
				before := link.RoundTrips()
				c.delivers(turn).answer("Done.")
				counts = append(counts, link.RoundTrips()-before)
			}
			if slices.Sort(counts); counts[len(counts)*2/3] != 4 {
				t.Errorf("the requests made %v round trips", counts)
			}
		})
	}
}

const onceRule = `
task refund:
    inputs: id: String, amount: Decimal
    constraints:
        - @once is_empty(all_calls(refund, same: id)) else "Already refunded."
`

// Each instance has a store of its own here, which has read no key and so assumes that it is unused.
func TestNoVerdictRestsOnAKeyAssumedUnused(t *testing.T) {
	const followUp = `
task refund:
    inputs: id: String, amount: Decimal
    constraints:
        - @again not is_empty(all_calls(refund, same: id)) else "Not refunded before."
`
	storetest.Each(t, func(t *testing.T, location string) {
		first := newRig(t, underRules(t, "task refund:\n    inputs: id: String, amount: Decimal"), func(c *gateway.Config) { c.Store = storetest.Open(t, location) })
		first.chat(style{}).delivers(tt.Call("refund", refund30)).answer("Refunded.") // before any index exists
		instance := func(rules string) *chat {
			r := *first
			r.config.Store = storetest.Open(t, location)
			underRules(t, rules)(&r.config)
			ok(t, r.config.Store.Indexes().AddIndexes(t.Context(), r.config.Policy.Contracts.Indexes()))
			return r.another().chat(style{}).say(rand.Text())
		}
		instance(onceRule).hides(tt.Call("refund", refund30), "Already refunded.")
		instance(followUp).delivers(tt.Call("refund", refund30))
		instance(onceRule).delivers(tt.Call("refund", `{"id":"B","amount":30}`))
		instance(onceRule).hides(tt.Call("refund", `{"id":"B","amount":30}`), "Already refunded.")
	})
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
