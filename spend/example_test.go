package spend_test

import (
	"context"
	"fmt"
	"log"

	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/spend"
)

// A program that sends its own requests holds before each one and settles after it.
func ExampleAccount_Hold() {
	ctx := context.Background()
	account, err := spend.NewAccount(spend.Budget{Run: 50 * spend.Cent})
	if err != nil {
		log.Fatal(err)
	}
	req := &llm.Request{MaxTokens: 1024, Messages: []llm.Message{{Role: llm.User, Content: llm.Content{llm.Text("Hello")}}}}
	attempt, err := account.Hold(ctx, spend.Call{Model: "claude-sonnet-5-6", Request: req})
	if err != nil {
		log.Fatal(err)
	}

	// Send req with attempt.MaxTokens(). Say that this comes back:
	reply := &llm.Reply{StopReason: llm.StopEndTurn, Usage: &llm.Usage{Tokens: llm.Tokens{Input: 10, Output: 200}}}

	charge := attempt.Finish(ctx, reply, nil)
	left, err := account.Remaining(ctx)
	fmt.Println(charge.Cost, left, err)
	// Output: $0.002020 0.49798 <nil>
}
