// Command toronto is AutoGen's first chat with Claude: an assistant asks for the weather, and a
// user proxy runs the tool. It needs no key, since a scripted server stands in for Claude; with
// -live it uses ANTHROPIC_API_KEY.
//
//	go run ./examples/toronto
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/chat"
	"github.com/toolgate/toolgate/claude"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/spend"
	"github.com/toolgate/toolgate/toolgatetest"
)

// Place is the tool's input.
type Place struct {
	Location string `json:"location" jsonschema:"description=The city and state\\, e.g. Toronto\\, ON"`
}

func converse(ctx context.Context, out io.Writer, model llm.Model, prices spend.Prices) error {
	weather := toolgate.Func("get_weather", "Get the current weather in a given location.",
		func(context.Context, Place) (string, error) { return "Absolutely cloudy and rainy", nil }, toolgate.ReadOnly())

	assistant := chat.Assistant("assistant", toolgate.Config{Model: model, Tools: []toolgate.Tool{weather}})
	proxy := chat.UserProxy("user_proxy", chat.Never, "get_weather")
	proxy.MaxAutoReplies = 1

	c, err := chat.New(chat.Config{
		Agents:        []chat.Agent{assistant, proxy},
		Conversations: []chat.Conversation{{From: "user_proxy", To: "assistant"}},
		Prices:        prices,
	})
	if err != nil {
		return err
	}
	result, err := c.Run(ctx, "What's the weather in Toronto?")
	if err != nil {
		return err
	}
	for _, m := range result.History {
		fmt.Fprintf(out, "%s (to %s): %s\n", m.From, m.To, m)
	}
	for _, total := range result.Usage {
		fmt.Fprintf(out, "%d tokens in, %d out: %s\n", total.InputTokens, total.OutputTokens, total.Cost)
	}
	return nil
}

// rehearse holds the chat with the token counts and prices of AutoGen's notebook.
func rehearse(ctx context.Context, out io.Writer) error {
	srv, err := toolgatetest.Start(
		toolgatetest.Call("get_weather", `{"location":"Toronto, ON"}`).Tokens(720, 76),
		toolgatetest.Text("The tool returned that the current weather in Toronto, ON is absolutely cloudy and rainy.").Tokens(813, 24))
	if err != nil {
		return err
	}
	defer srv.Close()
	model := srv.Model()
	return converse(ctx, out, model, spend.Prices{model.Name(): {Input: 15 * spend.Dollar, Output: 75 * spend.Dollar}})
}

func main() {
	live := flag.Bool("live", false, "ask Claude")
	flag.Parse()
	var err error
	if *live {
		err = converse(context.Background(), os.Stdout, claude.New("claude-sonnet-5-6"), nil)
	} else {
		err = rehearse(context.Background(), os.Stdout)
	}
	if err != nil {
		log.Fatal(err)
	}
}
