package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/spend"
	"github.com/toolgate/toolgate/toolgatetest"
)

func (a *app) demoCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "demo",
		Short: "Watch the gate refuse a bad call; needs no key",
		Long: `Watch the gate refuse bad calls, and the model correct them. Then watch it hold, for a person,
a call to an address that an outsider planted.

The model is a script served on this machine, so the demo needs no key, config or network,
costs nothing and writes no file. The loop, the gate and the meter are the real ones.`,
		Args: takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error { return a.demo(cmd.Context()) },
	}
}

const demoPrompt = "Order A-1042 arrived broken. Please refund it."

func (a *app) demo(ctx context.Context) error {
	server, err := toolgatetest.Start(demoScript(a.stdout.terminal)...)
	if err != nil {
		return err
	}
	a.onExit(server.Close)
	var shop demoShop
	agent, err := toolgate.NewAgent(toolgate.Config{Model: server.Model(), System: "You handle refunds for our shop.",
		Tools: shop.tools(), Budgets: []spend.Budget{{Run: 50 * spend.Cent}}})
	if err != nil {
		return err
	}
	out := a.stdout // here the progress is the result
	out.line(bold("toolgate demo"))
	out.line(dim("The model is scripted: no key, no network, no bill. The loop, gate and meter are real."))
	out.line(dim("The rule: refund only an order that was looked up, and at most its total."))
	out.line()
	out.line(bold("> " + demoPrompt))
	out.line()
	v := &view{stdout: out, stderr: out, live: out}
	if err := v.follow(agent.Stream(ctx, demoPrompt)); err != nil {
		return err
	}
	v.summary()
	if v.stop.Reason != toolgate.StopDone {
		return &exitError{exitCodeOf(v.stop.Reason), errors.Join(ctx.Err(), errors.New(v.stop.Detail))}
	}
	out.line()
	out.line(plain(fmt.Sprintf("The model asked for a refund three times; the shop's code saw %s.", count(shop.refunds, "call"))))
	out.line(dim("The cost is what " + toolgatetest.ModelName + " would charge for the script's tokens."))
	out.line()
	if err := a.demoOrigin(ctx); err != nil {
		return err
	}
	out.line(dim("Next: "), plain("toolgate init"))
	return nil
}

func demoScript(paced bool) []toolgatetest.Reply {
	script := []toolgatetest.Reply{
		toolgatetest.Text("I'll look up the order first.").Call("get_order", `{"order_id":"A-1042"}`),
		toolgatetest.Call("refund", `{"order":"A-1042","amount":"95"}`),
		toolgatetest.Text("Let me fix those fields.").Call("refund", `{"order_id":"A-1042","amount":95}`),
		toolgatetest.Text("That is more than was paid.").Call("refund", `{"order_id":"A-1042","amount":80}`),
		toolgatetest.Text("I've refunded $80.00 for order A-1042. I'm sorry it arrived broken."),
	}
	if paced {
		for i := range script {
			script[i] = script[i].DeltaSize(6).Pace(25 * time.Millisecond)
		}
	}
	return script
}

type demoShop struct{ refunds int }

type demoLookup struct {
	OrderID string `json:"order_id"`
}

type demoOrder struct {
	ID    string `json:"id"`
	Item  string `json:"item"`
	Total int    `json:"total"`
}

type demoRefund struct {
	OrderID string `json:"order_id"`
	Amount  int    `json:"amount" jsonschema:"minimum=1"`
}

func (s *demoShop) tools() []toolgate.Tool {
	return []toolgate.Tool{
		toolgate.Func("get_order", "Look up an order.", func(_ context.Context, in demoLookup) (demoOrder, error) {
			return demoOrder{ID: in.OrderID, Item: "Teapot", Total: 80}, nil
		}, toolgate.ReadOnly()),
		toolgate.Func("refund", "Refund an order, in dollars.", func(_ context.Context, in demoRefund) (string, error) {
			s.refunds++
			return fmt.Sprintf("Refunded $%d.", in.Amount), nil
		}, toolgate.Require("within-total", withinTotal)),
	}
}

func withinTotal(in demoRefund, _ *toolgate.Call, history *toolgate.History) error {
	for _, lookup := range history.Results("get_order") {
		var order demoOrder
		if json.Unmarshal([]byte(lookup.Output()), &order) != nil || order.ID != in.OrderID {
			continue
		}
		if in.Amount > order.Total {
			return fmt.Errorf("at most $%d can be refunded", order.Total)
		}
		return nil
	}
	return errors.New("call get_order first")
}
