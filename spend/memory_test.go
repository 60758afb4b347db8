package spend_test

import (
	"testing"

	"github.com/toolgate/toolgate/internal/testkit/ledgertest"
	"github.com/toolgate/toolgate/spend"
)

func TestMemoryLedger(t *testing.T) {
	ledgertest.Run(t, func(*testing.T) ledgertest.Store {
		ledger, epochs := spend.NewMemoryLedger(), map[string]int64{}
		return ledgertest.Store{Ledger: ledger, Delete: ledger.Forget, Lease: func(run string) int64 {
			epochs[run]++
			return epochs[run]
		}}
	})
}
