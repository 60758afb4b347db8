package chat_test

import (
	"context"
	"fmt"
	"log"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/chat"
	"github.com/toolgate/toolgate/toolgatetest"
)

// The assistant proposes a call, and the user's proxy executes it.
func Example() {
	server, err := toolgatetest.Start(
		toolgatetest.Call("get_weather", `{"city":"Toronto"}`),
		toolgatetest.Text("It will rain. TERMINATE"))
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()

	type Place struct {
		City string `json:"city"`
	}
	weather := toolgate.Func("get_weather", "The weather in a city.",
		func(_ context.Context, in Place) (string, error) { return "rain in " + in.City, nil })
	c, err := chat.New(chat.Config{
		Agents: []chat.Agent{
			chat.Assistant("assistant", toolgate.Config{Model: server.Model(), Tools: []toolgate.Tool{weather}}),
			chat.UserProxy("user", chat.Never, "get_weather"),
		},
		Conversations: []chat.Conversation{{From: "user", To: "assistant"}},
	})
	if err != nil {
		log.Fatal(err)
	}
	result, err := c.Run(context.Background(), "What's the weather in Toronto?")
	if err != nil {
		log.Fatal(err)
	}
	for _, message := range result.History {
		fmt.Println(message.From, message.Source)
	}
	fmt.Println(result.Summary)
	// Output:
	// user opener
	// assistant model
	// user tools
	// assistant model
	// It will rain.
}
