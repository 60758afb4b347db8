package journal

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
)

// History is what contracts know about a run's earlier calls. The zero value is empty, and so
// is nil. It is not safe for concurrent use; the gate holds a lock while checks read it.
type History struct {
	calls, results     map[string][]*Entry
	admitted, finished int
	size               int
	missed             *Entry // see TakeMissed
}

// An Entry is one admitted call.
type Entry struct {
	Seq   int // counts the run's admitted calls, from 1
	Tool  string
	Input json.RawMessage

	finished int
	output   func() string
	unkept   bool // it succeeded, but the journal does not hold its whole result
	memos    []memo
}

type memo struct{ key, value any }

// Output returns the call's result: its structured content if it has any, else its text.
// It is empty unless the entry is among [History.Results]. It is also empty if the result was too
// large to keep, and the gate then fails the check that asked for it.
func (e *Entry) Output() string {
	if e.output == nil {
		return ""
	}
	return e.output()
}

// Memo returns what compute returned when it was first called for this entry and key, so that
// a contract decodes each past call once. Keys are compared as those of context.WithValue are.
func Memo[T any](e *Entry, key any, compute func() T) T {
	if e.unkept { // each check that reads the missing result must be seen to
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

// Clone returns a history that can go on apart from h. The two share their entries, so they must
// not be used at once, and a call that succeeds in one must not be left open in the other.
func (h *History) Clone() History {
	clone := *h
	clone.calls, clone.results = maps.Clone(h.calls), maps.Clone(h.results)
	for tool := range h.calls {
		clone.calls[tool], clone.results[tool] = slices.Clone(h.calls[tool]), slices.Clone(h.results[tool])
	}
	return clone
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
	return merge(h.calls, tools, func(a, b *Entry) int { return cmp.Compare(a.Seq, b.Seq) })
}

// Results returns the calls of the given tools that succeeded with a valid result, in order of
// completion. Do not modify the slice.
func (h *History) Results(tools ...string) []*Entry {
	if h == nil {
		return nil
	}
	return merge(h.results, tools, func(a, b *Entry) int { return cmp.Compare(a.finished, b.finished) })
}

func merge(byTool map[string][]*Entry, tools []string, order func(a, b *Entry) int) []*Entry {
	if len(tools) == 1 {
		return slices.Clip(byTool[tools[0]])
	}
	var all []*Entry
	for _, tool := range tools {
		all = append(all, byTool[tool]...)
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
	e := &Entry{Seq: h.admitted, Tool: tool, Input: input}
	h.calls[tool] = append(h.calls[tool], e)
	return e
}

// Succeed gives an admitted call its valid result.
func (h *History) Succeed(e *Entry, output string) { h.succeed(e, func() string { return output }) }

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
	e.unkept = true
	h.succeed(e, func() string {
		h.missed = e
		return ""
	})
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
	before := len(h.calls[e.Tool])
	h.calls[e.Tool] = without(h.calls[e.Tool], e)
	h.results[e.Tool] = without(h.results[e.Tool], e)
	h.size -= before - len(h.calls[e.Tool])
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
