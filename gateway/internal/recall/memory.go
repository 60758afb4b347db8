package recall

import (
	"context"
	"hash/maphash"
	"slices"
	"time"

	"github.com/toolgate/toolgate/internal/recent"
	"github.com/toolgate/toolgate/internal/wire"
	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/store"
)

// A Memory is what the gateway remembers of runs. The store has it all, and is asked on every
// request. But each request repeats most of the one before, so an instance also keeps what it has
// lately worked out. Nothing depends on that being kept. It is safe for concurrent use.
type Memory struct {
	store *store.Deliveries
	seed  maphash.Seed

	runs     recent.Cache[string, log] // they only grow, so the store is asked just for what is new
	results  recent.Cache[resultKey, *decodedResult]
	prefixes recent.Cache[uint64, string]
	// origins has the run that delivered a call id, or "" for an id that came from elsewhere. A client
	// learns of ours only once they are stored, so those cannot turn out to be ours later.
	origins recent.Cache[uint64, string]
}

// entryOverhead is about what a cached thing takes beside its text.
const entryOverhead = 256

// NewMemory returns the memory that a store holds.
func NewMemory(s *store.Store) *Memory {
	m := &Memory{store: s.Deliveries(), seed: maphash.MakeSeed()}
	m.runs.Limit, m.results.Limit = 32<<20, 64<<20       // bytes
	m.prefixes.Limit, m.origins.Limit = 100_000, 100_000 // entries
	return m
}

// Sweep erases what has expired, and lets go of what has been idle since the last sweep.
func (m *Memory) Sweep(ctx context.Context) error {
	m.runs.Age()
	m.results.Age()
	m.origins.Age()
	return m.store.Sweep(ctx)
}

// A log is a run's deliveries, in order.
type log struct {
	deliveries []*delivery
	size       int
	stale      time.Time // when the first of them expires
}

// A delivery is a [store.Delivery] with its data read. Requests share it, so it never changes.
type delivery struct {
	store.Delivery
	call   llm.ToolUse // without an input if it is not of a call, or has expired
	prefix string      // what must come before the turn for it to fit
	turn   []llm.Message
}

func (d *delivery) isCall() bool { return d.call.Input != nil }

func decode(stored store.Delivery) *delivery {
	d := &delivery{Delivery: stored, call: llm.ToolUse{ID: stored.Anchor}}
	for name, value := range rawjson.Value(stored.Data).Members() {
		switch string(name) {
		case "tool":
			d.call.Name = value.Text()
		case "input":
			d.call.Input = []byte(value)
		case "turn":
			d.prefix = value.Get("prefix").Text()
			d.turn, _ = wire.ParseMessages(value.Get("messages")) // one that is damaged is as one that has gone
		}
	}
	return d
}

// read returns all of a run's deliveries.
func (m *Memory) read(ctx context.Context, run string) ([]*delivery, error) {
	now := time.Now()
	known, _ := m.runs.Get(run)
	if !now.Before(known.stale) {
		known = log{}
	}
	fresh, err := m.store.Read(ctx, run, lastSeq(known.deliveries))
	if err != nil || len(fresh) == 0 {
		return known.deliveries, err
	}
	known.deliveries = slices.Clip(known.deliveries)
	for _, stored := range fresh {
		if expires := now.Add(stored.Lasts); len(known.deliveries) == 0 || expires.Before(known.stale) {
			known.stale = expires
		}
		known.deliveries, known.size = append(known.deliveries, decode(stored)), known.size+len(stored.Data)+entryOverhead
	}
	m.runs.Put(run, known, known.size)
	return known.deliveries, nil
}

func lastSeq(deliveries []*delivery) int64 {
	if len(deliveries) == 0 {
		return 0
	}
	return deliveries[len(deliveries)-1].Seq
}

func (m *Memory) originKey(owner, anchor string) uint64 {
	return maphash.Comparable(m.seed, [2]string{owner, anchor})
}

func (m *Memory) noteOrigin(owner, anchor, run string) {
	if !isContentAnchor(anchor) { // another conversation may yet come to the same content
		m.origins.Put(m.originKey(owner, anchor), run, 1)
	}
}

// runOfLatest returns the run that delivered a conversation's latest anchor, if there is one.
func (m *Memory) runOfLatest(ctx context.Context, owner, anchor string) ([]string, error) {
	if run, _ := m.origins.Get(m.originKey(owner, anchor)); run != "" {
		return []string{run}, nil
	}
	return m.store.Runs(ctx, owner, []string{anchor})
}

// runsOfOlder returns the runs that delivered any of a conversation's other anchors, which it may reorder.
func (m *Memory) runsOfOlder(ctx context.Context, owner string, anchors []string) ([]string, error) {
	anchors = slices.DeleteFunc(anchors, func(anchor string) bool {
		run, known := m.origins.Get(m.originKey(owner, anchor))
		return known && run == ""
	})
	if len(anchors) == 0 {
		return nil, nil
	}
	runs, err := m.store.Runs(ctx, owner, anchors)
	if err == nil && len(runs) == 0 {
		for _, anchor := range anchors {
			m.noteOrigin(owner, anchor, "")
		}
	}
	return runs, err
}
