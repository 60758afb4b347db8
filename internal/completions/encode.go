package completions

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/internal/wire"
	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
)

// EncodeRequest returns the body of a request for a streamed completion.
func (t Target) EncodeRequest(req *llm.Request) ([]byte, error) {
	fields, err := t.translateFields(req)
	if err != nil {
		return nil, err
	}
	b := append(make([]byte, 0, estimate(req)), encode(fields)...)
	b = b[:len(b)-len("}")] // the tools and messages, which are long, are appended without being decoded
	if len(req.Tools) > 0 {
		b = append(b, `,"tools":[`...)
		for _, tool := range req.Tools {
			b, err = appendTool(separate(b), tool, shortName(tool.Name()))
			if err != nil {
				return nil, err
			}
		}
		b = append(b, ']')
	}
	// A server that has sent reasoning_content also wants it in the turns of other models.
	hasContent := func(m llm.Message) bool { return reasoningOf(t.Model, m.Content).Content != nil }
	t.NeedsReasoningContent = len(req.Tools) > 0 && (t.NeedsReasoningContent || slices.ContainsFunc(req.Messages, hasContent))

	b, err = appendMessage(append(b, `,"messages":[`...), llm.Message{Role: llm.System, Content: req.System})
	if err != nil {
		return nil, err
	}
	for _, m := range req.Messages {
		if m.Role == llm.Assistant {
			b = t.appendAssistant(b, m.Content)
			continue
		}
		b, err = appendMessage(b, m)
		if err != nil {
			return nil, err
		}
	}
	return append(b, "]}"...), nil
}

func estimate(req *llm.Request) int {
	size := 512
	for _, tool := range req.Tools {
		size += len(tool) + 32
	}
	for _, b := range req.System {
		size += len(b)
	}
	for _, m := range req.Messages {
		for _, b := range m.Content {
			size += len(b) + 64
		}
	}
	return size
}

// separate adds a comma, unless an array has just been opened.
func separate(b []byte) []byte {
	if b[len(b)-1] == '[' {
		return b
	}
	return append(b, ',')
}

// translateFields returns every member of the body but the tools and messages. It translates
// Claude's fields, drops those that only tune Claude, and passes on the rest.
func (t Target) translateFields(req *llm.Request) (object, error) {
	fields := object{"model": t.Model, t.LimitField: req.MaxTokens, "stream": true, "stream_options": object{"include_usage": true}}
	if t.ToolsNeedNoReasoning && len(req.Tools) > 0 {
		fields["reasoning_effort"] = "none"
	}
	for _, name := range slices.Sorted(maps.Keys(req.Fields)) {
		if err := wire.CheckField(name, req.Fields[name]); err != nil {
			return nil, err
		}
		switch value := rawjson.Value(bytes.TrimSpace(req.Fields[name])); name {
		case "cache_control", "thinking", "container", "context_management", "compaction", "fallbacks", "speed":
			if t.Own[name] != nil {
				fields[name] = req.Fields[name]
			}
		case "n", "max_completion_tokens", "stream_options", "mcp_servers", "inference_geo":
			return nil, fmt.Errorf("the field %q cannot be set for an OpenAI-compatible model", name)
		case "stop_sequences":
			fields["stop"] = req.Fields[name]
		case "tool_choice":
			if len(req.Tools) > 0 {
				translateChoice(value, fields)
			}
		case "output_config":
			if format := value.Get("format").Get("schema"); format != nil {
				fields["response_format"] = object{"type": "json_schema", "json_schema": object{"name": "answer", "schema": json.RawMessage(format)}}
			}
		default:
			fields[name] = req.Fields[name]
		}
	}
	return fields, nil
}

func translateChoice(choice rawjson.Value, fields object) {
	switch kind := choice.Get("type").Text(); kind {
	case "auto", "none":
		fields["tool_choice"] = kind
	case "any":
		fields["tool_choice"] = "required"
	case "tool", "function":
		fields["tool_choice"] = object{"type": "function", "function": object{"name": shortName(details(choice).Get("name").Text())}}
	default: // in OpenAI's form already
		fields["tool_choice"] = json.RawMessage(choice)
	}
	if choice.Get("disable_parallel_tool_use").IsTrue() {
		fields["parallel_tool_calls"] = false
	}
}

// appendMessage appends a user's or system message, after a tool message for each of its results.
func appendMessage(b []byte, m llm.Message) ([]byte, error) {
	var rest llm.Content
	for _, block := range m.Content {
		if block.Type() != "tool_result" {
			rest = append(rest, block)
			continue
		}
		// A tool message holds only text, so a result's media follow as the user's.
		var media []llm.Block
		b, media = appendResult(separate(b), block)
		rest = append(rest, media...)
	}
	if len(rest) == 0 {
		return b, nil
	}
	b, err := appendContent(append(rawjson.Quote(separate(b), `{"role":`, m.Role), `,"content":`...), rest)
	return append(b, '}'), err
}

// unsignedCall is the extra_content that Gemini documents for a call which it did not make.
const unsignedCall = `{"google":{"thought_signature":"skip_thought_signature_validator"}}`

// appendAssistant leaves out Claude's thinking and the traces of server tools, which only Claude can read.
func (t Target) appendAssistant(b []byte, content llm.Content) []byte {
	text, calls := content.Text(), content.ToolUses()
	for _, block := range content {
		if block.Type() == "compaction" {
			text = rawjson.Value(block).Get("content").Text() + "\n\n" + text
		}
	}
	switch {
	case text != "":
		b = rawjson.Quote(separate(b), `{"role":"assistant","content":`, text)
	case len(calls) > 0:
		b = append(separate(b), `{"role":"assistant","content":null`...)
	default:
		return b
	}
	thought := reasoningOf(t.Model, content)
	if t.NeedsReasoningContent {
		b = rawjson.Quote(b, `,"reasoning_content":`, *cmp.Or(thought.Content, new("")))
	}
	if thought.Details != nil {
		b = llm.AppendArray(append(b, `,"reasoning_details":`...), thought.Details)
	}
	b = appendExtraContent(b, thought.ExtraContent)
	if len(calls) == 0 {
		return append(b, '}')
	}
	b = append(b, `,"tool_calls":[`...)
	for i, use := range calls {
		extra := thought.CallExtras[use.ID]
		if extra == nil && i == 0 && t.NeedsThoughtSignature && thought.Details == nil {
			extra = json.RawMessage(unsignedCall)
		}
		use.Name = shortName(use.Name)
		b = appendFunctionCall(append(separate(b), '{'), use)
		b = append(appendExtraContent(b, extra), '}')
	}
	return append(b, "]}"...)
}

func appendExtraContent(b []byte, extra json.RawMessage) []byte {
	if extra == nil {
		return b
	}
	return append(append(b, `,"extra_content":`...), extra...)
}

func appendResult(b []byte, block llm.Block) ([]byte, []llm.Block) {
	object := rawjson.Value(block)
	b = rawjson.Quote(b, `{"role":"tool","tool_call_id":`, object.Get("tool_use_id").Bytes())
	if text := object.Get("content"); text.IsString() && !object.Get("is_error").IsTrue() {
		return append(append(append(b, `,"content":`...), text...), '}'), nil
	}
	result, _ := block.ToolResult()
	if result.IsError && !strings.HasPrefix(result.Text, "Error") {
		result.Text = "Error: " + result.Text
	}
	return append(rawjson.Quote(b, `,"content":`, result.Text), '}'), result.Media
}

// appendContent writes text alone as one string, which is the form that every server accepts.
func appendContent(b []byte, content llm.Content) ([]byte, error) {
	if !slices.ContainsFunc(content, func(block llm.Block) bool { return block.Type() != "text" }) {
		var texts []string
		for _, block := range content {
			texts = append(texts, block.Text())
		}
		return rawjson.Quote(b, "", strings.Join(texts, "\n\n")), nil
	}
	b = append(b, '[')
	for _, block := range content {
		source := rawjson.Value(block).Get("source")
		dataURL := func() []byte {
			return slices.Concat([]byte("data:"), source.Get("media_type").Bytes(), []byte(";base64,"), source.Get("data").Bytes())
		}
		b = separate(b)
		switch block.Type() + " " + source.Get("type").Text() {
		case "text ":
			b = append(b, llm.Text(block.Text())...)
		case "document text":
			b = append(b, llm.Text(source.Get("data").Text())...)
		case "image url":
			b = append(rawjson.Quote(b, `{"type":"image_url","image_url":{"url":`, source.Get("url").Bytes()), "}}"...)
		case "image base64":
			b = append(rawjson.Quote(b, `{"type":"image_url","image_url":{"url":`, dataURL()), "}}"...)
		case "document base64":
			b = append(rawjson.Quote(b, `{"type":"file","file":{"filename":"document.pdf","file_data":`, dataURL()), "}}"...)
		default:
			return nil, fmt.Errorf("this %s block cannot be sent to an OpenAI-compatible model, which takes text, images and inline PDFs", block.Type())
		}
	}
	return append(b, ']'), nil
}
