package gateway_test

import (
	"testing"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/gateway"
	"github.com/toolgate/toolgate/internal/testkit/storetest"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/spend"
	"github.com/toolgate/toolgate/store"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

const toolPrice = 60 * spend.Cent

// newPricedRig has a cap with room for one call of either tool.
func newPricedRig(t *testing.T, location string) *rig {
	return newRig(t, func(c *gateway.Config) {
		c.Store, c.Budgets = storetest.Open(t, location), []spend.Budget{{Total: spend.Dollar}}
		c.Policy = gateway.Policy{Tools: []gateway.Tool{
			{Name: "refund", Options: []toolgate.Option{toolgate.Price(toolPrice)}},
			{Name: "get_order", Options: []toolgate.Option{toolgate.ReadOnly(), toolgate.Price(toolPrice)}},
		}}
	})
}

// wantCharged checks what tools have cost, and that the runs, the totals and the cap all agree with the ledger.
func (r *rig) wantCharged(want spend.USD) {
	r.t.Helper()
	var forTools, inLedger, inRuns spend.USD
	for _, row := range r.rows() {
		inLedger += row.Cost.Exact + row.Held
		if row.Tool != "" {
			forTools += row.Cost.Exact + row.Held
		}
	}
	runs, err := r.store.Journal().List(r.t.Context(), journal.Filter{})
	ok(r.t, err)
	for _, run := range runs {
		inRuns += run.Cost.Exact
	}
	totals, err := r.store.Ledger().Totals(r.t.Context(), spend.Filter{})
	ok(r.t, err)
	balances, err := r.store.Ledger().Balances(r.t.Context(), spend.DefaultBudget)
	ok(r.t, err)
	if inTotals, inCap := totals[0].Cost.Exact, balances[0].Total.Spent; forTools != want || inRuns != inLedger || inTotals != inLedger || inCap != inLedger {
		r.t.Errorf("tools cost %s, want %s; the ledger has %s, the runs %s, the totals %s and the cap %s", forTools, want, inLedger, inRuns, inTotals, inCap)
	}
}

func TestAPriceIsGivenBackIfTheCallHadNoEffect(t *testing.T) {
	storetest.Each(t, func(t *testing.T, location string) {
		r := newPricedRig(t, location)
		c := r.chat(plainClaude).delivers(tt.Call("get_order", orderA))
		r.wantCharged(toolPrice)
		c.answer("Error: the shop is closed").delivers(tt.Call("refund", refund30))
		r.wantCharged(toolPrice)

		r.config.Store = storetest.Open(t, location)
		c.rig = r.another()
		c.answer("Not run: the manager said no.")
		r.api.Add(done, done)
		c.try().want(t, 200, "Done.")
		c.next()
		r.wantCharged(0)

		r.api.Add(tt.Call("refund", refund30), done)
		c.say("Try again.").next()
		c.answer("Error: the bank did not answer").next()
		r.wantCharged(toolPrice)
	})
}

func TestAnApprovedRepeatIsChargedOnce(t *testing.T) {
	r := newRig(t, withTool(gateway.Tool{Name: "refund", Options: []toolgate.Option{toolgate.Price(toolPrice)}}),
		func(c *gateway.Config) { c.Budgets = []spend.Budget{{Total: 2 * spend.Dollar}} })
	c := r.chat(plainClaude)
	r.api.Add(tt.Call("refund", refund30))
	c.try().want(t, 200, "refund")
	c.try().isPending(t)
	r.decidePending(true)
	c.try().want(t, 200, "refund")
	r.wantCharged(toolPrice)
}

func TestTheCallsAPIGivesAPriceBack(t *testing.T) {
	p := program{newPricedRig(t, storetest.SQLite(t)).withKey(store.Key{Name: "desk"}), "r"}
	p.ask("1", "refund", refund30).want(t, 200, isAdmitted)
	p.report("1", "not_run", `""`).want(t, 200)
	p.report("1", "not_run", `""`).want(t, 200)
	p.ask("2", "get_order", orderA).want(t, 200, isAdmitted)
	p.report("2", "failed", `""`).want(t, 200)
	p.wantCharged(0)
	p.complete("3", "refund", refund30, `"Refunded."`)
	p.report("3", "not_run", `""`).want(t, 200)
	p.wantCharged(toolPrice)
}

func TestACallWhosePriceWasGivenBackIsNotAdmittedAgainForNothing(t *testing.T) {
	p := program{newPricedRig(t, storetest.SQLite(t)).withKey(store.Key{Name: "desk"}), "r"}
	p.ask("1", "get_order", orderA).want(t, 200, isAdmitted)
	p.report("1", "failed", `""`).want(t, 200)
	p.ask("1", "get_order", orderA).want(t, 200, `"verdict":"refused"`, `"finished"`, "new id")
	p.complete("2", "get_order", orderA, `"An order."`)
	p.wantCharged(toolPrice)
}

// Another instance's clock has opened the next day, so this one must spend in that day too.
func TestAPriceCountsInTheLatestDay(t *testing.T) {
	for _, firstTool := range []string{"free", "dear"} { // after a refusal, each price is held before it is charged
		t.Run(firstTool, func(t *testing.T) {
			storetest.Each(t, func(t *testing.T, location string) {
				const room = 3
				budget := spend.Budget{Name: "team", Day: room * toolPrice}
				r := newRig(t, func(c *gateway.Config) {
					c.Store, c.Budgets = storetest.Open(t, location), []spend.Budget{budget}
					c.Policy = gateway.Policy{Tools: []gateway.Tool{
						{Name: "refund", Options: []toolgate.Option{toolgate.Price(toolPrice)}},
						{Name: "dear", Options: []toolgate.Option{toolgate.Price(10 * toolPrice)}}}}
				})
				tomorrow := spend.Row{ID: "ahead", State: spend.Held, Tool: "look", Time: time.Now().UTC().Add(24 * time.Hour).Truncate(time.Second), Budgets: []string{budget.Name}}
				ok(t, storetest.Open(t, location).Ledger().Hold(t.Context(), spend.Claim{Row: tomorrow, Budgets: []spend.Budget{budget}}))
				program{r, "first"}.ask("1", firstTool, refund30).want(t, 200)
				admitted := 0
				for range 2 * room {
					admitted += askAtOnce(t, []*rig{r}, 1)
				}
				if admitted != room {
					t.Errorf("%d calls were admitted", admitted)
				}
			})
		})
	}
}
