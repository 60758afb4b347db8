package store_test

import (
	"encoding/base64"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/toolgate/toolgate/internal/testkit/ledgertest"
	"github.com/toolgate/toolgate/internal/testkit/storetest"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/spend"
)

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

func TestAbsurdUsageOverflowsNoSum(t *testing.T) {
	storetest.Each(t, func(t *testing.T, location string) {
		l := storetest.Open(t, location).Ledger()
		for _, id := range names("row", 3) {
			row := spend.Row{ID: id, Time: noon, State: spend.Held, Run: "r", Model: "m"}
			ok(t, l.Hold(t.Context(), spend.Claim{Row: row}))
			row.State, row.Amounts = spend.Settled, spend.Amounts{Calls: 1, Cost: spend.Cost{Exact: math.MaxInt64}, InputTokens: math.MaxInt64}
			_, err := l.Settle(t.Context(), []spend.Row{row})
			ok(t, err)
		}
		for _, filter := range []spend.Filter{{}, {Run: "r"}} {
			totals, err := l.Totals(t.Context(), filter)
			ok(t, err)
			if sum := totals[0]; sum.Calls != 3 || !sum.Cost.Unknown || sum.Cost.Exact < 1e6*spend.Dollar {
				t.Errorf("the total is %+v", sum)
			}
		}
	})
}

// A meter renews from several goroutines, each with its holds in another order.
func TestRenewalsDoNotDeadlock(t *testing.T) {
	storetest.Each(t, func(t *testing.T, location string) {
		l, holds := storetest.Open(t, location).Ledger(), names("hold", 200)
		for _, id := range holds {
			ok(t, l.Hold(t.Context(), spend.Claim{Row: spend.Row{ID: id, Time: noon, State: spend.Held}, TTL: time.Hour}))
		}
		var renewals sync.WaitGroup
		for i := range 16 {
			ids := slices.Clone(holds)
			rand.New(rand.NewPCG(4, uint64(i))).Shuffle(len(ids), reflect.Swapper(ids))
			renewals.Go(func() { is(t, "a renewal", l.Renew(t.Context(), ids, time.Hour), nil) })
		}
		renewals.Wait()
	})
}

func TestWhatIsHeldCanBeSettled(t *testing.T) {
	storetest.Each(t, func(t *testing.T, location string) {
		l, random := storetest.Open(t, location).Ledger(), rand.NewChaCha8([32]byte{})
		noise := func(length int) string { // which an index cannot compress
			data := make([]byte, length/4*3)
			random.Read(data)
			return base64.StdEncoding.EncodeToString(data)
		}
		claim := spend.Claim{Row: spend.Row{Time: noon, State: spend.Held, Model: noise(2000)}}
		for _, id := range names("row", 20) {
			name := noise(196)
			claim.Row.ID, claim.Row.Budgets, claim.Budgets = id, append(claim.Row.Budgets, name), append(claim.Budgets, spend.Budget{Name: name})
			err := l.Hold(t.Context(), claim)
			if len(claim.Budgets) > 6 {
				says(t, err, "at most 1200 bytes")
				continue
			}
			ok(t, err)
			_, err = l.Settle(t.Context(), []spend.Row{{ID: id, State: spend.Settled, Model: claim.Row.Model}})
			ok(t, err)
		}
	})
}
