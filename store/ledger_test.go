package store_test

import (
	"testing"

	"github.com/toolgate/toolgate/internal/ledgertest"
	"github.com/toolgate/toolgate/internal/storetest"
	"github.com/toolgate/toolgate/journal"
)

var kinds = map[string]func(testing.TB) string{"sqlite": storetest.SQLite, "postgres": storetest.Postgres}

func TestLedger(t *testing.T) {
	for kind, fresh := range kinds {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			ledgertest.Run(t, func(t *testing.T) ledgertest.Store {
				location := fresh(t)
				s, peer := storetest.Open(t, location), storetest.Open(t, location)
				return ledgertest.Store{
					Ledger: s.Ledger(), Peer: peer.Ledger(),
					Lease: func(run string) int64 {
						lease, records, err := s.Journal().Acquire(t.Context(), run, "", journal.CreateOrResume)
						ok(t, err)
						ok(t, lease.Append(t.Context(), []journal.Record{{Seq: int64(len(records) + 1), Kind: journal.KindSetup}}))
						ok(t, lease.Release(t.Context()))
						return lease.Epoch()
					},
					Delete: func(run string) { ok(t, s.Journal().Delete(t.Context(), run, "")) },
				}
			})
		})
	}
}

func ok(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
