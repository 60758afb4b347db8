package ape

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/ape/internal/compile"
	"github.com/toolgate/toolgate/ape/internal/value"
	"github.com/toolgate/toolgate/journal"
)

// env shows constraints the calls before the one numbered seq, or all of them if seq is 0.
func (p *Program) env(env *Env, seq int) *compile.Env {
	e := &compile.Env{Context: env.Context, Now: env.Now}
	if env.History != nil {
		e.History = historyView{env.History, seq, p.maxHistory}
	}
	return e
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

func (h historyView) Entries(q *compile.Query) ([]value.Value, error) {
	if h.history.Len() > h.limit {
		return nil, fmt.Errorf("the run has more than %d calls, which is the most that a contract reads", h.limit)
	}
	find := h.history.Calls
	if q.Results {
		find = h.history.Results
	}
	entries := find(q.Names...)
	values := make([]value.Value, 0, len(entries))
	for _, e := range entries {
		if h.before != 0 && e.Seq >= h.before {
			continue
		}
		if v := decodeEntry(e, q.Tasks[slices.Index(q.Names, e.Tool)], q.Results); v.Kind() != value.Null {
			values = append(values, v)
		}
	}
	return values, nil
}

// decodeEntry returns null for a result that is not valid.
func decodeEntry(e *journal.Entry, t *compile.Task, withOutput bool) value.Value {
	if !withOutput {
		return journal.Memo(e, callKey{t}, func() value.Value { return t.Entry(e.Seq, e.Input) })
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
