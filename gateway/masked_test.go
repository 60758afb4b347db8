package gateway_test

import (
	"testing"

	tt "github.com/toolgate/toolgate/toolgatetest"
)

func TestACopiedValueIsMaskedAfterTheKeyIsRotated(t *testing.T) {
	r := newRig(t, underRules(t, "rule on refund:\n    constraints: true"))
	c := r.chat(plainClaude)
	r.api.Add(tt.Call("get_order", orderA))
	c.next()
	c.answer(`{"password":"4242-4242"}`).lookUp()
	var err error
	r.key, err = r.store.Keys().Rotate(t.Context(), "shop", 0)
	ok(t, err)
	r.api.Add(tt.Call("refund", `{"id":"to 4242-4242","amount":5}`))
	c.next()
	contains(t, r.storedText(), `"values":["4242-4242"]`)
}
