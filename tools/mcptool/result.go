package mcptool

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/guard"
	"github.com/toolgate/toolgate/internal/mcpcontent"
	"github.com/toolgate/toolgate/llm"
)

// outputOf converts a result. Contracts read its structured content, and the model is shown that
// too, after the text, unless the text already has it.
func outputOf(result gjson.Result) (toolgate.Output, error) {
	fields := result.Map()
	if fields["resultType"].Str == "input_required" {
		return toolgate.Output{}, guard.Permanent(errors.New("the server asked for further input, which toolgate does not give"))
	}
	var out toolgate.Output
	var texts []string
	parts := fields["content"].Array()
	for _, part := range parts {
		if text, block := contentOf(part.Map()); block != nil {
			out.Media = append(out.Media, block)
		} else {
			texts = append(texts, text)
		}
	}
	if structured := fields["structuredContent"]; structured.Type != gjson.Null {
		out.Structured = json.RawMessage(structured.Raw)
		if !mcpcontent.Repeats(parts, structured) {
			texts = append(texts, structured.Raw)
		}
	}
	out.Text = strings.Join(texts, "\n")
	if !fields["isError"].Bool() {
		return out, nil
	}
	err := errors.New(out.Text)
	if fields["_meta"].Get("toolgate/status").Str == "unknown" { // from a server that is itself a gate
		err = toolgate.OutcomeUnknown(err)
	}
	return toolgate.Output{}, err
}

// contentOf returns a part of a result as a block, or else as text.
func contentOf(part map[string]gjson.Result) (string, llm.Block) {
	kind, encoded := part["type"].Str, part["data"].Str
	switch kind {
	case "text":
		return part["text"].Str, nil
	case "resource_link":
		return strings.TrimSpace(fmt.Sprintf("%s <%s> %s", part["name"].Str, part["uri"].Str, part["description"].Str)), nil
	case "resource":
		if part = part["resource"].Map(); part["text"].Exists() {
			return part["text"].Str, nil
		}
		encoded = part["blob"].Str
	}
	mediaType := part["mimeType"].Str
	if data, err := base64.StdEncoding.DecodeString(encoded); err == nil && len(data) > 0 {
		if strings.HasPrefix(mediaType, "text/") {
			return string(data), nil
		}
		if block := llm.Media(mediaType, data); block != nil {
			return "", block
		}
	}
	return fmt.Sprintf("[%s content of type %q, which cannot be shown]", kind, mediaType), nil
}
