package mcpserver

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

// call passes a request through the gate. Every failure is a result, so that the model sees it.
func (s *Server) call(ctx context.Context, run runName, request *mcp.CallToolRequest) *mcp.CallToolResult {
	use := llm.ToolUse{ID: "call_" + rand.Text()[:16], Name: request.Params.Name, Input: request.Params.Arguments}
	if string(use.Input) == "null" {
		use.Input = nil
	}
	var result *journal.Result
	var repeated bool
	err := s.runs.use(ctx, run, func(session *session) (err error) {
		if s.writes[use.Name] {
			var w *write
			w, repeated = session.track(ctx, use)
			use = w.use
			defer func() { err = errors.Join(err, session.settle(w, repeated, result)) }()
		}
		// It can become pending again, if another call's outcome turns unknown in the meantime.
		for result, err = session.Call(ctx, use); errors.Is(err, toolgate.ErrApproval); result, err = session.Call(ctx, use) {
			if err := decide(ctx, session.Session, request, use.ID); err != nil {
				return err
			}
		}
		return err
	})
	if result == nil {
		return &mcp.CallToolResult{IsError: true, Content: []mcp.Content{&mcp.TextContent{Text: fmt.Sprint("The call was not run: ", err)}}}
	}
	answer := answerOf(run.name, result)
	if repeated && mayHaveActed(result) {
		answer.Content = append(answer.Content, &mcp.TextContent{Text: "[This is the result of the same call, which was cancelled earlier. It ran once, not twice.]"})
	}
	return answer
}

func mayHaveActed(result *journal.Result) bool {
	return result != nil && slices.Contains([]journal.Status{journal.StatusOK, journal.StatusInvalid, journal.StatusUnknown}, result.Status)
}

func answerOf(run string, result *journal.Result) *mcp.CallToolResult {
	shown, _ := result.Block.ToolResult()
	answer := &mcp.CallToolResult{IsError: shown.IsError, Meta: mcp.Meta{"toolgate/run": run, "toolgate/status": result.Status}}
	if shown.Text != "" {
		answer.Content = append(answer.Content, &mcp.TextContent{Text: shown.Text})
	}
	for _, block := range shown.Media {
		answer.Content = append(answer.Content, contentOf(block))
	}
	// Hosts may show this in place of the text, so it must not get round the limit on that.
	if out := result.Output; !result.Cut && len(out) <= toolgate.DefaultMaxResult && strings.HasPrefix(out, "{") && json.Valid([]byte(out)) {
		answer.StructuredContent = json.RawMessage(out)
	}
	return answer
}

func contentOf(block llm.Block) mcp.Content {
	source := gjson.GetBytes(block, "source").Map()
	data, err := base64.StdEncoding.DecodeString(source["data"].Str)
	switch {
	case source["type"].Str != "base64" || err != nil:
		return &mcp.TextContent{Text: block.String()}
	case block.Type() == "image":
		return &mcp.ImageContent{MIMEType: source["media_type"].Str, Data: data}
	}
	return &mcp.EmbeddedResource{Resource: &mcp.ResourceContents{URI: "toolgate:result", MIMEType: source["media_type"].Str, Blob: data}}
}
