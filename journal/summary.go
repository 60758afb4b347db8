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

	// Approved has the ids of the calls that were approved, and have not been judged again or ended since.
	Approved []string `json:"approved,omitempty"`
	// Stalled means that the run is not at rest, and yet nobody drives it: its process has died.
	// It follows from no record, so only a list sets it.
	Stalled bool `json:"stalled,omitempty"`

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
	if s.Prompt == "" {
		s.Prompt = strings.Clone(cut(r.prompt(), promptBytes))
	}
	switch r.Kind {
	case KindStart:
		s.Via = r.Start.Via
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
		s.Approved = excluding(s.Approved, r.Call.ID)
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
		if r.Decision.Approved {
			s.Approved = append(slices.Clip(s.Approved), r.Decision.ID)
		}
	case KindResult:
		s.Approved = excluding(s.Approved, r.Result.ID)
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

// excluding returns a list that has the name once less. Like [including], it never writes to the given list.
func excluding(names []string, name string) []string {
	if i := slices.Index(names, name); i >= 0 {
		return slices.Concat(names[:i], names[i+1:])
	}
	return names
}

// WriteLogOwner owns the notes in which an MCP server remembers recent writes. They are stored as
// runs are, but only a [Filter] that names this owner or their id selects them.
const WriteLogOwner = "mcp-writes"

// A Filter selects runs. Zero fields select everything.
type Filter struct {
	Run      string
	Owner    string
	Stop     StopReason
	Text     string    // words that are each part of the id or the first prompt, in any order and letter case; see [SearchText]
	Since    time.Time // started at or after
	Before   time.Time // started before
	Pending  bool      // has a call that is waiting for approval
	Approved bool      // has a call that was approved and has not run
	Running  bool      // is not at rest, and has a driver
	Stalled  bool      // see Summary.Stalled
	Refused  bool      // has had a call refused
	Tool     string    // has called this tool
	Rule     string    // has a call or a result that broke this rule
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

// HidesWriteLogs reports whether the runs of [WriteLogOwner] are to be left out.
func (f Filter) HidesWriteLogs() bool { return f.Run == "" && f.Owner == "" }

func (f Filter) matches(s *Summary) bool {
	return (f.Run == "" || f.Run == s.Run) &&
		(f.Owner == "" || f.Owner == s.Owner) &&
		(s.Owner != WriteLogOwner || !f.HidesWriteLogs()) &&
		(f.Stop == "" || f.Stop == s.Stop) &&
		!s.Started.Before(f.Since) &&
		(f.Before.IsZero() || s.Started.Before(f.Before)) &&
		(!f.Pending || s.Pending > 0) &&
		(!f.Approved || len(s.Approved) > 0) &&
		(!f.Running || s.Stop == "" && !s.Stalled) &&
		(!f.Stalled || s.Stalled) &&
		(!f.Refused || s.Refused > 0) &&
		(f.After.Run == "" || f.After.compare(s.Cursor()) < 0)
}
