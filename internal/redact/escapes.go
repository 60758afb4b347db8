package redact

import (
	"html"
	"iter"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

const (
	// maxEscapeDepth is how many layers of escapes are undone, as for a URL in JSON in JSON.
	maxEscapeDepth = 4
	// shortestWrappedLine is the least width at which programs wrap base64 and hexadecimal.
	shortestWrappedLine = 60
	longestEntity       = len("&#x0010FFFF;")
)

// A span is a range of bytes in a text.
type span struct{ start, end int }

// maskFound masks what find finds in text, as it stands and with each layer of escapes undone.
func maskFound(text string, find func(string) []span) string {
	out := splice{text: text}
	for _, found := range findUnderEscapes(text, find, maxEscapeDepth) {
		out.replace(found.start, found.end, Mask)
	}
	return out.String()
}

// findUnderEscapes returns spans of text, in order and with no overlap.
func findUnderEscapes(text string, find func(string) []span, depth int) []span {
	found := find(text)
	if depth == 0 {
		return merged(found)
	}
	if plainer := unescape(text); plainer != text {
		found = append(found, beforeUnescaping(text, findUnderEscapes(plainer, find, depth-1))...)
	}
	return merged(found)
}

func merged(spans []span) (joined []span) {
	slices.SortFunc(spans, func(a, b span) int { return a.start - b.start })
	for _, s := range spans {
		if last := len(joined) - 1; last >= 0 && s.start < joined[last].end {
			joined[last].end = max(joined[last].end, s.end)
		} else {
			joined = append(joined, s)
		}
	}
	return joined
}

// unescape undoes one layer of escapes, of every kind at once.
func unescape(text string) string {
	var out strings.Builder
	done := 0
	for at, meaning := range escapes(text) {
		if done == 0 {
			out.Grow(len(text))
		}
		out.WriteString(text[done:at.start])
		out.WriteString(meaning)
		done = at.end
	}
	if done == 0 {
		return text
	}
	out.WriteString(text[done:])
	return out.String()
}

// beforeUnescaping turns ordered spans of unescape(text) into spans of text.
func beforeUnescaping(text string, spans []span) []span {
	if len(spans) == 0 {
		return nil
	}
	original := slices.Clone(spans)
	starts, ends := 0, 0 // how many of each have been placed
	shift := 0           // how much longer text is than its unescaped form, so far
	placeUpTo := func(offset int) {
		for ; starts < len(spans) && spans[starts].start < offset; starts++ {
			original[starts].start += shift
		}
		for ; ends < len(spans) && spans[ends].end <= offset; ends++ {
			original[ends].end += shift
		}
	}
	for at, meaning := range escapes(text) {
		offset := at.start - shift
		placeUpTo(offset)
		for ; starts < len(spans) && spans[starts].start < offset+len(meaning); starts++ {
			original[starts].start = at.start
		}
		for ; ends < len(spans) && spans[ends].end <= offset+len(meaning); ends++ {
			original[ends].end = at.end
		}
		shift += at.end - at.start - len(meaning)
	}
	placeUpTo(len(text))
	return original
}

// escapes yields each escape in text, with what it stands for.
func escapes(text string) iter.Seq2[span, string] {
	return func(yield func(span, string) bool) {
		for i := 0; i < len(text); {
			var meaning string
			var length int
			switch text[i] {
			case '%':
				meaning, length = percentEscape(text[i:])
			case '\\':
				meaning, length = backslashEscape(text[i:])
			case '&':
				meaning, length = entity(text[i:])
			case '\r', '\n':
				length = wrapLength(text, i)
			case 0: // every other byte of ASCII in UTF-16
				length = 1
			}
			if length > 0 && !yield(span{i, i + length}, meaning) {
				return
			}
			i += max(length, 1)
		}
	}
}

// The next functions read the escape that opens text. Its length is 0 if there is none.

func percentEscape(text string) (meaning string, length int) {
	if len(text) < 3 {
		return "", 0
	}
	value, err := strconv.ParseUint(text[1:3], 16, 8)
	if err != nil {
		return "", 0
	}
	return string([]byte{byte(value)}), 3
}

// backslashEscape reads the escapes of JSON, of most languages' strings, and of shells.
func backslashEscape(text string) (meaning string, length int) {
	if len(text) < 2 {
		return "", 0
	}
	if next := rune(text[1]); next >= ' ' && next < utf8.RuneSelf && !isWord(next) {
		return text[1:2], 2
	}
	if pair := utf16.DecodeRune(codeUnit(text), codeUnit(text[min(6, len(text)):])); pair != utf8.RuneError {
		return string(pair), 12
	}
	value, isRune, rest, err := strconv.UnquoteChar(text, 0)
	switch {
	case err != nil:
		return "", 0
	case isRune:
		return string(value), len(text) - len(rest)
	}
	return string([]byte{byte(value)}), len(text) - len(rest)
}

// codeUnit returns the value of the \uXXXX that opens text, or 0.
func codeUnit(text string) rune {
	if len(text) < 6 || !strings.HasPrefix(text, `\u`) {
		return 0
	}
	value, _ := strconv.ParseUint(text[2:6], 16, 16)
	return rune(value)
}

func entity(text string) (meaning string, length int) {
	length = strings.IndexByte(text[:min(longestEntity, len(text))], ';') + 1
	meaning = html.UnescapeString(text[:length])
	if utf8.RuneCountInString(meaning) != 1 {
		return "", 0
	}
	return meaning, length
}

// wrapLength returns the length of the line break at i if it only wraps encoded data, or else 0.
func wrapLength(text string, i int) int {
	if i < shortestWrappedLine || strings.TrimRightFunc(text[i-shortestWrappedLine:i], isBase64) != "" {
		return 0
	}
	if strings.HasPrefix(text[i:], "\r\n") {
		return 2
	}
	return 1
}
