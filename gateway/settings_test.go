package gateway_test

import (
	"strings"
	"testing"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/gateway"
	"github.com/toolgate/toolgate/spend"
	"github.com/toolgate/toolgate/store"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

func withTool(tool gateway.Tool) func(*gateway.Config) {
	return func(c *gateway.Config) { c.Policy = gateway.Policy{Tools: []gateway.Tool{tool}} }
}

func TestAnOperatorsSchemaAppliesBesideTheClients(t *testing.T) {
	r := newRig(t, withTool(gateway.Tool{Name: "refund", Schema: []byte(`{"type":"object","properties":{"amount":{"maximum":25}}}`)}))
	for _, input := range []string{refund30, `{"id":"A","amount":0}`} {
		r.api.Add(tt.Call("refund", input), done)
		r.chat(plainClaude).next().want(t, 200, "Done.")
		contains(t, r.last().Results()[0].Text, "/amount")
	}
}

func TestAClientsCallIsChargedItsPriceUnderTheCap(t *testing.T) {
	r := newRig(t, withTool(gateway.Tool{Name: "get_order", Options: []toolgate.Option{toolgate.ReadOnly(), toolgate.Price(60 * spend.Cent)}}))
	r.key = r.newKey(store.Key{Name: "small", Budget: spend.Budget{Total: spend.Dollar}})
	c := r.chat(plainClaude).lookUp()
	r.api.Add(tt.Call("get_order", `{"id":"B"}`))
	c.try().want(t, 402, "budget_exceeded", "!tool_use")
	var charged spend.USD
	for _, row := range r.rows() {
		if row.Tool != "" {
			charged += row.Cost.Exact + row.Held
		}
	}
	if charged != 60*spend.Cent {
		t.Errorf("the calls were charged $%s", charged)
	}
}

func TestASettingForRunningAToolIsAnError(t *testing.T) {
	r := newRig(t)
	r.config.Policy.Tools = []gateway.Tool{{Name: "refund", Options: []toolgate.Option{toolgate.Timeout(time.Second)}}}
	if err := r.gate.Reload(r.config); err == nil || !strings.Contains(err.Error(), "timeout") {
		t.Errorf("the error is %v", err)
	}
}

// renaming has the chat's client declare its tools under other names.
func (c *chat) renaming(lookup, refund string) *chat {
	c.fields["tools"] = `[{"name":"` + lookup + `","input_schema":` + shopTools[0][1] + `},{"name":"` + refund + `","input_schema":` + shopTools[1][1] + `}]`
	return c
}

func TestContractsAndSettingsBindUnderAnySpelling(t *testing.T) {
	for _, names := range [][2]string{{"mcp__shop__get_order", "mcp__shop__refund"}, {"Get-Order", "REFUND"}, {"mcp__my__shop__get-order", "mcp__my-shop__Refund"}} {
		r := newRig(t, refundsNeedApproval)
		c := r.chat(plainClaude).renaming(names[0], names[1])
		r.api.Add(tt.Call(names[1], refund30), tt.Call(names[0], orderA), tt.Call(names[1], refund30))
		c.next()
		contains(t, r.last().Results()[0].Text, "Call get_order first.")
		c.answer(ownOrder).try().isPending(t)
	}
}

func TestANameThatMerelyEndsAlikeIsAnotherTool(t *testing.T) {
	r := newRig(t, refundsNeedApproval)
	r.api.Add(tt.Call("quote_refund", refund30))
	r.chat(plainClaude).renaming("get_order", "quote_refund").next().want(t, 200, "quote_refund")
}

func TestAGatewayIsNotItsOwnUpstream(t *testing.T) {
	r := newRig(t)
	direct, listed := r.config, r.config
	direct.APIKey, direct.BaseURL = r.key, r.url
	listed.Upstreams = []gateway.Upstream{{APIKey: r.key, BaseURL: "http://balancer.invalid"}}
	for _, config := range []gateway.Config{direct, listed} {
		if _, err := gateway.New(config); err == nil || !strings.Contains(err.Error(), "call itself") {
			t.Errorf("the error is %v", err)
		}
	}
}
