// Package ledgertest is the suite that every [spend.Ledger] must pass.
package ledgertest

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/toolgate/toolgate/spend"
)

// A Store is an empty ledger, with what the suite needs of the journal beside it.
type Store struct {
	Ledger spend.Ledger

	// Peer is the same ledger as another process would open it. If nil, Ledger stands in.
	Peer spend.Ledger

	// Lease creates the run or takes it over, and returns the epoch, which is higher each time.
	Lease func(run string) int64

	// Delete removes the run's journal.
	Delete func(run string)
}

// Run runs the suite, calling open once for each test.
func Run(t *testing.T, open func(t *testing.T) Store) {
	for _, test := range []struct {
		name string
		run  func(*suite)
	}{
		{"rows come back as they were stored", (*suite).roundTrip},
		{"a hold fits every cap or none", (*suite).caps},
		{"days and months begin afresh", (*suite).periods},
		{"an outcome counts once", (*suite).settleOnce},
		{"a tool's price is refunded once", (*suite).refund},
		{"only holds that are not renewed expire", (*suite).expiry},
		{"a new lease ends the old one's holds", (*suite).leases},
		{"the alert comes once", (*suite).alerts},
		{"the longest waiter goes first", (*suite).fairness},
		{"queries", (*suite).queries},
		{"deleting a run leaves spend right", (*suite).deletion},
		{"a resumed account knows its cost", (*suite).resume},
		{"concurrent runs spend nearly all of a cap and no more", (*suite).contention},
	} {
		t.Run(test.name, func(t *testing.T) {
			s := &suite{T: t, Store: open(t)}
			if s.Peer == nil {
				s.Peer = s.Ledger
			}
			test.run(s)
		})
	}
}

type suite struct {
	*testing.T
	Store
	serial atomic.Int64
}

const cent = spend.Cent

var noon = time.Date(2027, 1, 30, 12, 0, 0, 123456000, time.UTC)

// claim asks for a hold at noon. The budgets must be sorted by name.
func (s *suite) claim(amount spend.USD, budgets ...spend.Budget) spend.Claim {
	row := spend.Row{
		ID: fmt.Sprintf("row-%04d", s.serial.Add(1)), Time: noon, State: spend.Held, Model: "m",
		Amounts: spend.Amounts{Calls: 1, Held: amount},
	}
	for _, b := range budgets {
		row.Budgets = append(row.Budgets, b.Name)
	}
	return spend.Claim{Row: row, Budgets: budgets, TTL: time.Hour}
}

func (s *suite) hold(claim spend.Claim) spend.Row {
	s.Helper()
	s.ok(s.Ledger.Hold(s.Context(), claim))
	return claim.Row
}

// settled returns an outcome that has only what a ledger may rely on.
func settled(held spend.Row, cost spend.USD) spend.Row {
	return spend.Row{
		ID: held.ID, State: spend.Settled, Model: held.Model, Tool: held.Tool,
		Amounts: spend.Amounts{Calls: 1, Cost: spend.Cost{Exact: cost}},
	}
}

func (s *suite) settle(outcome ...spend.Row) []spend.Alert {
	s.Helper()
	alerts, err := s.Peer.Settle(s.Context(), outcome)
	s.ok(err)
	return alerts
}

func (s *suite) spend(claim spend.Claim) []spend.Alert {
	s.Helper()
	return s.settle(settled(s.hold(claim), claim.Row.Held))
}

func (s *suite) balance(name string) spend.Balance {
	s.Helper()
	balances, err := s.Peer.Balances(s.Context(), name)
	s.ok(err)
	if len(balances) != 1 {
		s.Fatalf("got %d balances for %q, want 1", len(balances), name)
	}
	return balances[0]
}

func (s *suite) wantBalance(name string, spent, held spend.USD) {
	s.Helper()
	if b := s.balance(name); b.Total.Spent != spent || b.Held != held {
		s.Errorf("%q has spent %v and holds %v, want %v and %v", name, b.Total.Spent, b.Held, spent, held)
	}
}

func (s *suite) rows(filter spend.Filter) []spend.Row {
	s.Helper()
	rows, err := s.Peer.Rows(s.Context(), filter)
	s.ok(err)
	return rows
}

func (s *suite) totals(filter spend.Filter, by ...spend.Group) []spend.Total {
	s.Helper()
	totals, err := s.Peer.Totals(s.Context(), filter, by...)
	s.ok(err)
	return totals
}

func (s *suite) ok(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func equal[T any](s *suite, what string, got, want T) {
	s.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		s.Errorf("%s (-want +got):\n%s", what, diff)
	}
}
