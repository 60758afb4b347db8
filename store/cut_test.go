package store_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/url"
	"sync/atomic"
	"testing"
	"time"

	"github.com/toolgate/toolgate/internal/testkit/storetest"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/spend"
	"github.com/toolgate/toolgate/store"
)

// cutting returns a location whose connections, while cuts is set, break at random in the middle of a message.
func cutting(t *testing.T, location string, cuts *atomic.Bool) string {
	return relayed(t, location, func(to, from net.Conn) {
		defer to.Close()
		for buffer := make([]byte, 1<<16); ; {
			n, err := from.Read(buffer)
			if err != nil {
				return
			}
			if cuts.Load() && rand.IntN(60) == 0 {
				to.Write(buffer[:rand.IntN(n+1)])
				return
			}
			to.Write(buffer[:n])
		}
	})
}

// Three instances spend one cap and add to shared runs, in groups, while their connections keep breaking.
func TestGroupsThatAreCutOffLoseAndRepeatNothing(t *testing.T) {
	for _, way := range []string{"direct", "pooled"} {
		t.Run(way, func(t *testing.T) {
			location := storetest.Postgres(t)
			reached, err := url.Parse(location)
			ok(t, err)
			if way == "pooled" {
				reached.Host = startPooler(t)
			}
			var cuts atomic.Bool
			var fleet []*store.Store
			for range 3 {
				fleet = append(fleet, storetest.Open(t, cutting(t, reached.String(), &cuts)))
			}
			const clients, requests, price, limit = 24, 20, 7, 2500
			var paid, failures, refusals atomic.Int64
			var appended [clients][]string
			cuts.Store(true)
			inParallel(clients, func(client int) {
				run := fmt.Sprint("run", client/2)
				budgets := []spend.Budget{{Name: "key:shop", Total: limit}, {Name: store.RunBudgetPrefix + run, Total: limit / 10}}
				log := &journal.Log{Summary: journal.Summary{Run: run}}
				for i := range requests {
					s := fleet[rand.IntN(len(fleet))]
					row := spend.Row{ID: fmt.Sprint(client, "/", i), Time: noon, State: spend.Held, Run: run, Model: "m",
						Budgets: []string{budgets[0].Name, budgets[1].Name}, Amounts: spend.Amounts{Held: 10}}
					err := s.Ledger().Hold(t.Context(), spend.Claim{Row: row, Budgets: budgets})
					row.State, row.Held = spend.Settled, 0
					switch {
					case errors.Is(err, spend.ErrBudget):
						refusals.Add(1)
						continue
					case err == nil:
						row.Cost.Exact = price
						paid.Add(price)
					}
					settled := s.Ledger().(spend.BatchingLedger).SettleWithNextWrite([]spend.Row{row})
					record := message(row.ID)
					record.Time = time.Now()
					if s.External().Refresh(t.Context(), log) == nil && s.External().Extend(t.Context(), log, journal.Extension{Records: []journal.Record{record}}) == nil {
						appended[client] = append(appended[client], row.ID)
					}
					for _, err := settled(t.Context()); err != nil && failures.Add(1) < 5000; { // as a meter does
						_, err = s.Ledger().Settle(t.Context(), []spend.Row{row})
					}
				}
			})
			s := storetest.Open(t, location)
			if failures.Load() == 0 || refusals.Load() == 0 || paid.Load() > limit {
				t.Errorf("%d was paid, with %d failures and %d refusals", paid.Load(), failures.Load(), refusals.Load())
			}
			totals, err := s.Ledger().Totals(t.Context(), spend.Filter{}, spend.ByBudget)
			ok(t, err)
			for _, total := range totals {
				balances, err := s.Ledger().Balances(t.Context(), total.Budget)
				ok(t, err)
				b := balances[0]
				equal(t, "the balance of "+total.Budget, [2]spend.USD{b.Total.Spent, b.Held}, [2]spend.USD{total.Cost.Exact, total.Held})
				if b.Total.Spent+b.Held > b.Budget.Total {
					t.Errorf("%s has passed its cap: %+v", total.Budget, b)
				}
			}
			equal(t, "the cost of "+totals[0].Budget, totals[0].Cost.Exact, spend.USD(paid.Load()))
			for client, ids := range appended {
				times := map[string]int{}
				records, _ := s.Journal().Read(t.Context(), fmt.Sprint("run", client/2), "", 0)
				for _, record := range records {
					if times[record.Content.Text()]++; times[record.Content.Text()] > 1 {
						t.Errorf("%s was appended twice", record.Content.Text())
					}
				}
				for _, id := range ids {
					equal(t, "the records of "+id, times[id], 1)
				}
			}
		})
	}
}
