// Command eino drives the ReAct agent of cloudwego/eino with its claude component.
package main

import (
	"context"
	"io"

	"github.com/cloudwego/eino-ext/components/model/claude"
	"github.com/cloudwego/eino/components/tool/utils"
	"github.com/cloudwego/eino/flow/agent/react"
	"github.com/cloudwego/eino/schema"

	"github.com/toolgate/toolgate/bench/internal/harness"
)

func main() { harness.Main(setup) }

func setup(b *harness.Bench) harness.Conversation {
	ctx := context.Background()
	config := &react.AgentConfig{
		ToolCallingModel: harness.Must(claude.NewChatModel(ctx, &claude.Config{
			BaseURL: &b.URL, APIKey: harness.Key, HTTPClient: b.Client, Model: harness.Model, MaxTokens: harness.MaxTokens,
		})),
		// The defaults stop after a few turns, and miss a tool call that follows text.
		MaxStep: 2*b.Turns + 1,
		StreamToolCallChecker: func(_ context.Context, stream *schema.StreamReader[*schema.Message]) (bool, error) {
			return read(stream, b.Text)
		},
	}
	for _, name := range b.ToolNames() {
		config.ToolsConfig.Tools = append(config.ToolsConfig.Tools, harness.Must(utils.InferTool(name, harness.Description, b.Handle)))
	}
	agent := harness.Must(react.NewAgent(ctx, config))
	return func(ctx context.Context) error {
		stream, err := agent.Stream(ctx, []*schema.Message{schema.SystemMessage(harness.System), schema.UserMessage(harness.Prompt)})
		if err == nil {
			_, err = read(stream, func(string) {})
		}
		return err
	}
}

// read consumes a stream up to its first tool call, and reports whether it had one.
func read(stream *schema.StreamReader[*schema.Message], onText func(string)) (bool, error) {
	defer stream.Close()
	for {
		message, err := stream.Recv()
		switch {
		case err == io.EOF:
			return false, nil
		case err != nil:
			return false, err
		case len(message.ToolCalls) > 0:
			return true, nil
		}
		onText(message.Content)
	}
}
