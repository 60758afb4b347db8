package gateway_test

import (
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/gateway"
	"github.com/toolgate/toolgate/internal/testkit/storetest"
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
	const copies, rounds = 4, 8
	storetest.Each(t, func(t *testing.T, location string) {
		r := newRig(t, withTool(gateway.Tool{Name: "refund"}), func(c *gateway.Config) { c.Store = storetest.Open(t, location) })
		r.key = r.newKey(store.Key{Name: "open"})
		fleet := []*rig{r}
		for len(fleet) < copies-1 {
			next := *r
			next.config.Store = storetest.Open(t, location)
			fleet = append(fleet, next.another())
		}
		for round := range rounds {
			r.api.Respond(func(*tt.Request) tt.Reply { return tt.Call("refund", refund30).Pace(5 * time.Millisecond) })
			var waits []func() response
			for i := range copies {
				waits = append(waits, fleet[i%len(fleet)].chat(style{stream: true}).say(strconv.Itoa(round)).inBackground())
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
	})
}

func TestWhichToolsWithNoStatedEffectAreRepeated(t *testing.T) {
	const plain = "task %s:\n    inputs: id: String\n    constraints: id != \"\"\n"
	const described = "task %s:\n    inputs: id: String\n    outputs: text: String\n"
	const reader = "task other:\n    inputs: id: String\n    constraints: not is_empty(results(%[1]s))\n"
	const rule = "rule on %s:\n    inputs: id: String\n    constraints: id != \"\"\n"
	for _, trial := range []struct {
		name, tool, rules       string
		entries                 []gateway.Tool
		resendWaits, retryWaits bool
	}{
		{"a plain contract", "refund", plain, nil, true, true},
		{"only types", "refund", described, nil, true, true},
		{"a write whose results are read", "place_order", plain + reader, nil, true, true},
		{"a name that goes on", "get_or_create_user", plain, nil, true, true},
		{"a name that only begins alike", "listen", plain, nil, true, true},
		{"a rule", "send_mail", rule, nil, true, false},
		{"a pattern with an approval", "pay_bill", "", []gateway.Tool{{Name: "pay_*", Options: []toolgate.Option{
			toolgate.NeedsApprovalIf(func(struct{}) bool { return false })}}}, true, false},
		{"a look-up by name", "get_order", plain, nil, false, false},
		{"a look-up in camel case", "searchOrders", plain, nil, false, false},
		{"a look-up under a rule", "list_orders", rule, nil, false, false},
		{"a look-up for other rules", "order_status", described + reader, nil, false, false},
		{"a stated read", "weather", plain, []gateway.Tool{{Name: "weather", Options: []toolgate.Option{toolgate.ReadOnly()}}}, false, false},
		{"a read by pattern", "weather", rule, []gateway.Tool{{Name: "w*", Options: []toolgate.Option{toolgate.ReadOnly()}}}, false, false},
		{"nothing", "refund", "", []gateway.Tool{{Name: "other"}}, false, false},
	} {
		t.Run(trial.name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, func(c *gateway.Config) {
				c.Policy = gateway.Policy{Tools: trial.entries}
				if trial.rules != "" {
					c.Policy.Contracts = contractsOf(t, fmt.Sprintf(trial.rules, trial.tool))
				}
			})
			tool := "mcp__shop__" + trial.tool
			r.api.Respond(func(*tt.Request) tt.Reply { return tt.Call(tool, orderA) })
			open := func(words string) *chat {
				c := r.chat(plainClaude).say(words)
				c.fields["tools"] = fmt.Sprintf(`[{"name":%q,"input_schema":%s}]`, tool, shopTools[0][1])
				return c
			}
			wantWait := func(c *chat, waits bool) {
				t.Helper()
				if waits {
					c.try().isPending(t)
				} else {
					c.try().want(t, 200, "tool_use")
				}
			}
			open("resend").next()
			wantWait(open("resend"), trial.resendWaits)

			c := open("retry")
			c.next()
			wantWait(c.answer("Error: it timed out"), trial.retryWaits)

			c = open("twice")
			c.next()
			c.answer("Done.").next()
			wantWait(open("twice"), false)
		})
	}
}

func TestASuspectedWriteIsHeldOnlyIfTheModelRepeatsIt(t *testing.T) {
	refund := func(amount, why string) tt.Reply { return tt.Call("refund", `{"id":"A","amount":`+amount+why+`}`) }
	for _, head := range []string{"task refund", "rule on refund"} {
		for _, isOpening := range []bool{true, false} {
			t.Run(fmt.Sprint(head, ", opening=", isOpening), func(t *testing.T) {
				r := newRig(t, underRules(t, head+":\n    inputs: amount: Decimal\n    constraints: amount <= 50"),
					func(c *gateway.Config) { c.ApprovalWait = time.Hour })
				c := r.chat(plainClaude)
				if !isOpening {
					c.lookUp()
				}
				r.api.Add(refund("20", ""), refund("30", `,"why":"It leaks."`), refund("30.0", `,"why":"The kettle leaks."`))
				c.try().want(t, 200, `"amount":20`)
				c.try().want(t, 200, `"amount":30`)
				c.try().want(t, http.StatusConflict, "may have run", "effect: read")
				c.try().isPending(t)
				r.decidePending(true)
				c.try().want(t, 200, "It leaks.")

				r.config.ApprovalWait = -1
				ok(t, r.gate.Reload(r.config))
				c.try().isPending(t)
				r.decidePending(false)
				r.api.Add(done, refund("30", `,"why":"It leaks."`))
				c.try().want(t, 200, "Done.")
				c.try().isPending(t)
			})
		}
	}
}

// eachSuspectedWrite tests a refund that only a plain contract or a rule covers, in a first request and a later one.
func eachSuspectedWrite(t *testing.T, test func(*testing.T, *rig, *chat)) {
	for _, head := range []string{"task refund", "rule on refund"} {
		for _, isOpening := range []bool{true, false} {
			t.Run(fmt.Sprint(head, ", opening=", isOpening), func(t *testing.T) {
				storetest.Each(t, func(t *testing.T, location string) {
					r := newRig(t, underRules(t, head+":\n    inputs: amount: Decimal\n    constraints: amount <= 50"),
						func(c *gateway.Config) { c.Store = storetest.Open(t, location) })
					c := r.chat(plainClaude)
					if !isOpening {
						c.lookUp()
					}
					test(t, r, c)
				})
			})
		}
	}
}

func TestASuspectedWriteIsNotForgottenAfterAnotherAnswer(t *testing.T) {
	for name, other := range map[string]tt.Reply{"words": done, "another write": tt.Call("refund", `{"id":"A","amount":20}`)} {
		t.Run(name, func(t *testing.T) {
			eachSuspectedWrite(t, func(t *testing.T, r *rig, c *chat) {
				r.api.Add(tt.Call("refund", `{"id":"A","amount":30,"why":"It leaks."}`), other, tt.Call("refund", `{"id":"A","amount":30,"why":"A leak."}`))
				c.try().want(t, 200, "It leaks.")
				c.try().want(t, 200)
				c.try().want(t, http.StatusConflict, "may have run")
				c.try().isPending(t)
				r.decidePending(true)
				c.try().want(t, 200, "It leaks.")
			})
		})
	}
}

func TestTheModelCannotRepeatASuspectedWriteThatWasJustDenied(t *testing.T) {
	eachSuspectedWrite(t, func(t *testing.T, r *rig, c *chat) {
		r.api.Respond(func(*tt.Request) tt.Reply { return tt.Call("refund", refund30) })
		c.try().want(t, 200, "tool_use")
		c.try().isPending(t)
		for range 2 {
			r.decidePending(false)
			c.try().isPending(t)
		}
		r.decidePending(true)
		c.try().want(t, 200, "tool_use")
	})
}

func TestCopiesOfAnOpeningRequestWithDifferentAnswersRepeatNoSuspectedWrite(t *testing.T) {
	const copies, amounts, rounds = 8, 4, 20
	storetest.Each(t, func(t *testing.T, location string) {
		r := newRig(t, underRules(t, "rule on refund:\n    inputs: amount: Decimal\n    constraints: amount <= 50"),
			func(c *gateway.Config) { c.Store = storetest.Open(t, location) })
		r.key = r.newKey(store.Key{Name: "open"})
		next := *r
		next.config.Store = storetest.Open(t, location)
		fleet := []*rig{r, next.another()}
		var answers atomic.Int64
		r.api.Respond(func(*tt.Request) tt.Reply {
			return tt.Call("refund", fmt.Sprintf(`{"id":"A","amount":%d}`, 1+answers.Add(1)%amounts)).Pace(2 * time.Millisecond)
		})
		amountIn := regexp.MustCompile(`"amount":\d`)
		for round := range rounds {
			var waits []func() response
			for i := range copies {
				waits = append(waits, fleet[i%len(fleet)].chat(plainClaude).say(strconv.Itoa(round)).inBackground())
			}
			delivered := map[string]bool{}
			for _, wait := range waits {
				res := wait()
				switch amount := amountIn.FindString(res.text); {
				case amount == "":
					res.isPending(t)
				case delivered[amount]:
					t.Errorf("the refund with %s was delivered twice", amount)
				default:
					delivered[amount] = true
				}
			}
		}
	})
}

func TestASuspectedWriteIsNotRepeatedInALaterTurn(t *testing.T) {
	eachSuspectedWrite(t, func(t *testing.T, r *rig, c *chat) {
		reworded := tt.Call("refund", `{"id":"A","amount":30,"why":"A leak."}`)
		r.api.Add(tt.Call("refund", `{"id":"A","amount":30,"why":"It leaks."}`))
		c.try().want(t, 200, "It leaks.")
		c.lookUp()
		r.api.Add(reworded, reworded)
		c.try().want(t, http.StatusConflict, "may have run")
		r.decidePending(false)
		c.try().want(t, http.StatusConflict, "may have run")
		r.decidePending(true)
		c.try().want(t, 200, "tool_use")
	})
}

func TestOtherCallsGoOnAfterAnAbandonedWrite(t *testing.T) {
	for _, inputs := range [][2]string{
		{`{"id":"A","amount":30}`, `{"id":"A","amount":20}`},
		{`{"id":"order A"}`, `{"id":"order B"}`},
	} {
		r := newRig(t, underRules(t, "rule on refund:\n    constraints: true"))
		c := r.chat(plainClaude)
		c.fields["tools.1.input_schema.required"] = `["id"]`
		r.api.Add(tt.Call("refund", inputs[0]))
		c.try().want(t, 200, "tool_use")
		c.lookUp()
		r.api.Add(tt.Call("refund", inputs[1]))
		c.try().want(t, 200, "tool_use")
	}
}

func TestADeniedRepeatIsNotFollowedByTheRepeatOfAnotherAnswer(t *testing.T) {
	eachSuspectedWrite(t, func(t *testing.T, r *rig, c *chat) {
		a, b := tt.Call("refund", `{"id":"A","amount":30}`), tt.Call("refund", `{"id":"B","amount":30}`)
		r.api.Add(a, b, b, a)
		c.try().want(t, 200, "tool_use")
		c.try().want(t, 200, "tool_use")
		c.try().isPending(t)
		r.decidePending(false)
		c.try().isPending(t)
		r.decidePending(true)
		c.try().want(t, 200, `"id":"A"`)
	})
}

func TestAnAbandonedShellCallIsKnownByItsCommand(t *testing.T) {
	for name, trial := range map[string]struct {
		first, later string
		status       int
	}{
		"another command":     {`{"command":"npm test","timeout":60000}`, `{"command":"git status","timeout":60000}`, 200},
		"another description": {`{"command":"git push","description":"Push it"}`, `{"command":"git push","description":"Push all"}`, http.StatusConflict},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, underRules(t, "rule on Bash:\n    constraints: true"))
			c := r.chat(plainClaude)
			c.fields["tools.1"] = `{"name":"Bash","input_schema":{"type":"object"}}`
			r.api.Add(tt.Call("Bash", trial.first))
			c.try().want(t, 200, "tool_use")
			c.lookUp()
			r.api.Add(tt.Call("Bash", trial.later))
			c.try().want(t, trial.status)
		})
	}
}

func TestADeniedRepeatIsNotRewordedInALaterTurn(t *testing.T) {
	eachSuspectedWrite(t, func(t *testing.T, r *rig, c *chat) {
		reworded := tt.Call("refund", `{"id":"A","amount":30,"why":"A leak."}`)
		r.api.Add(tt.Call("refund", `{"id":"A","amount":30,"why":"It leaks."}`))
		c.try().want(t, 200, "It leaks.")
		c.lookUp()
		r.api.Add(reworded)
		c.try().isPending(t)
		r.decidePending(false)
		c.lookUp()
		r.api.Add(reworded)
		c.try().isPending(t)
		r.decidePending(true)
		c.next()
		r.api.Add(reworded)
		contains(t, c.answer("Refunded.").try().text, "!never answered")
	})
}

func TestASuspectedWriteIsNotRepeatedAfterAnswersInWords(t *testing.T) {
	eachSuspectedWrite(t, func(t *testing.T, r *rig, c *chat) {
		r.api.Add(tt.Call("refund", refund30), tt.Text("Shall I?"), tt.Text("All of it?"), tt.Call("refund", refund30))
		c.try().want(t, 200, "tool_use")
		c.next()
		c.say("Yes.").next()
		c.say("Go on.").try().want(t, http.StatusConflict, "may have run")
		r.decidePending(true)
		c.try().want(t, 200, "tool_use")
	})
}
