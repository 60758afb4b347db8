package journal

import (
	"cmp"
	"container/list"
	"context"
	"fmt"
	"slices"
	"sync"
)

// DefaultMemoryLimit is how much a [Memory] holds unless told otherwise.
const DefaultMemoryLimit = 256 << 20

// Memory is a [Store] that lasts as long as the process. The zero value is ready to use.
//
// So that a server does not grow for ever, past Limit it forgets the runs that have rested
// longest, which are then not found; to start one of them again is [ErrForgotten]. A run that is
// being driven or waits for approval is kept.
type Memory struct {
	Limit    int              // in bytes, roughly; 0 means DefaultMemoryLimit
	OnForget func(run string) // called, if set, for each run that is forgotten

	mu        sync.Mutex
	runs      map[string]*memoryRun
	resting   list.List // of *memoryRun, oldest first
	size      int
	forgotten forgottenRuns
	indexes   memoryIndexes
}

type memoryRun struct {
	summary Summary
	state   RunState
	batches [][]Record // as they were appended, so that a run which grows is never copied
	size    int
	epoch   int64
	leased  bool
	resting *list.Element
}

// records returns a copy of the run's records.
func (r *memoryRun) records() []Record { return slices.Concat(r.batches...) }

// Acquire implements [Store].
func (m *Memory) Acquire(_ context.Context, id, owner string, mode Mode) (Lease, []Record, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch exists := m.runs[id] != nil; {
	case exists && mode == Create:
		return nil, nil, fmt.Errorf("%w: %q", ErrExists, id)
	case !exists && mode != Resume:
		if m.forgotten.has(id, mode) {
			return nil, nil, fmt.Errorf("%w: %q", ErrForgotten, id)
		}
		if m.runs == nil {
			m.runs = map[string]*memoryRun{}
		}
		m.runs[id] = &memoryRun{summary: Summary{Run: id, Owner: owner}, state: RunState{Run: id}}
	}
	run, err := m.free(id, owner)
	if err != nil {
		return nil, nil, err
	}
	m.wake(run)
	run.leased = true
	run.epoch++
	return &memoryLease{m, run, run.epoch}, run.records(), nil
}

// Read implements [Store].
func (m *Memory) Read(_ context.Context, id, owner string, after int64) ([]Record, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	run, err := m.find(id, owner)
	if err != nil {
		return nil, err
	}
	first, _ := slices.BinarySearchFunc(run.batches, after+1, func(batch []Record, seq int64) int {
		return cmp.Compare(batch[len(batch)-1].Seq, seq)
	})
	return slices.DeleteFunc(slices.Concat(run.batches[first:]...), func(r Record) bool { return r.Seq <= after }), nil
}

// List implements [Store].
func (m *Memory) List(_ context.Context, filter Filter) ([]Summary, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	var found []Summary
	readsRecords := len(filter.Words()) > 0 || len(filter.Tags()) > 0
	for _, run := range m.runs {
		summary := run.summary
		summary.Stalled = summary.Stop == "" && !run.leased
		if len(run.batches) > 0 && filter.matches(&summary) && (!readsRecords || filter.MatchesRecords(summary.Run, run.records())) {
			found = append(found, summary)
		}
	}
	slices.SortFunc(found, func(a, b Summary) int { return a.Cursor().compare(b.Cursor()) })
	if filter.Limit > 0 {
		found = found[:min(len(found), filter.Limit)]
	}
	return found, nil
}

// Stats implements [Store]. It reads every record, so that appending one costs nothing extra.
func (m *Memory) Stats(_ context.Context, period Period) (Stats, error) {
	m.mu.Lock()
	var batches [][]Record
	for _, run := range m.runs {
		batches = append(batches, run.batches...)
	}
	m.mu.Unlock()
	days, sum := Days{}, Tally{}
	for _, records := range batches {
		for i := range records {
			days.Count(&records[i], 1)
		}
	}
	first, last := period.Days()
	for day, tally := range days {
		if first <= day && day <= last {
			for name, tool := range tally {
				sum.Tool(name).Add(tool, 1)
			}
		}
	}
	return sum.Stats(), nil
}

// Delete implements [Store].
func (m *Memory) Delete(_ context.Context, id, owner string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	run, err := m.free(id, owner)
	if err == nil {
		m.remove(run)
	}
	return err
}

func (m *Memory) find(id, owner string) (*memoryRun, error) {
	if run := m.runs[id]; run != nil && run.summary.Owner == owner {
		return run, nil
	}
	return nil, fmt.Errorf("%w: %q", ErrNotFound, id)
}

func (m *Memory) free(id, owner string) (*memoryRun, error) {
	run, err := m.find(id, owner)
	if err == nil && run.leased {
		return nil, fmt.Errorf("%w: %q", ErrBusy, id)
	}
	return run, err
}

func (m *Memory) wake(run *memoryRun) {
	if run.resting != nil {
		m.resting.Remove(run.resting)
		run.resting = nil
	}
}

func (m *Memory) remove(run *memoryRun) {
	m.wake(run)
	m.size -= run.size
	delete(m.runs, run.summary.Run)
}

type memoryLease struct {
	store *Memory
	run   *memoryRun
	epoch int64
}

func (l *memoryLease) Epoch() int64 { return l.epoch }

func (l *memoryLease) held() bool { return l.run.leased && l.run.epoch == l.epoch }

func (l *memoryLease) Append(_ context.Context, records []Record) error {
	m, run := l.store, l.run
	m.mu.Lock()
	defer m.mu.Unlock()
	if !l.held() {
		return fmt.Errorf("%w: %q", ErrLeaseLost, run.summary.Run)
	}
	if err := m.indexes.append(run.state, records); err != nil {
		return err
	}
	if len(records) > 0 {
		run.batches = append(run.batches, slices.Clone(records))
	}
	for i := range records {
		run.state.Apply(&records[i])
		run.summary.Apply(&records[i])
		size := records[i].Size()
		run.size += size
		m.size += size
	}
	return nil
}

func (l *memoryLease) Release(context.Context) error {
	m, run := l.store, l.run
	m.mu.Lock()
	defer m.mu.Unlock()
	if !l.held() {
		return nil
	}
	run.leased = false
	if len(run.batches) == 0 {
		m.remove(run)
	} else if run.summary.Pending == 0 && run.summary.Stop != StopApproval {
		run.resting = m.resting.PushBack(run)
	}
	limit := cmp.Or(m.Limit, DefaultMemoryLimit)
	for m.size > limit && m.resting.Len() > 1 {
		oldest := m.resting.Front().Value.(*memoryRun)
		m.remove(oldest)
		m.forgotten.add(&oldest.summary, limit)
		if m.OnForget != nil {
			m.OnForget(oldest.summary.Run)
		}
	}
	return nil
}

// Size estimates the memory that a record keeps alive.
func (r *Record) Size() int {
	size, content := 400+len(r.Text), r.Content
	switch {
	case r.Reply != nil:
		content = r.Reply.Content
	case r.Call != nil:
		size += len(r.Call.Input)
	case r.Result != nil:
		size += len(r.Result.Block) + len(r.Result.Output)
	case r.Note != nil:
		size += len(r.Note.Text) + len(r.Note.Data)
	case r.Passage != nil:
		size += r.Passage.Size()
	case r.Stop != nil:
		size += len(r.Stop.Text)
	case r.Masked != nil:
		size += 100 * (len(r.Masked.Digests) + len(r.Masked.Values))
	case r.Turn != nil:
		if r.Turn.Response != nil {
			size += len(r.Turn.Response.Sealed)
		}
		for _, message := range r.Turn.Messages {
			content = append(content, message.Content...)
		}
	}
	for _, b := range content {
		size += len(b)
	}
	return size
}
