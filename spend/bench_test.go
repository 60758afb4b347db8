package spend_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/internal/testkit/wiretest"
	"github.com/toolgate/toolgate/internal/wire"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/spend"
)

// BenchmarkParseAndHold times what a proxy does before it sends a request of 100 turns and about 200 KB.
func BenchmarkParseAndHold(b *testing.B) {
	const sentence = "The parcel left the depot on Monday, and the customer says \"it never came\".\n"
	for name, result := range map[string]string{
		"prose results": fmt.Sprintf(`{"id":"A1","total":40,"notes":%q}`, strings.Repeat(sentence, 14)),
		"JSON results":  "[" + strings.Repeat(`{"id":"A1","total":40,"state":"sent"},`, 26) + "{}]",
	} {
		req := &llm.Request{MaxTokens: 1000}
		for turn := range 100 {
			id := fmt.Sprint("toolu_", turn)
			call := llm.ToolUse{ID: id, Name: "get_order", Input: []byte(`{"id":"A1"}`)}
			req.Messages = append(req.Messages,
				llm.Message{Role: llm.Assistant, Content: llm.Content{llm.Text(strings.Repeat(sentence, 4)), call.Block()}},
				llm.Message{Role: llm.User, Content: llm.Content{llm.ToolResult{ID: id, Text: result}.Block(), llm.Text(strings.Repeat("Where is my order? ", 8))}})
		}
		body, err := wiretest.EncodeRequest(sonnet, false, req)
		must(b, err)
		b.Run(name, func(b *testing.B) {
			account := open(b, spend.Budget{Run: 1_000_000 * spend.Dollar})
			b.SetBytes(int64(len(body)))
			b.ReportAllocs()
			for b.Loop() {
				parsed, err := wire.ParseRequest(body)
				must(b, err)
				attempt, err := account.Hold(b.Context(), spend.Call{Model: sonnet, Request: &parsed.Request})
				must(b, err)
				attempt.Finish(b.Context(), used(10, 10), nil)
			}
		})
	}
}
