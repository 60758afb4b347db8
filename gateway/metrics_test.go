package gateway_test

import (
	"testing"

	"github.com/toolgate/toolgate/store"
)

func TestAKeySeesNoOtherKeysMetrics(t *testing.T) {
	r := newRig(t)
	r.api.Add(done)
	r.chat(plainClaude).next()
	r.send("/metrics", "").want(t, 200, `key="shop"`)

	r.key = r.newKey(store.Key{Name: "other"})
	r.send("/metrics", "").want(t, 200, "toolgate_open_requests", "!shop")

	var err error
	r.key, err = r.store.Users().Create(t.Context(), store.User{Name: "prometheus", Role: store.Viewer})
	ok(t, err)
	r.send("/metrics", "").want(t, 200, `key="shop"`)
	ok(t, r.store.Users().Revoke(t.Context(), "prometheus"))
	r.send("/metrics", "").want(t, 401)
}
