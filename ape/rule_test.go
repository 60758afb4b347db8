package ape_test

import (
	"strings"
	"testing"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/toolgatetest"
)

const sharedRules = `
context: domain: String

task send_mail:
    inputs: to: String
    constraints: @short len(to) < 20

rule on send_*, post-*:
    inputs: to: String?
    constraints:
        - @inside to == null or ends_with(to, context.domain) else ask "{to} is outside."
        - @plain "html" not in input
        - @no-posts tool != "post_note" else "{tool} is closed."

rule on * except (get_*,
        send_*, "post_*"):
    constraints: @allowed false else "{tool} is not allowed here."`

func TestRulesApplyToEveryToolThatMatches(t *testing.T) {
	p := compile(t, sharedRules)
	tools := p.Checked("mcp__chat__Post-Note", "send_sms", "get_order", "mcp__fs__Delete")
	at := func(tool, input string) call {
		return call{Tool: tool, Input: input, Context: toolgate.Context{"domain": "@a.example"}}
	}
	toolgatetest.Admits(t, tools, at("send_mail", `{"to":"x@a.example"}`))
	toolgatetest.Admits(t, tools, at("send_sms", `{}`))
	toolgatetest.Admits(t, tools, at("get_order", `{"html":1e99}`))
	toolgatetest.Asks(t, tools, at("send_mail", `{"to":"x@b.example"}`), "inside")
	toolgatetest.Refuses(t, tools, at("send_mail", `{"to":"a-long-name@b.example","html":1}`), "short", "plain")
	toolgatetest.Refuses(t, tools, at("send_sms", `{"To":"x@b.example"}`), "schema")
	toolgatetest.Refuses(t, tools, at("send_sms", `{"n":[1e99]}`), "schema")
	toolgatetest.Refuses(t, tools, at("mcp__chat__Post-Note", `{}`), "no-posts")
	if got := toolgatetest.Refuses(t, tools, at("mcp__fs__Delete", `{}`), "allowed"); got[0].Message != "Delete is not allowed here." {
		t.Errorf("got %v", got)
	}
	if missing := p.MissingContext(nil); len(missing) != 1 {
		t.Errorf("the missing context is %q", missing)
	}
}

func TestBindReportsRulesThatDoNotFitTheTools(t *testing.T) {
	tools := []toolgate.Tool{
		echo("send_mail", `{"type":"object","properties":{"to":{"type":"string"}}}`),
		echo("send_sms", `{"type":"object","properties":{"number":{"type":"string"}}}`),
	}
	for header, want := range map[string]string{
		"send_*:\n  inputs: to: String?":  "",
		"send_*:\n  inputs: to: String":   "the rule disagrees with the tool send_sms: the schema has no input.to",
		"send_*:\n  inputs: to: Integer?": "the rule disagrees with the tool send_mail: input.to is Integer",
		"send_*:\n  inputs: too: String?": "the schema has no input.too",
		"send_*, post_*:":                 "test.ape:1:17: the pattern post_* matches no tool",
		"* except send_mial:":             "the pattern send_mial matches no tool; did you mean send_mail?",
	} {
		_, err := compile(t, "rule on "+header+"\n  constraints: true").Bind(tools...)
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", header, err, want)
		}
	}
}

func TestRulesCoverTheProgramsOwnToolsOnce(t *testing.T) {
	p := compile(t, "task one:\n  steps: return 1\nrule on *:\n  constraints: @closed false else \"{tool} is closed.\"")
	bound, err := p.Bind(p.Tools()...)
	if err != nil {
		t.Fatal(err)
	}
	for _, tools := range [][]toolgate.Tool{p.Tools(), bound} {
		faults := toolgatetest.Refuses(t, tools, call{Tool: "one", Input: `{}`}, "closed")
		if len(faults) != 1 || strings.Count(tools[0].Description, "one is closed.") != 1 {
			t.Errorf("faults %v, description %q", faults, tools[0].Description)
		}
	}
}
