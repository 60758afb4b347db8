package gateway_test

import (
	"encoding/json"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/gateway"
	"github.com/toolgate/toolgate/internal/testkit/storetest"
	"github.com/toolgate/toolgate/journal"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

func refundsNeedApproval(c *gateway.Config) {
	type refund struct {
		Amount float64 `json:"amount"`
	}
	overTwenty := toolgate.NeedsApprovalIf(func(r refund) bool { return r.Amount > 20 })
	c.Policy.Tools = []gateway.Tool{{Name: "refund", Options: []toolgate.Option{overTwenty}}}
}

func waiting(c *gateway.Config) { c.ApprovalWait = time.Minute }

// pendingCalls waits until a run has calls that wait for a person, and returns them.
func (r *rig) pendingCalls() (run string, calls []journal.Call) {
	r.t.Helper()
	eventually(r.t, "a call is pending", func() bool {
		runs, err := r.store.Journal().List(r.t.Context(), journal.Filter{Pending: true})
		ok(r.t, err)
		if len(runs) > 0 {
			run = runs[0].Run
		}
		return run != ""
	})
	state, err := journal.Load(r.t.Context(), r.store.Journal(), run, "shop")
	ok(r.t, err)
	return run, state.Pending()
}

// decidePending gives each pending call its decision, in order. The reason is "Too generous.".
func (r *rig) decidePending(approved ...bool) {
	r.t.Helper()
	run, calls := r.pendingCalls()
	if len(calls) != len(approved) {
		r.t.Fatalf("%d calls are pending, not %d", len(calls), len(approved))
	}
	for i, call := range calls {
		decision := journal.Decision{ID: call.ID, Approved: approved[i], By: "approver", Reason: "Too generous."}
		ok(r.t, journal.Decide(r.t.Context(), r.store.Journal(), run, "shop", decision))
	}
}

// inBackground sends the chat's request, and returns a function that waits for the response.
func (c *chat) inBackground() func() response {
	done := make(chan response, 1)
	go func() { done <- c.try() }()
	return func() response { return <-done }
}

// isPending fails unless a response is the error approval_pending, which a stream may end in.
func (res response) isPending(t testing.TB) {
	t.Helper()
	contains(t, res.text, "approval_pending", `"run":"`, `"call":"toolu_`, "!amount")
}

func TestAResponseWaitsForApproval(t *testing.T) {
	eachStyle(t, func(t *testing.T, s style) {
		r := newRig(t, refundsNeedApproval, waiting)
		c := r.chat(s).lookUp()
		r.api.Add(tt.Thinking("plan").Text("Refunding.").Call("refund", refund30), done)
		wait := c.inBackground()
		run, calls := r.pendingCalls()
		held, err := r.store.External().Held(t.Context(), run, journal.BriefingName(calls[0].ID))
		ok(t, err)
		contains(t, string(held), "Refund my order.", "get_order", "c-17", "Refunding.")

		r.decidePending(true)
		c.hear(c.parse(wait().want(t, 200).text))
		if uses := c.reply.Content.ToolUses(); len(uses) != 1 || canonical(uses[0].Input) != canonical([]byte(refund30)) || c.reply.Content.Text() != "Refunding." {
			t.Fatalf("the client got %s", c.reply.Content)
		}
		c.answer("refunded").next().want(t, 200, "Done.")
		contains(t, string(r.last().Body), "plan")
		if held, _ := r.store.External().Held(t.Context(), run, journal.BriefingName(calls[0].ID)); held != nil {
			t.Error("the briefing outlives the decision")
		}
	})
}

func TestADenialIsAHiddenTurn(t *testing.T) {
	eachStyle(t, func(t *testing.T, s style) {
		r := newRig(t, refundsNeedApproval, waiting)
		c := r.chat(s).lookUp()
		r.api.Add(tt.Thinking("plan").Call("refund", refund30), tt.Thinking("less").Call("refund", `{"id":"A","amount":15}`), done)
		wait := c.inBackground()
		r.decidePending(false)
		c.hear(c.parse(wait().want(t, 200, "15", "!Too generous").text))
		contains(t, r.last().Results()[0].Text, "Too generous.")
		c.answer("refunded").next()
		contains(t, string(r.last().Body), "Too generous.", "plan", "less")
	})
}

func TestTheSameRequestTakesUpTheStoredTurnOnAnyInstance(t *testing.T) {
	eachStyle(t, func(t *testing.T, s style) {
		r := newRig(t, refundsNeedApproval)
		c := r.chat(s).lookUp()
		r.api.Add(wrongThenRight[0], tt.Thinking("plan").Text("Refunding.").Call("refund", refund30))
		c.try().isPending(t)
		c.rig = r.another()
		c.try().isPending(t)
		r.decidePending(true)
		c.next().want(t, 200, "Refunding.", "30")
		if asked, paid := len(r.api.Requests()), len(r.rows()); asked != 3 || paid != 3 {
			t.Errorf("the model was asked %d times, and paid %d", asked, paid)
		}
		r.api.Add(done)
		c.answer("refunded").next()
		contains(t, string(r.last().Body), "313.37", "plan")
	})
}

func TestAnOpeningRequestFindsItsStoredTurn(t *testing.T) {
	r := newRig(t, func(c *gateway.Config) { c.Policy = gateway.Policy{} }, refundsNeedApproval)
	c := r.chat(plainClaude)
	r.api.Add(tt.Call("refund", refund30), tt.Text("I may not."))
	c.try().want(t, http.StatusConflict).isPending(t)
	r.decidePending(false)
	c.next().want(t, 200, "I may not.")
}

func TestOfTwentyResendsOneIsDelivered(t *testing.T) {
	storetest.Each(t, func(t *testing.T, location string) {
		r := newRig(t, refundsNeedApproval, func(c *gateway.Config) { c.Store = storetest.Open(t, location) })
		c := r.chat(plainClaude).lookUp()
		r.api.Add(tt.Call("refund", refund30))
		c.try().isPending(t)
		r.decidePending(true)

		r.config.Store = storetest.Open(t, location)
		instances := []*rig{r, r.another()}
		responses := make([]response, 20)
		var clients sync.WaitGroup
		for i := range responses {
			client := c.copy()
			client.rig = instances[i%2]
			clients.Go(func() { responses[i] = client.try() })
		}
		clients.Wait()
		delivered := 0
		for _, res := range responses {
			if res.StatusCode == http.StatusOK {
				delivered++
			} else {
				res.want(t, http.StatusConflict, "!amount")
			}
		}
		if delivered != 1 || len(r.api.Requests()) != 2 {
			t.Errorf("the refund was delivered %d times, after %d requests to the model", delivered, len(r.api.Requests()))
		}
	})
}

func TestAnApprovedCallIsJudgedOnceMore(t *testing.T) {
	r := newRig(t, refundsNeedApproval)
	c := r.chat(plainClaude).lookUp()
	r.api.Add(tt.Call("refund", refund30))
	c.try().isPending(t)

	other := c.copy().say("Only ten, then.")
	r.api.Add(tt.Call("refund", `{"id":"A","amount":10}`))
	other.next()

	r.decidePending(true)
	r.api.Add(tt.Text("That is done already."))
	c.next().want(t, 200, "done already", "!tool_use\"")
	contains(t, r.last().Results()[0].Text, "Already refunded.")
}

func TestAnApprovalOutlastsTheDenialOfItsSibling(t *testing.T) {
	const refund90 = `{"id":"B","amount":90}`
	r := newRig(t, func(c *gateway.Config) { c.Policy = gateway.Policy{} }, refundsNeedApproval)
	c := r.chat(plainClaude)
	r.api.Add(tt.Call("refund", refund30).Call("refund", refund90), tt.Call("refund", refund30), tt.Call("refund", refund30))
	c.try().isPending(t)
	r.decidePending(true, false)
	c.next().want(t, 200, `"amount":30`, `!"amount":90`)
	c.answer("refunded").try().isPending(t) // the approval is spent
}

func TestARepeatOfAnUnansweredWriteWaitsForAPerson(t *testing.T) {
	for _, approved := range []bool{true, false} {
		r := newRig(t)
		c := r.chat(plainClaude).lookUp()
		r.api.Add(tt.Call("refund", refund30))
		c.try().want(t, 200, "refund")
		c.try().want(t, http.StatusConflict, "may have run").isPending(t)
		r.decidePending(approved)
		if approved {
			c.next().want(t, 200, `"amount":30`)
			continue
		}
		r.api.Add(tt.Text("Please check your account."))
		c.next().want(t, 200, "Please check")
		contains(t, r.last().Results()[0].Text, "never came", "!Already refunded")
	}
}

func TestALateResultEndsTheWaitOfItsRepeat(t *testing.T) {
	r := newRig(t)
	c := r.chat(plainClaude).lookUp()
	resend := c.copy()
	r.api.Add(tt.Call("refund", refund30), done)
	c.next()
	resend.try().isPending(t)
	c.answer("refunded").next()
	if runs, _ := r.store.Journal().List(t.Context(), journal.Filter{Pending: true}); len(runs) > 0 {
		t.Error("the repeat can still be approved")
	}
}

func TestDrainingEndsAWaitWithAnErrorThatClientsRetry(t *testing.T) {
	r := newRig(t, refundsNeedApproval, waiting)
	c := r.chat(plainClaude).lookUp()
	r.api.Add(tt.Call("refund", refund30))
	wait := c.inBackground()
	r.pendingCalls()
	r.gate.Drain()
	res := wait()
	if res.isPending(t); res.Header.Get("X-Should-Retry") != "true" {
		t.Errorf("the headers are %v", res.Header)
	}
}

func TestAWaitEndsIfItsRunIsDeleted(t *testing.T) {
	r := newRig(t, refundsNeedApproval, waiting)
	c := r.chat(plainClaude).lookUp()
	r.api.Add(tt.Call("refund", refund30))
	wait := c.inBackground()
	run, _ := r.pendingCalls()
	ok(t, r.store.Journal().Delete(t.Context(), run, "shop"))
	wait().want(t, http.StatusConflict, "run_deleted")
}

// recorded returns all the records of the latest run, as JSON.
func (r *rig) recorded() string {
	runs, err := r.store.Journal().List(r.t.Context(), journal.Filter{Limit: 1})
	ok(r.t, err)
	records, err := r.store.Journal().Read(r.t.Context(), runs[0].Run, "shop", 0)
	ok(r.t, err)
	var text strings.Builder
	ok(r.t, json.NewEncoder(&text).Encode(records))
	return text.String()
}

func TestOnlyAFullRecordKeepsWhatWasSaid(t *testing.T) {
	for _, full := range []bool{false, true} {
		r := newRig(t, refundsNeedApproval, func(c *gateway.Config) { c.RecordFull = full })
		c := r.chat(plainClaude).lookUp()
		r.api.Add(tt.Text("Refunding.").Call("refund", refund30), tt.Text("Goodbye."))
		c.try().isPending(t)
		r.decidePending(true)
		c.next()
		c.answer("receipt 5512").next()
		contains(t, r.recorded(), `"tool":"refund"`, `"amount":30`, `"by":"approver"`, `"customer":"c-17"`, `"via":"gateway"`)
		for _, said := range []string{"Refund my order.", `\"total\":40`, "Refunding.", "receipt 5512", "Goodbye."} {
			if strings.Contains(r.recorded(), said) != full {
				t.Errorf("with RecordFull %t, that the run has %q is wrong", full, said)
			}
		}
	}
}
