package llm

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// A Role says who wrote a message.
type Role string

// The roles. A system message in the middle of a conversation needs a recent model.
const (
	User      Role = "user"
	Assistant Role = "assistant"
	System    Role = "system"
)

// A Message is one turn of a conversation.
type Message struct {
	Role    Role    `json:"role"`
	Content Content `json:"content"`
}

// Content is a list of blocks.
type Content []Block

// UnmarshalJSON accepts both of the API's forms: an array of blocks, or a string.
func (c *Content) UnmarshalJSON(data []byte) error {
	if len(data) == 0 || data[0] != '"' {
		return json.Unmarshal(data, (*[]Block)(c))
	}
	*c = Content{append(append(Block(`{"type":"text","text":`), data...), '}')}
	return nil
}

// Text returns the text blocks, joined. The API splits a sentence into blocks where it cites
// a source, so nothing is put between them.
func (c Content) Text() string {
	var parts []string
	for _, b := range c {
		if b.Type() == "text" {
			parts = append(parts, b.Text())
		}
	}
	return strings.Join(parts, "")
}

// ToolUses returns the calls that the client is asked to run, in order.
func (c Content) ToolUses() []ToolUse {
	var uses []ToolUse
	for _, b := range c {
		if use, ok := b.ToolUse(); ok {
			uses = append(uses, use)
		}
	}
	return uses
}

// WithoutDeclined returns a reply's content as it may be acted on and sent back to the API.
//
// A fallback block marks where one model declined and another took over. The calls that precede
// the last such block must not run. They are left out, and so are the declining model's thinking
// and its unanswered server calls, which the API does not take back. Its text stays, because the
// next model continues it. Content with no fallback block is returned as it is.
func (c Content) WithoutDeclined() Content {
	last := len(c) - 1
	for last >= 0 && c[last].Type() != "fallback" {
		last--
	}
	if last < 0 {
		return c
	}
	unfinished := c.UnfinishedServerCalls()
	kept := make(Content, 0, len(c))
	for i, b := range c[:last] {
		declined := b.Type() == "tool_use" || b.Type() == "connector_text" || b.IsThinking() || slices.Contains(unfinished, i)
		if !declined {
			kept = append(kept, b)
		}
	}
	return append(kept, c[last:]...)
}

// UnfinishedServerCalls returns the indexes of the calls that the API runs itself and has not
// yet answered.
func (c Content) UnfinishedServerCalls() []int {
	var open []int
	for i, b := range c {
		switch kind := b.Type(); {
		case strings.HasSuffix(kind, "_tool_use"):
			open = append(open, i)
		case strings.HasSuffix(kind, "_tool_result"):
			id := gjson.GetBytes(b, "tool_use_id").Str
			open = slices.DeleteFunc(open, func(i int) bool { return gjson.GetBytes(c[i], "id").Str == id })
		}
	}
	return open
}

// WithoutUnfinishedServerCalls returns a copy of c that leaves the API nothing of its own to answer.
func (c Content) WithoutUnfinishedServerCalls() Content {
	kept := slices.Clone(c)
	for _, i := range slices.Backward(c.UnfinishedServerCalls()) {
		kept = slices.Delete(kept, i, i+1)
	}
	return kept
}

// AppendArray appends blocks or tool definitions to dst as a JSON array, without re-encoding them.
func AppendArray[T ~[]byte](dst []byte, items []T) []byte {
	dst = append(dst, '[')
	for i, item := range items {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = append(dst, item...)
	}
	return append(dst, ']')
}

// IsBlank reports whether text is empty or only white space, which the API refuses in a text block.
func IsBlank(text string) bool { return strings.TrimSpace(text) == "" }
