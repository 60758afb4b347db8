package gateway_test

import (
	"testing"

	"github.com/toolgate/toolgate/gateway"
	"github.com/toolgate/toolgate/store"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

func TestAChangeWhileAPersonDecidesAppliesToThatCall(t *testing.T) {
	for name, change := range map[string]func(*rig) error{
		"a revoked key": func(r *rig) error { return r.store.Keys().Revoke(t.Context(), "shop") },
		"another context": func(r *rig) error {
			return r.store.Keys().Update(t.Context(), "shop", func(key *store.Key) { key.Context = map[string]string{"customer": "c-99"} })
		},
		"a stricter rule": func(r *rig) error {
			r.config.Policy.Tools = []gateway.Tool{{Name: "refund", Schema: []byte(`{"properties":{"amount":{"maximum":25}}}`)}}
			return r.gate.Reload(r.config)
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, refundsNeedApproval, waiting)
			c := r.chat(plainClaude).lookUp()
			r.api.Add(tt.Call("refund", refund30))
			r.api.Respond(func(*tt.Request) tt.Reply { return done })
			wait := c.inBackground()
			r.pendingCalls()
			ok(t, change(r))
			r.decidePending(true)
			contains(t, wait().text, "!tool_use")
		})
	}
}
