package mcpserver_test

import (
	"context"
	"encoding/json"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgate/toolgate"
)

func TestStructuredOutputIsAlsoInTheContent(t *testing.T) {
	long := `{"a":"` + strings.Repeat("x", 100) + `"}`
	for _, tc := range []struct {
		text, structured, wantText string
		wantStructured             bool
	}{
		{"Found 2.", `{"shelves":["A","B"]}`, `Found 2.|{"shelves":["A","B"]}`, true},
		{"Found 2.", `["A","B"]`, `Found 2.|["A","B"]`, false},
		{"Found 2.\n" + `{"n":2}`, `{"n":2}`, "Found 2.\n" + `{"n":2}`, true},
		{"a file", `{"content":"a file"}`, "a file", true},
		{"Too long.", long, "Too long.", false},
	} {
		h := shopOf(t, toolgate.Tool{Name: "find", Schema: json.RawMessage(`{"type":"object"}`), Effect: toolgate.Read, MaxResult: 100,
			Handler: func(context.Context, *toolgate.Call) (toolgate.Output, error) {
				return toolgate.Output{Text: tc.text, Structured: json.RawMessage(tc.structured)}, nil
			}}).overPipes("", nil)
		result, err := h.CallTool(t.Context(), &mcp.CallToolParams{Name: "find"})
		if err != nil {
			t.Fatal(err)
		}
		var texts []string
		for _, part := range result.Content {
			texts = append(texts, part.(*mcp.TextContent).Text)
		}
		if got := strings.Join(texts, "|"); got != tc.wantText || (result.StructuredContent != nil) != tc.wantStructured {
			t.Errorf("%s: got %q and %v", tc.structured, got, result.StructuredContent)
		}
	}
}
