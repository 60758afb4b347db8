package external

import (
	"slices"

	"github.com/toolgate/toolgate/internal/origin"
	"github.com/toolgate/toolgate/internal/redact"
	"github.com/toolgate/toolgate/internal/timeline"
	"github.com/toolgate/toolgate/journal"
)

// A display masks a card's number in a call's input because it has seen that value under a masked field
// elsewhere in the run. A client's results are seldom kept, so the run keeps keyed digests of such values
// instead. Whoever has the key looks for them in each new record, and notes those that the record repeats.
// No value is noted that the run does not have anyway.

// MasksFields reports whether the operator has named fields to mask, beside the usual credentials.
func (p *Policy) MasksFields() bool { return p.masksFields }

// WithMasked returns the records that are about to follow a run's earlier ones, with a record of
// masked values among them if one is needed. Unkept has the texts that the run is given and does not keep.
func (p *Policy) WithMasked(records, earlier []journal.Record, unkept []string, secret string) []journal.Record {
	values := p.masking.Values(slices.Values(unkept))
	hasMasked := func(r journal.Record) bool { return r.Masked != nil }
	if len(records) == 0 || len(values) == 0 && !slices.ContainsFunc(earlier, hasMasked) {
		return records
	}
	m := masker{key: origin.NewKey(secret), lengths: map[string][]int{}, digests: map[string]bool{}, noted: map[string]bool{}, ofStart: map[string]string{}}
	for i := range earlier {
		if masked := earlier[i].Masked; masked != nil {
			m.load(masked)
		}
	}
	for _, value := range values {
		m.addValue(value)
	}
	for text := range timeline.Texts(records) {
		redact.EachText(text, m.search)
	}
	if len(m.news.Digests)+len(m.news.Values) == 0 {
		return records
	}
	if len(m.news.Digests) > 0 {
		m.news.Key = m.key.Digest("key")
	}
	at := 0 // before all that repeats a value, for those who read the run as it grows
	if records[0].Start != nil {
		at = 1
	}
	return slices.Insert(records, at, journal.Record{Kind: journal.KindMasked, Time: records[0].Time, Masked: &m.news})
}

// MaskedUnderAnother reports whether some records have digests of masked values that the secret cannot find.
func MaskedUnderAnother(records []journal.Record, secret string) bool {
	own := ""
	for i := range records {
		if masked := records[i].Masked; masked != nil && len(masked.Digests) > 0 {
			if own == "" {
				own = origin.NewKey(secret).Digest("key")
			}
			if masked.Key != own {
				return true
			}
		}
	}
	return false
}

// A masker finds values by their digests, at the cost of one digest for each distinct word of a text.
type masker struct {
	key     origin.Key
	lengths map[string][]int  // of the values, by the digest of their first word
	digests map[string]bool   // of the whole values
	noted   map[string]bool   // the values that some record lists
	ofStart map[string]string // the digests of the words seen so far
	news    journal.Masked
}

func (m *masker) load(masked *journal.Masked) {
	for _, digest := range masked.Digests {
		m.addDigest(digest)
	}
	for _, value := range masked.Values {
		m.noted[value] = true
	}
}

func (m *masker) addDigest(d journal.ValueDigest) {
	m.digests[d.Whole] = true
	if !slices.Contains(m.lengths[d.Start], d.Length) {
		m.lengths[d.Start] = append(m.lengths[d.Start], d.Length)
	}
}

func (m *masker) addValue(value string) {
	d := journal.ValueDigest{Start: m.digestOfStart(redact.FirstWord(value)), Length: len(value), Whole: m.key.Digest("value", value)}
	if !m.digests[d.Whole] {
		m.addDigest(d)
		m.news.Digests = append(m.news.Digests, d)
	}
}

func (m *masker) digestOfStart(word string) string {
	if m.ofStart[word] == "" {
		m.ofStart[word] = m.key.Digest("start", word)
	}
	return m.ofStart[word]
}

func (m *masker) search(text string) {
	for text != "" {
		word := redact.FirstWord(text)
		for _, length := range m.lengths[m.digestOfStart(word)] {
			if value := text[:min(length, len(text))]; !m.noted[value] && m.digests[m.key.Digest("value", value)] {
				m.noted[value] = true
				m.news.Values = append(m.news.Values, value)
			}
		}
		text = text[len(word):]
	}
}
