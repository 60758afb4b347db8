package journal

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	"github.com/toolgate/toolgate/llm"
)

// History is what contracts know about a run's earlier calls. The zero value is empty, and so
// is nil. It is not safe for concurrent use; the gate holds a lock while checks read it.
type History struct {
	// Alias, if set, gives the name under which a tool's calls are kept and found. It joins the
	// spellings that clients have for one tool.
	Alias func(tool string) string
	// View, if set, is where [History.AllCalls] finds the calls of all runs.
	View *IndexView

	calls, results     map[string][]*Entry
	malformed          map[string][]*Entry // calls whose result was withheld for its form
	admitted, finished int
	size               int
	missed             *Entry          // see TakeMissed
	withdrawn          map[string]bool // the ids of recorded calls that were withdrawn

	passages     []Passage
	unread       []unreadPassages // they come after passages
	passageIndex any
	turn         int // how many of the passages are certainly the user's
}

// An Entry is one admitted call.
type Entry struct {
	Seq   int // counts the run's admitted calls, from 1
	Tool  string
	Input json.RawMessage
	Turn  int       // how many user messages came before it
	At    time.Time // when it was admitted; zero if that is not known

	// Kept is set on an entry from an index. It names the members that Input has if the call had them.
	Kept []string
	// ClientID is set on a call that only a client's messages have. It is the id that the call has there.
	ClientID string

	// Unkept means that the call succeeded, but its whole result is not at hand.
	Unkept bool
	// Malformed means that the call's result was withheld because it did not have the declared form.
	Malformed bool

	id       string
	recorded bool // its admission is in the store, or is about to be
	finished int
	output   func() string
	memos    []memo
}

type memo struct{ key, value any }

// Output returns the call's result: its structured content if it has any, else its text.
// It is empty unless the entry is among [History.Results]. It is also empty if the result is
// Unkept, and the gate then fails the check that asked for it.
func (e *Entry) Output() string {
	if e.output == nil {
		return ""
	}
	return e.output()
}

// Memo returns what compute returned when it was first called for this entry and key, so that
// a contract decodes each past call once. Keys are compared as those of context.WithValue are.
func Memo[T any](e *Entry, key any, compute func() T) T {
	if e.Unkept { // each check that reads the missing result must be seen to
		return compute()
	}
	for _, m := range e.memos {
		if m.key == key {
			return m.value.(T)
		}
	}
	value := compute()
	e.memos = append(e.memos, memo{key, value})
	return value
}

// Len returns the number of calls.
func (h *History) Len() int {
	if h == nil {
		return 0
	}
	return h.size
}

// Calls returns the admitted calls of the given tools, oldest first. Those that are running,
// failed or have an unknown outcome count; those known to have had no effect do not.
// Do not modify the slice.
func (h *History) Calls(tools ...string) []*Entry {
	if h == nil {
		return nil
	}
	return h.merge(h.calls, tools, func(a, b *Entry) int { return cmp.Compare(a.Seq, b.Seq) })
}

// Results returns the calls of the given tools that succeeded with a valid result, in order of
// completion. Do not modify the slice.
func (h *History) Results(tools ...string) []*Entry {
	if h == nil {
		return nil
	}
	return h.merge(h.results, tools, byCompletion)
}

// Returned is [History.Results] with the Malformed entries in their places. A rule that forbids
// something after a certain result must not pass merely because that result could not be read.
func (h *History) Returned(tools ...string) []*Entry {
	results := h.Results(tools...)
	if h == nil || len(h.malformed) == 0 {
		return results
	}
	all := slices.Concat(results, h.merge(h.malformed, tools, byCompletion))
	slices.SortFunc(all, byCompletion)
	return all
}

func byCompletion(a, b *Entry) int { return cmp.Compare(a.finished, b.finished) }

func (h *History) nameOf(tool string) string {
	if h.Alias == nil {
		return tool
	}
	return h.Alias(tool)
}

func (h *History) merge(byTool map[string][]*Entry, tools []string, order func(a, b *Entry) int) []*Entry {
	if len(tools) == 1 {
		return slices.Clip(byTool[h.nameOf(tools[0])])
	}
	var all []*Entry
	for _, tool := range tools {
		all = append(all, byTool[h.nameOf(tool)]...)
	}
	slices.SortFunc(all, order)
	return slices.Compact(all)
}

// Admit adds a call.
func (h *History) Admit(tool string, input json.RawMessage) *Entry {
	if h.calls == nil {
		h.calls, h.results = map[string][]*Entry{}, map[string][]*Entry{}
	}
	h.admitted++
	h.size++
	tool = h.nameOf(tool)
	e := &Entry{Seq: h.admitted, Tool: tool, Input: input, Turn: h.turn}
	h.calls[tool] = append(h.calls[tool], e)
	return e
}

// Succeed gives an admitted call its valid result.
func (h *History) Succeed(e *Entry, output string) {
	h.succeed(e, func() string { return output })
	result := &Result{Status: StatusOK, Block: llm.ToolResult{Text: output}.Block()}
	h.unread = append(h.unread, unreadPassages{call: &Call{Tool: e.Tool, Input: e.Input}, result: result})
}

func (h *History) succeed(e *Entry, output func() string) {
	if e.finished != 0 {
		return
	}
	h.finished++
	e.finished, e.output = h.finished, output
	h.results[e.Tool] = append(h.results[e.Tool], e)
}

// succeedUnkept lists a call among the results although its output is missing. Leaving it out
// would make a rule take an older result for the latest.
func (h *History) succeedUnkept(e *Entry) {
	e.Unkept = true
	h.succeed(e, func() string {
		h.missed = e
		return ""
	})
}

func (h *History) returnMalformed(e *Entry) {
	if h.malformed == nil {
		h.malformed = map[string][]*Entry{}
	}
	h.finished++
	e.finished, e.Malformed = h.finished, true
	h.malformed[e.Tool] = append(h.malformed[e.Tool], e)
}

// TakeMissed returns an entry whose output was asked for but had not been kept, if there has been
// one since the last call. Whatever a check concluded without that output cannot be trusted.
func (h *History) TakeMissed() *Entry {
	if h == nil {
		return nil
	}
	missed := h.missed
	h.missed = nil
	return missed
}

// Withdraw removes a call that turned out to have no effect.
func (h *History) Withdraw(e *Entry) {
	h.noteWithdrawn(e, true)
	before := len(h.calls[e.Tool])
	h.calls[e.Tool] = without(h.calls[e.Tool], e)
	h.results[e.Tool] = without(h.results[e.Tool], e)
	h.size -= before - len(h.calls[e.Tool])
}

// reinstate puts back a withdrawn call that has no result.
func (h *History) reinstate(e *Entry) {
	h.noteWithdrawn(e, false)
	at, _ := slices.BinarySearchFunc(h.calls[e.Tool], e.Seq, func(other *Entry, seq int) int { return cmp.Compare(other.Seq, seq) })
	h.calls[e.Tool] = slices.Insert(h.calls[e.Tool], at, e)
	h.size++
}

// without searches from the end, where a withdrawn call nearly always is.
func without(entries []*Entry, e *Entry) []*Entry {
	for i, other := range slices.Backward(entries) {
		if other == e {
			return slices.Delete(entries, i, i+1)
		}
	}
	return entries
}
