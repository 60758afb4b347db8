package wire

import (
	"bytes"
	"slices"

	"github.com/toolgate/toolgate/llm"
)

// foreignThinkingStart opens a thinking block that an OpenAI-format model made. Such a block keeps
// what that model needs back in later requests. It has no signature, so Claude must not be sent it.
const foreignThinkingStart = `{"type":"thinking","openai_model":`

// IsForeignThinking reports whether a block is the thinking of an OpenAI-format model.
func IsForeignThinking(block llm.Block) bool {
	return bytes.HasPrefix(block, []byte(foreignThinkingStart))
}

// withoutForeignThinking returns a copy of the list of messages, fit for Claude.
func withoutForeignThinking(messages []llm.Message) []llm.Message {
	messages = slices.Clone(messages)
	for i, m := range messages {
		if m.Role == llm.Assistant && slices.ContainsFunc(m.Content, IsForeignThinking) {
			messages[i].Content = slices.DeleteFunc(slices.Clone(m.Content), IsForeignThinking)
		}
	}
	return messages
}
