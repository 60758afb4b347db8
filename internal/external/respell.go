package external

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/toolgate/toolgate/internal/wire/rawjson"
)

// A framework has to turn a tool's value into text, and not all of them write its JSON. The OpenAI
// Agents SDK prints a dict as Python does, and several put an MCP tool's text inside the JSON of its
// content blocks. A result that lacks its declared form is therefore read once more, in those ways.

// respelled returns the value in a result's text, as JSON or else as plain text. It returns a text
// that is in none of those forms as it is.
func respelled(text string) string {
	text = strings.TrimSpace(strings.TrimPrefix(text, "\ufeff"))
	if converted, ok := pythonAsJSON(text); ok {
		text = converted
	}
	if !json.Valid([]byte(text)) {
		return text
	}
	value := rawjson.Value(text)
	if structured := value.Get("structuredContent"); structured.IsObject() {
		return string(structured)
	}
	if content := value.Get("content"); content.IsArray() {
		value = content
	}
	if blocks := slices.Collect(value.Elements()); len(blocks) == 1 {
		value = blocks[0]
	}
	switch {
	case value.Get("type").Text() == "text" && value.Get("text").IsString():
		return value.Get("text").Text()
	case rawjson.Value(text).IsString() && !isScalar(value.Text()): // "5" is not a number
		return value.Text()
	}
	return text
}

func isScalar(text string) bool { return json.Valid([]byte(text)) && !strings.ContainsAny(text, "{[") }

// pythonAsJSON converts what Python prints for a dict or list of strings, numbers, Decimals, booleans and None.
func pythonAsJSON(text string) (_ string, ok bool) {
	if !strings.HasPrefix(text, "{") && !strings.HasPrefix(text, "[") || json.Valid([]byte(text)) {
		return "", false
	}
	var out []byte
	for text != "" {
		quoted, isDecimal := strings.CutPrefix(text, "Decimal(")
		if !strings.HasPrefix(quoted, "'") && !strings.HasPrefix(quoted, `"`) {
			length := max(len(pythonWord.FindString(text)), 1)
			out, text = append(out, cmp.Or(pythonSpellings[text[:length]], text[:length])...), text[length:]
			continue
		}
		var value string
		if value, text, ok = cutPythonString(quoted); !ok {
			return "", false
		}
		if isDecimal {
			text = strings.TrimPrefix(text, ")")
		}
		out = rawjson.Quote(out, "", value)
	}
	return string(out), json.Valid(out)
}

var (
	pythonWord      = regexp.MustCompile(`^[A-Za-z]+`)
	pythonSpellings = map[string]string{"True": "true", "False": "false", "None": "null", "(": "[", ")": "]"}
)

// cutPythonString reads the string literal that text begins with.
func cutPythonString(text string) (value, rest string, ok bool) {
	var out strings.Builder
	quote, rest := text[0], text[1:]
	for rest != "" && rest[0] != quote {
		r, _, tail, err := strconv.UnquoteChar(rest, quote)
		if err != nil {
			return "", "", false
		}
		out.WriteRune(r)
		rest = tail
	}
	if rest == "" {
		return "", "", false
	}
	return out.String(), rest[1:], true
}

var failureWord = regexp.MustCompile(`(?i)^\[?(\w{0,60}(error|exception)|failed|failure|traceback)\b`)

// looksLikeFailure knows more ways to report a failure than [Policy.statusOf] does. A successful result
// could begin in any of them, so it is only for one that lacks its declared form.
func looksLikeFailure(text string) bool {
	if failureWord.MatchString(firstLine(text)) || hasErrorMember(text) {
		return true
	}
	object, _ := rawjson.ParseObject([]byte(text))
	for range object.Get("errors").Elements() {
		return true
	}
	isFalse := func(name string) bool { return string(object.Get(name)) == "false" }
	return isFalse("success") || isFalse("ok") || failureWord.MatchString(object.Get("status").Text()) && object.Get("message").IsString()
}
