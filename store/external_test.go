package store_test

import (
	"testing"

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
		another := storetest.Open(t, location) // a process that finds a cap full turns charges away for a time
		is(t, "more than the cap", open(t, another, "dear", costing(60, 41)), journal.ErrNoRoom)
		first := costing(90)
		ok(t, open(t, s, "first", first))
		is(t, "the second", open(t, s, "second", costing(7)), journal.ErrAnchorMoved)
		equal(t, "the runs", ids(t, s.Journal(), journal.Filter{}), []string{"first"})
		equal(t, "the ledger", spent(t, s), spend.Amounts{Calls: 1, Cost: spend.Cost{Exact: 90}})

		first.Charges[0].Count(t.Context())
		equal(t, "the account's cost", account.Cost(), spend.Cost{Exact: 90})
		equal(t, "alerts", alerts, 1)
	})
}

func TestAHeldPriceIsChargedWithItsRecordOrNotAtAll(t *testing.T) {
	storetest.Each(t, func(t *testing.T, location string) {
		s, alerts := storetest.Open(t, location), 0
		account, err := spend.NewMeter(s.Ledger(), nil).Open(t.Context(), spend.Scope{Budgets: []spend.Budget{{Name: "team", Total: 100}}, OnAlert: func(spend.Alert) { alerts++ }})
		ok(t, err)
		first, err := account.HoldTool(t.Context(), "search", 90)
		ok(t, err)
		second, err := account.HoldTool(t.Context(), "search", 7)
		ok(t, err)
		charge := first.AsCharge()
		ok(t, open(t, s, "first", journal.Extension{Charges: []*spend.ToolCharge{charge}}))
		is(t, "the second", open(t, s, "second", journal.Extension{Charges: []*spend.ToolCharge{second.AsCharge()}}), journal.ErrAnchorMoved)
		equal(t, "the ledger", spent(t, s), spend.Amounts{Calls: 2, Held: 7, Cost: spend.Cost{Exact: 90}})

		charge.Count(t.Context())
		ok(t, first.Release(t.Context()))
		ok(t, second.Release(t.Context()))
		equal(t, "the ledger once the meter has settled", spent(t, s), spend.Amounts{Calls: 2, Cost: spend.Cost{Exact: 90}})
		equal(t, "the account's cost", account.Cost(), spend.Cost{Exact: 90})
		equal(t, "alerts", alerts, 1)
	})
}
