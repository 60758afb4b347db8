package store_test

import (
	"testing"
	"time"

	"github.com/toolgate/toolgate/internal/testkit/storetest"
	"github.com/toolgate/toolgate/store"
)

func TestAdmitSeesEveryChangeToAKeyAtOnce(t *testing.T) {
	storetest.Each(t, func(t *testing.T, location string) {
		admin, gateway := storetest.Open(t, location).Keys(), storetest.Open(t, location).Keys()
		secret, err := admin.Create(t.Context(), store.Key{Name: "shop", PerMinute: 8})
		ok(t, err)
		admit := func(secret string, isLimited bool, wantErr error) *store.Key {
			t.Helper()
			key, wait, err := gateway.Admit(t.Context(), secret)
			is(t, "the error", err, wantErr)
			equal(t, "limited", wait > 0, isLimited)
			return key
		}
		admit(secret, false, nil)
		admit(secret, false, nil)
		ok(t, admin.Update(t.Context(), "shop", func(k *store.Key) { k.Policy = "trial" }))
		equal(t, "the policy", admit(secret, false, nil).Policy, "trial")

		second, err := admin.Rotate(t.Context(), "shop", time.Hour)
		ok(t, err)
		for _, secret := range []string{secret, secret, second} {
			admit(secret, false, nil)
		}
		third, err := admin.Rotate(t.Context(), "shop", 0)
		ok(t, err)
		admit(secret, false, store.ErrNoKey)
		admit(second, false, store.ErrNoKey)

		admit(third, false, nil)
		admit(third, false, nil)
		admit(third, true, nil) // each of the eight has counted once
		ok(t, admin.Revoke(t.Context(), "shop"))
		admit(third, false, store.ErrNoKey)

		other, err := admin.Create(t.Context(), store.Key{Name: "other", PerMinute: 100})
		ok(t, err)
		admit(other, false, nil)
		ok(t, admin.Revoke(t.Context(), "other"))
		admit(other, false, store.ErrNoKey)
	})
}
