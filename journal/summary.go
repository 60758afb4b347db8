package journal

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate/spend"
)

// A Summary is a run's line in a list. A store keeps it up to date with [Summary.Apply].
type Summary struct {
	Run     string     `json:"run"`
	Owner   string     `json:"owner,omitempty"`
	Started time.Time  `json:"started"`
	Updated time.Time  `json:"updated"`
	Prompt  string     `json:"prompt,omitempty"` // the start of the first message
	Model   string     `json:"model,omitempty"`  // the last one asked
	Stop    StopReason `json:"stop,omitempty"`   // empty while running, or if its process died
	Turns   int        `json:"turns"`
	Calls   int        `json:"calls"`
	Refused int        `json:"refused"`
	Pending int        `json:"pending"`
	Cost    spend.Cost `json:"cost"`
	Via     string     `json:"via,omitempty"`   // see Start.Via
	Tools   []string   `json:"tools,omitempty"` // that were called
	Rules   []string   `json:"rules,omitempty"` // that a call or a result broke

	Upstream      string        `json:"upstream,omitempty"` // the last one that answered
	PrefixChanges PrefixChanges `json:"prefix_changes,omitzero"`
}

const promptBytes = 200

// Apply takes account of one more record.
func (s *Summary) Apply(r *Record) {
	if s.Started.IsZero() {
		s.Started = r.Time
	}
	s.Updated = r.Time
	if r.Kind != KindDecision {
		s.Stop = ""
	}
	s.Tools = including(s.Tools, r.tool())
	for _, fault := range r.faults() {
		s.Rules = including(s.Rules, fault.Rule)
	}
	switch r.Kind {
	case KindStart:
		s.Via = r.Start.Via
	case KindMessage:
		if s.Prompt == "" {
			s.setPrompt(r.Content.Text())
		}
	case KindNote:
		if s.Prompt == "" && r.Note.Topic == TopicChat { // a chat's first step is its opening message
			s.setPrompt(r.Note.Text)
		}
	case KindAttempt:
		s.Model = r.Attempt.Charge.Model
		s.Cost = s.Cost.Add(r.Attempt.Charge.Cost)
		s.PrefixChanges.count(r.Attempt.Prefix)
		if r.Attempt.Error == "" {
			s.Upstream = r.Attempt.Upstream
		}
	case KindReply:
		s.Turns++
	case KindCall:
		if r.Call.Verdict == Pending {
			s.Pending++
		}
		if r.Call.delivered() {
			s.Calls++
			s.Cost.Exact += r.Call.External.Price
		}
		if r.Call.delivered() && r.Call.Ruling() == Refused {
			s.Refused++
		}
	case KindDecision:
		s.Pending--
	case KindResult:
		if !r.Result.Delivered {
			s.Calls++
		}
		s.Cost.Exact += r.Result.Price
		if r.Result.Status == StatusRefused {
			s.Refused++
		}
	case KindStop:
		s.Stop, s.Cost, s.Pending = r.Stop.Reason, r.Stop.Cost, len(r.Stop.Pending)
	}
}

// including returns a list that has the name. It never writes to the given list, which copies of a
// summary share.
func including(names []string, name string) []string {
	if name == "" || slices.Contains(names, name) {
		return names
	}
	return append(slices.Clip(names), name)
}

func (s *Summary) setPrompt(text string) {
	s.Prompt = strings.Clone(strings.ToValidUTF8(text[:min(len(text), promptBytes)], ""))
}

// WriteLogOwner owns the notes in which an MCP server remembers recent writes. They are stored as
// runs are, but only a [Filter] that names this owner or their id selects them.
const WriteLogOwner = "mcp-writes"

// A Filter selects runs. Zero fields select everything.
type Filter struct {
	Run     string
	Owner   string
	Stop    StopReason
	Text    string    // part of the id or the prompt, in any letter case
	Since   time.Time // started at or after
	Before  time.Time // started before
	Pending bool      // has a call that is waiting for approval
	Refused bool      // has had a call refused
	Tool    string    // has called this tool
	Rule    string    // has a call or a result that broke this rule
	// Context holds values that the run's context has had: a string bare, anything else as JSON.
	Context map[string]string
	After   Cursor // comes later in the list than this: the end of the page before
	Limit   int
}

// A Cursor is a place in a list of runs. It stays valid as runs come and go.
type Cursor struct {
	Started time.Time
	Run     string
}

// Cursor returns the run's place in a list, for [Filter.After].
func (s *Summary) Cursor() Cursor { return Cursor{s.Started, s.Run} }

// compare orders places as lists do, newest first. It goes by the wall clock, as a database must.
func (c Cursor) compare(d Cursor) int {
	return cmp.Or(d.Started.Round(0).Compare(c.Started), cmp.Compare(d.Run, c.Run))
}

// SearchText returns the text in which [Filter.Text] is looked for, in lower case.
func (s *Summary) SearchText() string { return strings.ToLower(s.Run + "\n" + s.Prompt) }

// HidesWriteLogs reports whether the runs of [WriteLogOwner] are to be left out.
func (f Filter) HidesWriteLogs() bool { return f.Run == "" && f.Owner == "" }

func (f Filter) matches(s *Summary) bool {
	return (f.Run == "" || f.Run == s.Run) &&
		(f.Owner == "" || f.Owner == s.Owner) &&
		(s.Owner != WriteLogOwner || !f.HidesWriteLogs()) &&
		(f.Stop == "" || f.Stop == s.Stop) &&
		(f.Text == "" || strings.Contains(s.SearchText(), strings.ToLower(f.Text))) &&
		!s.Started.Before(f.Since) &&
		(f.Before.IsZero() || s.Started.Before(f.Before)) &&
		(!f.Pending || s.Pending > 0) &&
		(!f.Refused || s.Refused > 0) &&
		(f.After.Run == "" || f.After.compare(s.Cursor()) < 0)
}
