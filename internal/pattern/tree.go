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

// shareFirstCharacters turns alternatives such as ab|ac into a(?:b|c), so that a long list of
// words is not tried one word at a time.
func shareFirstCharacters(alternatives []*node) (shared []*node) {
	for len(alternatives) > 0 {
		count := 1
		for count < len(alternatives) && startAlike(alternatives[0], alternatives[count]) {
			count++
		}
		shared = append(shared, withFirstCharacterShared(alternatives[:count]))
		alternatives = alternatives[count:]
	}
	return shared
}

func startAlike(a, b *node) bool {
	first, isLiteral := a.firstLiteral()
	second, isAlsoLiteral := b.firstLiteral()
	return isLiteral && isAlsoLiteral && first == second
}

func (n *node) firstLiteral() (r rune, ok bool) {
	if n.kind != kindSequence || len(n.parts) == 0 || n.parts[0].kind != kindCharacter {
		return 0, false
	}
	return n.parts[0].class.literal()
}

func withFirstCharacterShared(sequences []*node) *node {
	if len(sequences) == 1 {
		return sequences[0]
	}
	rests := &node{kind: kindAlternation}
	for _, s := range sequences {
		rests.parts = append(rests.parts, &node{kind: kindSequence, parts: s.parts[1:]})
	}
	return &node{kind: kindSequence, parts: []*node{sequences[0].parts[0], rests}}
}
