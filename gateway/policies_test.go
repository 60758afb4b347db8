package gateway_test

import (
	"net/http"
	"testing"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/gateway"
	"github.com/toolgate/toolgate/spend"
	"github.com/toolgate/toolgate/store"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

// withKey returns the rig as a new key sees it.
func (r *rig) withKey(key store.Key) *rig {
	other := *r
	other.key = r.newKey(key)
	return &other
}

func TestEachKeyIsUnderItsOwnPolicy(t *testing.T) {
	pay := contractsOf(t, payRules)
	r := newRig(t, func(c *gateway.Config) {
		c.Policies = map[string]gateway.Policy{"north": {Contracts: pay}, "south": {Contracts: pay}, "trial": {Contracts: pay, Observe: true}}
	})
	const invoice = `{"invoice":"I-1","amount":5}`
	north, south := r.withKey(store.Key{Name: "n", Policy: "north"}), r.withKey(store.Key{Name: "s", Policy: "south"})
	trial := program{r.withKey(store.Key{Name: "t", Policy: "trial"}), "r"}
	trial.complete("1", "pay", invoice, `"paid"`)
	trial.complete("2", "pay", invoice, `"paid"`)
	program{north, "r"}.complete("1", "pay", invoice, `"paid"`)
	program{south, "r"}.complete("1", "pay", invoice, `"paid"`)
	program{r.withKey(store.Key{Name: "n2", Policy: "north"}), "r"}.ask("1", "pay", invoice).want(t, 200, isRefused, "Already paid.")

	// Only the config's own rules demand a look-up.
	r.api.Add(tt.Call("refund", refund30), tt.Call("refund", refund30), tt.Text("I cannot."))
	north.chat(plainClaude).next().want(t, 200, "tool_use")
	r.chat(plainClaude).next().want(t, 200, "I cannot.")

	delete(r.config.Policies, "north")
	ok(t, r.gate.Reload(r.config))
	for _, path := range []string{"/v1/messages", "/v1/messages/count_tokens", "/v1/chat/completions", "/v1/responses", "/v1/calls", "/v1/calls/results"} {
		north.send(path, "{}").want(t, http.StatusForbidden, `policy \"north\"`)
	}
}

func TestEachCustomerHasACap(t *testing.T) {
	r := newRig(t, func(c *gateway.Config) {
		c.Budgets = []spend.Budget{{Per: "customer", Day: spend.Dollar}}
		c.Policy = gateway.Policy{Tools: []gateway.Tool{{Name: "search", Options: []toolgate.Option{toolgate.Price(spend.Dollar)}}}}
	}).withKey(store.Key{Name: "desk", HeaderContext: []string{"customer"}})
	program{r, "a"}.ask("1", "search", `{}`, `"context":{"customer":"c-1"}`).want(t, 200, isAdmitted)
	program{r, "b"}.ask("1", "search", `{}`, `"context":{"customer":"c-1"}`).want(t, 200, isRefused, "per:customer=c-1")
	program{r, "c"}.ask("1", "search", `{}`).want(t, 200, isRefused, "the context has none")

	r.api.Add(tt.Text("Hello."))
	c := r.chat(plainClaude)
	r.send(c.path(), c.body(), gateway.ContextHeader, "customer=c-1").want(t, http.StatusPaymentRequired, "per:customer=c-1")
	r.send(c.path(), c.body(), gateway.ContextHeader, "customer=c-2").want(t, 200)
	r.send(c.path(), c.body()).want(t, http.StatusForbidden, "the context has none")
}

func TestMetricsHaveTheKeyAndWhatIsLeft(t *testing.T) {
	r := newRig(t, func(c *gateway.Config) {
		c.Budgets = []spend.Budget{{Day: 50 * spend.Dollar}, {Day: 20 * spend.Dollar, Run: 5 * spend.Dollar}, {Per: "customer", Day: 9 * spend.Dollar}}
		c.Policy.Tools = []gateway.Tool{{Name: "search", Options: []toolgate.Option{toolgate.Price(2 * spend.Dollar)}}}
	})
	program{r, "r"}.ask("1", "search", `{}`).want(t, 200, isAdmitted)
	r.send("/metrics", "").want(t, 200, `toolgate_tool_calls_total{key="shop",verdict="admitted"} 1`,
		`toolgate_budget_remaining_usd{budget="default",key="",period="day"} 18`,
		`toolgate_budget_remaining_usd{budget="key:shop",key="shop",period="total"} 98`, "!c-17", "!run:")
	ok(t, r.store.Keys().Update(t.Context(), "shop", func(key *store.Key) { key.Budget.Total = 3 * spend.Dollar }))
	r.send("/metrics", "").want(t, 200, `toolgate_budget_cap_usd{budget="key:shop",key="shop",period="total"} 3`,
		`toolgate_budget_remaining_usd{budget="key:shop",key="shop",period="total"} 1`)
}
