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
	for ; digits < len(rest) && digits < 6 && rest[digits]-'0' <= 9; digits++ {
		index = index*10 + int(rest[digits]-'0')
	}
	if digits == 0 || digits > 1 && rest[0] == '0' {
		return 0, "", nil, false
	}
	if rest, ok = bytes.CutPrefix(rest[digits:], []byte(`,"delta":{"type":"`)); !ok {
		return 0, "", nil, false
	}
	if rest, ok = bytes.CutPrefix(rest, []byte(`text_delta","text":`)); ok {
		p = textPart
	} else if rest, ok = bytes.CutPrefix(rest, []byte(`input_json_delta","partial_json":`)); ok {
		p = inputPart
	} else if rest, ok = bytes.CutPrefix(rest, []byte(`thinking_delta","thinking":`)); ok {
		p = thinkingPart
	} else {
		return 0, "", nil, false
	}
	if piece, ok = cutClosingBrace(rest); ok {
		piece, ok = cutClosingBrace(piece)
	}
	return index, p, piece, ok && isString(piece)
}

// cutClosingBrace removes a final brace, and the spaces that the API pads events with.
func cutClosingBrace(b []byte) ([]byte, bool) {
	end := len(b) - 1
	for end >= 0 && b[end] == ' ' {
		end--
	}
	if end < 0 || b[end] != '}' {
		return nil, false
	}
	return b[:end], true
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
