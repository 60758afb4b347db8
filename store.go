package toolgate

import (
	"reflect"

	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/spend"
)

// A Store keeps runs and what they spent. Package store has SQLite and PostgreSQL.
type Store interface {
	Journal() journal.Store
	Ledger() spend.Ledger
}

// NewMemoryStore returns a Store that lasts as long as the process, for agents to share.
// It forgets the longest-resting runs past [journal.DefaultMemoryLimit].
func NewMemoryStore() Store {
	ledger := spend.NewMemoryLedger()
	return memoryStore{&journal.Memory{OnForget: ledger.Forget}, ledger}
}

type memoryStore struct {
	journal *journal.Memory
	ledger  *spend.MemoryLedger
}

func (m memoryStore) Journal() journal.Store { return m.journal }
func (m memoryStore) Ledger() spend.Ledger   { return m.ledger }

// differ reports whether two stores are known not to be the same.
func differ(a, b Store) bool { return reflect.ValueOf(a).Comparable() && a != b }
