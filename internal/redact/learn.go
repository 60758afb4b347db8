package redact

import (
	"iter"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	// shortestLearned keeps a value such as 1 from masking every 1 in a run.
	shortestLearned = 3
	// revealingPrefix is how much of a value gives it away in a message that quotes only its start.
	revealingPrefix = 16
)

// Learn returns a policy that also masks the values that named fields have in texts, wherever
// else they appear: an error or a reply that repeats a card number does not name the field.
func (p Policy) Learn(texts iter.Seq[string]) Policy { return p.WithValues(p.Values(texts)) }

// Values returns those that named fields have in texts.
func (p Policy) Values(texts iter.Seq[string]) (values []string) {
	s := scan{named: p.names, found: func(value string) {
		value = strings.TrimSpace(value)
		if len(value) >= shortestLearned && value != Mask {
			values = append(values, value)
		}
	}, plain: func(text string) string { return text }}
	for text := range texts {
		s.text(text, 0)
	}
	return values
}

// WithValues returns a policy that also masks the values, as if it had learned them.
func (p Policy) WithValues(values []string) Policy {
	var forms []string
	for _, value := range values {
		forms = append(forms, quotedForms(value)...)
	}
	isKnown := func(form string) bool {
		_, known := slices.BinarySearch(p.learned, form)
		return known
	}
	if forms = slices.DeleteFunc(forms, isKnown); len(forms) > 0 {
		p.learned = distinct(slices.Concat(p.learned, forms))
	}
	return p
}

// EachText gives visit the strings and numbers of a text that is JSON, and any other text as it is.
func EachText(text string, visit func(string)) {
	scan{named: func(string) bool { return false }, plain: func(text string) string {
		visit(text)
		return text
	}}.text(text, 0)
}

// FirstWord returns a text up to the first place where a learned value could begin again.
func FirstWord(text string) string {
	previous := ' '
	for i, r := range text {
		if i > 0 && !joined(previous, r) {
			return text[:i]
		}
		previous = r
	}
	return text
}

// findLearned finds each learned value where it does not start in the middle of a word.
func (p Policy) findLearned(text string) (found []span) {
	done, previous := 0, ' '
	for i, r := range text {
		if i >= done && !joined(previous, r) {
			if n := matchAt(text[i:], p.learned); n > 0 {
				done = i + n
				found = append(found, span{i, done})
			}
		}
		previous = r
	}
	return found
}

// matchAt returns the length of the longest value that opens text, or of a revealing prefix of one.
func matchAt(text string, values []string) int {
	for probe := text; len(probe) >= shortestLearned; {
		// Of sorted values, the two either side of probe share the longest start with it.
		i, _ := slices.BinarySearch(values, probe)
		n := 0
		for _, value := range values[max(i-1, 0):min(i+1, len(values))] {
			n = max(n, commonStart(probe, value))
		}
		if n >= revealingPrefix {
			return n
		}
		last, _ := utf8.DecodeLastRuneInString(text[:n])
		next, _ := utf8.DecodeRuneInString(text[n:])
		if _, whole := slices.BinarySearch(values, text[:n]); whole && !joined(last, next) {
			return n
		}
		probe = text[:max(n-1, 0)]
	}
	return 0
}

func commonStart(a, b string) (n int) {
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	for n > 0 && n < len(a) && !utf8.RuneStart(a[n]) {
		n--
	}
	return n
}

func isWord(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }

// joined reports whether two characters are parts of one word or one number. Scripts without
// letter case are often written without spaces, so their letters never are.
func joined(a, b rune) bool {
	cased := func(r rune) bool { return unicode.IsLower(r) || unicode.IsUpper(r) }
	return cased(a) && cased(b) || unicode.IsDigit(a) && unicode.IsDigit(b)
}
