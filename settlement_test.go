package toolgate_test

import (
	"context"
	"errors"
	"testing"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/testkit/storetest"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/spend"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

// A store settles a cost along with the records that follow it. These tests are of what must not wait for that.

var tenDollars = []spend.Budget{{Total: 10 * spend.Dollar}}

func TestAnAlertIsStoredBeforeTheNextCallRuns(t *testing.T) {
	var agent *toolgate.Agent
	notes := 0
	pay := newSpy("pay", anyObject, nil, toolgate.Price(9*spend.Dollar))
	look := newSpy("look", anyObject, func(context.Context) (string, error) {
		notes = len(records(t, agent, "r", journal.KindNote))
		return "", nil
	})
	pay.Effect, look.Effect = toolgate.Write, toolgate.Read
	srv := tt.New(t, tt.Call("pay", "{}").Call("look", "{}").Tokens(1, 1), tt.Text("Done.").Tokens(1, 1))
	agent = newAgent(t, srv, toolgate.Config{Store: storetest.Open(t, storetest.SQLite(t)), Budgets: tenDollars}, pay.Tool, look.Tool)
	mustRun(t, agent, toolgate.StopDone, "Go.", toolgate.RunID("r"))
	if notes != 1 {
		t.Errorf("%d notes were stored", notes)
	}
}

// The reply is cut off after a read has started, so the loop waits for the read, and for the listener.
func TestAListenerKeepsNoHoldOpen(t *testing.T) {
	look := newSpy("look", anyObject, nil)
	look.Effect = toolgate.Read
	srv := tt.New(t, tt.Call("look", "{}").Text("And then").Stop(llm.StopMaxTokens).Tokens(1, 1), tt.Text("Done."))
	db, attempts := storetest.Open(t, storetest.SQLite(t)), 0
	for e := range newAgent(t, srv, toolgate.Config{Store: db, Budgets: tenDollars}, look.Tool).Stream(t.Context(), "Go.") {
		if e.Kind != journal.KindAttempt {
			continue
		}
		attempts++
		if balances, err := db.Ledger().Balances(t.Context()); err != nil || balances[0].Held != 0 {
			t.Errorf("the balances are %+v (%v)", balances, err)
		}
	}
	if attempts == 0 {
		t.Error("the listener heard of no attempt")
	}
}

var errDiskFull = errors.New("the disk is full")

// A priceLosingStore cannot settle a tool's price.
type priceLosingStore struct{ toolgate.Store }

type priceLosingLedger struct{ spend.BatchingLedger }

func (s priceLosingStore) Ledger() spend.Ledger {
	return priceLosingLedger{s.Store.Ledger().(spend.BatchingLedger)}
}

func (l priceLosingLedger) Settle(ctx context.Context, outcome []spend.Row) ([]spend.Alert, error) {
	return l.SettleWithNextWrite(outcome)(ctx)
}

func (l priceLosingLedger) SettleWithNextWrite(outcome []spend.Row) func(context.Context) ([]spend.Alert, error) {
	if outcome[0].Tool == "" {
		return l.BatchingLedger.SettleWithNextWrite(outcome)
	}
	return func(context.Context) ([]spend.Alert, error) { return nil, errDiskFull }
}

func TestAPriceThatIsNotSettledStopsTheRun(t *testing.T) {
	for _, effect := range []toolgate.Effect{toolgate.Read, toolgate.Write} {
		pay := newSpy("pay", anyObject, nil, toolgate.Price(spend.Dollar))
		pay.Effect = effect
		config := toolgate.Config{Store: priceLosingStore{storetest.Open(t, storetest.SQLite(t))}}
		if _, err := newAgent(t, tt.New(t, tt.Call("pay", "{}")), config, pay.Tool).Run(t.Context(), "Go."); !errors.Is(err, errDiskFull) {
			t.Errorf("after a %s, the error is %v", effect, err)
		}
	}
}
