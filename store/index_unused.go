package store

import (
	"sync"

	"github.com/toolgate/toolgate/journal"
)

// Under a rule such as "each order is refunded once", nearly every key that is read has no calls. A key
// that has calls always has a version other than 0. So a verdict can assume that a key has none, and leave
// it to the append to check that, as it checks any [journal.Call.Basis].

// readsAfterUse is how many keys of an index are read after one had calls. A wrong assumption makes a
// whole group try again, and this keeps it to about one call in 700 at worst.
const readsAfterUse = 256

// keyUsage is what this process has lately found in each index.
type keyUsage struct {
	mu     sync.Mutex
	toRead map[string]int // by definition
}

func (u *keyUsage) note(queries []journal.KeyQuery, answers []journal.KeyCalls) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.toRead == nil {
		u.toRead = map[string]int{}
	}
	for i, q := range queries {
		definition := q.Index.Definition()
		u.toRead[definition] = max(u.toRead[definition]-1, 0)
		if answers[i].Version != 0 {
			u.toRead[definition] = readsAfterUse
		}
	}
}

// LikelyUnused reports whether the queries' keys are likely to have no calls, and the version 0. It does
// not ask the database, so a verdict may rest on it only if an append checks the verdict's [journal.Call.Basis].
func (s *Store) LikelyUnused(queries []journal.KeyQuery) bool {
	x := s.runs.indexes
	x.usage.mu.Lock()
	defer x.usage.mu.Unlock()
	for _, q := range queries {
		definition := q.Index.Definition()
		if x.known.Load().filled[definition] != filledWhole || x.usage.toRead[definition] > 0 {
			return false
		}
	}
	return true
}
