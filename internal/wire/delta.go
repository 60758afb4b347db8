package wire

import (
	"bytes"

	"github.com/toolgate/toolgate/internal/wire/rawjson"
)

// A part is the member of a block that its deltas build.
type part string

const (
	textPart     part = "text"
	thinkingPart part = "thinking"
	inputPart    part = "input"
)

// usualDelta recognises a delta of text, thinking or input laid out just as the API writes it,
// which is nearly every event of a stream. Whatever it declines goes to the general parser.
func usualDelta(data []byte) (index int, p part, piece rawjson.Value, ok bool) {
	rest, ok := bytes.CutPrefix(data, []byte(`{"type":"content_block_delta","index":`))
	if !ok {
		return 0, "", nil, false
	}
	digits := 0
	for ; digits < len(rest) && digits < 6 && '0' <= rest[digits] && rest[digits] <= '9'; digits++ {
		index = index*10 + int(rest[digits]-'0')
	}
	if digits == 0 || digits > 1 && rest[0] == '0' {
		return 0, "", nil, false
	}
	rest, ok = bytes.CutPrefix(rest[digits:], []byte(`,"delta":{"type":"`))
	if !ok {
		return 0, "", nil, false
	}
	for _, form := range deltaForms {
		if value, found := bytes.CutPrefix(rest, form.opening); found {
			piece = cutClosingBrace(cutClosingBrace(value))
			return index, form.part, piece, isString(piece)
		}
	}
	return 0, "", nil, false
}

var deltaForms = []struct {
	opening []byte
	part    part
}{
	{[]byte(`text_delta","text":`), textPart},
	{[]byte(`input_json_delta","partial_json":`), inputPart},
	{[]byte(`thinking_delta","thinking":`), thinkingPart},
}

// cutClosingBrace removes a final brace, and the spaces that the API pads events with. It returns
// nil if there is no such brace.
func cutClosingBrace(b []byte) []byte {
	b, found := bytes.CutSuffix(bytes.TrimRight(b, " "), []byte("}"))
	if !found {
		return nil
	}
	return b
}

// isString reports whether b is exactly one JSON string.
func isString(b []byte) bool {
	last := len(b) - 1
	if last < 1 || b[0] != '"' || b[last] != '"' {
		return false
	}
	for i := 1; i < last; i++ {
		switch c := b[i]; {
		case c < ' ' || c == '"':
			return false
		case c != '\\':
		case i+1 < last && bytes.IndexByte([]byte(`"\/bfnrt`), b[i+1]) >= 0:
			i++
		case i+5 < last && b[i+1] == 'u' && len(bytes.TrimLeft(b[i+2:i+6], "0123456789abcdefABCDEF")) == 0:
			i += 5
		default:
			return false
		}
	}
	return true
}
