package dashboard_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/toolgate/toolgate/cmd/toolgate/internal/dashboard"
	"github.com/toolgate/toolgate/internal/testkit/storetest"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/spend"
	"github.com/toolgate/toolgate/store"
)

const month = 30 * 24 * time.Hour

var shopBudgets = []spend.Budget{{Name: "shop", Day: 10_000 * spend.Cent}}

// BenchmarkPages serves each page and API call from stores of 1,000 and 100,000 runs in turn, and
// reports how many times longer the larger takes, by the fastest of each, which other work on the machine spoils least.
func BenchmarkPages(b *testing.B) {
	b.Run("sqlite", func(b *testing.B) { comparePages(b, storetest.SQLite) })
	b.Run("postgres", func(b *testing.B) { comparePages(b, storetest.Postgres) })
}

func comparePages(b *testing.B, newLocation func(testing.TB) string) {
	small, large := filled(b, newLocation(b), 1_000), filled(b, newLocation(b), 100_000)
	middle := url.Values{"cursor": {time.Now().Add(-month/2).UTC().Format(time.RFC3339) + "_x"}}
	for _, page := range [][2]string{
		{"overview", ""}, {"list", "runs"}, {"list-middle", "runs?" + middle.Encode()}, {"refused", "runs?refused=on"},
		{"status", "runs?stop=error"}, {"owner", "runs?owner=c-7"}, {"search-common", "runs?q=refund"},
		{"search-rare", "runs?q=A-000777"}, {"search-absent", "runs?q=zebra"}, {"run", "run?id=run-500"}, {"approvals", "approvals"},
		{"tool", "runs?tool=tool_1"}, {"rule", "runs?rule=limit"}, {"rule-and-tool", "runs?rule=limit&tool=tool_1"}, {"stalled", "runs?stop=stalled"}, {"keys", "keys"},
		{"api-runs", "api/v1/runs"}, {"api-run", "api/v1/runs/run-500"}, {"api-approvals", "api/v1/approvals"},
		{"api-spend", "api/v1/spend"}, {"api-spend-by-model", "api/v1/spend?by=model"}, {"api-spend-by-owner", "api/v1/spend?by=owner"},
		{"api-keys", "api/v1/keys"},
	} {
		b.Run(page[0], func(b *testing.B) {
			var took [2][]time.Duration
			for b.Loop() {
				for i, base := range []string{small, large} {
					began := time.Now()
					get(b, base+page[1])
					took[i] = append(took[i], time.Since(began))
				}
			}
			b.ReportMetric(slices.Min(took[0]).Seconds()*1000, "ms/small")
			b.ReportMetric(slices.Min(took[1]).Seconds()/slices.Min(took[0]).Seconds(), "large/small")
		})
	}
}

func filled(b *testing.B, location string, runs int) (url string) {
	s := storetest.Open(b, location)
	must(s.Keys().Create(b.Context(), store.Key{Name: "shop"}))(b)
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
	if strings.HasPrefix(location, "postgres") { // as the server would do by itself within a minute
		conn := must(pgx.Connect(b.Context(), location))(b)
		defer conn.Close(b.Context())
		tables := must(conn.Query(b.Context(), `SELECT tablename FROM pg_tables WHERE schemaname = current_schema()`))(b)
		names := must(pgx.CollectRows(tables, pgx.RowTo[string]))(b)
		must(conn.Exec(b.Context(), "VACUUM ANALYZE "+strings.Join(names, ", ")))(b)
	}
	return serve(b, dashboard.Config{Store: s, Settings: fixed(dashboard.Settings{Budgets: shopBudgets})})
}

// addRun stores a run of one request and one call, under a cap of its own. One in ten is refused, and the newest five wait.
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
	row := spend.Row{ID: id, Time: at, State: spend.Held, Run: id, Owner: owner, Model: "claude-sonnet-5-6", Budgets: []string{"key:shop", "run:" + id, "shop"}}
	budgets := []spend.Budget{{Name: "key:shop"}, {Name: "run:" + id, Total: spend.Dollar}, shopBudgets[0]}
	if err := s.Ledger().Hold(ctx, spend.Claim{Row: row, Budgets: budgets}); err != nil {
		return err
	}
	row.State, row.Calls, row.Cost = spend.Settled, 1, stop.Cost
	if _, err := s.Ledger().Settle(ctx, []spend.Row{row}); err != nil {
		return err
	}
	return lease.Append(ctx, records)
}
