package recall

import (
	"slices"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/review"
	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
)

// replayResults returns the content with its invalid results replaced, or nil if it stays as it is.
func replayResults(past *review.Conversation, content llm.Content, withhold func(string, []toolgate.Fault) bool) (edited llm.Content) {
	for i, block := range content {
		result, wanted := readResult(past, block)
		if !wanted {
			continue
		}
		if tool, faults := past.Answered(result); len(faults) > 0 && withhold(tool, faults) {
			if edited == nil {
				edited = slices.Clone(content)
			}
			edited[i] = markedLike(llm.ToolResult{ID: result.ID, Text: toolgate.InvalidResultText(faults), IsError: true}.Block(), block)
		}
	}
	return edited
}

// readResult decodes a result if contracts have a use for it. Each request brings all of its
// conversation's results again, so the usual one, a string, is read in one pass.
func readResult(past *review.Conversation, block llm.Block) (result llm.ToolResult, wanted bool) {
	if block.Type() != "tool_result" {
		return result, false
	}
	var content rawjson.Value
	for name, value := range rawjson.Value(block).Members() {
		switch string(name) {
		case "tool_use_id":
			if result.ID = value.Text(); !past.Reads(result.ID) {
				return result, false
			}
		case "is_error":
			result.IsError = value.IsTrue()
		case "content":
			content = value
		}
	}
	if content.IsArray() {
		return block.ToolResult()
	}
	result.Text = content.Text()
	return result, true
}
