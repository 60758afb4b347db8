package store_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/testkit/storetest"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/spend"
	"github.com/toolgate/toolgate/store"
)

// inParallel shares n jobs among 100 callers, and returns how long they took.
func inParallel(n int, job func(i int)) time.Duration {
	var next atomic.Int64
	var callers sync.WaitGroup
	began := time.Now()
	for range 100 {
		callers.Go(func() {
			for i := int(next.Add(1)); i <= n; i = int(next.Add(1)) {
				job(i - 1)
			}
		})
	}
	callers.Wait()
	return time.Since(began)
}

var rowSerial atomic.Int64

// rowID is of the meter's length, and rises as its ids do.
func rowID() string { return fmt.Sprintf("f%035x", rowSerial.Add(1)) }

// runID has the form of an agent's.
func runID(at time.Time) string {
	return "run_" + strconv.FormatInt(at.Unix(), 36) + strings.ToLower(rand.Text()[:16])
}

// pairs returns a hold and its settlement, for one of 100 new runs.
func pairs(b *testing.B, s *store.Store) func(int) {
	ctx, budgets := context.Background(), []spend.Budget{{Name: "team", Day: 1e6 * spend.Dollar}}
	var runs [100]spend.Row
	inParallel(len(runs), func(i int) {
		id := runID(time.Now())
		lease, _, err := s.Journal().Acquire(ctx, id, "", journal.Create)
		ok(b, err)
		runs[i] = spend.Row{State: spend.Held, Run: id, Epoch: lease.Epoch(), Budgets: []string{"team"}, Model: "claude-sonnet-5-6"}
	})
	return func(i int) {
		row := runs[i%len(runs)]
		row.ID, row.Time, row.Calls, row.Held = rowID(), time.Now(), 1, 2*spend.Cent
		ok(b, s.Ledger().Hold(ctx, spend.Claim{Row: row, Budgets: budgets, TTL: time.Minute}))
		row.State, row.ReplyID = spend.Settled, "msg_01XFDUDYJgAACzvnptvVoYEL"
		row.Amounts = spend.Amounts{Calls: 1, Cost: spend.Cost{Exact: spend.Cent}, InputTokens: 2000, OutputTokens: 600}
		_, err := s.Ledger().Settle(ctx, []spend.Row{row})
		ok(b, err)
	}
}

// barePairs is the floor: two statements to hold and two to settle, with the same grouping.
func barePairs(b *testing.B, s *store.Store) func(int) {
	ok(b, s.Exec(store.Statement{`CREATE TABLE budgets (name TEXT PRIMARY KEY, spent INTEGER, held INTEGER);
		CREATE TABLE calls (id TEXT PRIMARY KEY, held INTEGER, cost INTEGER) WITHOUT ROWID; INSERT INTO budgets VALUES ('team', 0, 0)`}))
	return func(int) {
		id := rowID()
		ok(b, s.Exec(store.Statement{`UPDATE budgets SET held = held + ? WHERE name = ? AND spent + held < 1e15`, 2, "team"},
			store.Statement{`INSERT INTO calls VALUES (?, ?, 0)`, id, 2}))
		ok(b, s.Exec(store.Statement{`UPDATE budgets SET held = held - ?, spent = spent + ? WHERE name = ?`, 2, 1, "team"},
			store.Statement{`UPDATE calls SET held = 0, cost = ? WHERE id = ?`, 1, id}))
	}
}

// fillLedger adds rows over 30 past days, ten to a run, with their daily sums.
func fillLedger(b *testing.B, s *store.Store, rows int) {
	const sums = `count(*), sum(calls), 0, sum(exact), 0, 0, 0, sum(input_tokens), sum(output_tokens), 0, 0 FROM toolgate_ledger GROUP BY 2, 3, 4`
	s.SetPatience(10 * time.Minute)
	ok(b, s.Exec(
		store.Statement{`WITH RECURSIVE n (i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i + 1 < ?)
			INSERT INTO toolgate_ledger SELECT printf('%036x', i), ? + i * ?, 'settled', printf('run_%c%015X', char(65 + i / 10 % 26), i / 10 * 2654435761 % 4294967291 << 28),
			'', '', 1, 'budget ' || (i / 10 % 5), 'model ' || (i % 3), '', 'msg_01XFDUDYJgAACzvnptvVoYEL', 1, 0, 10000000, 0, 0, 0, 2000, 600, 0, 0 FROM n`,
			rows, noon.AddDate(0, -2, 0).UnixMicro(), (30 * 24 * time.Hour).Microseconds() / int64(rows)},
		store.Statement{`INSERT INTO toolgate_ledger_days SELECT 0, time - time % 86400000000, '', model, '', ` + sums},
		store.Statement{`INSERT INTO toolgate_ledger_days SELECT 1, time - time % 86400000000, budgets, model, '', ` + sums}))
}

func median(times []time.Duration) float64 {
	return slices.Sorted(slices.Values(times))[len(times)/2].Seconds()
}

// BenchmarkHoldAndSettle takes the three in turn, so that they meet the same noise.
func BenchmarkHoldAndSettle(b *testing.B) {
	const round = 2000
	open := func() *store.Store { return storetest.Open(b, storetest.SQLite(b)) }
	bare, small, large := barePairs(b, open()), open(), open()
	fillLedger(b, large, 1_000_000)
	var wall, cpu [3][]time.Duration
	for b.Loop() {
		for i, job := range []func(int){bare, pairs(b, small), pairs(b, large)} {
			began := cpuTime()
			wall[i] = append(wall[i], inParallel(round, job))
			cpu[i] = append(cpu[i], cpuTime()-began)
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(round/median(wall[0]), "bare-pairs/s")
	b.ReportMetric(round/median(wall[1]), "pairs/s")
	for clock, times := range map[string][3][]time.Duration{"": wall, "-cpu": cpu} { // a busy machine moves the second less
		b.ReportMetric(median(times[0])/median(times[1]), "of-bare"+clock)
		b.ReportMetric(median(times[1])/median(times[2]), "million/small"+clock)
	}
}

// fillJournal adds runs over the 30 days before noon.
func fillJournal(b *testing.B, s *store.Store, runs int) {
	inParallel(runs, func(i int) {
		records := []journal.Record{message(fmt.Sprint("Please refund order ", i, ", which came late and broken."))}
		for tool := range 5 {
			records = append(records, result(fmt.Sprint("tool", tool), journal.StatusOK, time.Duration(i*7919%5000)*time.Millisecond))
		}
		if i%10 == 0 {
			records = append(records, refused("tool0", "limit")...)
		}
		stop := stopped(journal.StopDone, 0)
		if i < 50 { // the oldest, which a scan would reach last
			stop = stopped(journal.StopApproval, 1)
		}
		at := noon.Add(-30 * 24 * time.Hour / time.Duration(runs) * time.Duration(runs-i))
		record(b, s.Journal(), runID(at), fmt.Sprint("owner ", i/50), at, append(records, stop)...)
	})
}

// BenchmarkQueries reports how much slower a query is at 100,000 runs and a million ledger rows
// than at a hundredth of that.
func BenchmarkQueries(b *testing.B) {
	var stores [2]*store.Store
	for i, runs := range []int{1000, 100_000} {
		stores[i] = storetest.Open(b, storetest.SQLite(b))
		fillLedger(b, stores[i], 10*runs)
		fillJournal(b, stores[i], runs)
	}
	ctx := context.Background()
	compare := func(name string, query func(*store.Store) (any, error)) {
		b.Run(name, func(b *testing.B) {
			var times [2][]time.Duration
			for b.Loop() {
				for i, s := range stores {
					began := time.Now()
					_, err := query(s)
					times[i] = append(times[i], time.Since(began))
					ok(b, err)
				}
			}
			b.ReportMetric(median(times[1])*1e9, "ns/op")
			b.ReportMetric(median(times[1])/median(times[0]), "large/small")
		})
	}
	for name, f := range map[string]journal.Filter{
		"newest": {}, "deep page": {After: journal.Cursor{Started: noon.AddDate(0, 0, -25), Run: "x"}},
		"owner": {Owner: "owner 3"}, "owner and stop": {Owner: "owner 3", Stop: journal.StopDone}, "stop": {Stop: journal.StopApproval},
		"pending": {Pending: true}, "refused": {Refused: true}, "common text": {Text: "refund"},
		"absent text": {Text: "walrus"}, "rare text": {Text: "order 777,"}, "rare text and stop": {Text: "walrus", Stop: journal.StopDone},
	} {
		f.Limit = 50
		compare("list/"+name, func(s *store.Store) (any, error) { return s.Journal().List(ctx, f) })
	}
	for name, period := range map[string]journal.Period{"all time": {}, "30 days": {Since: noon.AddDate(0, 0, -30)}} {
		compare("stats/"+name, func(s *store.Store) (any, error) { return s.Journal().Stats(ctx, period) })
	}
	for _, by := range []spend.Group{spend.ByDay, spend.ByModel, spend.ByBudget} {
		compare("totals/"+string(by), func(s *store.Store) (any, error) { return s.Ledger().Totals(ctx, spend.Filter{}, by) })
	}
	compare("totals/one run", func(s *store.Store) (any, error) {
		return s.Ledger().Totals(ctx, spend.Filter{Run: "run_A000000000000000"}, spend.ByModel)
	})
	compare("rows/newest", func(s *store.Store) (any, error) { return s.Ledger().Rows(ctx, spend.Filter{Limit: 50}) })
	compare("open", func(s *store.Store) (any, error) {
		again, err := store.Open(ctx, s.String())
		if err != nil {
			return nil, err
		}
		return nil, again.Close()
	})
}

// A caller is a model that calls a tool each turn, at no cost in time.
type caller struct{ turns int }

func (caller) Name() string { return "claude-sonnet-5-6" }

func (c caller) Send(_ context.Context, req *llm.Request, _ func(llm.Chunk)) (*llm.Reply, error) {
	turn := len(req.Messages) / 2
	reply := &llm.Reply{StopReason: llm.StopEndTurn, Content: llm.Content{llm.Text("Done.")}, Usage: &llm.Usage{Tokens: llm.Tokens{Input: 2000, Output: 100}}}
	if turn+1 < c.turns {
		reply.StopReason = llm.StopToolUse
		reply.Content = llm.Content{fmt.Appendf(nil, `{"type":"tool_use","id":"toolu_%d","name":"pay","input":{"n":%[1]d}}`, turn)}
	}
	return reply, nil
}

// BenchmarkTurn is a 100-turn run with a budget on and a write in each turn.
func BenchmarkTurn(b *testing.B) {
	const turns = 100
	for kind, fresh := range kinds {
		b.Run(kind, func(b *testing.B) {
			agent, err := toolgate.NewAgent(toolgate.Config{
				Model: caller{turns}, MaxTurns: turns, Store: storetest.Open(b, fresh(b)), Budgets: []spend.Budget{{Day: 1e6 * spend.Dollar}},
				Tools: []toolgate.Tool{toolgate.Func("pay", "Pays.", func(context.Context, numbered) (string, error) { return "paid", nil })},
			})
			ok(b, err)
			began := cpuTime()
			for b.Loop() {
				result, err := agent.Run(context.Background(), "Go.")
				ok(b, err)
				equal(b, "messages", len(result.Messages), 2*turns)
			}
			b.ReportMetric((cpuTime()-began).Seconds()*1000/float64(b.N*turns), "cpu-ms/turn")
			b.ReportMetric(b.Elapsed().Seconds()*1000/float64(b.N*turns), "ms/turn")
		})
	}
}
