package compile

import (
	"errors"
	"math"
	"strings"

	"github.com/toolgate/toolgate/ape/internal/value"
	"github.com/toolgate/toolgate/internal/pattern"
)

func textLibrary() map[string]*builtin {
	str := value.StringType
	return map[string]*builtin{
		"lower":       mapText(strings.ToLower),
		"upper":       mapText(strings.ToUpper),
		"trim":        mapText(strings.TrimSpace),
		"starts_with": testText("text prefix", strings.HasPrefix),
		"ends_with":   testText("text suffix", strings.HasSuffix),
		"contains":    {"text part", func(c site, args []*expr) *expr { return c.membership(c.pos, args[1], args[0]) }},
		"replace":     typed("text old new", str, replace, str, str, str),
		"split":       typed("text separator", value.ListOf(str), split, str, str),
		"join":        typed("items separator", str, joinText, value.ListOf(str), str),
		"matches":     {"text pattern", matches},
		"to_string": typed("x", str, func(m *machine, v, _, _ value.Value) value.Value {
			return value.OfString(m.Text(v))
		}, value.AnyType),
	}
}

func mapText(f func(string) string) *builtin {
	return typed("text", value.StringType, func(m *machine, v, _, _ value.Value) value.Value {
		m.Scan(len(v.Str()))
		m.Alloc(len(v.Str()))
		return value.OfString(f(v.Str()))
	}, value.StringType)
}

func testText(params string, f func(text, part string) bool) *builtin {
	return &builtin{params, func(c site, args []*expr) *expr {
		a, b := c.convert(args[0], value.StringType).eval, c.convert(args[1], value.StringType).eval
		return boolean(func(m *machine) bool {
			text, part := a(m).Str(), b(m).Str()
			m.Scan(len(part))
			return f(text, part)
		})
	}}
}

func replace(m *machine, text, old, with value.Value) value.Value {
	m.Scan(len(text.Str()))
	count := strings.Count(text.Str(), old.Str())
	m.Step(count)
	m.Alloc(len(text.Str()) + count*(len(with.Str())-len(old.Str())))
	return value.OfString(strings.ReplaceAll(text.Str(), old.Str(), with.Str()))
}

func split(m *machine, text, separator, _ value.Value) value.Value {
	m.Scan(len(text.Str()))
	parts := m.Make(strings.Count(text.Str(), separator.Str()) + 1)[:0]
	for part := range strings.SplitSeq(text.Str(), separator.Str()) {
		parts = append(parts, value.OfString(part))
	}
	return value.OfList(parts)
}

func joinText(m *machine, items, separator, _ value.Value) value.Value {
	m.Step(len(items.Items()))
	parts := make([]string, len(items.Items()))
	for i, item := range items.Items() {
		parts[i] = item.Str()
		m.Alloc(len(parts[i]) + len(separator.Str()))
	}
	return value.OfString(strings.Join(parts, separator.Str()))
}

// maxPatternSize bounds a program's patterns together.
const maxPatternSize = 1 << 20

// matcherStepsPerStep gives a call, by default, the same work for patterns that a schema has.
const matcherStepsPerStep = 100

func matches(c site, args []*expr) *expr {
	written := c.convert(args[1], value.StringType)
	if !written.constant || written.value.Kind() != value.String {
		return c.reject(written.pos, "", "the pattern must be a string in quotes")
	}
	p, err := c.patterns.Compile(written.value.Str())
	if errors.Is(err, pattern.ErrTooLarge) {
		return c.reject(written.pos, "", "%v", err)
	} else if err != nil {
		return c.reject(written.pos, "patterns are written as in JavaScript, without the slashes", "the pattern is malformed: %v", err)
	}
	subject := c.convert(args[0], value.StringType).eval
	return boolean(func(m *machine) bool {
		text := subject(m).Str()
		allowed := min(m.StepsLeft(), math.MaxInt32/matcherStepsPerStep) * matcherStepsPerStep
		m.matcher.Allow(allowed)
		found := m.matcher.Match(p, text)
		if m.matcher.Exhausted() {
			m.Exhaust()
		}
		m.Step(1 + (allowed-m.matcher.StepsLeft())/matcherStepsPerStep)
		return found
	})
}
