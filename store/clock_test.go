package store_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/toolgate/toolgate/internal/testkit/storetest"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/spend"
	"github.com/toolgate/toolgate/store"
)

// To the store, a clock that steps back looks the same as stored times that move ahead.
func TestAClockThatStepsBack(t *testing.T) {
	together(t, map[string]func(*testing.T, string){
		"locks no key out":             paceAfterAStepBack,
		"keeps no dead process's hold": holdAfterAStepBack,
		"lets no older lease spend":    epochAfterAStepBack,
	})
}

func paceAfterAStepBack(t *testing.T, location string) {
	keys, key := storetest.Open(t, location).Keys(), store.Key{Name: "k", PerMinute: 3}
	_, err := keys.Create(t.Context(), key)
	ok(t, err)
	admitted := func(requests int) (n int) {
		for range requests {
			wait, err := keys.Pace(t.Context(), &key)
			ok(t, err)
			if wait == 0 {
				n++
			}
		}
		return n
	}
	equal(t, "before the step", admitted(1), 1)
	for _, step := range []time.Duration{85 * time.Second, 24 * time.Hour} {
		execute(t, direct(t, location), fmt.Sprintf(`UPDATE toolgate_keys SET paced = paced + %d`, step.Microseconds()))
		equal(t, "after a step of "+step.String(), admitted(5), 3)
	}
}

func holdAfterAStepBack(t *testing.T, location string) {
	ledger := storetest.Open(t, location).Ledger()
	const ttl = 10 * time.Millisecond
	row := spend.Row{ID: "h", State: spend.Held, Time: noon, Model: "m", Amounts: spend.Amounts{Held: spend.Cent}}
	ok(t, ledger.Hold(t.Context(), spend.Claim{Row: row, TTL: ttl}))
	execute(t, direct(t, location), `UPDATE toolgate_holds SET expires = expires + 3600000`)
	ok(t, ledger.Renew(t.Context(), nil, ttl))
	time.Sleep(2 * ttl)
	ok(t, ledger.Renew(t.Context(), nil, ttl))
	rows, err := ledger.Rows(t.Context(), spend.Filter{})
	ok(t, err)
	equal(t, "the state", rows[0].State, spend.Bounded)
}

func epochAfterAStepBack(t *testing.T, location string) {
	s := storetest.Open(t, location)
	lease, _, err := s.Journal().Acquire(t.Context(), "r", "", journal.Create)
	ok(t, err)
	defer lease.Release(t.Context())
	// A deleted run of the same id began before the step, so its epoch is the higher.
	older := spend.Claim{Row: spend.Row{ID: "h", Run: "r", Epoch: lease.Epoch() + time.Minute.Microseconds()}}
	is(t, "a hold", s.Ledger().Hold(t.Context(), older), spend.ErrLeaseLost)
}
