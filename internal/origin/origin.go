// Package origin says where a value in a tool call came from: the user, a trusted source or neither.
//
// A run's history lists its passages, each with its author. This package cuts them into words and
// addresses, and indexes them when a rule first asks. It reads each passage once, so a run that has
// no such rule pays nothing, and one that has pays in proportion to its text.
//
// In a run whose messages a client sends, a passage may have lost its text, because the client has
// trimmed it and the store does not keep it. Its [journal.Trace] then answers for it.
package origin

import (
	"encoding/json"
	"slices"

	"github.com/toolgate/toolgate/journal"
)

// A View answers questions about one run under one [Trust]. Like the history, it is not safe for
// concurrent use.
type View struct {
	*index
	trust   Trust
	context journal.Context

	inContext *document // made when first needed
}

// An index is what all views of a history share.
type index struct {
	history *journal.History
	key     Key

	said    corpus                    // what the user certainly wrote
	all     corpus                    // every passage
	byTrust map[string]*trustedCorpus // by the name of the trust

	// These describe the first surveyed passages.
	surveyed       int
	userMessages   []string
	hasUnconfirmed bool
	firstLost      int // the first passage that may be an outsider's and has no text; -1 if there is none
	firstUntraced  int // the first of those whose addresses are not all known either

	doubts []doubt // see [Explain]
	asked  bool    // see [TakeAsked]
}

type trustedCorpus struct {
	corpus
	taintRead int // how many passages have been looked at for untrusted text
	tainted   bool
}

// Of returns a view of a history, which may be nil.
func Of(history *journal.History, trust Trust, context journal.Context) *View {
	return &View{index: indexOf(history), trust: trust, context: context}
}

func indexOf(history *journal.History) *index {
	if history == nil {
		history = &journal.History{}
	}
	place := history.PassageIndex()
	if *place == nil {
		*place = &index{history: history, byTrust: map[string]*trustedCorpus{}, firstLost: -1, firstUntraced: -1}
	}
	return (*place).(*index)
}

// Said reports whether text stands whole in what the user wrote.
func (w *View) Said(text string) bool { return w.noteDoubt(text, w.isSaid(newValue(text))) }

// Trusted reports whether text is said, or stands whole in a system prompt, the context or a trusted result.
func (w *View) Trusted(text string) bool { return w.noteDoubt(text, w.isTrusted(newValue(text))) }

func (x *index) isSaid(v value) bool {
	x.catchUp(&x.said, func(i int, p *journal.Passage) {
		switch {
		case p.Author != journal.ByUser:
		case isLost(p):
			x.said.addDigests(i, p.Trace.Said)
		case !p.Unconfirmed:
			x.said.add(i, textsOf(p), nil)
		}
	})
	return x.said.first(v, x.key) >= 0 || x.isFirstIn(journal.ByUser, v)
}

func (w *View) isTrusted(v value) bool {
	c := w.trusted()
	w.catchUp(&c.corpus, func(i int, p *journal.Passage) {
		if isLost(p) {
			c.addDigests(i, p.Trace.Trusted[w.trust.name])
			return
		}
		if texts, _ := w.trust.divide(p); len(texts) > 0 {
			c.add(i, texts, Strings(p.Input)) // a value that only echoes the input is the model's
		}
	})
	return c.first(v, w.key) >= 0 || w.isSaid(v) || w.isInContext(v) || w.isFirstIn(journal.ByOperator, v)
}

func (w *View) trusted() *trustedCorpus {
	if w.byTrust[w.trust.name] == nil {
		w.byTrust[w.trust.name] = &trustedCorpus{}
	}
	return w.byTrust[w.trust.name]
}

func (w *View) isInContext(v value) bool {
	if len(w.context) == 0 {
		return false
	}
	if w.inContext == nil {
		data, _ := json.Marshal(w.context) // a context that is not JSON vouches for nothing
		w.inContext = new(documentOf(Strings(data)))
	}
	return w.inContext.has(v)
}

// isFirstIn reports whether a value is known to have first appeared in an unconfirmed passage of that author.
func (x *index) isFirstIn(author journal.Author, v value) bool {
	x.survey()
	if !x.hasUnconfirmed {
		return false
	}
	first := x.firstAppearance(v)
	if first < 0 {
		return false
	}
	unknownFrom := x.firstLost
	if v.isAddress {
		unknownFrom = x.firstUntraced
	}
	p := &x.history.Passages()[first]
	if p.Author != author || isLost(p) || unknownFrom >= 0 && unknownFrom < first {
		return false
	}
	return x.all.hasPlainly(first, v)
}

// firstAppearance returns the first passage that has a value, or -1. An address also appears as a
// part of another: a summary may well shorten an outsider's e-mail address to its domain.
func (x *index) firstAppearance(v value) int {
	x.catchUp(&x.all, func(i int, p *journal.Passage) {
		if isLost(p) {
			x.all.addDigests(i, p.Trace.Seen)
			return
		}
		texts := textsOf(p)
		x.all.add(i, texts, nil)
		if len(texts) > 0 {
			x.all.addToLast(mentionedAddresses(texts))
		}
	})
	first := x.all.first(v, x.key)
	if v.host == "" {
		return first
	}
	// A URL is no newer than its host, unless that host was the user's own.
	host := newValue(v.host)
	if ofHost := x.all.first(host, x.key); first >= 0 && ofHost >= 0 && ofHost < first && x.history.Passages()[ofHost].Author != journal.ByUser {
		return ofHost
	}
	return first
}

// Tainted reports whether the run has read untrusted text.
func (w *View) Tainted() bool {
	w.asked = true
	c, passages := w.trusted(), w.history.Passages()
	for ; !c.tainted && c.taintRead < len(passages); c.taintRead++ {
		if p := &passages[c.taintRead]; isLost(p) {
			c.tainted = !slices.Contains(p.Trace.Harmless, w.trust.name) && mayBeOutsiders(p)
		} else {
			_, c.tainted = w.trust.divide(p)
		}
	}
	return c.tainted
}

// UserMessages returns what the user wrote, oldest first. It leaves out unconfirmed messages, and a
// message whose text is lost is empty. Do not modify the slice.
func (w *View) UserMessages() []string {
	w.asked = true
	w.survey()
	return w.userMessages
}

func (x *index) survey() {
	for passages := x.history.Passages(); x.surveyed < len(passages); x.surveyed++ {
		p := &passages[x.surveyed]
		x.hasUnconfirmed = x.hasUnconfirmed || p.Unconfirmed
		if p.Author == journal.ByUser && !p.Unconfirmed {
			x.userMessages = append(x.userMessages, p.Content.Text())
		}
		if !isLost(p) || !mayBeOutsiders(p) {
			continue
		}
		if x.firstLost < 0 {
			x.firstLost = x.surveyed
		}
		if x.firstUntraced < 0 && (p.Trace.Partial || p.Trace.Key != x.key.name) {
			x.firstUntraced = x.surveyed
		}
	}
}

// catchUp calls add with each passage that the corpus has not been offered.
func (x *index) catchUp(c *corpus, add func(i int, p *journal.Passage)) {
	for passages := x.history.Passages(); c.read < len(passages); c.read++ {
		add(c.read, &passages[c.read])
	}
}

func isLost(p *journal.Passage) bool { return p.Trace != nil && len(p.Content) == 0 }

func mayBeOutsiders(p *journal.Passage) bool {
	return !slices.Contains([]journal.Author{journal.ByUser, journal.ByOperator, journal.ByModel, journal.ByRuntime}, p.Author)
}

// TakeAsked reports whether a rule has read the origin of anything in a history since the last call.
func TakeAsked(history *journal.History) bool {
	x := indexOf(history)
	asked := x.asked
	x.asked = false
	return asked
}
