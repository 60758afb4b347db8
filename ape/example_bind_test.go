package ape_test

import (
	"fmt"
	"log"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/ape"
)

func ExampleProgram_Bind() {
	contracts, err := ape.Compile("refunds.ape", `
task refund:
    description: "Refunds an order."
    inputs: order: String, amount: Decimal
    constraints: @limit amount <= 100 else "At most 100 can be refunded."`)
	if err != nil {
		log.Fatal(err)
	}
	tools, err := contracts.Bind(toolgate.Tool{Name: "refund"})
	if err != nil {
		log.Fatal(err)
	}

	// A checker judges calls and runs nothing. An agent takes the same tools, with their handlers.
	checker, err := toolgate.NewChecker(tools...)
	if err != nil {
		log.Fatal(err)
	}
	call := checker.Check(toolgate.Call{Tool: "refund", Input: []byte(`{"order":"A-17","amount":250}`)}, nil)
	fmt.Println(call.Verdict, call.Faults[0].Rule, call.Faults[0].Message)
	// Output: refused limit At most 100 can be refunded.
}
