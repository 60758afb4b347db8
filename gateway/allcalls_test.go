package gateway_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/ape"
	"github.com/toolgate/toolgate/gateway"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/spend"
	"github.com/toolgate/toolgate/store"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

func acrossRuns(t testing.TB) func(*gateway.Config) {
	program, err := ape.Compile("shop.ape", `context: customer: String
task refund:
    inputs: id: String, amount: Decimal
    constraints:
        - @once is_empty(all_calls(refund, same: id)) else "Already refunded."
        - @daily sum(c.input.amount for c in all_calls(refund, same: context.customer, hours: 24)) + amount <= 100 else "Over 100 today."`)
	ok(t, err)
	return func(c *gateway.Config) {
		c.Policy, c.ApprovalWait = gateway.Policy{Contracts: program, Context: toolgate.Context{"customer": "c-17"}}, -1
	}
}

// delivers asserts that the client is given all the calls of the model's next turn.
func (c *chat) delivers(turn tt.Reply) *chat {
	c.t.Helper()
	c.api.Add(turn)
	c.next()
	if len(c.reply.Content.ToolUses()) == 0 {
		c.t.Fatalf("no call was delivered: %s", c.reply.Content)
	}
	return c
}

// hides asserts that the model's next turn is refused, and that it is told why.
func (c *chat) hides(turn tt.Reply, why string) *chat {
	c.t.Helper()
	c.api.Add(turn, tt.Text("Sorry."))
	c.next()
	contains(c.t, string(c.last().Body), why)
	if uses := c.reply.Content.ToolUses(); len(uses) > 0 {
		c.t.Fatalf("the client was given %s", uses[0].Input)
	}
	return c
}

func TestAnotherConversationCannotRefundAgain(t *testing.T) {
	eachStyle(t, func(t *testing.T, s style) {
		r := newRig(t, acrossRuns(t))
		r.chat(s).delivers(tt.Call("refund", refund30)) // and never answered
		other := r.another()
		other.key = r.newKey(store.Key{Name: "other", Budget: spend.Budget{Total: 100 * spend.Dollar}})
		other.chat(s).hides(tt.Call("refund", refund30), "Already refunded.")
	})
}

func TestTheCallsOfATurnSeeEachOtherAcrossRuns(t *testing.T) {
	r := newRig(t, acrossRuns(t))
	r.chat(plainClaude).say("1").delivers(tt.Call("refund", refund30))
	b, c := `{"id":"B","amount":35}`, `{"id":"C","amount":35}`
	r.chat(plainClaude).say("2").hides(tt.Call("refund", b).Call("refund", b), "Already refunded.")
	r.chat(plainClaude).say("3").hides(tt.Call("refund", b).Call("refund", `{"id":"C","amount":36}`), "Over 100 today.")
	r.chat(plainClaude).say("4").delivers(tt.Call("refund", b).Call("refund", c)) // the refused turns left nothing behind
}

func TestACallThatTheClientDidNotRunIsFreeAgain(t *testing.T) {
	r := newRig(t, acrossRuns(t))
	full := tt.Call("refund", `{"id":"A","amount":100}`)
	c := r.chat(plainClaude).delivers(full).answer("Not run: the bank is closed.")
	c.delivers(full).answer("Not run: it is still closed.")
	r.api.Add(tt.Text("Try tomorrow."))
	c.next()
	r.chat(plainClaude).say("Again.").delivers(full).answer("Error: timed out").hides(tt.Call("refund", refund30), "Already refunded.")
}

func TestARepeatThatAPersonApprovesTakesThePlaceOfTheFirst(t *testing.T) {
	r := newRig(t, acrossRuns(t))
	r.chat(plainClaude).delivers(tt.Call("refund", `{"id":"A","amount":100}`))
	again := r.chat(plainClaude)
	again.try().want(t, http.StatusConflict, "approval_pending")
	runs, err := r.store.Journal().List(t.Context(), journal.Filter{Pending: true})
	ok(t, err)
	state, err := journal.Load(t.Context(), r.store.Journal(), runs[0].Run, "shop")
	ok(t, err)
	ok(t, journal.Decide(t.Context(), r.store.Journal(), runs[0].Run, "shop", journal.Decision{ID: state.Pending()[0].ID, Approved: true}))
	again.try().want(t, http.StatusOK, "tool_use")
	if kept, err := r.store.Indexes().IndexedCalls(t.Context(), journal.CallFilter{Values: map[string]string{"id": "A"}}); len(kept) != 1 {
		t.Errorf("the order has %d refunds: %v", len(kept), err)
	}
}

func TestACallThatOnlyTheClientHasCountsInItsOwnConversation(t *testing.T) {
	c := newRig(t, acrossRuns(t)).chat(plainClaude)
	delete(c.fields, "thinking")
	c.hear(&llm.Reply{Content: llm.Content{llm.ToolUse{ID: "toolu_elsewhere", Name: "refund", Input: []byte(refund30)}.Block()}}).answer("Done.")
	c.hides(tt.Call("refund", `{"id":"A","amount":5}`), "Already refunded.")
}

func TestAnExpiredRunReopensNothingAndCountsOnce(t *testing.T) {
	r := newRig(t, acrossRuns(t), func(c *gateway.Config) { c.Retention = time.Millisecond })
	c := r.chat(plainClaude)
	delete(c.fields, "thinking")
	c.delivers(tt.Call("refund", `{"id":"A","amount":60}`)).answer("Done.")
	eventually(t, "the run has expired", func() bool {
		ok(t, r.store.External().Sweep(t.Context()))
		runs, _ := r.store.Journal().List(t.Context(), journal.Filter{})
		return len(runs) == 0
	})
	r.config.Retention = time.Hour
	r.setPolicy(r.config.Policy)
	r.chat(plainClaude).hides(tt.Call("refund", refund30), "Already refunded.")
	c.delivers(tt.Call("refund", `{"id":"B","amount":40}`)) // both the index and the client have the first
}

func TestANewRuleSeesAClientsCallsUnderAnySpellingAndOnlyOfItsPolicy(t *testing.T) {
	r := newRig(t, func(c *gateway.Config) { c.Policy = gateway.Policy{} })
	r.api.Add(tt.Call("mcp__shop__Refund", refund30))
	r.send("/v1/messages", strings.Replace(r.chat(plainClaude).body(), `"refund"`, `"mcp__shop__Refund"`, 1)).want(t, http.StatusOK, "tool_use")

	acrossRuns(t)(&r.config)
	r.setPolicy(r.config.Policy)
	r.chat(plainClaude).say("1").hides(tt.Call("refund", refund30), "Already refunded.")

	r.config.Policy.Name = "trial"
	r.setPolicy(r.config.Policy)
	r.chat(plainClaude).say("2").delivers(tt.Call("refund", refund30))
	r.chat(plainClaude).say("3").hides(tt.Call("refund", refund30), "Already refunded.")
}
