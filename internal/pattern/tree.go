package pattern

import (
	"math"
	"slices"
)

// A tree is a parsed pattern.
type tree struct {
	root           *node
	groups         int              // how many groups capture
	names          map[string][]int // the numbers of the groups that have each name
	backreferences bool
}

type kind uint8

const (
	kindCharacter     kind = iota // one character of class
	kindSequence                  // each of parts in turn
	kindAlternation               // one of parts
	kindRepeat                    // parts[0], from least to most times
	kindCapture                   // parts[0], recorded as the group numbered group
	kindBackreference             // the text of the group with this number or name
	kindLookaround                // parts[0] matches here, or does not if negated
	kindAssertion
)

// unbounded is the most of a repetition that has no upper bound. No text is as long.
const unbounded = math.MaxInt32

type node struct {
	kind        kind
	assertion   assertion
	lazy        bool
	behind      bool
	negated     bool
	ignoreCase  bool
	parts       []*node
	class       *class
	least, most int
	group       int // of a repetition: the first group inside it
	lastGroup   int // of a repetition: the last group inside it
	name        string
}

type assertion uint8

const (
	textStart assertion = iota
	textEnd
	lineStart
	lineEnd
	wordBoundary
	notWordBoundary
)

// isAnchored reports whether n can match only at the start of the text.
func (n *node) isAnchored() bool {
	switch n.kind {
	case kindAssertion:
		return n.assertion == textStart
	case kindSequence, kindCapture:
		return slices.ContainsFunc(n.parts, (*node).isAnchored)
	case kindAlternation:
		return !slices.ContainsFunc(n.parts, func(part *node) bool { return !part.isAnchored() })
	}
	return false
}
