package origin

import (
	"slices"
	"strings"
)

// The marks between the tokens of a text, and between texts. The scanner takes both for white space,
// so no text can hold them.
const (
	tokenMark = "\x00"
	textMark  = "\x01"
)

// A value is what a rule asks about.
type value struct {
	joined    string   // its tokens, each between two marks
	words     []string // those that are words or addresses
	isOneWord bool
	isAddress bool
	host      string // if it is a URL that has more than a host
}

func newValue(text string) value {
	var v value
	var joined strings.Builder
	count := 0
	var last token
	for t := range tokens(text, false) {
		count, last = count+1, t
		joined.WriteString(tokenMark + t.text)
		if t.isWord {
			v.words = append(v.words, t.text)
		}
	}
	v.joined, v.isOneWord = joined.String()+tokenMark, count == 1 && len(v.words) == 1
	v.isAddress = v.isOneWord && last.address != ""
	if v.isAddress && last.address != last.text {
		v.host = last.address
	}
	return v
}

// A document is the texts of one passage, ready to be searched.
type document struct {
	joined  string   // their tokens, each between two marks
	aliases []string // the other addresses that they name, such as the hosts of URLs; sorted
}

// newDocument also calls visit with each word and alias.
func newDocument(texts []string, visit func(word string)) document {
	var d document
	var joined strings.Builder
	for _, text := range texts {
		for t := range tokens(text, false) {
			joined.WriteString(tokenMark)
			joined.WriteString(t.text)
			if t.isWord {
				visit(t.text)
			}
			if t.address != "" && t.address != t.text {
				visit(t.address)
				d.aliases = append(d.aliases, t.address)
			}
		}
		joined.WriteString(tokenMark + textMark)
	}
	slices.Sort(d.aliases)
	d.joined = joined.String()
	return d
}

func documentOf(texts []string) document { return newDocument(texts, func(string) {}) }

func (d *document) has(v value) bool {
	if len(v.words) == 0 {
		return false
	}
	_, isAlias := slices.BinarySearch(d.aliases, v.words[0])
	return v.isOneWord && isAlias || strings.Contains(d.joined, v.joined)
}

// A corpus finds the first passage that has a value. Passages are added in order, each is read once,
// and no search looks at a passage twice for the same value, so the work for a run is linear.
type corpus struct {
	read     int // how many of the history's passages it has been offered
	entries  []entry
	postings map[string][]int32 // by word, the entries that have it
	digests  map[string]int     // by digest of a word, the first passage without text that had it
	searches map[string]search  // by value
}

type entry struct {
	passage int
	text    document
	except  document // values that it has do not count
}

// A search is how far the look for one value has got.
type search struct {
	next  int32 // the first entry that has not been ruled out
	found bool  // that entry has the value
}

func (c *corpus) add(passage int, texts, except []string) {
	if len(texts) == 0 {
		return
	}
	if c.postings == nil {
		c.postings, c.searches = map[string][]int32{}, map[string]search{}
	}
	number := int32(len(c.entries))
	text := newDocument(texts, func(word string) { c.post(word, number) })
	c.entries = append(c.entries, entry{passage, text, documentOf(except)})
}

// addToLast lets the latest passage be found by further words.
func (c *corpus) addToLast(words []string) {
	for _, word := range words {
		c.post(word, int32(len(c.entries)-1))
	}
}

func (c *corpus) post(word string, entry int32) {
	if posted := c.postings[word]; len(posted) == 0 || posted[len(posted)-1] != entry {
		c.postings[strings.Clone(word)] = append(posted, entry) // or the key would keep its whole text
	}
}

// hasPlainly reports whether the value stands in a passage's text, and was not merely added to it.
func (c *corpus) hasPlainly(passage int, v value) bool {
	at, found := slices.BinarySearchFunc(c.entries, passage, func(e entry, passage int) int { return e.passage - passage })
	return found && c.entries[at].text.has(v)
}

func (c *corpus) addDigests(passage int, digests []string) {
	for _, digest := range digests {
		if c.digests == nil {
			c.digests = map[string]int{}
		}
		if _, known := c.digests[digest]; !known {
			c.digests[digest] = passage
		}
	}
}

// first returns the first passage that has the value, or -1. The key is that of the digests.
func (c *corpus) first(v value, key Key) int {
	passage := c.firstWithText(v)
	if len(c.digests) == 0 || !v.isOneWord {
		return passage
	}
	if traced, found := c.digests[key.Digest(v.words[0])]; found && (passage < 0 || traced < passage) {
		return traced
	}
	return passage
}

func (c *corpus) firstWithText(v value) int {
	if len(v.words) == 0 {
		return -1
	}
	rarest := c.postings[v.words[0]]
	for _, word := range v.words[1:] {
		if len(c.postings[word]) < len(rarest) {
			rarest = c.postings[word]
		}
	}
	if len(rarest) == 0 {
		return -1
	}
	s := c.searches[v.joined]
	from, _ := slices.BinarySearch(rarest, s.next)
	for i := from; i < len(rarest) && !s.found; i++ {
		e := &c.entries[rarest[i]]
		s.next, s.found = rarest[i], (v.isOneWord || e.text.has(v)) && !e.except.has(v)
	}
	if !s.found {
		s.next = int32(len(c.entries))
	}
	c.searches[v.joined] = s
	if !s.found {
		return -1
	}
	return c.entries[s.next].passage
}
