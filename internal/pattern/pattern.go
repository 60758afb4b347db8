// Package pattern compiles regular expressions that may come from a stranger.
package pattern

import (
	"errors"
	"regexp"
	"regexp/syntax"
)

// ErrTooLarge means that a [Budget] is used up.
var ErrTooLarge = errors.New("the patterns are too large")

// A Budget is the size that further patterns may have together. A short pattern can take much
// memory and time, since its repetitions are written out.
type Budget int

// Compile also returns the pattern's size, which bounds the work of matching each byte.
func (b *Budget) Compile(text string) (re *regexp.Regexp, size int, err error) {
	tree, err := syntax.Parse(text, syntax.Perl)
	if err != nil {
		return nil, 0, err
	}
	size = sizeOf(tree)
	if *b -= Budget(size); *b < 0 {
		return nil, 0, ErrTooLarge
	}
	re, err = regexp.Compile(text)
	return re, size, err
}

func sizeOf(re *syntax.Regexp) int {
	size := 1
	if re.Op == syntax.OpLiteral {
		size = len(re.Rune)
	}
	for _, sub := range re.Sub {
		size += sizeOf(sub)
	}
	return size * max(re.Min, re.Max, 1)
}
