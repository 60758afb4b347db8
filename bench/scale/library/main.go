// Command library uses toolgate from Go, with a model in the process, and prints the last result
// that the model was shown.
//
//	library text|struct MEGABYTES   one call, whose result is that large
//	library turns N                 a run named long, of N calls, in store.db
package main

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/bench/internal/harness"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/store"
)

type operands struct {
	A int `json:"a"`
	B int `json:"b"`
}

type row struct {
	ID   int    `json:"id"`
	Note string `json:"note"`
}

func returning[T any](result func(operands) T) []toolgate.Tool {
	handler := func(_ context.Context, in operands) (T, error) { return result(in), nil }
	return []toolgate.Tool{toolgate.Func("add", "Add two numbers.", handler, toolgate.ReadOnly())}
}

func main() {
	ctx, n := context.Background(), harness.Must(strconv.Atoi(os.Args[2]))
	m := &model{calls: 1}
	config := toolgate.Config{Model: m}
	switch os.Args[1] {
	case "text":
		config.Tools = returning(func(operands) string { return strings.Repeat("some text\n", n*100_000) })
	case "struct":
		config.Tools = returning(func(operands) any {
			rows, note := make([]row, n*10_000), strings.Repeat("n", 75) // a row is 100 bytes of JSON
			for i := range rows {
				rows[i] = row{1_000_000 + i, note}
			}
			return struct{ Rows []row }{rows}
		})
	case "turns":
		db := harness.Must(store.Open(ctx, "store.db"))
		defer db.Close()
		m.calls, config.MaxTurns, config.Store = n, n+1, db
		config.Tools = returning(func(in operands) int { return in.A + in.B })
	}
	agent := harness.Must(toolgate.NewAgent(config))
	fmt.Println(harness.Must(agent.Run(ctx, "Go.", toolgate.RunID("long"))).Text)
}

// A model makes a number of calls, and then repeats the last result.
type model struct{ calls int }

func (*model) Name() string { return harness.Model }

func (m *model) Send(_ context.Context, req *llm.Request, _ func(llm.Chunk)) (*llm.Reply, error) {
	reply := &llm.Reply{Usage: &llm.Usage{Tokens: llm.Tokens{Input: 100, Output: 10}}}
	if turn := len(req.Messages) / 2; turn < m.calls {
		call := fmt.Appendf(nil, `{"type":"tool_use","id":"toolu_%d","name":"add","input":{"a":%[1]d,"b":1}}`, turn)
		reply.Content, reply.StopReason = llm.Content{call}, llm.StopToolUse
	} else {
		result, _ := req.Messages[len(req.Messages)-1].Content[0].ToolResult()
		reply.Content, reply.StopReason = llm.Content{llm.Text(result.Text)}, llm.StopEndTurn
	}
	return reply, nil
}
