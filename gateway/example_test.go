package gateway_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"net/http/httptest"
	"os"
	"path/filepath"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"

	"github.com/toolgate/toolgate/ape"
	"github.com/toolgate/toolgate/gateway"
	"github.com/toolgate/toolgate/store"
	"github.com/toolgate/toolgate/toolgatetest"
)

// The model's first call breaks the contract, so the client sees only its second.
func Example() {
	ctx := context.Background()
	model, err := toolgatetest.Start(toolgatetest.Call("refund", `{"amount":250}`), toolgatetest.Call("refund", `{"amount":100}`))
	if err != nil {
		log.Fatal(err)
	}
	defer model.Close()
	dir, err := os.MkdirTemp("", "gateway")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	db, err := store.Open(ctx, filepath.Join(dir, "toolgate.db"))
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()
	secret, err := db.Keys().Create(ctx, store.Key{Name: "shop"})
	if err != nil {
		log.Fatal(err)
	}
	contracts, err := ape.Compile("refunds.ape", `
task refund:
    inputs: amount: Decimal
    constraints: amount <= 100`)
	if err != nil {
		log.Fatal(err)
	}
	g, err := gateway.New(gateway.Config{
		Store:   db,
		APIKey:  model.Key,
		BaseURL: model.URL,
		Policy:  gateway.Policy{Contracts: contracts},
		Logger:  slog.New(slog.DiscardHandler),
	})
	if err != nil {
		log.Fatal(err)
	}
	defer g.Close()
	server := httptest.NewServer(g)
	defer server.Close()

	// Any client will do, with the gateway's address and key.
	client := anthropic.NewClient(append(model.Options(), option.WithBaseURL(server.URL), option.WithAPIKey(secret))...)
	input := anthropic.ToolInputSchemaParam{Properties: map[string]any{"amount": map[string]any{"type": "number"}}}
	message, err := client.Messages.New(ctx, anthropic.MessageNewParams{
		Model:     "claude-sonnet-5-6",
		MaxTokens: 1024,
		Tools:     []anthropic.ToolUnionParam{anthropic.ToolUnionParamOfTool(input, "refund")},
		Messages:  []anthropic.MessageParam{anthropic.NewUserMessage(anthropic.NewTextBlock("Refund my order."))},
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(message.Content[0].Name, string(message.Content[0].Input))
	// Output: refund {"amount":100}
}
