package redact

import (
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
)

// A scan masks the values of named fields in JSON, in JSON within its strings, in XML, in tables and in prose.
type scan struct {
	named func(field string) bool
	found func(value string)       // is given each value that is masked
	plain func(text string) string // treats the rest

	membersOnly bool // no field is looked for inside a string
}

// maxEmbedding bounds how many times over JSON is looked for inside a string.
const maxEmbedding = 4

func (s scan) text(text string, embedding int) string {
	if embedding < maxEmbedding && opensContainer(text) {
		if masked, ok := s.json(text, embedding); ok {
			return masked
		}
	}
	return s.plain(s.assignments(s.elements(s.columns(text))))
}

// opensContainer reports whether text starts like a JSON object or array.
func opensContainer(text string) bool {
	trimmed := strings.TrimSpace(text)
	return strings.HasPrefix(trimmed, "{") || strings.HasPrefix(trimmed, "[")
}

func isJSON(text string) bool {
	return jsontext.Value(text).IsValid(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
}

// json reports false if text is not JSON. It keeps the bytes of whatever it does not mask.
func (s scan) json(text string, embedding int) (string, bool) {
	if !isJSON(text) {
		return "", false
	}
	out := splice{text: text}
	for at := 0; at < len(text); {
		end := scalarEnd(text, at)
		if end == at {
			at++
			continue
		}
		value := scalar(text[at:end])
		masked, next := "", skipSpace(text, end)
		isKey := next < len(text) && text[next] == ':'
		if isKey || s.membersOnly {
			masked = s.plain(value)
		} else {
			masked = s.text(value, embedding+1)
		}
		if masked != value {
			quoted, _ := jsontext.AppendQuote(nil, masked)
			out.replace(at, end, string(quoted))
		}
		at = end
		if isKey && s.named(value) {
			start := skipSpace(text, next+1)
			at = start + s.valueLength(text[start:])
			if text[start:at] != "null" {
				out.replace(start, at, `"`+Mask+`"`)
			}
		}
	}
	return out.String(), true
}

// valueLength returns the length of the JSON value that opens text, or of all the text if the
// value is cut off. It reports each string and number in it as found.
func (s scan) valueLength(text string) int {
	for at, depth := 0, 0; at < len(text); {
		end := scalarEnd(text, at)
		switch {
		case end == at:
			depth += strings.Count("{[", text[at:at+1]) - strings.Count("}]", text[at:at+1])
			end++
		case (text[at] == '"' || text[at] <= '9') && (depth == 0 || !strings.HasPrefix(text[skipSpace(text, end):], ":")):
			s.found(scalar(text[at:end]))
		}
		at = end
		if depth <= 0 {
			return at
		}
	}
	return len(text)
}

// scalarEnd returns the end of the string, number or literal that starts at i, or i if none does.
func scalarEnd(text string, i int) int {
	if text[i] != '"' {
		if n := strings.IndexAny(text[i:], ",:[]{}\" \t\r\n"); n >= 0 {
			return i + n
		}
		return len(text)
	}
	for i++; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case '"':
			return i + 1
		}
	}
	return len(text)
}

func scalar(raw string) string {
	if raw[0] == '"' {
		return gjson.Parse(raw).Str
	}
	return raw
}

func skipSpace(text string, i int) int {
	return len(text) - len(strings.TrimLeft(text[i:], " \t\r\n"))
}

// assignments masks name=value, name: value and "name": value in text that is not JSON as a
// whole: an error, a URL, a log, or JSON that was cut off.
func (s scan) assignments(text string) string {
	out := splice{text: text}
	for at := 0; ; {
		n := strings.IndexAny(text[at:], ":=")
		if n < 0 {
			return out.String()
		}
		sign := at + n
		before := strings.TrimRight(text[at:sign], `"'\ `)
		start, named := s.endsInName(before)
		at = sign + 1
		// "/card: is required" names a place in an input, and what follows is not its value.
		if !named || strings.HasSuffix(before[:start], "/") && text[sign] == ':' {
			continue
		}
		from := len(text) - len(strings.TrimLeft(text[at:], " \t"))
		if length := s.assigned(text[from:], text[sign]); length > 0 {
			at = from + length
			out.replace(from, at, Mask)
		}
	}
}

// endsInName finds a field's name at the end of text. People write one as words: "Card number".
func (s scan) endsInName(text string) (start int, found bool) {
	const mostWords = 3
	rest := text
	for range mostWords {
		rest = strings.TrimRightFunc(rest, func(r rune) bool { return isWord(r) || r == '_' || r == '-' })
		if s.named(text[len(rest):]) {
			return len(rest), true
		}
		rest, found = strings.CutSuffix(rest, " ")
		if !found {
			break
		}
	}
	return 0, false
}

// assigned returns the length of the value that opens text.
func (s scan) assigned(text string, sign byte) int {
	if text == "" || strings.HasPrefix(text, Mask) {
		return 0
	}
	if strings.IndexByte(`"{[`, text[0]) >= 0 {
		return s.valueLength(text)
	}
	stops, quote := ",;}\r\n", 0
	switch {
	case text[0] == '\'':
		stops, quote = "'\n", 1
	case sign == '=':
		stops = ",;&)}\" \t\r\n"
	}
	length := strings.IndexAny(text[quote:], stops)
	if length < 0 {
		length = len(text) - quote
	}
	s.found(text[quote : quote+length])
	return min(length+2*quote, len(text))
}

// A splice is text with some ranges replaced, in order. It copies nothing until one is.
type splice struct {
	text string
	out  []byte
	done int
}

func (s *splice) replace(from, to int, with string) {
	s.out, s.done = append(append(s.out, s.text[s.done:from]...), with...), to
}

func (s *splice) String() string {
	if s.done == 0 {
		return s.text
	}
	return string(s.out) + s.text[s.done:]
}
