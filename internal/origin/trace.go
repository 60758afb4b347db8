package origin

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/journal"
)

// A Key makes the digests of a [journal.Trace]. Without its secret, nobody can test a guess against
// them. Stores hold digests, so the way in which they are computed must not change.
type Key struct {
	name   string // a digest by which a trace says which key made it
	secret []byte
}

// NewKey returns the key for a secret that is not kept with the runs.
func NewKey(secret string) Key {
	// The label keeps this from being a hash of the secret that a store may hold.
	derived := hmac.New(sha256.New, []byte(secret))
	derived.Write([]byte("toolgate origin"))
	key := Key{secret: derived.Sum(nil)}
	key.name = key.Digest()
	return key
}

// Digest returns the digest of a list of texts.
func (k Key) Digest(texts ...string) string {
	mac := hmac.New(sha256.New, k.secret)
	for _, text := range texts {
		mac.Write(binary.AppendUvarint(nil, uint64(len(text))))
		mac.Write([]byte(text))
	}
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil)[:15])
}

// UseKey sets the key of a history's traces. Call it before any rule reads the history.
func UseKey(history *journal.History, key Key) { indexOf(history).key = key }

// mostTraced bounds each list of digests in one trace.
const mostTraced = 2000

// CompleteTrace fills in the trace of one of the history's passages, which must have its content.
// The trace can then answer for the passage's addresses and ids under each of the trusts.
func CompleteTrace(history *journal.History, passage int, trusts []Trust) {
	x := indexOf(history)
	p := &history.Passages()[passage]
	trace, texts := p.Trace, textsOf(p)
	trace.Key = x.key.name
	mentioned := mentionedAddresses(texts)
	trace.Seen, trace.Partial = x.digests(mentioned), len(mentioned) > mostTraced
	if p.Author == journal.ByUser {
		trace.Said = x.digests(slices.DeleteFunc(notableWords(texts), func(word string) bool {
			return p.Unconfirmed && !x.isFirstIn(journal.ByUser, newValue(word))
		}))
	}
	for _, trust := range trusts {
		trusted, taints := trust.divide(p)
		if !taints && mayBeOutsiders(p) {
			trace.Harmless = append(trace.Harmless, trust.name)
		}
		if p.Author == journal.ByOperator {
			trusted = texts
		}
		input := documentOf(Strings(p.Input))
		words := slices.DeleteFunc(notableWords(trusted), func(word string) bool {
			v := newValue(word)
			return input.has(v) || p.Unconfirmed && !x.isFirstIn(journal.ByOperator, v)
		})
		if len(words) == 0 {
			continue
		}
		if trace.Trusted == nil {
			trace.Trusted = map[string][]string{}
		}
		trace.Trusted[trust.name] = x.digests(words)
	}
}

// digests sorts its result, so that the order says nothing about the text.
func (x *index) digests(words []string) (digests []string) {
	for _, word := range words[:min(len(words), mostTraced)] {
		digests = append(digests, x.key.Digest(word))
	}
	slices.Sort(digests)
	return digests
}

// notableWords returns the addresses in texts, and the words that have a digit, as ids do.
func notableWords(texts []string) []string {
	var words distinct
	for _, text := range texts {
		for t := range tokens(text, false) {
			if t.address != "" || t.isWord && strings.ContainsFunc(t.text, isDigit) {
				words.add(t.text, t.address)
			}
		}
	}
	return words.list
}

// mentionedAddresses returns every address that a reader could take from texts.
func mentionedAddresses(texts []string) []string {
	var addresses distinct
	for _, text := range texts {
		for _, wide := range []bool{false, true} {
			for t := range tokens(text, wide) {
				if t.address != "" {
					addresses.add(t.text, t.address, withoutWWW(t.address[strings.LastIndexByte(t.address, '@')+1:]))
				}
			}
		}
	}
	return addresses.list
}

// distinct is a list of texts that are not empty, each once.
type distinct struct {
	list []string
	has  map[string]bool
}

func (d *distinct) add(texts ...string) {
	for _, text := range texts {
		if text == "" || d.has[text] {
			continue
		}
		if d.has == nil {
			d.has = map[string]bool{}
		}
		d.has[text], d.list = true, append(d.list, text)
	}
}
