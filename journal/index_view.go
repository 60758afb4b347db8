package journal

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"time"
)

// An IndexView is what has been read of a store's indexes for one judgement. A check cannot wait
// for the store, so it finds only what has been read, and a key that has not been read fails it.
// [IndexView.Judge] then reads all such keys together, and judges again.
type IndexView struct {
	Reader      IndexReader
	Run, Policy string

	read   map[Key]keyRead
	wanted []KeyQuery
	missed bool
	err    error // of the last read
}

type keyRead struct {
	KeyCalls
	since   time.Time
	indexes []string // the definitions that it was read for, which the store is then known to have
}

// Judge calls judge until it has found all that it asked for. If the store cannot answer, it returns
// the error, and the verdicts of the last call stand: those that lacked something are refusals.
// A nil view just calls judge.
func (v *IndexView) Judge(ctx context.Context, judge func()) error {
	judge()
	for v != nil && v.err == nil && len(v.wanted) > 0 {
		v.err = v.readWanted(ctx)
		judge()
	}
	if v == nil {
		return nil
	}
	return v.err
}

func (v *IndexView) readWanted(ctx context.Context) error {
	queries := v.wanted
	v.wanted = nil
	if v.Reader == nil {
		return errors.New("there is no store to read the calls of other runs from")
	}
	// One key may be wanted for several spans of time. The longest is read last, and stands for all.
	slices.SortStableFunc(queries, func(a, b KeyQuery) int { return b.Since.Compare(a.Since) })
	answers, err := v.Reader.ReadIndex(ctx, queries)
	if err != nil {
		return err
	}
	if v.read == nil {
		v.read = map[Key]keyRead{}
	}
	for i, q := range queries {
		v.read[q.Key] = keyRead{answers[i], q.Since, append(v.read[q.Key].indexes, q.Index.Definition())}
	}
	return nil
}

// find returns the calls that answer a query, or notes that it has to be read.
func (v *IndexView) find(q KeyQuery) (_ []IndexedCall, found bool) {
	read, isRead := v.read[q.Key]
	definition := q.Index.Definition()
	if isRead && !q.Since.Before(read.since) && slices.Contains(read.indexes, definition) {
		return read.Calls, true
	}
	if isRead && read.since.Before(q.Since) {
		q.Since = read.since
	}
	isWanted := func(w KeyQuery) bool {
		return w.Key == q.Key && !q.Since.Before(w.Since) && w.Index.Definition() == definition
	}
	if !slices.ContainsFunc(v.wanted, isWanted) {
		v.wanted = append(v.wanted, q)
	}
	v.missed = true
	return nil, false
}

// TakeMissed reports whether a check has asked for calls that were not read, since it was last
// called. If the store could not answer, err says why. Such a check's conclusion cannot be trusted.
func (v *IndexView) TakeMissed() (missed bool, err error) {
	if v == nil || !v.missed {
		return false, nil
	}
	v.missed = false
	return true, v.err
}

// Basis returns the versions of the keys that were read, for [Call.Basis].
func (v *IndexView) Basis() map[Key]int64 {
	if v == nil || len(v.read) == 0 {
		return nil
	}
	basis := make(map[Key]int64, len(v.read))
	for key, read := range v.read {
		basis[key] = read.Version
	}
	return basis
}

// IndexView returns [History.View], also of a nil history.
func (h *History) IndexView() *IndexView {
	if h == nil {
		return nil
	}
	return h.View
}

// AllCalls is [History.Calls] for every run of the policy. It returns the calls in an index that
// have the given values, one for each of its Same, and that were admitted within its time before
// now. A call whose time is not known counts as recent, and all do if now is zero.
//
// The index must be among those of the check that asks. Without a View, only this history is searched.
func (h *History) AllCalls(index Index, values []json.RawMessage, now time.Time) []*Entry {
	if h == nil {
		return nil
	}
	same := make(map[string]json.RawMessage, len(values))
	for i, field := range index.Same {
		same[field.Name] = field.canonical(values[i])
	}
	var since time.Time
	if index.Within > 0 && !now.IsZero() {
		since = now.Add(-index.Within)
	}
	var stored []IndexedCall
	if h.View != nil {
		index.Policy = h.View.Policy
		stored, _ = h.View.find(KeyQuery{index, indexKey(index.Policy, index.Tool, same), since})
	}
	var entries []*Entry
	for i := range stored {
		// This run may know of a withdrawal that it has yet to append.
		if call := &stored[i]; !call.Open || call.Run != h.View.Run || !h.withdrawn[call.ID] {
			entries = append(entries, call.entry())
		}
	}
	hasValues := inputMatcher(index.Same, same)
	for _, own := range h.Calls(index.Tool) {
		isStored := h.View != nil && own.recorded ||
			own.ClientID != "" && slices.ContainsFunc(stored, func(c IndexedCall) bool { return c.ID == own.ClientID })
		if !isStored && hasValues(own) {
			entries = append(entries, &Entry{Tool: index.Tool, Input: own.Input, At: own.At})
		}
	}
	return slices.DeleteFunc(entries, func(e *Entry) bool { return !e.At.IsZero() && e.At.Before(since) })
}

func (c *IndexedCall) entry() *Entry {
	input := []byte("{")
	for i, name := range slices.Sorted(maps.Keys(c.Input)) {
		if i > 0 {
			input = append(input, ',')
		}
		quoted, _ := json.Marshal(name) // a string always encodes
		input = append(append(append(input, quoted...), ':'), c.Input[name]...)
	}
	return &Entry{Tool: c.Tool, Input: append(input, '}'), At: c.At, Kept: append([]string{}, c.Kept...)}
}

// inputMatcher returns a test of whether a call's input has the values. It passes over the fields of the
// context, which the calls of one run share. An entry's own values are worked out only once.
func inputMatcher(fields []Field, values map[string]json.RawMessage) func(*Entry) bool {
	fields = slices.DeleteFunc(slices.Clone(fields), Field.isOfContext)
	var wanted []byte
	for _, field := range fields {
		wanted = append(append(wanted, values[field.Name]...), ',')
	}
	type valuesKey string
	definition, _ := json.Marshal(fields) // a field always encodes
	var key any = valuesKey(definition)
	return func(e *Entry) bool {
		return bytes.Equal(wanted, Memo(e, key, func() (own []byte) {
			for _, field := range fields {
				own = append(append(own, field.Value(e.Input, nil)...), ',')
			}
			return own
		}))
	}
}

// noteWithdrawn keeps track of the recorded calls that this run no longer counts.
func (h *History) noteWithdrawn(e *Entry, isWithdrawn bool) {
	switch {
	case !isWithdrawn:
		delete(h.withdrawn, e.id)
	case e.recorded && h.withdrawn == nil:
		h.withdrawn = map[string]bool{e.id: true}
	case e.recorded:
		h.withdrawn[e.id] = true
	}
}

// noteRecord says which record admitted an entry. One with no time was never stored.
func (h *History) noteRecord(e *Entry, r *Record) {
	e.At, e.id, e.recorded = r.Time, r.Call.ID, !r.Time.IsZero()
	h.noteWithdrawn(e, false)
}

// Entry returns the call's entry in the history, or nil if it was never admitted.
func (s *Slot) Entry() *Entry { return s.entry }
