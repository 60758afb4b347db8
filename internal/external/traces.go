package external

import (
	"bytes"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/internal/origin"
	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

// A client sends its conversation again with each request, but may have trimmed it, or replaced a part
// with a summary. So the run records a trace of each passage when it first sees it: who wrote it, and
// keyed digests of the passage and of its addresses. In a later request,
//
//   - a passage whose digest is recorded keeps its author and its place, and gets its text back;
//   - a passage that the client no longer has is answered for by its trace;
//   - a new passage comes after all of those. It is certainly the user's only if it follows the latest
//     answer of the run. Anything else could be a summary or a sub-agent's task, and is unconfirmed.

// Trace sets the secret of the conversation's digests, and whether records also keep the text. Call it
// before any rule reads origin.
func (c *Conversation) Trace(secret string, keepsText bool) {
	c.key, c.keepsText = origin.NewKey(secret), keepsText
	origin.UseKey(&c.State.History, c.key)
}

// mostQuotes bounds the anchors that one request looks up.
const mostQuotes = 512

// Quotes returns the anchors that would show a part of the transcript to be a model's text from a
// tainted run. It returns none unless the run is new, since otherwise its own records say more.
func (t *Transcript) Quotes() (quotes []string) {
	if !t.conversation.isNew() {
		return nil
	}
	for i := 0; i < len(t.passages) && len(quotes) < mostQuotes; i++ {
		quotes = append(quotes, t.quotesOf(&t.passages[i])...)
	}
	return quotes
}

func (t *Transcript) quotesOf(p *placedPassage) []string {
	if p.Author != journal.ByModel && !mayVouch(p.Passage) {
		return nil
	}
	return t.conversation.key.Quotes(&p.Passage)
}

// isNew reports whether the run has neither passages nor calls of its own.
func (c *Conversation) isNew() bool {
	return len(c.State.History.Passages()) == 0 && c.State.History.Len() <= c.imported
}

// Reconcile joins the transcript to the passages that [Conversation.Load] found in the records. Quoted
// has those of [Transcript.Quotes] that the store knows. It returns the records of the new passages,
// which are already in the history.
func (t *Transcript) Reconcile(steps []Step, quoted []string) (records []journal.Record) {
	if len(t.passages) == 0 {
		return nil
	}
	c, history := t.conversation, &t.conversation.State.History
	isNew, latestReply := c.isNew(), c.latestReply()
	placeOf := t.restore()
	for i := range t.passages {
		p := &t.passages[i]
		if placeOf[i] >= 0 {
			continue
		}
		followsAnswer := p.Author == journal.ByUser && p.replies == t.replies && latestReply != "" && p.Trace.After == latestReply
		p.Unconfirmed = p.Unconfirmed || !isNew && !followsAnswer && mayVouch(p.Passage)
		if len(quoted) > 0 && slices.ContainsFunc(t.quotesOf(p), func(quote string) bool { return slices.Contains(quoted, quote) }) {
			p.Author, p.Unconfirmed = journal.ByOutsider, false
		}
		placeOf[i] = len(history.Passages())
		records = append(records, c.hear(t.withOutcome(p)))
	}
	t.setImportedTurns(steps, placeOf)
	return records
}

// restore gives the recorded passages their texts. For each of the transcript's passages it returns
// the place in the history, or -1 if it is new.
func (t *Transcript) restore() (placeOf []int) {
	c, history := t.conversation, &t.conversation.State.History
	unclaimed := map[string][]int{}
	for i, p := range history.Passages() {
		if p.Trace != nil {
			unclaimed[p.Trace.Digest] = append(unclaimed[p.Trace.Digest], i)
		}
	}
	reply := ""
	placeOf = make([]int, len(t.passages))
	for i := range t.passages {
		p := &t.passages[i]
		p.Trace = &journal.Trace{Digest: c.digestOf(&p.Passage)}
		switch p.Author {
		case journal.ByModel:
			reply = p.Trace.Digest
		case journal.ByUser:
			p.Trace.After = reply
		}
		// The latest message may repeat one that was trimmed away, as a second "yes" does.
		mayRepeat := p.Trace.After != "" && p.replies == t.replies
		places := unclaimed[p.Trace.Digest]
		at := slices.IndexFunc(places, func(place int) bool { return !mayRepeat || history.Passages()[place].Trace.After == p.Trace.After })
		if at < 0 {
			placeOf[i] = -1
			continue
		}
		placeOf[i], unclaimed[p.Trace.Digest] = places[at], places[at+1:]
		history.Restore(places[at], p.Passage)
	}
	return placeOf
}

// setImportedTurns numbers the calls that only the client has, which were loaded before the passages.
func (t *Transcript) setImportedTurns(steps []Step, placeOf []int) {
	passages := t.conversation.State.History.Passages()
	turn, next := 0, 0
	for _, step := range steps {
		for ; next < len(t.passages) && t.passages[next].message < step.Message; next++ {
			if p := &passages[placeOf[next]]; p.Author == journal.ByUser && !p.Unconfirmed {
				turn++
			}
		}
		if step.imported != nil {
			t.conversation.State.Direct(step.imported.ID).Entry().Turn = turn
		}
	}
}

func (c *Conversation) latestReply() string {
	for _, p := range slices.Backward(c.State.History.Passages()) {
		if p.Author == journal.ByModel && p.Trace != nil {
			return p.Trace.Digest
		}
	}
	return ""
}

// HearReply adds a reply to the history, before its calls are judged, and returns the records of its
// passages. It returns none if no rule reads origin, or if it has just heard the same reply.
func (c *Conversation) HearReply(content llm.Content) (records []journal.Record) {
	if !c.policy.ReadsOrigin() {
		return nil
	}
	for _, p := range passagesOfModel(content) {
		p.Trace = &journal.Trace{Digest: c.digestOf(&p)}
		isSame := func(other journal.Passage) bool { return other.Trace != nil && other.Trace.Digest == p.Trace.Digest }
		switch {
		case p.Author != journal.ByModel && slices.ContainsFunc(c.State.History.Passages(), isSame):
		case p.Author != journal.ByModel:
			records = append(records, c.hear(p))
		case p.Trace.Digest != c.latestReply() || c.hasNewsSinceReply():
			for _, trust := range c.policy.trusts {
				quotes := origin.Of(&c.State.History, trust, c.shared.Context).QuotesToLeave(&p)
				p.Trace.Quotes = append(p.Trace.Quotes, quotes...)
			}
			records = append(records, c.hear(p))
		}
	}
	return records
}

func (c *Conversation) hasNewsSinceReply() bool {
	passages := c.State.History.Passages()
	return passages[len(passages)-1].Author != journal.ByModel
}

// hear adds a passage whose trace has its digest, and returns the record that stands for it.
func (c *Conversation) hear(p journal.Passage) journal.Record {
	history := &c.State.History
	history.Read(p)
	origin.CompleteTrace(history, len(history.Passages())-1, c.policy.trusts)
	sent := p
	p.Content, p.Input = nil, nil
	if c.keepsText { // copied, or the record would keep the whole request in memory
		p.Input = bytes.Clone(sent.Input)
		for _, block := range sent.Content {
			p.Content = append(p.Content, bytes.Clone(block))
		}
	}
	return journal.Record{Kind: journal.KindPassage, Passage: &p}
}

// digestOf leaves out what clients change when they send a message again: white space, the division into
// blocks, thinking, cache markers, and the order of an input's members.
func (c *Conversation) digestOf(p *journal.Passage) string {
	parts := []string{string(p.Author), p.Tool, strings.Join(strings.Fields(p.Content.Text()), "")}
	for _, block := range p.Content {
		switch kind, value := block.Type(), rawjson.Value(block); {
		case kind == "tool_use":
			parts = append(parts, slices.Sorted(slices.Values(origin.Strings(value.Get("input"))))...)
		case kind == "tool_result":
			parts = append(parts, value.Get("tool_use_id").Text(), block.Text())
		case p.Author == journal.ByModel, kind == "text":
		case p.Tool != "":
			parts = append(parts, value.Get("tool_use_id").Text())
		default:
			parts = append(parts, kind, string(value.Get("source")), string(value.Get("content")))
		}
	}
	return c.key.Digest(parts...)
}
