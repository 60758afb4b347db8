package store_test

import (
	"sync"
	"testing"
	"time"

	"github.com/toolgate/toolgate/internal/testkit/storetest"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/spend"
	"github.com/toolgate/toolgate/store"
)

// open begins a run whose request has the same digest as every other's.
func open(t *testing.T, s *store.Store, run string, extension journal.Extension) error {
	extension.Expects = map[string]string{"digest": ""}
	extension.Records = []journal.Record{
		{Kind: journal.KindStart, Time: noon, Start: &journal.Start{Run: run, Via: "gateway"}},
		{Kind: journal.KindTurn, Time: noon, Turn: &journal.Turn{Request: "digest", Opening: true}},
	}
	return s.External().Extend(t.Context(), &journal.Log{Summary: journal.Summary{Run: run}}, extension)
}

func TestAnAppendThatLosesItsAnchorLeavesNothing(t *testing.T) {
	storetest.Each(t, func(t *testing.T, location string) {
		s := storetest.Open(t, location)
		ok(t, open(t, s, "first", journal.Extension{}))
		is(t, "the second", open(t, s, "second", journal.Extension{}), journal.ErrAnchorMoved)
		equal(t, "the runs", ids(t, s.Journal(), journal.Filter{}), []string{"first"})
	})
}

func TestAPriceIsChargedWithItsRecordOrNotAtAll(t *testing.T) {
	storetest.Each(t, func(t *testing.T, location string) {
		s, alerts := storetest.Open(t, location), 0
		account, err := spend.NewMeter(s.Ledger(), nil).Open(t.Context(), spend.Scope{Budgets: []spend.Budget{{Name: "team", Total: 100}}, OnAlert: func(spend.Alert) { alerts++ }})
		ok(t, err)
		costing := func(prices ...spend.USD) (extension journal.Extension) {
			for _, price := range prices {
				extension.Charges = append(extension.Charges, account.PrepareCharge("search", price))
			}
			return extension
		}
		is(t, "more than the cap", open(t, s, "dear", costing(60, 41)), journal.ErrNoRoom)
		first := costing(90)
		ok(t, open(t, s, "first", first))
		is(t, "the second", open(t, s, "second", costing(7)), journal.ErrAnchorMoved)
		equal(t, "the runs", ids(t, s.Journal(), journal.Filter{}), []string{"first"})
		equal(t, "the ledger", spent(t, s), spend.Amounts{Calls: 1, Cost: spend.Cost{Exact: 90}})

		first.Charges[0].Count()
		equal(t, "the account's cost", account.Cost(), spend.Cost{Exact: 90})
		equal(t, "alerts", alerts, 1)
	})
}

// Each process assumes that there is room, and has a guess at the balance that the others overtake.
func TestAppendsRaceForTheLastOfACapOrARate(t *testing.T) {
	const room, processes, each = 7, 3, 8
	for _, limit := range []string{"cap", "rate"} {
		t.Run(limit, func(t *testing.T) {
			storetest.Each(t, func(t *testing.T, location string) {
				var appends sync.WaitGroup
				for range processes {
					s := storetest.Open(t, location)
					budget := spend.Budget{Name: "team", Total: spend.Dollar}
					start := journal.RateStart{Name: "search", Windows: map[int]time.Duration{room: time.Hour}}
					if limit == "cap" {
						budget.Total, start.Windows = room*10, map[int]time.Duration{1000: time.Hour}
					}
					account, err := spend.NewMeter(s.Ledger(), nil).Open(t.Context(), spend.Scope{Budgets: []spend.Budget{budget}})
					ok(t, err)
					for range each {
						appends.Go(func() {
							run := journal.NewRunID()
							err := s.External().Extend(t.Context(), &journal.Log{Summary: journal.Summary{Run: run}}, journal.Extension{
								Records: []journal.Record{{Kind: journal.KindStart, Time: noon, Start: &journal.Start{Run: run, Via: "gateway"}}},
								Starts:  []journal.RateStart{start}, Charges: []*spend.ToolCharge{account.PrepareCharge("search", 10)},
							})
							if err != nil {
								is(t, "an append", err, journal.ErrNoRoom)
							}
						})
					}
				}
				appends.Wait()
				s := storetest.Open(t, location)
				equal(t, "runs", len(ids(t, s.Journal(), journal.Filter{})), room)
				equal(t, "the ledger", spent(t, s), spend.Amounts{Calls: room, Cost: spend.Cost{Exact: room * 10}})
			})
		})
	}
}
