package origin

import (
	"slices"

	"github.com/toolgate/toolgate/journal"
)

// A client may open a new conversation with what a model wrote in another: a summary, a sub-agent's
// task, or the last turns of one that it has trimmed. Nothing then leads to the earlier run. So a
// tainted run leaves quotes of its model's texts, as anchors, and a new conversation that has one of
// them is known to be tainted too. A quote is a digest of a whole text, or of an address together
// with the words on one side of it.

const (
	quoteMark  = "!" // begins these anchors, and no others
	quoteWords = 5   // beside an address, and in the shortest text that is quoted whole
	mostQuotes = 64
)

// QuotesToLeave returns the quotes of a model's passage. It leaves out what repeats the user, and
// the addresses that are trusted, since a user may well begin another conversation with those.
func (w *View) QuotesToLeave(p *journal.Passage) []string {
	if !w.Tainted() {
		return nil
	}
	texts := slices.DeleteFunc(textsOf(p), func(text string) bool { return w.isSaid(newValue(text)) })
	return w.key.quotes(texts, func(address string) bool { return !w.isTrusted(newValue(address)) })
}

// Quotes returns the quotes that a model's text would have left, if the passage were that text.
func (k Key) Quotes(p *journal.Passage) []string {
	return k.quotes(textsOf(p), func(string) bool { return true })
}

func (k Key) quotes(texts []string, include func(address string) bool) []string {
	var quotes distinct
	add := func(words []string) {
		if len(quotes.list) < mostQuotes {
			quotes.add(quoteMark + k.Digest(words...))
		}
	}
	for _, text := range texts {
		var words []string
		var addresses []int
		for t := range tokens(text, false) {
			if t.address != "" && include(t.text) {
				addresses = append(addresses, len(words))
			}
			if t.isWord {
				words = append(words, t.text)
			}
		}
		if len(words) >= quoteWords || len(words) > 1 && len(addresses) > 0 {
			add(words)
		}
		for _, at := range addresses {
			if at >= quoteWords {
				add(words[at-quoteWords : at+1])
			}
			if at+quoteWords < len(words) {
				add(words[at : at+quoteWords+1])
			}
		}
	}
	return quotes.list
}
