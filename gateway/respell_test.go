package gateway_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/gateway"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

func TestAResultIsReadAsFrameworksWriteIt(t *testing.T) {
	r := newRig(t, func(c *gateway.Config) { c.RecordFull = true })
	block := `{"type":"text","text":` + quoted(ownOrder) + `,"annotations":null}`
	for i, result := range []string{
		`{'id': 'A', 'customer': 'c-17', 'total': 40}`,
		`{'id': 'A', 'customer': 'c-17', 'total': Decimal('40.00'), 'gift': True, 'to': None, 'notes': ("it's", 'a "b" \'c\' \xe9\n')}`,
		block, "[" + block + "]", `{"content":[` + block + `],"isError":false}`, `{"content":[],"structuredContent":` + ownOrder + `}`,
		quoted(ownOrder), "\ufeff" + ownOrder,
	} {
		c := r.chat(plainClaude)
		c.headers = []string{gateway.RunHeader, fmt.Sprint("run-", i)}
		if got := c.shownFor(result); got != result {
			t.Errorf("for %q, the model was shown %q", result, got)
		}
		// The rule reads the result from the journal, since the client no longer has it.
		c.messages = nil
		r.api.Add(tt.Call("refund", refund30))
		c.say("Refund it.").next().want(t, 200, "refund")

		contains(t, r.chat(plainClaude).shownFor(strings.Replace(result, "c-17", "c-99", 1)), "No such order.", "!c-99")
	}
}

func TestAFailureInPlaceOfTheDeclaredFormReachesTheModel(t *testing.T) {
	r := newRig(t)
	for _, failure := range []string{
		"error: no order", "ERROR no order", `"Error: No order"`, "Traceback (most recent call last):\nKeyError: 'A'", "Failed to find it",
		`{"errors":[{"message":"No order"}]}`, `{"success":false}`, `{"status":"error","message":"No order"}`, `{'error': 'No order'}`,
	} {
		if got := r.chat(plainClaude).shownFor(failure); got != failure {
			t.Errorf("for %q, the model was shown %q", failure, got)
		}
	}
	for _, malformed := range []string{"Order A of c-99", `{"id":"A","status":"failed"}`, `{'id': 'A`, `{'id': Decimal(`, `{'id': '\`} {
		contains(t, r.chat(plainClaude).shownFor(malformed), "withheld")
	}
}

// shownFor answers a look-up with a result, and returns what the model is shown of it.
func (c *chat) shownFor(result string) string {
	c.t.Helper()
	c.api.Add(tt.Call("get_order", orderA), done)
	c.next()
	c.answer(result).next()
	return c.last().Results()[0].Text
}
