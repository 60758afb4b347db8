package hook

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/toolgate/toolgate/llm"
)

// readResponse returns a tool's response as the result that rules read. That of an MCP tool is text or
// a list of content blocks. That of a built-in tool is an object, and is read as its JSON.
func readResponse(response json.RawMessage) (result llm.ToolResult) {
	value := gjson.ParseBytes(response)
	switch {
	case value.Type == gjson.String || value.Type == gjson.Null:
		return llm.ToolResult{Text: value.Str}
	case !isContent(value):
		return llm.ToolResult{Text: value.Raw}
	}
	var texts []string
	for _, block := range value.Array() {
		if block.Get("type").Str == "text" {
			texts = append(texts, block.Get("text").Str)
		} else {
			result.Media = append(result.Media, llm.Block(block.Raw))
		}
	}
	result.Text = strings.Join(texts, "\n")
	return result
}

func isContent(value gjson.Result) bool {
	return value.IsArray() && !slices.ContainsFunc(value.Array(), func(block gjson.Result) bool { return block.Get("type").Type != gjson.String })
}

// replacement returns what the model is to see in place of a response. Claude Code ignores a replacement
// for a built-in tool unless it has that tool's own shape, so there the response is emptied.
func (e *Event) replacement(message string) any {
	var response object
	if strings.HasPrefix(e.Tool, "mcp__") || json.Unmarshal(e.Response, &response) != nil {
		return []object{{"type": "text", "text": message}}
	}
	if response["type"] == "image" || response["type"] == "pdf" { // the API refuses a file with no bytes
		file := object{"filePath": "", "content": "", "numLines": 0, "startLine": 1, "totalLines": 0}
		return object{"type": "text", "file": file}
	}
	return emptied(response)
}

// shapeMembers are those whose text selects the shape of a response, and so cannot be emptied.
var shapeMembers = []string{"type", "mode", "status"}

func emptied(value any) any {
	switch value := value.(type) {
	case string:
		return ""
	case []any:
		return []any{}
	case object:
		for name, member := range value {
			if _, isText := member.(string); !isText || !slices.Contains(shapeMembers, name) {
				value[name] = emptied(member)
			}
		}
	}
	return value
}
