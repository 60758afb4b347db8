package compile

import (
	"regexp"
	resyntax "regexp/syntax"
	"strings"

	"github.com/toolgate/toolgate/ape/internal/value"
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

// maxPatternSize bounds the instructions of all of a program's patterns, which repeats multiply.
const maxPatternSize = 1 << 20

func matches(c site, args []*expr) *expr {
	pattern := c.convert(args[1], value.StringType)
	if !pattern.constant || pattern.value.Kind() != value.String {
		return c.reject(pattern.pos, "", "the pattern must be a string in quotes")
	}
	tree, err := resyntax.Parse(pattern.value.Str(), resyntax.Perl)
	if err != nil {
		return c.reject(pattern.pos, "patterns are RE2, without look-around or back-references", "%v", err)
	}
	size := patternSize(tree)
	if c.patterns += size; c.patterns > maxPatternSize {
		return c.reject(pattern.pos, "", "the patterns are too large")
	}
	re, err := regexp.Compile(pattern.value.Str())
	if err != nil {
		return c.reject(pattern.pos, "", "%v", err)
	}
	subject := c.convert(args[0], value.StringType).eval
	return boolean(func(m *machine) bool {
		text := subject(m).Str()
		m.Scan(len(text) * size) // the worst case of matching
		return re.MatchString(text)
	})
}

func patternSize(re *resyntax.Regexp) int {
	size := 1
	if re.Op == resyntax.OpLiteral {
		size = len(re.Rune)
	}
	for _, sub := range re.Sub {
		size += patternSize(sub)
	}
	return size * max(re.Min, re.Max, 1)
}
