package journal

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/llm"
)

// A Passage is something that a run's models have read or written, with who wrote it. Rules about the
// origin of a value read a run's passages. Most come from the records of messages, replies and
// results; the rest have records of their own.
type Passage struct {
	Author  Author      `json:"author"`
	Content llm.Content `json:"content,omitempty"`
	// Unconfirmed marks text that a client gave as the user's or as the system prompt, in a place
	// where clients also put summaries. It counts only for the values that first appear in it.
	Unconfirmed bool `json:"unconfirmed,omitempty"`

	// These describe a result, whose Content is one tool_result block.
	Tool   string          `json:"tool,omitempty"`
	Call   string          `json:"call,omitempty"`
	Input  json.RawMessage `json:"input,omitempty"`
	Output string          `json:"output,omitempty"` // see [Result.Output]
	Failed bool            `json:"failed,omitempty"`

	// Trace is set in an external run, whose records need not have the Content.
	Trace *Trace `json:"trace,omitempty"`
}

// An Author says who wrote a message or a passage.
type Author string

// The authors.
const (
	ByUser     Author = "user"
	ByOperator Author = "operator" // a system prompt
	ByModel    Author = "model"    // a reply, a summary, a sub-agent's task, or what one member of a chat hears of another
	ByRuntime  Author = "runtime"  // toolgate's own words, such as a correction
	ByTool     Author = "tool"     // the result of a call that passed the gate
	// ByOutsider is for all else: attachments, results of server tools, and text of unknown origin.
	ByOutsider Author = "outsider"
)

// Authorship says who wrote the content of a message. A message without one is an outsider's.
type Authorship struct {
	By Author `json:"by"`
	// Attached counts the blocks at the beginning that are attachments.
	Attached int `json:"attached,omitempty"`
	// Appended counts the bytes at the end of the text that toolgate added.
	Appended int `json:"appended,omitempty"`
}

// A Trace stands for a passage whose text is not stored. Its digests are keyed with a secret that the
// store does not have.
type Trace struct {
	Key    string `json:"key"`             // identifies that secret
	Digest string `json:"digest"`          // of the whole passage
	After  string `json:"after,omitempty"` // the Digest of the reply before it

	// These hold digests of the addresses that first appear in the passage, and of the addresses and
	// ids that it makes the user's, or trusted. Trusted is by the name of a list of trusted results.
	Seen    []string            `json:"seen,omitempty"`
	Said    []string            `json:"said,omitempty"`
	Trusted map[string][]string `json:"trusted,omitempty"`
	// Partial means that Seen is incomplete, because the passage has too many addresses.
	Partial bool `json:"partial,omitempty"`
	// Harmless names the lists of trusted results under which the passage has no untrusted text.
	Harmless []string `json:"harmless,omitempty"`
	// Quotes are anchors by which a model's text is known if it opens another conversation.
	Quotes []string `json:"quotes,omitempty"`
}

// Size returns about how much memory the passage takes.
func (p *Passage) Size() int {
	size := len(p.Input) + len(p.Output)
	for _, block := range p.Content {
		size += len(block)
	}
	if trace := p.Trace; trace != nil {
		const digestBytes = 40
		size += digestBytes * (len(trace.Seen) + len(trace.Said) + len(trace.Quotes))
		for _, digests := range trace.Trusted {
			size += digestBytes * len(digests)
		}
	}
	return size
}

// Read adds a passage.
func (h *History) Read(p Passage) {
	if p.Author == ByUser && !p.Unconfirmed {
		h.turn++
	}
	h.passages = append(h.Passages(), p)
}

// Restore gives a passage whose record has no text the text that a client has sent again. Call it
// before any rule reads the history.
func (h *History) Restore(i int, sent Passage) {
	p := &h.Passages()[i]
	p.Content, p.Input = sent.Content, sent.Input
}

// Turn returns how many messages the user has written.
func (h *History) Turn() int { return h.turn }

// Passages returns what the run has read and written, oldest first. Do not modify the slice.
func (h *History) Passages() []Passage {
	if h == nil {
		return nil
	}
	for _, u := range h.unread {
		h.passages = u.appendTo(h.passages)
	}
	h.unread = nil
	return h.passages
}

// PassageIndex returns a place for an index of the passages, which lasts as long as the history.
func (h *History) PassageIndex() *any { return &h.passageIndex }

// HasSystemPrompt reports whether a system prompt of that text is among the passages.
func (h *History) HasSystemPrompt(text string) bool {
	return slices.ContainsFunc(h.Passages(), func(p Passage) bool { return p.Author == ByOperator && p.Content.Text() == text })
}

// readPassages adds the passages of a record that is about to be applied. Those of an external run
// all have records of their own, since the other records may have no text.
func (s *State) readPassages(r *Record) {
	switch {
	case r.Kind == KindPassage:
		s.History.Read(*r.Passage)
	case s.Start.Via != "":
	case r.Kind == KindMessage:
		s.History.readMessage(r.Content, r.Authorship)
	case r.Kind == KindReply:
		s.History.unread = append(s.History.unread, unreadPassages{reply: r.Reply.Content})
	case r.Kind == KindResult:
		if slot := s.find(r.Thread, r.Result.ID); slot != nil && slot.entry != nil && slot.Result == nil {
			s.History.unread = append(s.History.unread, unreadPassages{call: slot.Call, result: r.Result})
		}
	}
}

// ServerResult returns the passage for a block of a reply, if it is the result of a server tool.
func ServerResult(block llm.Block) (Passage, bool) {
	tool, isResult := strings.CutSuffix(block.Type(), "_tool_result")
	if !isResult {
		return Passage{}, false
	}
	return Passage{Author: ByOutsider, Tool: tool, Content: llm.Content{block}}, true
}

// unreadPassages stands for those of a reply, or of the result of a call that was admitted, until they
// are asked for. In most runs they never are.
type unreadPassages struct {
	reply  llm.Content
	call   *Call
	result *Result
}

func (u unreadPassages) appendTo(passages []Passage) []Passage {
	if call, result := u.call, u.result; result != nil { // even an error may quote an outsider
		return append(passages, Passage{Author: ByTool, Tool: call.Tool, Call: call.ID, Input: call.Input,
			Content: llm.Content{result.Block}, Output: result.Output, Failed: result.Status != StatusOK})
	}
	for _, block := range u.reply {
		if result, ok := ServerResult(block); ok {
			passages = append(passages, result)
		}
	}
	if len(u.reply) > 0 {
		passages = append(passages, Passage{Author: ByModel, Content: u.reply})
	}
	return passages
}

func (h *History) readMessage(content llm.Content, a *Authorship) {
	if a == nil || a.Attached < 0 || a.Attached > len(content) {
		h.Read(Passage{Author: ByOutsider, Content: content})
		return
	}
	attached, own := content[:a.Attached], content[a.Attached:]
	if a.Appended > 0 {
		text := own.Text()
		own = llm.Content{llm.Text(text[:max(len(text)-a.Appended, 0)])}
	}
	if len(own) > 0 {
		h.Read(Passage{Author: a.By, Content: own})
	}
	if len(attached) > 0 {
		h.Read(Passage{Author: ByOutsider, Content: attached})
	}
}
