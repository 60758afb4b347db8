package completions

import (
	"github.com/toolgate/toolgate/internal/outline"
	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
)

// Outlines returns one for each message of a translated request. The translation has written every
// block, so the start of one tells what it holds.
func (r *Request) Outlines() []outline.Outline {
	all := make([]outline.Outline, len(r.Messages))
	for i, message := range r.Messages {
		all[i] = outline.OfRole(message.Role)
		for _, block := range message.Content {
			all[i] = all[i].Then(outline.OfOwn(block, isPlain(block)))
		}
	}
	return all
}

func isPlain(block llm.Block) bool {
	switch block.Type() {
	case "text", "tool_use":
		return true
	case "tool_result":
		c := rawjson.NewCursor(rawjson.Value(block))
		for name := range c.Members() {
			if string(name) == "content" {
				return c.AtString()
			}
		}
	}
	return false
}
