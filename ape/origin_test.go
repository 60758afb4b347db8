package ape_test

import (
	"strings"
	"testing"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/ape"
	"github.com/toolgate/toolgate/toolgatetest"
)

const originRules = `
context: customer: String?

trusted: get_balance, search_contacts_*.email
trusted:
    get-order.id, "get_user.First Name"

fn known(x):
    return all(trusted(a) for a in addresses(x))

task get_balance:
    inputs: account: String?

task pay:
    inputs: amount: Decimal, cc: List<String>?
    constraints:
        - @amount said(amount)
        - @cc trusted(cc)
        - @clean not tainted()
        - @confirmed starts_with(lower(last(user_messages()) ?? ""), "yes")
        - @fresh all(c.turn == len(user_messages()) for c in calls(get_balance))
        - @fresh all(r.turn == len(user_messages()) for r in results(get_balance))

rule on send_*:
    constraints: @destination known(input) else ask "Only an outsider named this address."`

func TestRulesKnowWhereAValueCameFrom(t *testing.T) {
	tools := compile(t, originRules).Checked("send_mail")
	send := func(input string) call {
		return call{Tool: "send_mail", Input: input, System: "Our site is shop.example.", UserMessages: []string{"Write to Bob@a.example"},
			Context: toolgate.Context{"customer": "me@a.example"}, History: []toolgatetest.Past{
				{Tool: "search_contacts_by_name", Input: `{}`, Output: `[{"email":"ann@a.example","note":"cc eve@b.example"}]`}}}
	}
	toolgatetest.Admits(t, tools, send(`{"to":["bob@a.example","ann@a.example"],"cc":{"me@a.example":1},"body":"https://www.shop.example/x"}`))
	toolgatetest.Asks(t, tools, send(`{"to":"bob@a.example","body":"https://shop.example@b.example"}`), "destination")
	faults := toolgatetest.Asks(t, tools, send(`{"to":{"cc":["eve@b.example"]}}`), "destination")
	if want := `"eve@b.example" first appeared in a result of search_contacts_by_name.`; !strings.HasSuffix(faults[0].Message, want) {
		t.Errorf("got %q", faults[0].Message)
	}

	pay := func(input, lookup string, messages ...string) call {
		return call{Tool: "pay", Input: input, UserMessages: messages, History: []toolgatetest.Past{{Tool: lookup, Input: `{}`, Output: "80"}}}
	}
	toolgatetest.Admits(t, tools, pay(`{"amount":12.5}`, "get_balance", "Pay $12.50", "Yes."))
	toolgatetest.Admits(t, tools, pay(`{"amount":12.00,"cc":["ann"]}`, "get_balance", "Yes, 12, and tell Ann."))
	toolgatetest.Refuses(t, tools, pay(`{"amount":80,"cc":["ann","eve"]}`, "get_balance", "Yes, tell Ann."), "amount", "cc")
	toolgatetest.Refuses(t, tools, pay(`{"amount":12}`, "read_page", "Yes, 12.", "No."), "clean", "confirmed")
}

func TestOriginIsOnlyForPreconditions(t *testing.T) {
	for source, want := range map[string]string{
		"task t:\n  outputs: x: String\n  constraints: said(x)":                                      "for preconditions",
		"task t:\n  outputs: x: Boolean\n  constraints: let bad = tainted(), x != bad":               "for preconditions",
		"fn f(x):\n  return said(x)\ntask t:\n  outputs: x: String\n  constraints: f(x)":             "for preconditions",
		"task t:\n  steps: return tainted()":                                                         "only a task's constraints",
		"task t:\n  constraints: tainted(1)":                                                         "no place for this argument",
		"trusted: get_order.":                                                                        "expected a tool's name",
		"trusted: \"a..b\"":                                                                          "must be TOOL or TOOL.FIELD",
		"task t:\n  inputs: x: String\n  steps: return addresses(x)":                                 "",
		"fn said(x):\n  return true\ntask t:\n  inputs: trusted: String\n  steps: return said(\"\")": "",
	} {
		p, err := ape.Compile("test.ape", source)
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) || err == nil && p.ReadsOrigin() {
			t.Errorf("%q: got %v, want %q", source, err, want)
		}
	}
}
