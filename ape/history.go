package ape

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/ape/internal/compile"
	"github.com/toolgate/toolgate/ape/internal/value"
	"github.com/toolgate/toolgate/internal/origin"
	"github.com/toolgate/toolgate/journal"
)

// env shows constraints the calls before the one numbered seq, or all of them if seq is 0.
func (p *Program) env(env *Env, seq int) *compile.Env {
	e := &compile.Env{Context: env.Context, Now: env.Now}
	if env.History != nil {
		e.History = &historyView{history: env.History, before: seq, limit: p.maxHistory, now: env.Now}
	}
	if p.compiled.ReadsOrigin {
		e.Origin = origin.Of(env.History, p.trust, env.Context)
	}
	return e
}

// checkBothWays runs constraints on the valid results. If none refuses and some result was malformed,
// it runs them again with that result in its place, as one whose output cannot be read. So a
// malformed result satisfies no rule that demands a look-up, and lets no rule that forbids something
// after a certain result pass.
func checkBothWays(env *compile.Env, check func() []compile.Fault) []compile.Fault {
	faults := check()
	view, _ := env.History.(*historyView)
	if compile.Refuses(faults) || view == nil || !view.metMalformed {
		return faults
	}
	view.showMalformed = true
	for _, fault := range check() {
		if !slices.ContainsFunc(faults, func(f compile.Fault) bool { return f.Asks != "" && f.Asks == fault.Asks }) {
			faults = append(faults, fault)
		}
	}
	return faults
}

// entryOf finds a call that has been admitted. For any other it returns an entry numbered 0.
func entryOf(call *toolgate.Call, history *toolgate.History) *journal.Entry {
	for _, e := range slices.Backward(history.Calls(call.Tool)) {
		if bytes.Equal(e.Input, call.Input) {
			return e
		}
	}
	return &journal.Entry{}
}

type historyView struct {
	history       *toolgate.History
	before, limit int
	now           time.Time

	metMalformed, showMalformed bool // see checkBothWays
}

// The keys under which an entry keeps its decoded forms.
type (
	callKey    struct{ task *compile.Task }
	resultKey  struct{ task *compile.Task }
	checkedKey struct{ task *compile.Task }
)

// A checked is a result as its postconditions decoded it. Calls with equal inputs can be taken
// for each other there, so it stands for an entry's result only if the text is the same.
type checked struct {
	text  string
	entry value.Value
}

func (h *historyView) Entries(q *compile.Query) (values []value.Value, unread bool, err error) {
	if h.history.Len() > h.limit {
		return nil, false, fmt.Errorf("the run has more than %d calls, which is the most that a contract reads", h.limit)
	}
	find := h.history.Calls
	if q.Results {
		find = h.history.Returned
	}
	entries := find(q.Names...)
	values = make([]value.Value, 0, len(entries))
	for _, e := range entries {
		if h.before != 0 && e.Seq >= h.before {
			continue
		}
		task := q.Tasks[slices.Index(q.Names, e.Tool)]
		v := decodeEntry(e, task, q.Results)
		if v.Kind() == value.Null && !e.Unkept && !h.showMalformed {
			h.metMalformed = true
			continue
		}
		if v.Kind() == value.Null {
			v, unread = task.WithUnreadOutput(decodeEntry(e, task, false)), true
		}
		values = append(values, v)
	}
	return values, unread, nil
}

func (h *historyView) AllCalls(index journal.Index, values []json.RawMessage) []*journal.Entry {
	return h.history.AllCalls(index, values, h.now)
}

// Indexes returns the indexes that the program's uses of all_calls read.
func (p *Program) Indexes() (indexes []journal.Index) {
	for _, t := range p.tasksAndRules() {
		indexes = append(indexes, t.compiled.Indexes()...)
	}
	return indexes
}

// decodeEntry returns null for a result that is not valid, or not at hand.
func decodeEntry(e *journal.Entry, t *compile.Task, withOutput bool) value.Value {
	if !withOutput {
		return journal.Memo(e, callKey{t}, func() value.Value { return t.Entry(e) })
	}
	if e.Unkept || e.Malformed {
		return value.Value{}
	}
	return journal.Memo(e, resultKey{t}, func() value.Value {
		text := e.Output()
		if known := journal.Memo(e, checkedKey{t}, func() *checked { return nil }); known != nil && known.text == text {
			return known.entry
		}
		if v, valid := t.WithOutput(decodeEntry(e, t, false), text); valid {
			return v
		}
		return value.Value{}
	})
}
