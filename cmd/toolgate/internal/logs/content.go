package logs

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/internal/wire"
	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
)

// The types of the parts of a message's content, in all formats.
var (
	textParts      = []string{"text", "input_text", "output_text", "refusal"}
	callParts      = []string{"tool_call", "tool-call", "function_call", "invalid_tool_call"}
	resultParts    = []string{"tool_result", "tool_call_response", "tool-result"}
	reasoningParts = []string{"thinking", "redacted_thinking", "reasoning"}
	mediaParts     = []string{"image", "image_url", "input_image", "file", "input_file", "audio", "input_audio", "blob", "uri", "media"}
)

// media stands for an image or a file. No rule reads their bytes, which are most of some logs.
var media = llm.Block(`{"type":"image"}`)

func isResultPart(part object) bool { return slices.Contains(resultParts, part.text("type")) }

// isReplyPart recognises a part of a reply that was logged without its message.
func isReplyPart(part object) bool {
	kind := part.text("type")
	return kind == "text" || kind == "tool_use" || kind == "thinking" || kind != "function_call" && slices.Contains(callParts, kind) ||
		kind == "" && part.has("toolName")
}

// addSystem ignores what is not a system prompt, since logs use the name for other things too.
func (p *piece) addSystem(prompt rawjson.Value) {
	start := len(p.items)
	p.addText(llm.System, prompt)
	for part := range prompt.Elements() {
		if part.IsObject() {
			part = objectOf(part).get("text", "content")
		}
		p.addText(llm.System, part)
	}
	if len(p.items) > start {
		p.items[start].isFirst = true
	}
}

func (p *piece) addText(role llm.Role, text rawjson.Value) {
	if text.IsString() && len(text) > len(`""`) {
		p.items = append(p.items, &item{kind: textItem, role: role, data: text})
	}
}

func (p *piece) addBlock(role llm.Role, block llm.Block) {
	p.items = append(p.items, &item{kind: blockItem, role: role, data: block})
}

// addContent reads a string, a part or an array of them.
func (p *piece) addContent(role llm.Role, content rawjson.Value) error {
	if !content.IsArray() {
		return p.addPart(role, content)
	}
	for part := range content.Elements() {
		if err := p.addPart(role, part); err != nil {
			return err
		}
	}
	return nil
}

func (p *piece) addPart(role llm.Role, value rawjson.Value) error {
	part := objectOf(value)
	switch kind := part.text("type"); {
	case part == nil:
		p.addText(role, value)
	case slices.Contains(textParts, kind), kind == "" && part.has("text"):
		p.addText(role, part.get("text", "content", "refusal"))
	case kind == "tool_use":
		return p.addCallItem(part.text("id"), part.text("name"), part.get("input"))
	case part.get("providerExecuted").IsTrue(), slices.Contains(reasoningParts, kind):
	case slices.Contains(callParts, kind), kind == "" && part.has("toolName"):
		return p.addCall(part)
	case slices.Contains(resultParts, kind):
		p.addResultPart(kind, part)
	case part.has("toolCallId") && part.has("state") && (strings.HasPrefix(kind, "tool-") || kind == "dynamic-tool"):
		return p.addCallWithResult(kind, part)
	case slices.Contains(mediaParts, kind), part.get("source").Get("type").Text() == "base64":
		p.addBlock(role, media)
	case !isServerPart(kind) && (part.has("name", "toolName", "tool_name") && part.has("arguments", "args", "input") || seemsToHoldCalls(value)):
		return fmt.Errorf("%s: %.80s", unknownCalls, value)
	default:
		p.addBlock(role, llm.Block(value))
	}
	return nil
}

// addCallWithResult reads a part of the messages that the Vercel AI SDK keeps for a user interface.
func (p *piece) addCallWithResult(kind string, part object) error {
	id, name := part.text("toolCallId"), cmp.Or(part.text("toolName"), strings.TrimPrefix(kind, "tool-"))
	if err := p.addCallItem(id, name, part.get("input", "rawInput")); err != nil {
		return err
	}
	switch part.text("state") {
	case "output-available":
		p.addResult(id, name, part.get("output"), false)
	case "output-error":
		p.addResult(id, name, part.get("errorText"), true)
	case "output-denied":
		p.addResult(id, name, deniedByVercel, false)
	}
	return nil
}

// deniedByVercel is the result that the Vercel AI SDK gives a model for a call that its user denied.
var deniedByVercel = quote("Tool execution denied.")

// isServerPart is true of the calls and results of tools that the API runs, which do not pass the gate.
func isServerPart(kind string) bool {
	return strings.HasPrefix(kind, "server_") || strings.HasPrefix(kind, "mcp_") || strings.HasSuffix(kind, "_tool_result")
}

func (p *piece) addResultPart(kind string, part object) {
	content, failed := part.get("content", "response", "result", "output"), part.get("is_error", "isError").IsTrue()
	if output := objectOf(part.get("output")); kind == "tool-result" && output.has("type") { // the Vercel AI SDK
		content, failed = output.get("value", "reason"), strings.HasPrefix(output.text("type"), "error-")
		if output.text("type") == "execution-denied" {
			content = deniedByVercel
		}
	}
	if kind == "tool_result" && content.IsArray() && !isFilled(content) {
		content = nil
	}
	p.addResult(part.text("tool_use_id", "toolCallId", "tool_call_id", "call_id", "id"), part.text("name", "toolName"), content, failed)
}

func (p *piece) addResult(id, name string, content rawjson.Value, failed bool) {
	p.items = append(p.items, &item{kind: resultItem, role: llm.User, id: id, name: name, data: resultContent(content), failed: failed})
}

// resultContent returns what a tool returned as the content of a tool_result block.
func resultContent(value rawjson.Value) []byte {
	if value.IsString() || value == nil {
		return value
	}
	var blocks llm.Content
	for element := range value.Elements() {
		block := resultBlock(element)
		if block == nil {
			return quote(value) // the tool's own array
		}
		blocks = append(blocks, block)
	}
	if blocks == nil { // a value that the program logged without making it text
		return quote(value)
	}
	return llm.AppendArray(nil, blocks)
}

// resultBlock returns nil for what is not a part of content. A tool's own data may also have a "type".
func resultBlock(value rawjson.Value) llm.Block {
	part := objectOf(value)
	switch kind, text := part.text("type", "block_type"), part.get("text", "content"); {
	case slices.Contains(textParts, kind) && text.IsString():
		return wire.TextBlock(text)
	case slices.Contains(mediaParts, kind) && part.has(kind, "source", "data", "image_url", "file_id", "file_data", "file_url"),
		part.get("source").Get("type").Text() == "base64":
		return media
	case (kind == "document" || kind == "search_result") && part.has("source"), kind == "tool_reference":
		return llm.Block(value)
	}
	return nil
}
