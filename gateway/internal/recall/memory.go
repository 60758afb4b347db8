package recall

import (
	"context"
	"hash/maphash"
	"slices"
	"time"

	"github.com/toolgate/toolgate/internal/lru"
	"github.com/toolgate/toolgate/store"
)

// A Memory is what the gateway remembers of runs. The store has it all, and is asked on every
// request. But each request repeats most of the one before, so an instance also keeps what it has
// lately worked out. Nothing depends on that being kept. It is safe for concurrent use.
type Memory struct {
	store *store.Deliveries
	seed  maphash.Seed

	runs     lru.Cache[string, *log] // they only grow, so the store is asked just for what is new
	replays  lru.Cache[uint64, *replay]
	prefixes lru.Cache[uint64, string]
	origins  lru.Cache[uint64, origin] // by owner and call id
	// strangers are lists of call ids that all came from elsewhere. They cannot turn out to be ours
	// later: an answer does not end until its ids are stored.
	strangers lru.Cache[uint64, struct{}]
}

// An origin is the run that delivered a call id.
type origin struct {
	run     string
	expires time.Time
}

// NewMemory returns the memory that a store holds.
func NewMemory(s *store.Store) *Memory {
	m := &Memory{store: s.Deliveries(), seed: maphash.MakeSeed()}
	m.runs.Limit, m.replays.Limit = 32<<20, 64<<20                                   // bytes
	m.prefixes.Limit, m.origins.Limit, m.strangers.Limit = 100_000, 100_000, 100_000 // entries
	return m
}

// Sweep erases what has expired, and lets go of what has been idle since the last sweep.
func (m *Memory) Sweep(ctx context.Context) error {
	m.runs.Age()
	m.replays.Age()
	m.origins.Age()
	m.strangers.Age()
	return m.store.Sweep(ctx)
}

func (m *Memory) originKey(owner, anchor string) uint64 {
	return maphash.Comparable(m.seed, [2]string{owner, anchor})
}

func (m *Memory) noteOrigin(owner, anchor string, from origin) {
	if !isContentAnchor(anchor) { // another conversation may yet come to the same content
		m.origins.Put(m.originKey(owner, anchor), from, 1)
	}
}

// runOfLatest returns the run that delivered a conversation's latest anchor, if there is one.
func (m *Memory) runOfLatest(ctx context.Context, owner, anchor string) ([]string, error) {
	if from, _ := m.origins.Get(m.originKey(owner, anchor)); time.Now().Before(from.expires) {
		return []string{from.run}, nil
	}
	return m.store.Runs(ctx, owner, []string{anchor})
}

// runsOfOlder returns the runs that delivered any of a conversation's other anchors.
func (m *Memory) runsOfOlder(ctx context.Context, owner string, anchors []string) ([]string, error) {
	list := maphash.String(m.seed, owner)
	for _, anchor := range anchors {
		list = maphash.Comparable(m.seed, [2]uint64{list, maphash.String(m.seed, anchor)})
	}
	if _, strange := m.strangers.Get(list); strange || len(anchors) == 0 {
		return nil, nil
	}
	runs, err := m.store.Runs(ctx, owner, anchors)
	if err == nil && len(runs) == 0 && !slices.ContainsFunc(anchors, isContentAnchor) {
		m.strangers.Put(list, struct{}{}, 1)
	}
	return runs, err
}
