package ape_test

import (
	"errors"
	"fmt"
	"log"

	"github.com/toolgate/toolgate/ape"
)

func Example() {
	program, err := ape.Compile("calculator.ape", `
task add:
    inputs: a: Integer, b: Integer
    outputs: sum: Integer
    constraints: a > 0, b > 0
    steps: sum = a + b`)
	if err != nil {
		log.Fatal(err)
	}
	result, _ := program.Execute("add", []byte(`{"a": 5, "b": 3}`))
	fmt.Printf("%s\n", result)

	_, err = program.Execute("add", []byte(`{"a": "5", "b": 3}`))
	fmt.Println(errors.Is(err, ape.ErrType), err)

	_, err = program.Execute("add", []byte(`{"a": -5, "b": 3}`))
	if e, ok := errors.AsType[*ape.Error](err); ok {
		fmt.Println(e.Kind, e.Faults[0].Position, e.Faults[0].Message)
	}
	// Output:
	// 8
	// true add: wrong type: /a: expected integer, got string
	// precondition calculator.ape:5:18 a > 0 does not hold (a = -5)
}

func ExampleDefine() {
	task, err := ape.Define("tax", "Calculate tax.", ape.Field{Name: "amount", Type: "float"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s\n%s\n", []byte(task.Definition()), task.OpenAIDefinition())
	// Output:
	// {"name":"tax","description":"Calculate tax.","input_schema":{"type":"object","properties":{"amount":{"type":"number"}},"required":["amount"],"additionalProperties":false}}
	// {"type":"function","function":{"name":"tax","description":"Calculate tax.","parameters":{"type":"object","properties":{"amount":{"type":"number"}},"required":["amount"],"additionalProperties":false}}}
}
