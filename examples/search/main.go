// Search lets Claude answer a question from the web. It needs ANTHROPIC_API_KEY and SERPAPI_API_KEY.
//
//	go run ./examples/search "What's the weather in New York today?"
package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"os"
	"strings"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/claude"
	"github.com/toolgate/toolgate/guard"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/tools/websearch"
)

func main() {
	question := cmp.Or(strings.Join(os.Args[1:], " "), "What's the weather in New York today?")
	answer, err := ask(context.Background(), claude.New("claude-sonnet-5-6"), question)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(answer)
}

func ask(ctx context.Context, model llm.Model, question string) (string, error) {
	search, err := websearch.New(websearch.Options{})
	if err != nil {
		return "", err
	}
	if search, err = (guard.Policy{Retries: 2, Timeout: 20 * time.Second}).Apply(search); err != nil {
		return "", err
	}
	agent, err := toolgate.NewAgent(toolgate.Config{Model: model, Tools: []toolgate.Tool{search}})
	if err != nil {
		return "", err
	}
	result, err := agent.Run(ctx, question)
	if err != nil {
		return "", err
	}
	return result.Text, nil
}
