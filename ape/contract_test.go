package ape_test

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/ape"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/toolgatetest"
)

type (
	call = toolgatetest.Case
	past = []toolgatetest.Past
)

func echo(name, schema string) toolgate.Tool {
	tool := toolgate.Tool{Name: name, Handler: func(_ context.Context, c *toolgate.Call) (toolgate.Output, error) {
		return toolgate.Output{Text: string(c.Input)}, nil
	}}
	if schema != "" {
		tool.Schema = json.RawMessage(schema)
	}
	return tool
}

// session returns a function that passes calls through one session of a gate.
func session(t *testing.T, tools ...toolgate.Tool) func(name, input string) string {
	gate, err := toolgate.NewGate(tools...)
	if err != nil {
		t.Fatal(err)
	}
	s, err := gate.Open(t.Context(), nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { s.Close(context.Background()) })
	return func(name, input string) string {
		result, err := s.Call(t.Context(), llm.ToolUse{Name: name, Input: json.RawMessage(input)})
		if err != nil {
			t.Fatal(err)
		}
		return result.Text()
	}
}

func TestBindSuppliesWhatAToolLacks(t *testing.T) {
	p := compile(t, `
entity Line: sku: String = "none", count: Integer = 1
task order:
    description: "Place an order."
    inputs: lines: List<Line> "What to send", gift: Boolean = false
    constraints: len(lines) < 3, not gift else "No gifts today.", note "Confirm first."`)
	const rules = "\n\nRules, checked before each call:\n- len(lines) < 3\n- No gifts today.\n\nNotes:\n- Confirm first."
	tools, err := p.Bind(echo("order", ""), echo("other", `{"type":"object"}`))
	if err != nil {
		t.Fatal(err)
	}
	if got := tools[0].Description; got != "Place an order."+rules {
		t.Errorf("description: %q", got)
	}
	run := session(t, tools...)
	if got := run("order", `{"lines":[{ },{"sku":"a" }]}`); got != `{"lines":[{"sku":"none","count":1},{"sku":"a","count":1}],"gift":false}` {
		t.Errorf("the handler got %s", got)
	}
	toolgatetest.Refuses(t, tools, call{Tool: "order", Input: `{"lines":[],"extra":1}`}, "schema")
	toolgatetest.Refuses(t, tools, call{Tool: "order", Input: `{"lines":[],"gift":true}`}, "precondition")

	own := echo("order", `{"type":"object"}`)
	own.Description = "Mine."
	tools, _ = p.Bind(own)
	if got := tools[0].Description; got != "Mine.\n\nInputs:\n- lines: What to send"+rules || len(own.Checks) > 0 {
		t.Errorf("description: %q", got)
	}
	toolgatetest.Admits(t, tools, call{Tool: "order", Input: `{"lines":[{"colour":"red"}],"extra":1}`})
	toolgatetest.Refuses(t, tools, call{Tool: "order", Input: `{"lines":[],"Gift":true}`}, "schema")
}

func TestRulesInTheSchemaKeepTheirLabels(t *testing.T) {
	const rules = `
    inputs: amount: Decimal, fee: Decimal
    constraints: @positive amount > 0 else "Not {amount}.", @covered fee < amount`
	p := compile(t, "task pay:"+rules+"\ntask net:"+rules+"\n    steps: return amount - fee")
	tools, err := p.Bind(append(p.Tools(), echo("pay", ""))...)
	if err != nil {
		t.Fatal(err)
	}
	run := session(t, tools...)
	for _, tool := range tools {
		if !strings.Contains(string(tool.Schema), `"exclusiveMinimum":0`) {
			t.Errorf("the schema of %s is %s", tool.Name, tool.Schema)
		}
		if got := run(tool.Name, `{"amount":-1,"fee":1}`); !strings.Contains(got, "Not -1.") {
			t.Errorf("%s: the model is told %q", tool.Name, got)
		}
		toolgatetest.Refuses(t, tools, call{Tool: tool.Name, Input: `{"amount":-1,"fee":1}`}, "positive", "covered")
		toolgatetest.Refuses(t, tools, call{Tool: tool.Name, Input: `{"amount":-1,"fee":1,"tip":1}`}, "schema")
	}

	negative := call{Tool: "pay", Input: `{"amount":-1,"fee":-2}`}
	logged, _ := p.Attach(echo("pay", strings.ReplaceAll(string(tools[1].Schema), ":", ": ")))
	toolgatetest.Refuses(t, logged, negative, "positive")
	foreign, _ := p.Attach(echo("pay", `{"type":"object","properties":{"fee":{"minimum":0}}}`))
	toolgatetest.Refuses(t, foreign, negative, "schema")
}

func TestBindComparesSchemas(t *testing.T) {
	p := compile(t, "enum Kind: a\nentity Item: n: Integer, kind: Kind\ntask pay:\n inputs: items: List<Item>")
	const list = `{"properties":{"items":{"type":"array","items":{"$ref":"#/$defs/i"}}},"$defs":{"i":%s}}`
	for item, want := range map[string]string{
		`{"properties":{"n":{"type":"number"},"kind":{"type":["string","null"]},"more":{}}}`: "",
		`{"anyOf":[{"type":"null"},{"type":"object","properties":{"n":{},"kind":{}}}]}`:      "",
		`{"type":"object"}`:    "",
		`{"$ref":"#/$defs/i"}`: "",
		`{"type":"string"}`:    "input.items[] is Item in the contract and [string] in the schema",
		`{"properties":{"n":{"type":"string"},"kind":{}}}`: "test.ape:3:6: the contract pay disagrees with its tool: input.items[].n is Integer",
		`{"properties":{"n":{},"kinds":{}}}`:               "the schema has no input.items[].kind; did you mean kinds?",
		`{"properties":{"n":{},"kind":{"enum":["b",{}]}}}`: "allows none of its values",
	} {
		if _, err := p.Bind(echo("pay", fmt.Sprintf(list, item))); want != "" {
			wantError(t, err, want)
		} else if err != nil {
			t.Errorf("%s: %v", item, err)
		}
	}
	_, err := p.Bind(echo("pays", ""))
	wantError(t, err, "the contract pay matches no tool; did you mean pays?")
	_, err = p.Tool("pay")
	wantError(t, err, "pay has no steps")
	if tools, unmatched := p.Attach(toolgate.Tool{Name: "x"}); len(tools[0].Checks) != 0 || len(unmatched) != 1 {
		t.Errorf("Attach: %v, %v", tools, unmatched)
	}
	tools, _ := p.Attach(toolgate.Tool{Name: "pay"})
	toolgatetest.Refuses(t, tools, call{Tool: "pay", Input: `{"items":[{"n":"1","kind":"a"}]}`}, "schema")
}

func TestContext(t *testing.T) {
	p, err := ape.Options{Timezone: time.FixedZone("", -5*3600)}.Compile("f.ape", `
context: now: DateTime, limit: Decimal, tags: List<String> = [], boss: String?, unread: Integer
task pay:
    inputs: amount: Decimal
    constraints:
        - @limit amount <= context.limit or context.boss != null and len(context.boss) > 0
        - @day date(context.now) == "2024-05-15" and is_empty(context.tags)`)
	if err != nil {
		t.Fatal(err)
	}
	tools, night := p.Checked(), time.Date(2024, 5, 16, 2, 0, 0, 0, time.UTC)
	pay := func(now time.Time, values toolgate.Context) call {
		return call{Tool: "pay", Input: `{"amount":70.01}`, Now: now, Context: values}
	}
	toolgatetest.Admits(t, tools, pay(night, toolgate.Context{"limit": json.Number("70.01")}))
	toolgatetest.Admits(t, tools, pay(time.Time{}, toolgate.Context{"limit": 1, "boss": "b", "now": "2024-05-15T23:00:00"}))
	toolgatetest.Refuses(t, tools, pay(night, toolgate.Context{"limit": 99, "now": night.AddDate(0, 0, 1)}), "day")
	toolgatetest.Refuses(t, tools, pay(time.Time{}, toolgate.Context{"limit": 99}), "context")
	toolgatetest.Admits(t, tools, pay(night, toolgate.Context{"limit": "99.00"}))
	toolgatetest.Refuses(t, tools, pay(night, toolgate.Context{"limit": "lots"}), "context")
	faults := toolgatetest.Refuses(t, tools, pay(night, toolgate.Context{"limit": 42}), "limit")
	if text := fmt.Sprint(faults); strings.Contains(text, "42") || !strings.Contains(text, "amount = 70.01") {
		t.Errorf("the message should quote the input and not the context: %s", text)
	}
	if got := p.MissingContext(nil); !slices.Equal(got, []string{"limit", "now"}) {
		t.Errorf("missing: %v", got)
	}

	for text, want := range map[string]string{
		"limit=0.10": `"0.10" json.Number`, "boss=17": `"17" string`, `tags=["a"]`: `["a"] []interface {}`, "other=1": `"1" string`,
		"limit=ten": "context.limit: expected Decimal", "now=today": "context.now: expected a date and time", "tags=[1]": "context.tags, at /0",
	} {
		key, text, _ := strings.Cut(text, "=")
		v, err := p.ParseContext(key, text)
		if got := fmt.Sprintf("%q %T %v", v, v, err); !strings.Contains(got, want) {
			t.Errorf("%s=%s: got %s, want %s", key, text, got, want)
		}
	}
}

func TestOutputs(t *testing.T) {
	tools := compile(t, `
entity Account:
    balance: Decimal, opened: DateTime?
    constraints: @solvent balance >= 0
task account:
    outputs: a: Account
task name:
    outputs: text: String
    constraints: @short len(text) < 5
task add:
    inputs: n: Integer
    outputs: total: Integer, unit: String
    constraints:
        - let earlier = sum(c.input.n for c in calls(add))
        - @adds total == earlier + n`).Checked()
	toolgatetest.Admits(t, tools, call{Tool: "account", Output: `{"balance":1,"opened":"2024-05-15T15:00:00","more":[]}`})
	for output, rule := range map[string]string{`secret`: "result", `{"balance":"secret"}`: "result", `{"balance":-777}`: "solvent"} {
		text := fmt.Sprint(toolgatetest.Refuses(t, tools, call{Tool: "account", Output: output}, rule))
		if strings.Contains(text, "secret") || strings.Contains(text, "777") {
			t.Errorf("a withheld result shows in %s", text)
		}
	}
	toolgatetest.Admits(t, tools, call{Tool: "name", Output: `1234`})
	toolgatetest.Refuses(t, tools, call{Tool: "name", Output: `"abc"`}, "short")
	before := past{{Tool: "add", Input: `{"n":2}`}}
	toolgatetest.Admits(t, tools, call{Tool: "add", Input: `{"n":2}`, History: before, Output: `{"total":4,"unit":"m"}`})
	toolgatetest.Refuses(t, tools, call{Tool: "add", Input: `{"n":2}`, History: before, Output: `{"total":6,"unit":"m"}`}, "adds")
}

func TestHistory(t *testing.T) {
	p, err := ape.Options{Limits: ape.Limits{History: 3}}.Compile("f.ape", `
task get:
    inputs: id: String
    outputs: n: Integer
task put:
    inputs: id: String, by: String?
    outputs: n: Integer
    constraints:
        - @seen let r = last(results(get, put)) else "Get it first."
        - @once all(c.input.id != id for c in calls(put))
        - @order r.output > 0 else "{r.tool} {r.seq} {r.input.by} {r.output}"`)
	if err != nil {
		t.Fatal(err)
	}
	tools, got := p.Checked(), toolgatetest.Past{Tool: "get", Input: `{"id":"a"}`, Output: "1"}
	put := func(history ...toolgatetest.Past) call {
		return call{Tool: "put", Input: `{"id":"a"}`, History: history}
	}
	toolgatetest.Admits(t, tools, put(got))
	toolgatetest.Refuses(t, tools, put(toolgatetest.Past{Tool: "get", Input: got.Input, Output: "not a number"}), "seen")
	toolgatetest.Refuses(t, tools, put(got, toolgatetest.Past{Tool: "put", Input: `{"id":"a"}`, NoResult: true}), "once")
	// An earlier call that cannot be read may have been the same one.
	toolgatetest.Refuses(t, tools, put(got, toolgatetest.Past{Tool: "put", Input: `{"id":1}`, NoResult: true}), "once")
	toolgatetest.Refuses(t, tools, put(got, got, got, got), "limit")
	faults := toolgatetest.Refuses(t, tools, put(got, toolgatetest.Past{Tool: "put", Input: `{"id":"b","by":"me"}`, Output: "0"}), "order")
	if len(faults) != 1 || faults[0].Message != "put 2 me 0" {
		t.Errorf("got %v", faults)
	}
}

func TestEqualCallsInFlightKeepTheirOwnResults(t *testing.T) {
	checker, err := toolgate.NewChecker(compile(t, `
task get:
    outputs: n: Integer
task put:
    constraints:
        - let seen = [r.seq * 100 + r.output for r in results(get)]
        - len(seen) == 0 else "{seen}"`).Checked()...)
	if err != nil {
		t.Fatal(err)
	}
	var history toolgate.History
	input := json.RawMessage("{}")
	first, second := history.Admit("get", input), history.Admit("get", input)
	for i, output := range []string{"7", "8"} {
		if faults := checker.CheckResult(toolgate.Call{Tool: "get", Input: input}, toolgate.Output{Text: output}, &history); faults != nil {
			t.Fatal(faults)
		}
		history.Succeed([]*journal.Entry{first, second}[i], output)
	}
	if faults := checker.Check(toolgate.Call{Tool: "put", Input: input}, &history).Faults; len(faults) != 1 || strings.ReplaceAll(faults[0].Message, " ", "") != "[107,208]" {
		t.Errorf("got %v", faults)
	}
}

func TestTasksAsTools(t *testing.T) {
	run := session(t, compile(t, `
task hello:
    inputs: name: String = "you"
    steps: return "Hello, " + name
task inner:
    inputs: n: Integer
    constraints: len(results(hello)) >= n else "Say hello first."
    steps: return 10 // n
task outer:
    inputs: n: Integer
    steps: return inner(n)
task half:
    inputs: n: Integer
    steps: return 1 / n`).Tools()...)
	for _, step := range [][3]string{
		{"outer", `{"n":1}`, "inner: Say hello first."}, {"hello", `{}`, "Hello, you"}, {"outer", `{"n":1}`, "10"},
		{"outer", `{"n":2}`, "Say hello first."}, {"half", `{"n":0}`, "half: execution failed: division by zero"},
	} {
		if got := run(step[0], step[1]); !strings.HasSuffix(got, step[2]) {
			t.Errorf("%s %s: got %q, want %q", step[0], step[1], got, step[2])
		}
	}
}
