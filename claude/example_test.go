package claude_test

import (
	"context"
	"fmt"
	"log"

	"github.com/anthropics/anthropic-sdk-go/v2"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/claude"
	"github.com/toolgate/toolgate/spend"
	"github.com/toolgate/toolgate/toolgatetest"
)

func ExampleNew() {
	server, err := toolgatetest.Start(toolgatetest.Text("Hello."))
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()

	// Without the server's options, the model reads ANTHROPIC_API_KEY and talks to the real API.
	agent, err := toolgate.NewAgent(toolgate.Config{Model: claude.New("claude-sonnet-5-6", server.Options()...)})
	if err != nil {
		log.Fatal(err)
	}
	result, err := agent.Run(context.Background(), "Hi")
	fmt.Println(result.Text, err)
	// Output: Hello. <nil>
}

func ExampleWithMeter() {
	server, err := toolgatetest.Start(toolgatetest.Text("Hello.").Tokens(100, 10))
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()

	account, err := spend.NewAccount(spend.Budget{Run: 5 * spend.Dollar})
	if err != nil {
		log.Fatal(err)
	}
	client := anthropic.NewClient(append(server.Options(), claude.WithMeter(account))...)
	_, err = client.Messages.New(context.Background(), anthropic.MessageNewParams{
		Model:     "claude-sonnet-5-6",
		MaxTokens: 1024,
		Messages:  []anthropic.MessageParam{anthropic.NewUserMessage(anthropic.NewTextBlock("Hi"))},
	})
	fmt.Println(account.Cost(), err)
	// Output: $0.000300 <nil>
}
