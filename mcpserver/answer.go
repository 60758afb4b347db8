package mcpserver

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/mcpcontent"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

const replayNotice = "[This is the result of the same call made earlier, whose answer did not reach you. It ran once, not twice.]"

func notRun(why error) *mcp.CallToolResult {
	return &mcp.CallToolResult{IsError: true, Content: []mcp.Content{&mcp.TextContent{Text: fmt.Sprint("The call was not run: ", why)}}}
}

// answer converts the call's result, or the error that kept it from having one.
func (c *call) answer(result *journal.Result, err error) *mcp.CallToolResult {
	if result == nil {
		return notRun(err)
	}
	shown, _ := result.Block.ToolResult()
	answer := &mcp.CallToolResult{IsError: shown.IsError, Meta: mcp.Meta{"toolgate/run": c.runName, "toolgate/status": result.Status}}
	if shown.Text != "" {
		answer.Content = append(answer.Content, &mcp.TextContent{Text: shown.Text})
	}
	for _, block := range shown.Media {
		answer.Content = append(answer.Content, contentOf(block))
	}
	// The structured output reaches the model too, so it must not get round the limit on the text.
	if !result.Cut && len(result.Output) <= cmp.Or(c.tool.MaxResult, toolgate.DefaultMaxResult) && gjson.Valid(result.Output) {
		addStructured(answer, gjson.Parse(result.Output))
	}
	return answer
}

// addStructured also puts the value in the content, since many hosts show their model only that.
func addStructured(answer *mcp.CallToolResult, value gjson.Result) {
	if value.IsObject() { // the only kind that the protocol allows there
		answer.StructuredContent = json.RawMessage(value.Raw)
	}
	parts, err := json.Marshal(answer.Content)
	if err != nil || !mcpcontent.Repeats(gjson.ParseBytes(parts).Array(), value) {
		answer.Content = append(answer.Content, &mcp.TextContent{Text: value.Raw})
	}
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
