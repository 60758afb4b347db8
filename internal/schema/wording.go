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
	family := []*node{n}
	if n.additional == nil {
		family = n.family()
	}
	var known []string
	for _, m := range family {
		for _, name := range m.order {
			if m.properties[name].types != 0 && !slices.Contains(known, name) {
				known = append(known, name)
			}
		}
	}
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

func (s *Schema) describeEach(branches []*node) string {
	texts := make([]string, len(branches))
	for i, b := range branches[:min(len(branches), maxAlternatives)] {
		texts[i] = fmt.Sprintf("(%d) %s", i+1, s.describe(b))
	}
	return joinSome(texts, "; ", maxAlternatives)
}

// describe sums up in a phrase what a node asks for.
func (s *Schema) describe(n *node) string {
	kinds := n.admits
	if n = n.target(); len(n.enums) > 0 {
		return listValues(n.enums[0].values)
	}
	details := slices.Concat(s.describeFields(n), n.describeLimits())
	switch {
	case kinds == 0:
		return "nothing"
	case kinds == anyKind && len(details) == 0:
		return "a value that fits " + clipTo(n.source.String(), 200)
	case kinds == anyKind && len(n.names) > 0:
		kinds = kindObject
	case kinds == anyKind:
		return "a value " + strings.Join(details, ", ")
	}
	return strings.TrimSpace(kinds.String() + " " + strings.Join(details, ", "))
}

func (s *Schema) describeFields(n *node) []string {
	var fields []string
	for _, name := range slices.Concat(n.Required, n.order) {
		field := quote(s.shown(name))
		if p := n.properties[name]; p != nil && len(p.target().enums) > 0 {
			field += " set to " + clip(listValues(p.target().enums[0].values))
		} else if p != nil && p.admits != anyKind && p.admits != 0 {
			field += " (" + p.admits.String() + ")"
		}
		if !slices.Contains(n.Required, name) {
			field = "optional " + field
		}
		if !slices.Contains(fields, field) {
			fields = append(fields, field)
		}
	}
	if len(fields) == 0 {
		return nil
	}
	return []string{"with " + joinSome(fields, ", ", maxAlternatives)}
}

func (n *node) describeLimits() (details []string) {
	for _, b := range n.bounds {
		details = append(details, "that is "+b.phrase)
	}
	if n.MultipleOf != nil {
		details = append(details, "that is a multiple of "+clip(ratText(n.MultipleOf)))
	}
	if n.Format != nil {
		details = append(details, "in "+n.Format.Name+" format")
	}
	if n.Pattern != nil {
		details = append(details, "that matches "+clip(n.Pattern.String()))
	}
	size := func(limit *int, phrase, noun string) {
		if limit != nil {
			details = append(details, phrase+plural(*limit, noun))
		}
	}
	size(n.MinLength, "of at least ", "character")
	size(n.MaxLength, "of at most ", "character")
	size(n.MinItems, "of at least ", "item")
	size(n.MaxItems, "of at most ", "item")
	if n.items != nil && n.items.admits != anyKind && n.items.admits != 0 {
		details = append(details, "whose items are each "+n.items.admits.String())
	}
	return details
}
