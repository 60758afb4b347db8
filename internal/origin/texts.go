package origin

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

// textsOf returns the texts in a passage. JSON is decoded, so that an escape hides nothing.
func textsOf(p *journal.Passage) (texts []string) {
	for _, block := range p.Content {
		texts = appendBlock(texts, block, p.Author)
	}
	return appendResultText(texts, p.Output)
}

func appendBlock(texts []string, block llm.Block, author journal.Author) []string {
	switch kind := block.Type(); {
	case kind == "text":
		return append(texts, block.Text())
	case kind == "tool_result":
		return appendResultText(texts, block.Text())
	case strings.HasSuffix(kind, "tool_use"):
		return appendStrings(texts, gjson.GetBytes(block, "input"), true)
	case block.IsThinking(), gjson.GetBytes(block, "source.type").Str == "base64":
		return texts
	case author == journal.ByModel && strings.HasSuffix(kind, "_tool_result"): // it has a passage of its own
		return texts
	}
	return appendStrings(texts, gjson.ParseBytes(block), false)
}

func appendResultText(texts []string, text string) []string {
	if parsed, isJSON := parseJSON(text); isJSON {
		return appendStrings(texts, parsed, true)
	}
	if text == "" {
		return texts
	}
	return append(texts, text)
}

// maxDepth bounds the JSON that is walked. Anything deeper is read as text.
const maxDepth = 64

func parseJSON(text string) (gjson.Result, bool) {
	depth := 0
	inString := false
	for i := 0; i < len(text) && depth <= maxDepth; i++ {
		switch c := text[i]; {
		case inString && c == '\\':
			i++
		case c == '"':
			inString = !inString
		case !inString && (c == '[' || c == '{'):
			depth++
		case !inString && (c == ']' || c == '}'):
			depth--
		}
	}
	if depth != 0 || !gjson.Valid(text) {
		return gjson.Result{}, false
	}
	return gjson.Parse(text), true
}

// opaqueMembers are those of the API's blocks that hold no readable text.
var opaqueMembers = []string{"type", "tool_use_id", "encrypted_content", "encrypted_stdout"}

// appendStrings adds the strings and numbers in v. In data, as opposed to one of the API's blocks,
// it also adds the keys that do not look like the names of fields.
func appendStrings(texts []string, v gjson.Result, isData bool) []string {
	switch v.Type {
	case gjson.String:
		return append(texts, v.Str)
	case gjson.Number:
		return append(texts, v.Raw)
	case gjson.JSON:
		for key, member := range v.ForEach {
			if isData && !isFieldName(key.Str) || isData && isIBAN(strings.ToLower(key.Str)) {
				texts = append(texts, key.Str)
			}
			if isData || !slices.Contains(opaqueMembers, key.Str) {
				texts = appendStrings(texts, member, isData)
			}
		}
	}
	return texts
}

// Strings returns the strings and numbers in JSON at any depth, and the keys that are data.
func Strings(data []byte) []string { return appendResultText(nil, string(data)) }
