// Command fantasy drives the Agent of charm.land/fantasy.
package main

import (
	"context"

	"charm.land/fantasy"
	"charm.land/fantasy/providers/anthropic"

	"github.com/toolgate/toolgate/bench/internal/harness"
)

func main() { harness.Main(setup) }

func setup(b *harness.Bench) harness.Conversation {
	provider := harness.Must(anthropic.New(anthropic.WithBaseURL(b.URL), anthropic.WithAPIKey(harness.Key), anthropic.WithHTTPClient(b.Client)))
	newTool := fantasy.NewAgentTool[harness.Input]
	if b.Calls > 1 { // by default it would run them one at a time
		newTool = fantasy.NewParallelAgentTool[harness.Input]
	}
	handle := func(ctx context.Context, in harness.Input, _ fantasy.ToolCall) (fantasy.ToolResponse, error) {
		text, err := b.Handle(ctx, in)
		return fantasy.NewTextResponse(text), err
	}
	var tools []fantasy.AgentTool
	for _, name := range b.ToolNames() {
		tools = append(tools, newTool(name, harness.Description, handle))
	}
	agent := fantasy.NewAgent(harness.Must(provider.LanguageModel(context.Background(), harness.Model)),
		fantasy.WithSystemPrompt(harness.System), fantasy.WithMaxOutputTokens(harness.MaxTokens), fantasy.WithTools(tools...))
	return func(ctx context.Context) error {
		_, err := agent.Stream(ctx, fantasy.AgentStreamCall{
			Prompt:      harness.Prompt,
			OnTextDelta: func(_, text string) error { b.Text(text); return nil },
		})
		return err
	}
}
