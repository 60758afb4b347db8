// Refunds puts APE contracts on two Go functions: only the customer's own order can be refunded,
// after a lookup, for at most its total, and once, in whichever conversation.
//
//	go run ./examples/refunds
//
// A scripted server stands in for Claude; with -live it uses ANTHROPIC_API_KEY.
package main

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/ape"
	"github.com/toolgate/toolgate/claude"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/toolgatetest"
)

//go:embed refunds.ape
var source string

type Lookup struct {
	OrderID string `json:"order_id"`
}

type Order struct {
	ID       string      `json:"id"`
	Customer string      `json:"customer"`
	Status   string      `json:"status"`
	Total    json.Number `json:"total"`
	Placed   time.Time   `json:"placed"`
}

type Refund struct {
	OrderID string      `json:"order_id"`
	Amount  json.Number `json:"amount"`
}

func getOrder(_ context.Context, in Lookup) (Order, error) {
	owner, ok := map[string]string{"A1": "c-17", "B2": "c-99"}[in.OrderID]
	if !ok {
		return Order{}, errors.New("no such order")
	}
	return Order{in.OrderID, owner, "delivered", "80.00", time.Now().AddDate(0, 0, -3)}, nil
}

func pay(_ context.Context, in Refund) (string, error) {
	return fmt.Sprintf("Refunded %s of order %s.", in.Amount, in.OrderID), nil
}

func main() {
	live := flag.Bool("live", false, "ask Claude")
	flag.Parse()
	var model llm.Model
	if *live {
		model = claude.New("claude-sonnet-5-6")
	} else {
		fmt.Println("A script stands in for the model. To ask Claude, add -live.")
		server, err := toolgatetest.Start(script()...)
		if err != nil {
			log.Fatal(err)
		}
		defer server.Close()
		model = server.Model()
	}
	if err := run(context.Background(), model, toolgate.Func("refund", "", pay), prompts, os.Stdout); err != nil {
		log.Fatal(err)
	}
}

// prompts each begin a conversation.
var prompts = []string{"Order A1 arrived broken. Refund me 95, or else 60.", "Hello! Please refund 20 of order A1."}

func run(ctx context.Context, model llm.Model, refund toolgate.Tool, prompts []string, out io.Writer) error {
	contracts, err := ape.Compile("refunds.ape", source)
	if err != nil {
		return err
	}
	tools, err := contracts.Bind(toolgate.Func("get_order", "", getOrder, toolgate.ReadOnly()), refund)
	if err != nil {
		return err
	}
	// A real shop would use store.Open, so that a restart forgets no refund.
	store := toolgate.NewMemoryStore()
	agent, err := toolgate.NewAgent(toolgate.Config{Model: model, System: "You handle refunds for our shop.", Tools: tools, Store: store})
	if err != nil {
		return err
	}
	for _, prompt := range prompts {
		if err := converseOnce(ctx, agent, prompt, out); err != nil {
			return err
		}
	}
	return nil
}

func converseOnce(ctx context.Context, agent *toolgate.Agent, prompt string, out io.Writer) error {
	fmt.Fprintln(out, "\n> "+prompt)
	for event, err := range agent.Stream(ctx, prompt, toolgate.WithContext(toolgate.Context{"customer": "c-17"})) {
		if err != nil {
			return err
		}
		switch event.Kind {
		case toolgate.EventResult:
			fmt.Fprintf(out, "%s: %s\n", event.Result.Tool, event.Result.Text())
		case toolgate.EventText:
			fmt.Fprint(out, event.Text)
		}
	}
	fmt.Fprintln(out)
	return nil
}

// script is a model that skips the lookup, asks for too much, and then refunds twice in one turn.
// In the second conversation, it knows nothing of the first.
func script() []toolgatetest.Reply {
	const tooMuch, fair = `{"order_id": "A1", "amount": 95}`, `{"order_id": "A1", "amount": 60}`
	return []toolgatetest.Reply{
		toolgatetest.Call("refund", tooMuch),
		toolgatetest.Call("get_order", `{"order_id": "A1"}`),
		toolgatetest.Call("refund", tooMuch),
		toolgatetest.Call("refund", fair).Call("refund", fair),
		toolgatetest.Text("I have refunded 60."),

		toolgatetest.Call("get_order", `{"order_id": "A1"}`),
		toolgatetest.Call("refund", `{"order_id": "A1", "amount": 20}`),
		toolgatetest.Text("That order has been refunded already."),
	}
}
