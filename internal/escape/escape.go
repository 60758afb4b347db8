// Package escape keeps text from users, models and tools from acting on what displays it.
package escape

import (
	"fmt"
	"regexp"
	"strings"
	"sync"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// Text spells out the characters that could command a terminal, reorder what an approver reads,
// or carry words that nobody sees. Newlines and tabs stay. The escapes are JSON's, so JSON keeps
// its meaning.
func Text(text string) string { return spell(text, harmful) }

// Exact is [Text] for what a person must judge, such as a call's input. It also spells out what
// prose needs but nobody sees, such as a joiner, so that two values cannot pass for one by those.
// It leaves the ones that are part of an emoji.
func Exact(text string) string {
	var out strings.Builder
	done := 0
	if strings.ContainsAny(text, "\u200d\ufe0f") {
		for _, at := range emoji().FindAllStringIndex(text, -1) {
			out.WriteString(spell(text[done:at[0]], unseen))
			out.WriteString(text[at[0]:at[1]])
			done = at[1]
		}
	}
	return out.String() + spell(text[done:], unseen)
}

// emoji matches a pictograph with its selector and skin tone, and those that are joined to it.
var emoji = sync.OnceValue(func() *regexp.Regexp {
	const one = `\p{So}\x{fe0f}?[\x{1f3fb}-\x{1f3ff}]?`
	return regexp.MustCompile(one + `(?:\x{200d}` + one + `)*`)
})

func unseen(r rune) bool {
	return harmful(r) || r >= 0xa0 && (!unicode.IsPrint(r) || unicode.In(r, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point))
}

func spell(text string, escaped func(rune) bool) string {
	if utf8.ValidString(text) && !strings.ContainsFunc(text, escaped) {
		return text
	}
	var out strings.Builder
	for _, r := range strings.ReplaceAll(text, "\r\n", "\n") {
		if !escaped(r) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}

func harmful(r rune) bool {
	if r < 0xa0 {
		return r < ' ' && r != '\n' && r != '\t' || r >= 0x7f
	}
	const firstTag, lastTag = 0xE0000, 0xE007F
	return firstTag <= r && r <= lastTag || unicode.Is(unicode.Bidi_Control, r)
}

// Cell keeps a spreadsheet from taking text for a formula.
func Cell(text string) string {
	if strings.IndexAny(strings.TrimSpace(text), "=+-@＝＋－＠") == 0 {
		return "'" + text
	}
	return text
}
