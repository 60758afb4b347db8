package store_test

import (
	"sync"
	"sync/atomic"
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

func TestAssumedKeysShareARateLimit(t *testing.T) {
	const allowed = 5
	location := storetest.Postgres(t)
	secret, err := storetest.Open(t, location).Keys().Create(t.Context(), store.Key{Name: "shop", PerMinute: allowed})
	ok(t, err)
	var confirms []func() (bool, error)
	var keys *store.Keys
	for range 3 {
		keys = storetest.Open(t, location).Keys()
		_, err = keys.Find(t.Context(), secret)
		ok(t, err)
		for range allowed {
			if key, confirm := keys.Assume(t.Context(), secret); key != nil {
				confirms = append(confirms, confirm)
			}
		}
	}
	var confirmed atomic.Int64
	var requests sync.WaitGroup
	for _, confirm := range confirms {
		requests.Go(func() {
			isSame, err := confirm()
			is(t, "confirming", err, nil)
			if isSame {
				confirmed.Add(1)
			}
		})
	}
	requests.Wait()
	equal(t, "confirmed requests", confirmed.Load(), allowed)

	_, wait, err := keys.Admit(t.Context(), secret)
	ok(t, err)
	equal(t, "the wait", wait, time.Minute/allowed)
	if key, _ := keys.Assume(t.Context(), secret); key != nil {
		t.Error("a key that is over its limit was assumed")
	}
}
