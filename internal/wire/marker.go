package wire

import (
	"bytes"
	"slices"

	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
)

// A cache marker asks the API to keep a prompt up to the block or tool that has it. At the top level
// of a request, it stands for one on the last block.
const (
	MarkerMember  = "cache_control"
	DefaultMarker = `{"type":"ephemeral"}`
)

// MarkLast returns a copy of a list of blocks or tools, with a marker on the last that can take one.
// A marker that is there already stays.
func MarkLast[T ~[]byte](items []T, marker []byte) []T {
	for i, item := range slices.Backward(items) {
		object := rawjson.Value(bytes.TrimSpace(item))
		if !takesMarker(object) {
			continue
		}
		if object.Get(MarkerMember).IsNull() {
			items = slices.Clone(items)
			items[i] = T(object.With(rawjson.Member{Name: MarkerMember, Value: marker}))
		}
		break
	}
	return items
}

func takesMarker(item rawjson.Value) bool {
	block := llm.Block(item)
	isBlank := block.Type() == "text" && llm.IsBlank(block.Text())
	return !isBlank && !block.IsThinking() && !isDeferred(item)
}

// isDeferred reports whether a tool, or any tool of a set, is kept out of the prompt until the model finds it.
func isDeferred(tool rawjson.Value) bool {
	const member = "defer_loading"
	for _, config := range tool.Get("configs").Members() {
		if config.Get(member).IsTrue() {
			return true
		}
	}
	return tool.Get(member).IsTrue() || tool.Get("default_config").Get(member).IsTrue()
}

// WithoutTopLevelMarker returns a request's body with its top-level marker, if it has one, moved to
// the last message.
func WithoutTopLevelMarker(body rawjson.Value) rawjson.Value {
	marker := body.Get(MarkerMember)
	if marker == nil {
		return body
	}
	body = body.Without(MarkerMember)
	messages := slices.Collect(body.Get("messages").Elements())
	if len(messages) == 0 || marker.IsNull() {
		return body
	}
	last := &messages[len(messages)-1]
	content, _, err := appendContent(nil, rawjson.NewCursor(last.Get("content")))
	if err != nil { // the API will say what is wrong
		return body
	}
	*last = last.With(rawjson.Member{Name: "content", Value: llm.AppendArray(nil, MarkLast(content, marker))})
	return body.With(rawjson.Member{Name: "messages", Value: llm.AppendArray(nil, messages)})
}
