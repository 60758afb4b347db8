package claude

import (
	"encoding/json"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/packages/param"
	"github.com/toolgate/toolgate/internal/wire"
	"github.com/toolgate/toolgate/llm"
	"github.com/tidwall/gjson"
)

// ToolParams returns tool definitions for the Tools of the SDK's MessageNewParams.
func ToolParams(tools []llm.Tool) []anthropic.ToolUnionParam {
	return params(tools, param.Override[anthropic.ToolUnionParam])
}

// BetaToolParams is [ToolParams] for the SDK's beta client.
func BetaToolParams(tools []llm.Tool) []anthropic.BetaToolUnionParam {
	return params(tools, param.Override[anthropic.BetaToolUnionParam])
}

// UserMessage returns blocks, such as a turn's tool results, as a user message for the SDK.
func UserMessage(blocks []llm.Block) anthropic.MessageParam {
	return anthropic.NewUserMessage(params(blocks, param.Override[anthropic.ContentBlockParamUnion])...)
}

// BetaUserMessage is [UserMessage] for the SDK's beta client.
func BetaUserMessage(blocks []llm.Block) anthropic.BetaMessageParam {
	return anthropic.NewBetaUserMessage(params(blocks, param.Override[anthropic.BetaContentBlockParamUnion])...)
}

// Reply returns a message that the SDK received. It reads the message's raw JSON, so big integers
// stay exact. A message whose stream ended early is an error.
//
// The SDK's Accumulate turns a call's input into {} if it was cut off, which cannot be seen here.
// Run a reply's calls only when its StopReason is [llm.StopToolUse].
func Reply[M *anthropic.Message | *anthropic.BetaMessage](message M) (*llm.Reply, error) {
	var raw, stop string
	var blocks int
	switch m := any(message).(type) {
	case *anthropic.Message:
		raw, stop, blocks = m.RawJSON(), string(m.StopReason), len(m.Content)
	case *anthropic.BetaMessage:
		raw, stop, blocks = m.RawJSON(), string(m.StopReason), len(m.Content)
	}
	// Accumulate puts the content in the raw JSON only at the stream's last event.
	content := gjson.Get(raw, "content.#")
	if raw != "" && (stop == "" || int(content.Int()) != blocks) {
		return nil, wire.EndedEarly()
	}
	return wire.ParseReply([]byte(raw))
}

func params[P any, T ~[]byte](items []T, override func(any) P) []P {
	var all []P
	for _, item := range items {
		all = append(all, override(json.RawMessage(item)))
	}
	return all
}
