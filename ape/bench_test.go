package ape_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/ape"
)

// A gateway checks every result of a conversation again on each request.
func BenchmarkCheckResult(b *testing.B) {
	program, err := ape.Compile("shop.ape", `context: customer: String
entity Order: id: String, customer: String, total: Decimal
task get_order:
    inputs: id: String
    outputs: order: Order
    constraints: order.customer == context.customer
task refund:
    inputs: id: String
    constraints: any(r.output.id == id for r in results(get_order))`)
	if err != nil {
		b.Fatal(err)
	}
	checker, err := toolgate.NewChecker(program.Checked()...)
	if err != nil {
		b.Fatal(err)
	}
	notes := strings.Repeat(`The parcel left the depot on Monday, and the customer says \"it never came\".\n`, 12)
	output := toolgate.Output{Text: fmt.Sprintf(`{"id":"A1","customer":"c-17","total":40,"notes":"%s"}`, notes)}
	call := toolgate.Call{Tool: "get_order", Input: []byte(`{"id":"A1"}`), Context: toolgate.Context{"customer": "c-17"}}
	b.ReportAllocs()
	for b.Loop() {
		var history toolgate.History
		for range 100 {
			history.Admit(call.Tool, call.Input)
			if faults := checker.CheckResult(call, output, &history); faults != nil {
				b.Fatal(faults)
			}
		}
	}
}
