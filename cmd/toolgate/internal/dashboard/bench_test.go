package dashboard_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/toolgate/toolgate/cmd/toolgate/internal/dashboard"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/spend"
	"github.com/toolgate/toolgate/store"
)

const month = 30 * 24 * time.Hour

// BenchmarkPages serves each page from SQLite stores of 1,000 and 100,000 runs in turn, and
// reports how many times longer the larger takes.
func BenchmarkPages(b *testing.B) {
	small, large := filled(b, 1_000), filled(b, 100_000)
	middle := url.Values{"after": {"x"}, "started": {time.Now().Add(-month / 2).UTC().Format(time.RFC3339)}}
	for _, page := range [][2]string{
		{"overview", ""}, {"list", "runs"}, {"list-middle", "runs?" + middle.Encode()}, {"refused", "runs?refused=on"},
		{"status", "runs?stop=error"}, {"owner", "runs?owner=c-7"}, {"search-common", "runs?q=refund"},
		{"search-rare", "runs?q=A-000777"}, {"search-absent", "runs?q=zebra"}, {"run", "run?id=run-500"}, {"approvals", "approvals"},
	} {
		b.Run(page[0], func(b *testing.B) {
			var took [2]time.Duration
			for b.Loop() {
				for i, base := range []string{small, large} {
					began := time.Now()
					get(b, base+page[1])
					took[i] += time.Since(began)
				}
			}
			b.ReportMetric(took[0].Seconds()*1000/float64(b.N), "ms/small")
			b.ReportMetric(float64(took[1])/float64(took[0]), "large/small")
		})
	}
}

func filled(b *testing.B, runs int) (url string) {
	s, err := store.Open(b.Context(), filepath.Join(b.TempDir(), "store.db"))
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { s.Close() })
	var group errgroup.Group
	group.SetLimit(256)
	for i := range runs {
		group.Go(func() error {
			return addRun(b.Context(), s, i, time.Now().UTC().Add(-month/time.Duration(runs)*time.Duration(i)).Truncate(time.Microsecond))
		})
	}
	if err := group.Wait(); err != nil {
		b.Fatal(err)
	}
	return serve(b, dashboard.Config{Journal: s.Journal(), Ledger: s.Ledger()})
}

// addRun stores a run of one request and one call. One in ten is refused, and the newest five wait.
func addRun(ctx context.Context, s *store.Store, i int, at time.Time) error {
	id, owner := fmt.Sprint("run-", i), fmt.Sprint("c-", i%10)
	call := journal.Call{ID: "c", Tool: fmt.Sprint("tool_", i%3), Input: json.RawMessage(`{"amount":5}`), Verdict: journal.Admitted}
	result := journal.Result{ID: "c", Tool: call.Tool, Status: journal.StatusOK, Block: llm.ToolResult{ID: "c", Text: "paid"}.Block(), Elapsed: journal.Duration(i%97) * 1e6}
	stop := journal.Stop{Run: id, Reason: journal.StopDone, Cost: spend.Cost{Exact: spend.Cent}}
	records := []journal.Record{
		{Kind: journal.KindStart, Start: &journal.Start{Run: id, Owner: owner}},
		{Kind: journal.KindMessage, Content: llm.Content{llm.Text(fmt.Sprintf("Please refund order A-%06d", i))}},
		{Kind: journal.KindReply, Reply: &llm.Reply{Content: llm.Content{call.Use().Block()}}},
		{Kind: journal.KindCall, Call: &call}, {Kind: journal.KindResult, Result: &result}, {Kind: journal.KindStop, Stop: &stop},
	}
	switch {
	case i < 5:
		call.Verdict, records = journal.Pending, records[:4]
	case i%10 == 0:
		call.Verdict, call.Faults, result.Status = journal.Refused, []journal.Fault{{Rule: "limit", Message: "too much"}}, journal.StatusRefused
	case i%10 == 1:
		stop.Reason = journal.StopError
	}
	for n := range records {
		records[n].Seq, records[n].Time = int64(n+1), at
	}
	lease, _, err := s.Journal().Acquire(ctx, id, owner, journal.Create)
	if err != nil {
		return err
	}
	defer lease.Release(ctx)
	row := spend.Row{ID: id, Time: at, State: spend.Held, Run: id, Owner: owner, Model: "claude-sonnet-5-6", Budgets: []string{"shop"}}
	if err := s.Ledger().Hold(ctx, spend.Claim{Row: row, Budgets: []spend.Budget{{Name: "shop", Day: 10_000 * spend.Cent}}}); err != nil {
		return err
	}
	row.State, row.Calls, row.Cost = spend.Settled, 1, stop.Cost
	if _, err := s.Ledger().Settle(ctx, []spend.Row{row}); err != nil {
		return err
	}
	return lease.Append(ctx, records)
}
