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
		"find_all":    {"text pattern", findAll},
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
	p, ok := compilePattern(c, args[1], c.patterns.Compile)
	if !ok {
		return invalid()
	}
	subject := c.convert(args[0], value.StringType).eval
	return boolean(func(m *machine) bool {
		text := subject(m).Str()
		allowed := m.allowMatching()
		found := m.matcher.Match(p, text)
		m.chargeMatching(allowed)
		return found
	})
}

func findAll(c site, args []*expr) *expr {
	finder, ok := compilePattern(c, args[1], c.patterns.CompileFinder)
	if !ok {
		return invalid()
	}
	return apply1(value.ListOf(value.StringType), c.pos, c.convert(args[0], value.StringType), func(m *machine, text value.Value) value.Value {
		var found []value.Value
		allowed := m.allowMatching()
		for match := range m.matcher.FindAll(finder, text.Str()) {
			m.Step(1)
			m.Alloc(value.Size)
			found = append(found, value.OfString(match))
		}
		m.chargeMatching(allowed)
		return value.OfList(found)
	})
}

// compilePattern reports an error unless arg is a constant that compile accepts.
func compilePattern[P any](c site, arg *expr, compile func(string) (P, error)) (p P, ok bool) {
	written := c.convert(arg, value.StringType)
	if !written.constant || written.value.Kind() != value.String {
		c.errorf(written.pos, "", "the pattern must be a string in quotes")
		return p, false
	}
	p, err := compile(written.value.Str())
	if errors.Is(err, pattern.ErrTooLarge) {
		c.errorf(written.pos, "", "%v", err)
	} else if err != nil {
		c.errorf(written.pos, "patterns are written as in JavaScript, without the slashes", "the pattern is malformed: %v", err)
	}
	return p, err == nil
}

// allowMatching gives the matcher all the work that the call has left, and returns how much that is.
func (m *machine) allowMatching() int {
	allowed := min(m.StepsLeft(), math.MaxInt32/matcherStepsPerStep) * matcherStepsPerStep
	m.matcher.Allow(allowed)
	return allowed
}

// chargeMatching charges the call for what the matcher used, and ends it if that was all.
func (m *machine) chargeMatching(allowed int) {
	if m.matcher.Exhausted() {
		m.Exhaust()
	}
	m.Step(1 + (allowed-m.matcher.StepsLeft())/matcherStepsPerStep)
}
