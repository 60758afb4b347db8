// Command toolgate drives an Agent on its defaults, which include validation, cost accounting and
// the in-memory journal.
package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/anthropics/anthropic-sdk-go/v2/option"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/bench/internal/harness"
	"github.com/toolgate/toolgate/claude"
	"github.com/toolgate/toolgate/spend"
	"github.com/toolgate/toolgate/store"
)

func main() { harness.Main(setup) }

func setup(b *harness.Bench) harness.Conversation {
	config := toolgate.Config{
		Model:  claude.New(harness.Model, option.WithBaseURL(b.URL), option.WithAPIKey(harness.Key), option.WithHTTPClient(b.Client)),
		System: harness.System, MaxTokens: harness.MaxTokens, MaxTurns: b.Turns,
	}
	for _, name := range b.ToolNames() {
		config.Tools = append(config.Tools, toolgate.Func(name, harness.Description, b.Handle, toolgate.ReadOnly()))
	}
	if b.Stored {
		dir := harness.Must(os.MkdirTemp(".", "store")) // the benchmark removes its folder
		config.Store = harness.Must(store.Open(context.Background(), filepath.Join(dir, "store.db")))
		config.Budgets = []spend.Budget{{Run: 10 * spend.Dollar, Day: 100 * spend.Dollar}}
	}
	agent := harness.Must(toolgate.NewAgent(config))
	return func(ctx context.Context) error {
		for event, err := range agent.Stream(ctx, harness.Prompt) {
			switch {
			case err != nil:
				return err
			case event.Kind == toolgate.EventText:
				b.Text(event.Text)
			case event.Kind == toolgate.EventStop && event.Stop.Reason != toolgate.StopDone:
				return fmt.Errorf("stopped with %s: %s", event.Stop.Reason, event.Stop.Detail)
			case event.Kind == toolgate.EventStop && event.Stop.Cost.Exact == 0:
				return fmt.Errorf("the run was not priced: %v", event.Stop.Cost)
			}
		}
		return nil
	}
}
