package gateway_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/gateway"
	"github.com/toolgate/toolgate/store"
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

func TestOfCopiesOfAnOpeningRequestOneIsGivenTheWrite(t *testing.T) {
	const copies = 6
	r := newRig(t, withTool(gateway.Tool{Name: "refund"}))
	r.key = r.newKey(store.Key{Name: "open"})
	r.api.Respond(func(*tt.Request) tt.Reply { return tt.Call("refund", refund30).Pace(20 * time.Millisecond) })
	var waits []func() response
	for range copies {
		waits = append(waits, r.chat(style{stream: true}).inBackground())
	}
	delivered := 0
	for _, wait := range waits {
		if res := wait(); strings.Contains(res.text, "tool_use") {
			delivered++
		} else {
			res.isPending(t)
		}
	}
	if delivered != 1 {
		t.Errorf("the refund was delivered %d times", delivered)
	}
}
