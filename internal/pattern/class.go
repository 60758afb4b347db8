package pattern

import (
	"cmp"
	"slices"
	"sync"
	"unicode"
	"unicode/utf8"
)

// A class is a set of characters as it was written. It is worked out only if it is compiled.
type class struct {
	members    []member
	negated    bool
	ignoreCase bool
}

// literal returns the character of a class that has just one.
func (c *class) literal() (r rune, ok bool) {
	if len(c.members) != 1 || !c.members[0].single || c.negated || c.ignoreCase {
		return 0, false
	}
	return c.members[0].ranges[0].low, true
}

// A member is one item of a class, such as a, a-z or \W.
type member struct {
	ranges  ranges // shared, so never changed
	negated bool
	single  bool // it was written as one character, so it can be an end of a range
}

func only(r rune) member { return member{ranges: ranges{{r, r}}, single: true} }

// A span holds the characters from low to high, both included.
type span struct{ low, high rune }

// ranges are spans in order that do not touch.
type ranges []span

var (
	digits   = ranges{{'0', '9'}}
	words    = ranges{{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}}
	lineEnds = ranges{{'\n', '\n'}, {'\r', '\r'}, {0x2028, 0x2029}}
	spaces   = ranges{{'\t', '\r'}, {' ', ' '}, {0xA0, 0xA0}, {0x1680, 0x1680}, {0x2000, 0x200A},
		{0x2028, 0x2029}, {0x202F, 0x202F}, {0x205F, 0x205F}, {0x3000, 0x3000}, {0xFEFF, 0xFEFF}}
	// The long s and the Kelvin sign are other cases of s and k.
	wordsInAnyCase = slices.Concat(words, ranges{{0x17F, 0x17F}, {0x212A, 0x212A}})
)

var posixClasses = map[string]ranges{
	"alnum":  {{'0', '9'}, {'A', 'Z'}, {'a', 'z'}},
	"alpha":  {{'A', 'Z'}, {'a', 'z'}},
	"ascii":  {{0, 0x7F}},
	"blank":  {{'\t', '\t'}, {' ', ' '}},
	"cntrl":  {{0, 0x1F}, {0x7F, 0x7F}},
	"digit":  digits,
	"graph":  {{'!', '~'}},
	"lower":  {{'a', 'z'}},
	"print":  {{' ', '~'}},
	"punct":  {{'!', '/'}, {':', '@'}, {'[', '`'}, {'{', '~'}},
	"space":  {{'\t', '\r'}, {' ', ' '}},
	"upper":  {{'A', 'Z'}},
	"word":   words,
	"xdigit": {{'0', '9'}, {'A', 'F'}, {'a', 'f'}},
}

func wordCharacters(ignoreCase bool) ranges {
	if ignoreCase {
		return wordsInAnyCase
	}
	return words
}

func (rs ranges) contains(r rune) bool {
	for len(rs) > 0 {
		switch middle := len(rs) / 2; {
		case r < rs[middle].low:
			rs = rs[:middle]
		case r > rs[middle].high:
			rs = rs[middle+1:]
		default:
			return true
		}
	}
	return false
}

func (rs ranges) complement() (others ranges) {
	next := rune(0)
	for _, s := range rs {
		if s.low > next {
			others = append(others, span{next, s.low - 1})
		}
		next = s.high + 1
	}
	if next <= unicode.MaxRune {
		others = append(others, span{next, unicode.MaxRune})
	}
	return others
}

// union sorts spans and joins those that touch.
func union(spans []span) ranges {
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.low, b.low) })
	joined := spans[:0]
	for _, s := range spans {
		if last := len(joined) - 1; last >= 0 && s.low <= joined[last].high+1 {
			joined[last].high = max(joined[last].high, s.high)
		} else {
			joined = append(joined, s)
		}
	}
	return slices.Clone(joined)
}

// casedCharacters lists, in order, the characters that have another case.
var casedCharacters = sync.OnceValue(func() (cased []rune) {
	for r := range rune(unicode.CaseRanges[len(unicode.CaseRanges)-1].Hi) + 1 {
		if unicode.SimpleFold(r) != r {
			cased = append(cased, r)
		}
	}
	return cased
})

// otherCases returns a span for each other case of each of the characters.
func (rs ranges) otherCases() (spans []span) {
	cased := casedCharacters()
	for _, s := range rs {
		from, _ := slices.BinarySearch(cased, s.low)
		to, _ := slices.BinarySearch(cased, s.high+1)
		for _, r := range cased[from:to] {
			for other := unicode.SimpleFold(r); other != r; other = unicode.SimpleFold(other) {
				spans = append(spans, span{other, other})
			}
		}
	}
	return spans
}

// A byteSet has a bit for each value of a byte.
type byteSet [4]uint64

var anyByte = byteSet{^uint64(0), ^uint64(0), ^uint64(0), ^uint64(0)}

func (s *byteSet) has(b byte) bool { return s[b>>6]>>(b&63)&1 != 0 }

func (s *byteSet) with(t *byteSet) byteSet {
	return byteSet{s[0] | t[0], s[1] | t[1], s[2] | t[2], s[3] | t[3]}
}

// A characterSet is a class in the form that is matched.
type characterSet struct {
	firstBytes byteSet // exact for ASCII; every other byte is in it if any other character is
	ranges     ranges
}

func newCharacterSet(rs ranges) *characterSet {
	set := &characterSet{ranges: rs}
	for _, s := range rs {
		for r := s.low; r <= min(s.high, utf8.RuneSelf-1); r++ {
			set.firstBytes[r>>6] |= 1 << (r & 63)
		}
		if s.high >= utf8.RuneSelf {
			set.firstBytes[2], set.firstBytes[3] = anyByte[2], anyByte[3]
		}
	}
	return set
}

func (s *characterSet) widthIfMember(r rune, width int) int {
	if s.ranges.contains(r) {
		return width
	}
	return 0
}
