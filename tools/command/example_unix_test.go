//go:build unix

package command_test

import (
	"context"
	"fmt"
	"log"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/tools/command"
)

func Example() {
	ctx := context.Background()
	shout := toolgate.Tool{
		Name:        "shout",
		Description: "Repeats its input in capitals.",
		Schema:      []byte(`{"type":"object"}`),
		Handler:     command.Command{Args: []string{"tr", "a-z", "A-Z"}}.Run,
	}
	gate, err := toolgate.NewGate(shout)
	if err != nil {
		log.Fatal(err)
	}
	session, err := gate.Open(ctx, nil)
	if err != nil {
		log.Fatal(err)
	}
	defer session.Close(ctx)
	result, err := session.Call(ctx, llm.ToolUse{Name: "shout", Input: []byte(`{"text":"hello"}`)})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Text())
	// Output: {"TEXT":"HELLO"}
}
