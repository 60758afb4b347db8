// Package pattern compiles and matches the regular expressions of JSON Schema, which are those
// of ECMA-262. Both the pattern and the text may come from a stranger, so a [Budget] bounds the
// size of patterns and a [Matcher] bounds the work of matching.
//
// A pattern that JavaScript accepts with the u flag means what it means there. Text is always
// read as code points. Two more kinds of spelling are accepted, because real schemas hold them:
// those that JavaScript takes only without the flag, such as \- and a lone brace, and those of Go
// and Python, such as (?i), (?P<name>x), \A, \z, \pL and [[:alpha:]].
//
// A pattern is parsed into a tree, and the tree is compiled into instructions for a backtracking
// matcher. Go's regexp does not serve: it has no lookaround, reads \s and the dot differently,
// cannot be stopped, and keeps megabytes for \p{L}{1,100}. The backtracking libraries stop by the
// clock, which would make a verdict depend on the load of the machine.
package pattern

import (
	"errors"
	"unsafe"
)

// ErrTooLarge means that a [Budget] is used up.
var ErrTooLarge = errors.New("the patterns are too large")

// A Pattern is a compiled regular expression. It is safe for concurrent use.
type Pattern struct {
	text      string
	program   []instruction
	prefix    string // every match starts with it
	anchored  bool   // every match starts at the start of the text
	joins     int    // how many instructions record the positions that reached them
	registers int
	size      int
}

// String returns the pattern as it was written.
func (p *Pattern) String() string { return p.text }

// Size estimates the bytes of memory that p keeps.
func (p *Pattern) Size() int { return p.size }

// A Budget is the size that further patterns may have together, counted in elements. A short
// pattern can be large, since the repetitions of a group are written out.
type Budget int

// DefaultBudget covers the patterns of one schema or one set of rules.
const DefaultBudget Budget = 200_000

// Compile prepares a pattern and takes its size from the budget.
func (b *Budget) Compile(text string) (*Pattern, error) {
	return b.compileWith(text, func(*tree) {})
}

// compileWith lets adjust change the parsed pattern before it is compiled.
func (b *Budget) compileWith(text string, adjust func(*tree)) (*Pattern, error) {
	if len(text) > int(*b) {
		*b = -1
		return nil, ErrTooLarge
	}
	tree, err := parse(text)
	if err != nil {
		return nil, err
	}
	adjust(tree)
	p, err := compile(tree, b)
	if err != nil {
		return nil, err
	}
	p.text = text
	p.size += int(unsafe.Sizeof(*p)) + len(text) + len(p.prefix) + cap(p.program)*int(unsafe.Sizeof(instruction{}))
	return p, nil
}
