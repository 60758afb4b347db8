package guard_test

import (
	"context"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/guard"
	"github.com/toolgate/toolgate/internal/schema"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

type booking struct {
	City      string   `json:"city" jsonschema:"minLength=1"`
	Nights    int      `json:"nights,omitempty" jsonschema:"minimum=1,maximum=30"`
	Budget    float64  `json:"budget,omitempty"`
	Room      string   `json:"room,omitempty" jsonschema:"enum=single,enum=double"`
	Breakfast bool     `json:"breakfast,omitempty"`
	Notes     []string `json:"notes,omitempty"`
}

// BenchmarkCall compares, for one input:
//
//	input            validating it against its schema, and decoding it into a struct
//	guarded          the same, then retry, breaker and rate limit around an empty handler
//	session          a whole call through a Session, with its journal in memory, without guards
//	session+guards   the same with the guards
func BenchmarkCall(b *testing.B) {
	plain := toolgate.Func("book", "", func(context.Context, booking) (string, error) { return "ok", nil }, toolgate.ReadOnly())
	compiled, err := schema.Compile(plain.Schema)
	if err != nil {
		b.Fatal(err)
	}
	for _, tc := range []struct{ name, input string }{
		{"one field", `{"city":"Toronto"}`},
		{"six fields", `{"city":"Toronto","nights":3,"budget":420.5,"room":"double","breakfast":true,"notes":["quiet","late"]}`},
		{"10 KB", `{"city":"Toronto","notes":[` + strings.Repeat(`"Some forty characters on a line of text",`, 240) + `""]}`},
	} {
		input := json.RawMessage(tc.input)
		accept := func(b *testing.B) {
			if compiled.Check(input, false).Faults != nil || schema.Decode(input, new(booking)) != nil {
				b.Fatal("refused")
			}
		}
		b.Run(tc.name+"/input", func(b *testing.B) {
			for b.Loop() {
				accept(b)
			}
		})
		b.Run(tc.name+"/guarded", func(b *testing.B) {
			tool, call := withGuards(b, plain), &toolgate.Call{Input: input}
			handler := tool.Middleware[0](tool, func(context.Context, *toolgate.Call) (toolgate.Output, error) {
				return toolgate.Output{Text: "ok"}, nil
			})
			for b.Loop() {
				accept(b)
				if _, err := handler(context.Background(), call); err != nil {
					b.Fatal(err)
				}
			}
		})
		b.Run(tc.name+"/session", func(b *testing.B) { callThroughSessions(b, plain, input) })
		b.Run(tc.name+"/session+guards", func(b *testing.B) { callThroughSessions(b, withGuards(b, plain), input) })
	}
}

func withGuards(b *testing.B, tool toolgate.Tool) toolgate.Tool {
	rate := &guard.RateLimit{Windows: []guard.Window{{Calls: 1e8, Per: time.Second}, {Calls: 1e9, Per: time.Minute}}}
	tool, err := guard.Policy{Retries: 2, Breaker: &guard.Breaker{}, Rate: rate}.Apply(tool)
	if err != nil {
		b.Fatal(err)
	}
	return tool
}

// callThroughSessions starts a new session every hundred calls, as conversations do.
func callThroughSessions(b *testing.B, tool toolgate.Tool, input json.RawMessage) {
	gate, err := toolgate.NewGate(tool)
	if err != nil {
		b.Fatal(err)
	}
	var session *toolgate.Session
	for i := 0; b.Loop(); i++ {
		if i%100 == 0 {
			if session, err = gate.Open(b.Context(), nil); err != nil {
				b.Fatal(err)
			}
		}
		if result, err := session.Call(b.Context(), llm.ToolUse{Name: tool.Name, Input: input}); err != nil || result.Status != journal.StatusOK {
			b.Fatal(result, err)
		}
	}
}
