package completions

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/internal/wire"
	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
)

// EncodeRequest returns the body of a request for a streamed completion. The limit on the reply
// goes under limitField, on whose name servers differ.
func EncodeRequest(model, limitField string, req *llm.Request) ([]byte, error) {
	b := rawjson.Quote(make([]byte, 0, estimate(req)), `{"model":`, model)
	b = rawjson.Int(rawjson.Quote(b, ",", limitField), ":", int64(req.MaxTokens))
	b, err := appendFields(append(b, `,"stream":true,"stream_options":{"include_usage":true}`...), req)
	if err != nil {
		return nil, err
	}
	if len(req.Tools) > 0 {
		b = append(b, `,"tools":[`...)
		for _, tool := range req.Tools {
			if b, err = appendTool(separate(b), tool); err != nil {
				return nil, err
			}
		}
		b = append(b, ']')
	}
	if b, err = appendMessage(append(b, `,"messages":[`...), llm.Message{Role: llm.System, Content: req.System}); err != nil {
		return nil, err
	}
	for _, m := range req.Messages {
		if b, err = appendMessage(b, m); err != nil {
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

// appendFields translates Claude's fields, drops those that only tune Claude, and passes on the rest.
func appendFields(b []byte, req *llm.Request) ([]byte, error) {
	for _, name := range slices.Sorted(maps.Keys(req.Fields)) {
		if err := wire.CheckField(name, req.Fields[name]); err != nil {
			return nil, err
		}
		switch value := rawjson.Value(bytes.TrimSpace(req.Fields[name])); name {
		case "cache_control", "thinking", "container", "context_management", "compaction", "fallbacks", "inference_geo", "speed":
		case "n", "max_completion_tokens", "stream_options", "mcp_servers":
			return nil, fmt.Errorf("the field %q cannot be set for an OpenAI-compatible model", name)
		case "stop_sequences":
			b = append(append(b, `,"stop":`...), value...)
		case "tool_choice":
			if len(req.Tools) > 0 {
				b = appendChoice(b, value)
			}
		case "output_config":
			if format := value.Get("format").Get("schema"); format != nil {
				b = fmt.Appendf(b, `,"response_format":{"type":"json_schema","json_schema":{"name":"answer","schema":%s}}`, format)
			}
		default:
			b = append(append(rawjson.Quote(b, ",", name), ':'), value...)
		}
	}
	return b, nil
}

func appendChoice(b []byte, choice rawjson.Value) []byte {
	b = append(b, `,"tool_choice":`...)
	switch kind := choice.Get("type").Text(); kind {
	case "auto", "none":
		b = rawjson.Quote(b, "", kind)
	case "any":
		b = append(b, `"required"`...)
	case "tool":
		b = append(rawjson.Quote(b, `{"type":"function","function":{"name":`, choice.Get("name").Bytes()), "}}"...)
	default: // in OpenAI's form already
		b = append(b, choice...)
	}
	if choice.Get("disable_parallel_tool_use").IsTrue() {
		b = append(b, `,"parallel_tool_calls":false`...)
	}
	return b
}

func appendMessage(b []byte, m llm.Message) ([]byte, error) {
	if m.Role == llm.Assistant {
		return appendAssistant(b, m.Content), nil
	}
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

// appendAssistant leaves out thinking and the traces of server tools, which only Claude can read.
func appendAssistant(b []byte, content llm.Content) []byte {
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
	if len(calls) > 0 {
		b = appendCalls(b, calls)
	}
	return append(b, '}')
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
		switch b = separate(b); block.Type() + " " + source.Get("type").Text() {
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
