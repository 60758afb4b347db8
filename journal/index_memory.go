package journal

import (
	"context"
	"fmt"
	"slices"
	"time"
)

// A MemoryIndex holds indexes in memory, as a [Memory] does, and as an audit does for its logs.
// It is not safe for concurrent use.
type MemoryIndex struct {
	indexes []Index
	keys    map[Key]*KeyCalls
	open    map[string][]IndexedCall // by slot
	version int64                    // the last that was given to a key
}

// Add starts to keep an index, and reports whether it is new. It does not fill it.
func (m *MemoryIndex) Add(index Index) bool {
	definition := index.Definition()
	if slices.ContainsFunc(m.indexes, func(x Index) bool { return x.Definition() == definition }) {
		return false
	}
	m.indexes = append(m.indexes, index)
	return true
}

// Append takes in the next records of a run. It fails with [ErrKeyOvertaken] if their basis is out of date.
func (m *MemoryIndex) Append(before RunState, records []Record) error {
	if len(m.indexes) == 0 {
		return nil
	}
	update := before.UpdateFor(records, m.indexes)
	for key, version := range update.Basis {
		if m.callsOf(key).Version != version {
			return ErrKeyOvertaken
		}
	}
	m.apply(update.Steps)
	return nil
}

// Fill takes in all the records of a run, in place of what it had of them.
func (m *MemoryIndex) Fill(run string, records []Record) {
	steps := RunState{Run: run}.UpdateFor(records, m.indexes).Steps
	for _, step := range steps {
		for i := range step.Calls {
			m.remove(&step.Calls[i])
		}
	}
	m.apply(steps)
}

func (m *MemoryIndex) apply(steps []IndexStep) {
	for _, step := range steps {
		open := m.open[step.Slot]
		for _, call := range step.Calls {
			if !slices.ContainsFunc(open, func(other IndexedCall) bool { return other.Key() == call.Key() }) {
				m.Put(call)
			}
		}
		if step.Calls != nil {
			continue
		}
		delete(m.open, step.Slot)
		for i := range open {
			if step.NotRun {
				m.remove(&open[i])
			} else if calls, at := m.locate(&open[i]); at >= 0 {
				calls.Calls[at].Open = false
			}
		}
	}
}

// Put adds a call, unless it is there already.
func (m *MemoryIndex) Put(call IndexedCall) {
	calls, at := m.locate(&call)
	if at >= 0 {
		return
	}
	if m.keys == nil {
		m.keys, m.open = map[Key]*KeyCalls{}, map[string][]IndexedCall{}
	}
	m.version++
	calls.Version = m.version
	calls.Calls = slices.Insert(calls.Calls, firstSince(calls.Calls, call.At.Add(1)), call)
	m.keys[call.Key()] = calls
	if call.Open {
		m.open[call.Slot] = append(m.open[call.Slot], call)
	}
}

func (m *MemoryIndex) callsOf(key Key) *KeyCalls {
	if calls := m.keys[key]; calls != nil {
		return calls
	}
	return &KeyCalls{}
}

func firstSince(calls []IndexedCall, since time.Time) int {
	at, _ := slices.BinarySearchFunc(calls, since, func(c IndexedCall, since time.Time) int { return c.At.Compare(since) })
	return at
}

func (c *IndexedCall) is(other *IndexedCall) bool { return c.Slot == other.Slot && c.Seq == other.Seq }

// locate returns the calls under a call's key, and its place among them or -1.
func (m *MemoryIndex) locate(call *IndexedCall) (*KeyCalls, int) {
	calls := m.callsOf(call.Key())
	for i := firstSince(calls.Calls, call.At.Add(1)) - 1; i >= 0 && calls.Calls[i].At.Equal(call.At); i-- {
		if calls.Calls[i].is(call) {
			return calls, i
		}
	}
	return calls, -1
}

func (m *MemoryIndex) remove(call *IndexedCall) {
	calls, at := m.locate(call)
	if at < 0 {
		return
	}
	key := call.Key()
	calls.Calls = slices.Delete(calls.Calls, at, at+1)
	if len(calls.Calls) == 0 {
		delete(m.keys, key)
	}
	open := slices.DeleteFunc(slices.Clone(m.open[call.Slot]), func(other IndexedCall) bool { return other.is(call) && other.Key() == key })
	if m.open[call.Slot] = open; len(open) == 0 {
		delete(m.open, call.Slot)
	}
}

// ReadIndex implements [IndexReader], for the indexes that have been added.
func (m *MemoryIndex) ReadIndex(_ context.Context, queries []KeyQuery) ([]KeyCalls, error) {
	return m.ReadUntil(queries, time.Time{})
}

// ReadUntil is [MemoryIndex.ReadIndex] without the calls that were admitted after a time, unless it is zero.
func (m *MemoryIndex) ReadUntil(queries []KeyQuery, until time.Time) ([]KeyCalls, error) {
	answers := make([]KeyCalls, len(queries))
	for i, q := range queries {
		all := m.callsOf(q.Key)
		timed := firstSince(all.Calls, time.Time{}.Add(1))
		recent := all.Calls[max(firstSince(all.Calls, q.Since), timed):]
		if !until.IsZero() {
			recent = recent[:firstSince(recent, until.Add(1))]
		}
		if timed+len(recent) > MaxKeyCalls {
			return nil, ErrTooManyCalls
		}
		answers[i] = KeyCalls{all.Version, slices.Concat(all.Calls[:timed], recent)}
	}
	return answers, nil
}

func (m *MemoryIndex) matching(matches func(*IndexedCall) bool) (found []IndexedCall) {
	for _, calls := range m.keys {
		for i := range calls.Calls {
			if matches(&calls.Calls[i]) {
				found = append(found, calls.Calls[i])
			}
		}
	}
	SortCalls(found)
	return found
}

func (m *MemoryIndex) removeMatching(matches func(*IndexedCall) bool) []IndexedCall {
	found := m.matching(matches)
	for i := range found {
		m.remove(&found[i])
	}
	return found
}

// memoryIndexes is the part of a [Memory] that implements [IndexStore]. It is not counted against
// the Limit, since to forget a call would allow it again.
type memoryIndexes struct {
	MemoryIndex
	released  []IndexedCall
	nextSweep int64 // the version at which expired calls are next removed
}

// append also removes expired calls, at intervals that grow with their number.
func (m *memoryIndexes) append(before RunState, records []Record) error {
	if m.version >= m.nextSweep {
		now, kept := time.Now(), int64(0)
		m.removeMatching(func(c *IndexedCall) bool {
			kept++
			return !c.Expires.IsZero() && c.Expires.Before(now)
		})
		m.nextSweep = m.version + kept + 1000
	}
	return m.Append(before, records)
}

// AddIndexes implements [IndexStore].
func (m *Memory) AddIndexes(_ context.Context, indexes []Index) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, index := range indexes {
		m.addIndex(index)
	}
	return nil
}

func (m *Memory) addIndex(index Index) {
	if !m.indexes.Add(index) {
		return
	}
	for id, run := range m.runs {
		m.indexes.Fill(id, run.records())
	}
	m.indexes.removeMatching(func(c *IndexedCall) bool {
		return slices.ContainsFunc(m.indexes.released, func(released IndexedCall) bool { return released.is(c) })
	})
}

// ReadIndex implements [IndexStore].
func (m *Memory) ReadIndex(ctx context.Context, queries []KeyQuery) ([]KeyCalls, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, q := range queries {
		m.addIndex(q.Index)
	}
	return m.indexes.ReadIndex(ctx, queries)
}

// IndexedCalls implements [IndexStore].
func (m *Memory) IndexedCalls(_ context.Context, filter CallFilter) ([]IndexedCall, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.indexes.matching(filter.Matches), nil
}

// ForgetCalls implements [IndexStore].
func (m *Memory) ForgetCalls(_ context.Context, filter CallFilter) ([]IndexedCall, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.indexes.removeMatching(filter.Matches), nil
}

// ReleaseCall implements [IndexStore].
func (m *Memory) ReleaseCall(_ context.Context, run, id string) ([]IndexedCall, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	found, err := CallToRelease(m.indexes.matching(CallFilter{Run: run, ID: id}.Matches), run, id)
	for i := range found {
		m.indexes.remove(&found[i])
	}
	m.indexes.released = append(m.indexes.released, found...)
	return found, err
}

// CallToRelease returns, out of calls that are oldest first, what is kept of the latest one of that
// run and id. Some models use an id again in a later turn.
func CallToRelease(calls []IndexedCall, run, id string) ([]IndexedCall, error) {
	calls = slices.DeleteFunc(calls, func(c IndexedCall) bool { return c.Run != run || c.ID != id })
	if len(calls) == 0 {
		return nil, fmt.Errorf("%w: %q of the run %q", ErrNotIndexed, id, run)
	}
	latest := calls[len(calls)-1]
	return slices.DeleteFunc(calls, func(c IndexedCall) bool { return !c.is(&latest) }), nil
}
