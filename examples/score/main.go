// Command score lets Claude call a Go function that grades an exam. It needs ANTHROPIC_API_KEY.
//
//	go run ./examples/score "I got my result. My score is 0.6"
package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/claude"
	"github.com/toolgate/toolgate/llm"
)

// Exam is the tool's input. The function is never called with a score outside these bounds.
type Exam struct {
	Score float64 `json:"score" jsonschema:"minimum=0,maximum=1,description=The share of marks won"`
}

func checkScore(_ context.Context, exam Exam) (string, error) {
	if exam.Score > 0.5 {
		return "Pass", nil
	}
	return "Fail", nil
}

func ask(ctx context.Context, model llm.Model, question string) (toolgate.Result, error) {
	agent, err := toolgate.NewAgent(toolgate.Config{
		Model:  model,
		System: "Tell students how their exam went, kindly.",
		Tools:  []toolgate.Tool{toolgate.Func("score_checker", "Says whether a score passes.", checkScore, toolgate.ReadOnly())},
	})
	if err != nil {
		return toolgate.Result{}, err
	}
	return agent.Run(ctx, question)
}

func main() {
	question := cmp.Or(strings.Join(os.Args[1:], " "), "I got my result. My score is 0.6")
	result, err := ask(context.Background(), claude.New("claude-sonnet-5-6"), question)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s\n(%s, %s)\n", result.Text, result.Stop, result.Cost)
}
