package gateway_test

import (
	"net/http"
	"testing"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/gateway"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

func TestAnOpeningRequestWhoseRepeatWasDeniedDoesNotStartAfresh(t *testing.T) {
	r := newRig(t, withTool(gateway.Tool{Name: "refund"}))
	c := r.chat(plainClaude)
	r.api.Add(tt.Call("refund", refund30), done, tt.Call("refund", refund30))
	c.try().want(t, 200, "refund")
	c.try().isPending(t)
	r.decidePending(false)
	c.try().want(t, 200, "Done.")
	c.try().want(t, http.StatusConflict, "may or may not have taken effect")

	// Once a repeat has succeeded, a conversation that opens alike is a new one.
	r.decidePending(true)
	c.next()
	r.api.Add(done, tt.Call("refund", refund30))
	c.answer("refunded").next()
	r.chat(plainClaude).try().want(t, 200, "refund")
}

func TestAnApprovalDoesNotCoverTheSameCallDeliveredSince(t *testing.T) {
	ask := toolgate.AskUnless("large", func(struct{}, *toolgate.Call, *toolgate.History) error { return http.ErrNotSupported })
	r := newRig(t, withTool(gateway.Tool{Name: "refund", Options: []toolgate.Option{ask}}))
	first := r.chat(plainClaude)
	first.headers = []string{gateway.RunHeader, "ticket"}
	second := first.copy().say("Are you there?")
	r.api.Add(tt.Call("refund", refund30), tt.Call("refund", refund30))
	first.try().isPending(t)
	second.try().isPending(t)
	r.decidePending(true, true)
	second.try().want(t, 200, "refund")
	first.try().want(t, http.StatusConflict, "may have run", "rule large")
	r.decidePending(true)
	first.try().want(t, 200, "refund")
}
