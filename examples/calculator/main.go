// Calculator gives Claude two tools that are written in APE.
//
//	go run ./examples/calculator
//
// A scripted server stands in for Claude; with -live it uses ANTHROPIC_API_KEY.
package main

import (
	"context"
	_ "embed"
	"flag"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/ape"
	"github.com/toolgate/toolgate/claude"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/toolgatetest"
)

//go:embed calculator.ape
var source string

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
	if err := run(context.Background(), model, os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, model llm.Model, out io.Writer) error {
	program, err := ape.Compile("calculator.ape", source)
	if err != nil {
		return err
	}
	agent, err := toolgate.NewAgent(toolgate.Config{Model: model, Tools: program.Tools()})
	if err != nil {
		return err
	}
	for event, err := range agent.Stream(ctx, "Add 5 and 3, and multiply 4 by 7.") {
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

// script is a model that gets a type wrong once.
func script() []toolgatetest.Reply {
	return []toolgatetest.Reply{
		toolgatetest.Call("add", `{"a": "5", "b": 3}`),
		toolgatetest.Call("add", `{"a": 5, "b": 3}`),
		toolgatetest.Call("multiply", `{"x": 4, "y": 7}`),
		toolgatetest.Text("The sum is 8 and the product is 28."),
	}
}
