package store_test

import (
	"testing"
	"time"

	"github.com/toolgate/toolgate/internal/testkit/storetest"
	"github.com/toolgate/toolgate/store"
)

// No request gets as far as confirming the key, as if their bodies never came.
func TestARevokedKeyIsSoonNoLongerAssumed(t *testing.T) {
	s := storetest.Open(t, storetest.Postgres(t))
	keys := s.Keys()
	secret, err := keys.Create(t.Context(), store.Key{Name: "shop"})
	ok(t, err)
	_, err = keys.Find(t.Context(), secret)
	ok(t, err)
	ok(t, s.Keys().Revoke(t.Context(), "shop"))
	key, confirm := keys.Assume(t.Context(), secret)
	for giveUp := time.Now().Add(20 * time.Second); key != nil; time.Sleep(20 * time.Millisecond) {
		if key, _ = keys.Assume(t.Context(), secret); time.Now().After(giveUp) {
			t.Fatal("the key is still assumed")
		}
	}
	confirmed, err := confirm()
	ok(t, err)
	equal(t, "confirmed", confirmed, false)
}
