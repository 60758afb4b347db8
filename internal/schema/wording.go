package schema

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgate/toolgate/internal/suggest"
	"github.com/toolgate/toolgate/llm"
)

// Limits on what a message quotes.
const (
	maxQuoted       = 80 // bytes
	maxListed       = 20
	maxAlternatives = 6
)

func clip(text string) string { return clipTo(text, maxQuoted) }

func clipTo(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	for limit > 0 && !utf8.RuneStart(text[limit]) {
		limit--
	}
	return text[:limit] + "…"
}

func joinSome(items []string, separator string, limit int) string {
	if len(items) <= limit {
		return strings.Join(items, separator)
	}
	return fmt.Sprintf("%s%sand %d more", strings.Join(items[:limit], separator), separator, len(items)-limit)
}

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// String words a set of kinds, as in "a string or null".
func (k kinds) String() string {
	if k&kindNumber != 0 {
		k &^= kindInteger
	}
	var names []string
	for i, name := range [...]string{"an object", "an array", "a string", "a number", "an integer", "a boolean", "null"} {
		if k&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return strings.Join(names, " or ")
}

// show quotes a scalar and names a container.
func show(v *value) string {
	if v.kind == kindObject || v.kind == kindArray {
		return v.kind.String()
	}
	return clip(v.raw)
}

func unreadable(err error) string {
	if errors.Is(err, errTooDeep) {
		return fmt.Sprintf("the input is nested more than %d levels deep; send a flatter value", llm.MaxInputDepth)
	}
	return syntaxProblem(err) + "; send one complete JSON value"
}

func syntaxProblem(err error) string {
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return "not valid JSON: it is empty or cut off"
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return fmt.Sprintf("not valid JSON at byte %d: %v", syntax.ByteOffset, syntax.Err)
	}
	return "not valid JSON: " + err.Error()
}

func absurdNumber(v *value) string {
	return fmt.Sprintf("the number %s is out of range; use at most %d characters and an exponent within ±%d", show(v), maxNumberLength, maxExponent)
}

func wrongKind(n *node, v *value) string {
	if n.admits == 0 {
		return "no value is allowed here; remove it"
	}
	if v.kind == kindString {
		held, err := parse([]byte(v.text()), llm.MaxInputDepth)
		if err == nil && held.schemaKind()&n.admits != 0 {
			return fmt.Sprintf("send %s, not a string that holds one: write it without the quotes", n.admits&(held.kind|held.schemaKind()))
		}
	}
	if enums := n.target().enums; len(enums) > 0 {
		return notAmong(enums[0].values, v)
	}
	got := show(v)
	switch v.kind {
	case kindNull:
		got += "; send a value, or leave the field out if it is optional"
	case kindString:
		got = "the string " + got
	}
	return fmt.Sprintf("must be %s, but got %s", n.admits, got)
}

func listValues(values []value) string {
	texts := make([]string, len(values))
	for i := range values[:min(len(values), maxListed)] {
		texts[i] = clip(values[i].String())
	}
	if len(texts) == 1 {
		return texts[0]
	}
	return "one of " + joinSome(texts, ", ", maxListed)
}

func notAmong(values []value, v *value) string {
	var texts []string
	for i := range values {
		if values[i].kind == kindString {
			texts = append(texts, values[i].text())
		}
	}
	message := fmt.Sprintf("must be %s, but got %s", listValues(values), show(v))
	if v.kind == kindString && len(values) > 1 {
		message += didYouMean(v.text(), texts)
	}
	return message
}

func didYouMean(text string, candidates []string) string {
	if len(text) > maxQuoted {
		return ""
	}
	if near := suggest.Closest(text, candidates); near != "" {
		return "; did you mean " + quote(clip(near)) + "?"
	}
	return ""
}

var formatExamples = map[string]string{
	"date-time": "2027-01-31T09:30:00Z",
	"date":      "2027-01-31",
	"time":      "09:30:00Z",
	"duration":  "P1DT2H",
	"email":     "name@example.com",
	"hostname":  "example.com",
	"uri":       "https://example.com/page",
	"ipv4":      "192.0.2.1",
	"ipv6":      "2001:db8::1",
	"uuid":      "123e4567-e89b-12d3-a456-426614174000",
}

func wrongFormat(format string, v *value) string {
	if example := formatExamples[format]; example != "" {
		format += ", such as " + quote(example)
	}
	return fmt.Sprintf("must be a valid %s, but got %s", format, show(v))
}

func (s *Schema) unknownField(n *node, key string) string {
	owners := []*node{n}
	if n.additional == nil {
		owners = family(possible, n)
	}
	var known []string
	for _, m := range owners {
		for _, name := range m.order {
			if m.properties[name].types != 0 {
				known = append(known, name)
			}
		}
	}
	known = distinct(known)
	if slices.Contains(known, key) || n.properties[key] != nil {
		return "this field is not allowed here; remove it"
	}
	for i, name := range known {
		known[i] = s.shown(name)
	}
	if hint := didYouMean(key, known); hint != "" {
		return "unknown field" + hint
	}
	for _, p := range n.patterns {
		known = append(known, "names that match "+clip(p.String()))
	}
	if len(known) == 0 {
		return "unknown field; remove it"
	}
	return "unknown field; remove it (allowed: " + joinSome(known, ", ", maxListed) + ")"
}
