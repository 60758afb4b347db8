package completions

import (
	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
)

// A Builder makes messages for a format that lists texts, calls and results one by one, as the Responses
// API does. All that the model says in a row is one message.
type Builder struct {
	decoder  decoder
	messages []llm.Message
	begun    bool // there has been something other than a system message
}

// NewBuilder returns one with room for about that many items.
func NewBuilder(items int) *Builder {
	return &Builder{decoder: decoder{ids: newCallIDs(items / 4)}, messages: make([]llm.Message, 0, items)}
}

// Messages returns what has been added.
func (b *Builder) Messages() []llm.Message { return b.messages }

// AddMessage adds content that is a string or an array of parts.
func (b *Builder) AddMessage(role, content rawjson.Value) error {
	if string(role) == `"assistant"` {
		blocks, err := b.decoder.content(content, false)
		turn := b.assistantTurn()
		turn.Content = append(turn.Content, blocks...)
		return err
	}
	m, err := b.decoder.message(message{role: role, content: content}, !b.begun)
	b.messages, b.begun = append(b.messages, m), b.begun || m.Role != llm.System
	return err
}

// AddCall adds a call to a function, whose input is JSON in a string.
func (b *Builder) AddCall(id, name, input rawjson.Value) {
	turn := b.assistantTurn()
	turn.Content = append(turn.Content, b.decoder.toolUse(idText(id), name, arguments(input)))
}

// AddCustomCall adds a call to a tool whose input is one text.
func (b *Builder) AddCustomCall(id, name, input rawjson.Value) {
	turn := b.assistantTurn()
	turn.Content = append(turn.Content, b.decoder.customCall(idText(id), name, input))
}

// AddResult adds the output of the call with that id.
func (b *Builder) AddResult(id, output rawjson.Value) error {
	results, err := b.decoder.results(message{callID: id, content: output})
	b.messages, b.begun = append(b.messages, llm.Message{Role: llm.User, Content: results}), true
	return err
}

// assistantTurn returns the last message, after adding one unless that is the model's.
func (b *Builder) assistantTurn() *llm.Message {
	if len(b.messages) == 0 || b.messages[len(b.messages)-1].Role != llm.Assistant {
		b.messages, b.begun = append(b.messages, llm.Message{Role: llm.Assistant, Content: b.decoder.newList()}), true
		b.decoder.ids.turn++
	}
	return &b.messages[len(b.messages)-1]
}
