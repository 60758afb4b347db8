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

// seqOf finds a call that has been admitted.
func seqOf(call *toolgate.Call, history *toolgate.History) int {
	for _, e := range slices.Backward(history.Calls(call.Tool)) {
		if bytes.Equal(e.Input, call.Input) {
			return e.Seq
		}
	}
	return 0
}

type historyView struct {
	history       *toolgate.History
	before, limit int
}

// The keys under which an entry keeps its decoded forms.
type (
	callKey   struct{ task *compile.Task }
	resultKey struct{ task *compile.Task }
)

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
		if v, valid := t.WithOutput(decodeEntry(e, t, false), e.Output()); valid {
			return v
		}
		return value.Value{}
	})
}
