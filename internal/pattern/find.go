package pattern

import (
	"iter"
	"unicode/utf8"
)

// A Finder is a pattern that also tells where it matches. Where a match ends depends on the order
// in which repetitions are tried, so it is compiled like a pattern with a backreference, and its
// work is not always linear in the text.
type Finder struct{ pattern *Pattern }

// CompileFinder is [Budget.Compile] for [Matcher.FindAll].
func (b *Budget) CompileFinder(text string) (Finder, error) {
	p, err := b.compileWith(text, func(t *tree) {
		t.root, t.backreferences = &node{kind: kindCapture, group: 0, parts: []*node{t.root}}, true
	})
	return Finder{p}, err
}

// FindAll yields the matches in text from left to right, as JavaScript's text.match(/pattern/gu)
// does. It stops early if the allowance runs out.
func (m *Matcher) FindAll(f Finder, text string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for from := 0; from <= len(text); {
			start, end, found := m.find(f.pattern, text, from)
			if !found || !yield(text[start:end]) {
				return
			}
			from = end
			if start == end {
				_, width := utf8.DecodeRuneInString(text[end:])
				from += max(width, 1)
			}
		}
	}
}

func (m *Matcher) find(p *Pattern, text string, from int) (start, end int, found bool) {
	if !m.begin(p, text) {
		return 0, 0, false
	}
	defer m.end()
	found = m.search(p, from) && !m.Exhausted()
	return int(m.registers[0]), int(m.registers[1]), found
}
