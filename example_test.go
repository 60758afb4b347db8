package toolgate_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/toolgatetest"
)

type Refund struct {
	Order  string `json:"order"`
	Amount int    `json:"amount" jsonschema:"minimum=1"`
}

func refund(_ context.Context, in Refund) (string, error) {
	fmt.Println("refunding", in.Amount, "on", in.Order)
	return "refunded", nil
}

func ExampleAgent_Decide() {
	// A scripted stand-in for claude.New("claude-sonnet-5-6").
	server, _ := toolgatetest.Start(toolgatetest.Call("refund", `{"order":"A-17","amount":250}`), toolgatetest.Text("Refunded."))
	defer server.Close()

	large := toolgate.NeedsApprovalIf(func(in Refund) bool { return in.Amount > 100 })
	agent, err := toolgate.NewAgent(toolgate.Config{
		Model: server.Model(),
		Tools: []toolgate.Tool{toolgate.Func("refund", "Refunds an order.", refund, large)},
	})
	if err != nil {
		log.Fatal(err)
	}
	ctx := context.Background()
	result, err := agent.Run(ctx, "Refund order A-17.")
	fmt.Println(result.Stop, err)
	for _, call := range result.Pending {
		if err := agent.Decide(ctx, result.Run, toolgate.Decision{ID: call.ID, Approved: true, By: "ops"}); err != nil {
			log.Fatal(err)
		}
	}
	result, err = agent.Run(ctx, "", toolgate.Resume(result.Run))
	fmt.Println(result.Text, err)
	// Output:
	// approval <nil>
	// refunding 250 on A-17
	// Refunded. <nil>
}

func ExampleRequire() {
	once := toolgate.Require("once", func(_ Refund, _ *toolgate.Call, history *toolgate.History) error {
		if len(history.Calls("refund")) > 0 {
			return errors.New("this conversation has had its refund")
		}
		return nil
	})
	gate, err := toolgate.NewGate(toolgate.Func("refund", "Refunds an order.", refund, once))
	if err != nil {
		log.Fatal(err)
	}
	ctx := context.Background()
	session, err := gate.Open(ctx, nil)
	if err != nil {
		log.Fatal(err)
	}
	defer session.Close(ctx)
	for range 2 {
		result, _ := session.Call(ctx, llm.ToolUse{Name: "refund", Input: []byte(`{"order":"A-17","amount":5}`)})
		fmt.Println(result.Text())
	}
	// Output:
	// refunding 5 on A-17
	// refunded
	// The call was refused and did not run:
	// - this conversation has had its refund
}
