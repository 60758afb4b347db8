package gateway_test

import (
	"net/http"
	"testing"

	"github.com/toolgate/toolgate/ape"
	"github.com/toolgate/toolgate/gateway"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

func TestRulesForManyToolsNeedNoContract(t *testing.T) {
	program, err := ape.Compile("rules.ape", `
rule on * except get_*, refund:
    constraints: @allowed false else "{tool} is not allowed here."

rule on ref*, pots_*:
    inputs: amount: Decimal
    constraints: @large amount <= 100 else ask "{amount - 100} too much."`)
	ok(t, err)
	const tools = `[{"name":"mcp__shop__Get-Order","input_schema":{"type":"object"}},
		{"name":"mcp__shop__Refund","input_schema":{"type":"object"}},{"name":"mcp__fs__delete","input_schema":{"type":"object"}}]`
	r := newRig(t, func(c *gateway.Config) { c.Policy, c.ApprovalWait = gateway.Policy{Contracts: program}, -1 })
	ask := func(prompt string) response {
		return r.send("/v1/messages", `{"model":"claude-sonnet-4-6","max_tokens":100,"tools":`+tools+`,"messages":[{"role":"user","content":"`+prompt+`"}]}`)
	}

	r.api.Add(tt.Call("mcp__fs__delete", `{}`), tt.Call("mcp__shop__Get-Order", `{}`))
	ask("Tidy up.").want(t, http.StatusOK, "Get-Order", "!delete")
	r.api.Add(tt.Call("mcp__shop__Refund", `{"amount":100}`))
	ask("Refund a little.").want(t, http.StatusOK, "mcp__shop__Refund")
	r.api.Add(tt.Call("mcp__shop__Refund", `{"amount":130}`))
	ask("Refund a lot.").want(t, http.StatusConflict, "approval_pending", "rule large: 30 too much")
	r.send("/metrics", "").want(t, http.StatusOK, `"pots_*"} 3`, `!"ref*"`)
}
