package ape_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/toolgatetest"
)

const refundsInDecimals = `
entity Order: total: Decimal
task get_order:
    outputs: order: Order
task refund:
    inputs: amount: Decimal
    outputs: left: Decimal
    constraints:
        - let o = last(r.output for r in results(get_order)) else "Look it up."
        - @total amount + sum(c.input.amount for c in calls(refund)) <= o.total else "At most {o.total}."`

func answering(name, schema, result string) toolgate.Tool {
	tool := echo(name, schema)
	tool.Handler = func(context.Context, *toolgate.Call) (toolgate.Output, error) {
		return toolgate.Output{Text: result}, nil
	}
	return tool
}

func TestDecimalsWrittenAsStrings(t *testing.T) {
	for _, amount := range []string{`{"type":"string"}`, `{"anyOf":[{"type":"number"},{"type":"string"}]}`} {
		tools, err := compile(t, refundsInDecimals).Bind(
			answering("get_order", "", `{"total":"80.00"}`),
			answering("refund", `{"properties":{"amount":`+amount+`}}`, `"20.00"`))
		if err != nil {
			t.Fatal(err)
		}
		run := session(t, tools...)
		for _, step := range [][3]string{
			{"get_order", `{}`, `"80.00"`},
			{"refund", `{"amount":"80.01"}`, "At most 80"},
			{"refund", `{"amount":"6E+1"}`, `"20.00"`},
			{"refund", `{"amount":"+20.5"}`, "At most 80"},
			{"refund", `{"amount":".5"}`, `"20.00"`},
		} {
			if got := run(step[0], step[1]); !strings.Contains(got, step[2]) {
				t.Errorf("%s %s: got %q, want %q", step[0], step[1], got, step[2])
			}
		}
		for _, text := range []string{"", "-", ".", "NaN", "-Infinity", "1,000", "1_000", "1-2", "1.2.3", " 1", "1\n", "0x1", "٣", "1e99"} {
			toolgatetest.Refuses(t, tools, call{Tool: "refund", Input: fmt.Sprintf(`{"amount":%q}`, text)}, "schema")
		}
	}
}

func TestAnInputIsAStringOnlyWhereTheToolsSchemaAllowsIt(t *testing.T) {
	p := compile(t, "task pay:\n  inputs: amount: Decimal")
	for schema, admitted := range map[string]bool{``: false, `{"properties":{"amount":{"type":"number"}}}`: false, `{"properties":{"amount":{}}}`: true} {
		attached, _ := p.Attach(echo("pay", schema))
		bound, err := p.Bind(echo("pay", schema))
		if err != nil {
			t.Fatal(err)
		}
		for _, tools := range [][]toolgate.Tool{attached, bound} {
			if quoted := (call{Tool: "pay", Input: `{"amount":"5"}`}); admitted {
				toolgatetest.Admits(t, tools, quoted)
			} else {
				toolgatetest.Refuses(t, tools, quoted, "schema")
			}
		}
	}
}
