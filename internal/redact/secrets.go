// Package redact keeps secrets out of text.
//
// [Secrets] masks known values before a model or the journal sees them. [Policy] masks more, for
// displays and exports: named fields, the values that those fields had, and text shaped like a key.
//
// A tool rarely echoes a secret as it was given. Escapes, such as %2F, \u002f and &#47;, differ in
// each language and can be nested, so the text is unescaped and searched again (escapes.go). Base64
// and hexadecimal have few forms, so those forms are searched for (spellings.go).
package redact

import (
	"cmp"
	"slices"
	"strings"
)

// Mask stands where a secret was.
const Mask = "[redacted]"

// Secrets are values that must not be shown, longest first.
type Secrets []string

// With returns s and the given values.
func (s Secrets) With(values ...string) Secrets {
	if len(values) == 0 {
		return s
	}
	s = slices.Clone(s)
	for _, value := range values {
		// A value read from a file often ends in a line break, which an echo of it lacks.
		value = strings.TrimSpace(value)
		if value != "" {
			s = append(s, value)
		}
	}
	slices.SortFunc(s, func(a, b string) int { return cmp.Or(len(b)-len(a), cmp.Compare(a, b)) })
	return slices.Compact(s)
}

// Hide returns text with every secret masked, whether it is plain, escaped or encoded. Text that
// is JSON stays JSON, unless a secret spans several of its values.
func (s Secrets) Hide(text string) string {
	if len(s) == 0 || text == "" {
		return text
	}
	all := spellingsOf(s)
	masked := all.hide(text)
	if masked == text || !opensContainer(text) || isJSON(masked) || !isJSON(text) {
		return masked
	}
	// The mask replaced a number or split an escape, so each value is masked by itself.
	byValue := scan{named: func(string) bool { return false }, plain: all.hide, membersOnly: true}
	masked, _ = byValue.json(text, 0)
	return all.hide(masked)
}

// HideBytes is [Secrets.Hide] for JSON and other bytes.
func (s Secrets) HideBytes(data []byte) []byte {
	if len(s) == 0 || len(data) == 0 {
		return data
	}
	return []byte(s.Hide(string(data)))
}
