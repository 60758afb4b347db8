package gateway_test

import (
	"strings"
	"testing"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/ape"
	"github.com/toolgate/toolgate/gateway"
)

func TestARequestCannotHaveTheAPIRunAToolThatARuleCovers(t *testing.T) {
	allowList, err := ape.Compile("list.ape", "rule on * except get_*, web_search:\n    constraints: false\n")
	ok(t, err)
	policies := map[string]gateway.Policy{
		"none":      {},
		"observed":  {Contracts: allowList, Observe: true},
		"list":      {Contracts: allowList},
		"contracts": shopPolicy(t),
		"approval":  {Tools: []gateway.Tool{{Name: "web_*", Options: []toolgate.Option{toolgate.NeedsApproval()}}}},
	}
	const (
		search  = `{"type":"web_search_20250305","name":"web_search"}`
		fetch   = `{"type":"web_fetch_20250910","name":"web_fetch"}`
		toolset = `{"type":"mcp_toolset","mcp_server_name":"shop"`
		only    = toolset + `,"default_config":{"enabled":false},"configs":`
	)
	r := newRig(t)
	for _, c := range []struct {
		policy, tool string
		refused      bool
	}{
		{"none", toolset + "}", false},
		{"observed", fetch, false},
		{"list", search, false},
		{"list", fetch, true},
		{"list", `{"type":"bash_20250124","name":"bash"}`, false},
		{"list", `{"type":"tool_search_tool_bm25_20251119","name":"tool_search_tool_bm25"}`, false},
		{"approval", search, true},
		{"contracts", search, false},
		{"contracts", toolset + "}", true},
		{"contracts", only + `{"refund":{"enabled":true}}}`, true},
		{"contracts", only + `{"refund":{"enabled":false},"opening_hours":{"enabled":true}}}`, false},
	} {
		t.Log(c.policy, c.tool)
		r.setPolicy(policies[c.policy])
		chat := r.chat(plainClaude)
		chat.fields["tools"] = "[" + c.tool + "]"
		if strings.HasPrefix(c.tool, toolset) {
			chat.fields["mcp_servers"] = `[{"type":"url","name":"shop","url":"https://shop.example/mcp"}]`
		}
		if c.refused {
			chat.try().want(t, 400, "tool_not_checkable")
			continue
		}
		r.api.Add(done)
		chat.try().want(t, 200)
	}
}
