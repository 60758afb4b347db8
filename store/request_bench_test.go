package store_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/toolgate/toolgate/internal/testkit/storetest"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/spend"
	"github.com/toolgate/toolgate/store"
)

// firstRequest writes what the gateway does for the first request of a conversation.
func firstRequest(ctx context.Context, s *store.Store, lifetime time.Duration) error {
	run, now := journal.NewRunID(), time.Now()
	row := spend.Row{ID: rowID(), Time: now.UTC().Truncate(time.Microsecond), State: spend.Held, Run: run, Owner: "shop", Model: "m",
		Budgets: []string{"key:shop"}, Amounts: spend.Amounts{Calls: 1, Held: spend.Cent}}
	if err := s.Ledger().Hold(ctx, spend.Claim{Row: row, Budgets: []spend.Budget{{Name: "key:shop", Total: 1e6 * spend.Dollar}}, TTL: time.Minute}); err != nil {
		return err
	}
	row.State, row.Held, row.Cost.Exact = spend.Settled, 0, 1000
	settled := s.Ledger().(spend.BatchingLedger).SettleWithNextWrite([]spend.Row{row})
	call := "toolu_" + rand.Text()
	err := s.External().Extend(ctx, &journal.Log{Summary: journal.Summary{Run: run, Owner: "shop"}}, journal.Extension{Lifetime: lifetime, Records: []journal.Record{
		{Kind: journal.KindStart, Time: now, Start: &journal.Start{Run: run, Owner: "shop", Via: "gateway"}},
		{Kind: journal.KindAttempt, Time: now, Attempt: &journal.Attempt{Charge: spend.Charge{ID: row.ID, Model: "m", Cost: row.Cost}}},
		{Kind: journal.KindCall, Time: now, Call: &journal.Call{ID: call, Tool: "look", Input: []byte(`{"id":"A1"}`), Verdict: journal.Admitted,
			Direct: true, External: &journal.External{Anchor: call}}},
		{Kind: journal.KindStop, Time: now, Stop: &journal.Stop{Run: run, Reason: journal.StopClient, Cost: row.Cost}},
	}})
	if err != nil {
		return err
	}
	_, err = settled(ctx)
	return err
}

// BenchmarkFirstRequest reports the CPU time that SQLite takes to store a request, and later to erase it.
func BenchmarkFirstRequest(b *testing.B) {
	for _, clients := range []int{1, 32} {
		b.Run(fmt.Sprint("clients=", clients), func(b *testing.B) {
			const requests = 3200
			var storing, erasing time.Duration
			var bytes int64
			for b.Loop() {
				path := storetest.SQLite(b)
				s, began := storetest.Open(b, path), cpuTime()
				var all sync.WaitGroup
				for range clients {
					all.Go(func() {
						for range requests / clients {
							is(b, "a request", firstRequest(b.Context(), s, time.Millisecond), nil)
						}
					})
				}
				all.Wait()
				stored := cpuTime()
				ok(b, s.External().Sweep(b.Context()))
				ok(b, s.RollUp(b.Context(), 0))
				storing, erasing = storing+stored-began, erasing+cpuTime()-stored
				ok(b, s.Close())
				info, err := os.Stat(path)
				ok(b, err)
				bytes += info.Size()
			}
			each := func(total int64) float64 { return float64(total) / requests / float64(b.N) }
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(each(storing.Microseconds()), "store-cpu-us")
			b.ReportMetric(each(erasing.Microseconds()), "erase-cpu-us")
			b.ReportMetric(each(bytes), "bytes")
		})
	}
}
