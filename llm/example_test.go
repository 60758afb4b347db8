package llm_test

import (
	"context"
	"fmt"
	"log"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/llm"
)

// echo is a model that repeats the last message.
type echo struct{}

func (echo) Name() string { return "echo" }

func (echo) Send(_ context.Context, req *llm.Request, _ func(llm.Chunk)) (*llm.Reply, error) {
	last := req.Messages[len(req.Messages)-1]
	return &llm.Reply{Content: llm.Content{llm.Text(last.Content.Text())}, StopReason: llm.StopEndTurn}, nil
}

// The model has no price and reports no usage, so its cost is unknown, not zero.
func ExampleModel() {
	agent, err := toolgate.NewAgent(toolgate.Config{Model: echo{}})
	if err != nil {
		log.Fatal(err)
	}
	result, err := agent.Run(context.Background(), "Hello.")
	fmt.Println(result.Text, result.Cost, err)
	// Output: Hello. unknown <nil>
}
