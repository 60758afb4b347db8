// Command sdk drives the official SDK's tool runner.
package main

import (
	"context"
	"flag"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/anthropics/anthropic-sdk-go/v2/toolrunner"

	"github.com/toolgate/toolgate/bench/internal/harness"
)

var thread = flag.Bool("thread", true, "use a message thread, as the SDK does by default")

func main() { harness.Main(setup) }

func setup(b *harness.Bench) harness.Conversation {
	client := anthropic.NewClient(option.WithBaseURL(b.URL), option.WithAPIKey(harness.Key), option.WithHTTPClient(b.Client))
	handle := func(ctx context.Context, in harness.Input) (anthropic.BetaToolResultBlockParamContentUnion, error) {
		text, err := b.Handle(ctx, in)
		return anthropic.BetaToolResultBlockParamContentUnion{OfText: &anthropic.BetaTextBlockParam{Text: text}}, err
	}
	var tools []anthropic.BetaTool
	for _, name := range b.ToolNames() {
		tools = append(tools, harness.Must(toolrunner.NewBetaToolFromJSONSchema(name, harness.Description, handle)))
	}
	return func(ctx context.Context) error {
		runner := client.Beta.Messages.NewToolRunnerStreaming(tools, anthropic.BetaToolRunnerParams{
			DisableThread: !*thread,
			BetaMessageNewParams: anthropic.BetaMessageNewParams{
				Model: harness.Model, MaxTokens: harness.MaxTokens,
				System:   []anthropic.BetaTextBlockParam{{Text: harness.System}},
				Messages: []anthropic.BetaMessageParam{anthropic.NewBetaUserMessage(anthropic.NewBetaTextBlock(harness.Prompt))},
			},
		})
		for events := range runner.AllStreaming(ctx) {
			for event, err := range events {
				if err != nil {
					return err
				}
				b.Text(event.Delta.Text) // cheaper than the documented switch on AsAny
			}
		}
		return nil
	}
}
