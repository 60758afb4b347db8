package store_test

import (
	"testing"
	"time"

	"github.com/toolgate/toolgate/internal/testkit/storetest"
	"github.com/toolgate/toolgate/journal"
)

func rowsIn(t *testing.T, location, table string) (n int) {
	ok(t, direct(t, location).QueryRow(`SELECT count(*) FROM `+table).Scan(&n))
	return n
}

func TestTheKeyOfAWithdrawnCallIsSweptAway(t *testing.T) {
	storetest.Each(t, func(t *testing.T, location string) {
		s := storetest.Open(t, location)
		shop := newTill(t, s, onceRule)
		shop.refund("ok", "ann", `{"order":"kept"}`)
		log := &journal.Log{Summary: journal.Summary{Run: "r"}}
		for _, record := range []journal.Record{
			{Kind: journal.KindStart, Start: &journal.Start{Run: "r", Via: "gateway"}},
			{Kind: journal.KindCall, Call: &journal.Call{ID: "c", Tool: "refund", Input: []byte(`{"order":"withdrawn"}`), Verdict: journal.Admitted, Direct: true}},
			{Kind: journal.KindResult, Result: &journal.Result{ID: "c", Tool: "refund", Status: journal.StatusNotRun}},
		} {
			record.Time = time.Now()
			ok(t, s.External().Extend(t.Context(), log, journal.Extension{Records: []journal.Record{record}}))
		}
		equal(t, "keys before the sweep", rowsIn(t, location, "toolgate_index_keys"), 2)
		ok(t, s.External().Sweep(t.Context()))
		equal(t, "keys", rowsIn(t, location, "toolgate_index_keys"), 1)
		shop.refund("once", "ann", `{"order":"kept"}`)
	})
}

func TestTheSignInsOfThoseWhoNeverReturnAreErased(t *testing.T) {
	storetest.Each(t, func(t *testing.T, location string) {
		users := storetest.Open(t, location).Users()
		for name, lifetime := range map[string]time.Duration{"gone": -time.Second, "here": time.Hour} {
			_, err := users.SignInWithClaims(t.Context(), name, []byte(`{}`), lifetime)
			ok(t, err)
		}
		_, err := users.SignInWithClaims(t.Context(), "next", []byte(`{}`), time.Hour)
		ok(t, err)
		equal(t, "sign-ins", rowsIn(t, location, "toolgate_sign_ins"), 2)
	})
}
