package toolgate_test

import (
	"context"
	"fmt"
	"log"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/spend"
	"github.com/toolgate/toolgate/toolgatetest"
)

// The gate refuses the model's first call, and the handler sees only the corrected one.
func Example() {
	// A scripted stand-in for claude.New("claude-sonnet-5-6").
	server, err := toolgatetest.Start(
		toolgatetest.Call("refund", `{"order":"A-17","amount":-20}`).Tokens(500, 20),
		toolgatetest.Call("refund", `{"order":"A-17","amount":20}`).Tokens(600, 20),
		toolgatetest.Text("Refunded.").Tokens(700, 10))
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()

	agent, err := toolgate.NewAgent(toolgate.Config{
		Model:   server.Model(),
		Tools:   []toolgate.Tool{toolgate.Func("refund", "Refunds an order.", refund)},
		Budgets: []spend.Budget{{Run: 50 * spend.Cent}},
	})
	if err != nil {
		log.Fatal(err)
	}
	result, err := agent.Run(context.Background(), "Refund 20 on order A-17.")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Stop, result.Text, result.Cost)
	// Output:
	// refunding 20 on A-17
	// done Refunded. $0.004100
}

// The first answer breaks the schema, so the model is asked again.
func ExampleAsk() {
	server, err := toolgatetest.Start(toolgatetest.Text(`{"rain":140}`), toolgatetest.Text(`{"rain":40}`))
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()
	agent, err := toolgate.NewAgent(toolgate.Config{Model: server.Model()})
	if err != nil {
		log.Fatal(err)
	}

	type Forecast struct {
		Rain int `json:"rain" jsonschema:"minimum=0,maximum=100"`
	}
	forecast, _, err := toolgate.Ask[Forecast](context.Background(), agent, "Will it rain in Oslo?")
	fmt.Println(forecast.Rain, err)
	// Output: 40 <nil>
}
