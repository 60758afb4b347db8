package completions

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/internal/wire"
	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
)

// A reasoning is what a server added to a reply and refuses a later request without: DeepSeek's
// reasoning_content, Gemini's thought signature in extra_content, or OpenRouter's reasoning_details.
// It is kept in the transcript as a thinking block, so that it survives a resume, and is sent back
// only to the model that made it. [wire.IsForeignThinking] depends on the order of the first two fields.
type reasoning struct {
	Type  string `json:"type"`
	Model string `json:"openai_model"`

	Content      *string                    `json:"thinking,omitempty"` // nil if the server sent no reasoning_content
	Details      []json.RawMessage          `json:"reasoning_details,omitempty"`
	ExtraContent json.RawMessage            `json:"extra_content,omitempty"`
	CallExtras   map[string]json.RawMessage `json:"call_extra_content,omitempty"` // by the call's id
}

// reasoningOf returns what this model left in an assistant message, which may be nothing.
func reasoningOf(model string, content llm.Content) reasoning {
	var found reasoning
	i := slices.IndexFunc(content, wire.IsForeignThinking)
	if i < 0 || json.Unmarshal(content[i], &found) != nil || found.Model != model {
		return reasoning{}
	}
	return found
}

// A reasoningBuilder collects a reasoning from a reply's deltas.
type reasoningBuilder struct {
	hasContent   bool
	content      wire.Pieces
	details      []*reasoningDetail
	extraContent json.RawMessage
	size         int
}

// A reasoningDetail is one entry of reasoning_details. Its text arrives in pieces.
type reasoningDetail struct {
	members    object
	kind       string
	index      string
	textMember string // "text", "summary", or empty if the entry comes whole
	text       wire.Pieces
}

// add takes any member of a delta, and ignores those that need not be sent back.
func (b *reasoningBuilder) add(name string, value rawjson.Value) {
	switch {
	case name == "reasoning_content" && value.IsString():
		b.hasContent = true
		b.content.Add(value)
	case name == "extra_content" && value.IsObject():
		b.extraContent = json.RawMessage(slices.Clone(value))
	case name == "reasoning_details":
		for entry := range value.Elements() {
			b.addDetail(entry)
		}
	default:
		return
	}
	b.size += len(value)
}

func (b *reasoningBuilder) addDetail(entry rawjson.Value) {
	kind, index := entry.Get("type").Text(), string(entry.Get("index"))
	var detail *reasoningDetail
	if len(b.details) > 0 {
		detail = b.details[len(b.details)-1]
	}
	if detail == nil || detail.textMember == "" || detail.kind != kind || detail.index != index {
		detail = &reasoningDetail{members: object{}, kind: kind, index: index}
		if kind == "reasoning.text" || kind == "reasoning.summary" {
			detail.textMember = strings.TrimPrefix(kind, "reasoning.")
		}
		const overhead = 256
		b.details, b.size = append(b.details, detail), b.size+overhead
	}
	for name, value := range entry.Members() {
		if string(name) == detail.textMember {
			detail.text.Add(value)
		} else if !value.IsNull() {
			detail.members[string(name)] = json.RawMessage(slices.Clone(value))
		}
	}
}

// block returns nil if the server added nothing.
func (b *reasoningBuilder) block(model string, callExtras map[string]json.RawMessage) llm.Block {
	if !b.hasContent && b.details == nil && b.extraContent == nil && len(callExtras) == 0 {
		return nil
	}
	r := reasoning{Type: "thinking", Model: model, ExtraContent: b.extraContent, CallExtras: callExtras}
	if b.hasContent {
		r.Content = new(string(b.content.Text()))
	}
	for _, detail := range b.details {
		if detail.textMember != "" {
			detail.members[detail.textMember] = string(detail.text.Text())
		}
		r.Details = append(r.Details, encode(detail.members))
	}
	return llm.Block(encode(r))
}
