package gateway_test

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/gateway"
	"github.com/toolgate/toolgate/guard"
	"github.com/toolgate/toolgate/internal/testkit/storetest"
	"github.com/toolgate/toolgate/spend"
	"github.com/toolgate/toolgate/store"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

// The three are for the key with the run, for the hold, and for the settlement with the records. Every call is
// a write, also in a first reply. The slowest third leaves room for the requests that prepare a statement.
func TestRoundTripsOfARequest(t *testing.T) {
	const dailyRule = `
task refund:
    inputs: id: String, amount: Decimal
    constraints:
        - @few len(all_calls(refund, same: amount, hours: 24)) < 100 else "Too many."
`
	withTool := func(tool gateway.Tool) func(*gateway.Config) {
		tool.Name = "refund"
		return func(c *gateway.Config) { c.Policy.Tools = []gateway.Tool{tool} }
	}
	priced := []toolgate.Option{toolgate.Price(spend.Cent)}
	rate := &guard.RateLimit{Windows: []guard.Window{{Calls: 2, Per: time.Millisecond}, {Calls: 99, Per: time.Hour}}}
	perCustomer := func(c *gateway.Config) { c.Budgets = []spend.Budget{{Per: "customer", Day: spend.Dollar}} }
	newCustomers := func(c *chat, i int) { c.headers = []string{gateway.ContextHeader, fmt.Sprint("customer=c", i/2)} }
	everything := func(c *gateway.Config) {
		underRules(t, dailyRule)(c)
		withTool(gateway.Tool{Options: priced, Rate: rate})(c)
		perCustomer(c)
	}
	limitedKey := store.Key{PerMinute: 1000, HeaderContext: []string{"customer"}, Budget: spend.Budget{Run: spend.Dollar}}
	for _, trial := range []struct {
		name      string
		want      int64
		instances int
		turns     int // of each conversation
		key       store.Key
		config    func(*gateway.Config)
		each      func(c *chat, i int) // before each request
		asks      bool                 // through the calls API
	}{
		{name: "one instance", want: 3, instances: 1, turns: 15},
		{name: "first replies", want: 3, instances: 1, turns: 1},
		{name: "instances in turn", want: 3, instances: 3, turns: 36},
		{name: "instances that are new to the run", want: 3, instances: 3, turns: 3},
		{name: "a cap on each run", want: 3, instances: 2, turns: 2, key: store.Key{Budget: spend.Budget{Run: spend.Dollar}}},
		{name: "a key's rate limit", want: 3, instances: 1, turns: 15, key: store.Key{PerMinute: 1000}},
		{name: "a rule that finds calls", want: 4, instances: 2, turns: 15, config: underRules(t, dailyRule)},
		{name: "a tool's price", want: 3, instances: 2, turns: 15, config: withTool(gateway.Tool{Options: priced})},
		{name: "a tool's rate", want: 3, instances: 2, turns: 15, config: withTool(gateway.Tool{Rate: rate})},
		{name: "new keys", want: 4, instances: 1, turns: 1, each: func(c *chat, i int) {
			c.key = c.newKey(store.Key{Name: fmt.Sprint("key", i), Budget: spend.Budget{Total: spend.Dollar}})
		}},
		{name: "new customers", want: 3, instances: 2, turns: 1, key: store.Key{HeaderContext: []string{"customer"}}, config: perCustomer, each: newCustomers},
		{name: "everything at once", want: 4, instances: 2, turns: 5, key: limitedKey, config: everything, each: newCustomers},
		{name: "everything at once, in the calls API", want: 4, instances: 2, turns: 5, key: limitedKey, config: everything, each: newCustomers, asks: true},
	} {
		t.Run(trial.name, func(t *testing.T) {
			link, err := storetest.NewLink(storetest.Postgres(t), 0)
			ok(t, err)
			defer link.Close()
			r := newRig(t, underRules(t, onceRule), func(c *gateway.Config) {
				if c.Store = storetest.Open(t, link.Location); trial.config != nil {
					trial.config(c)
				}
			})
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
				if i%trial.turns == 0 {
					c = r.chat(style{}).say(rand.Text())
				}
				if c.rig = fleet[i%len(fleet)]; trial.each != nil {
					trial.each(c, i)
				}
				before := link.RoundTrips()
				if input := fmt.Sprintf(`{"id":"A%d","amount":1}`, i); trial.asks {
					body := fmt.Sprintf(`{"run":"r%d","id":"c%d","tool":"refund","input":%s}`, i/trial.turns, i, input)
					c.rig.send("/v1/calls", body, c.headers...).want(t, http.StatusOK, "admitted")
				} else {
					c.delivers(tt.Call("refund", input)).answer("Done.")
				}
				counts = append(counts, link.RoundTrips()-before)
			}
			if slices.Sort(counts); counts[len(counts)*2/3] != trial.want {
				t.Errorf("the requests made %v round trips", counts)
			}
		})
	}
}

// The gateway has just used the key when another process changes it.
func TestNoRequestRestsOnAKeyAsItWasLastSeen(t *testing.T) {
	eachStyle(t, func(t *testing.T, s style) {
		location := storetest.Postgres(t)
		r := newRig(t, func(c *gateway.Config) {
			c.Store = storetest.Open(t, location)
			c.Policies = map[string]gateway.Policy{"open": {}}
		})
		keys := storetest.Open(t, location).Keys()
		update := func(change func(*store.Key)) { ok(t, keys.Update(t.Context(), "shop", change)) }
		c := r.chat(s).delivers(tt.Call("get_order", orderA)).answer(`{"id":"A","customer":"c-17","total":40}`)

		update(func(key *store.Key) { key.Models = []string{"another"} })
		c.try().want(t, http.StatusForbidden, "may not use")
		update(func(key *store.Key) { key.Models, key.Policy = nil, "open" })
		c.delivers(tt.Call("refund", `{"id":"A","amount":5000}`)).answer("Refunded.")
		update(func(key *store.Key) { key.Policy = "" })
		c.hides(tt.Call("refund", `{"id":"A","amount":6000}`), "refused")

		sent := len(r.api.Requests())
		ok(t, keys.Revoke(t.Context(), "shop"))
		if s.stream {
			r.send(c.path(), "not JSON").want(t, http.StatusUnauthorized)
		}
		c.try().want(t, http.StatusUnauthorized)
		if len(r.api.Requests()) != sent {
			t.Error("a revoked key's request was sent")
		}
	})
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
