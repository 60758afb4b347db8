package gateway_test

import (
	"bufio"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/toolgate/toolgate/gateway"
	"github.com/toolgate/toolgate/internal/testkit/storetest"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/store"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

var (
	wrongThenRight = []tt.Reply{
		tt.Thinking("first").Text("Looking.").Call("get_order", badLookup).Tokens(100, 10),
		tt.Thinking("second").Text("Once more.").Call("get_order", orderA).Tokens(200, 20),
	}
	done = tt.Thinking("last").Text("Done.")
)

func TestARefusedCallIsNeverSeenAndLaterRequestsStayValid(t *testing.T) {
	eachStyle(t, func(t *testing.T, s style) {
		r := newRig(t)
		r.api.Add(wrongThenRight...).Add(
			tt.Thinking("third").Call("refund", `{"id":"A","amount":95}`), tt.Thinking("fourth").Call("refund", refund30), done, done)
		c := r.chat(s)
		c.next().want(t, 200, "!313.37", "Once more.", `"toolgate":{"attempts":2,"cost_usd":"0.00`, `"usage":{"input_tokens":300,"output_tokens":30`)
		if u := c.reply.Usage; u.Prompt() != 200 || u.Output != 20 {
			t.Errorf("the usage is %+v, not that of the delivered attempt", u)
		}
		contains(t, r.last().Results()[0].Text, "refused", "/id")

		c.rig = r.another() // nothing may depend on one process's memory
		c.answer(ownOrder).next().want(t, 200, `!95}`)
		contains(t, r.last().Results()[0].Text, "At most 40")
		c.answer("refunded").next()
		contains(t, string(r.last().Body), "first", "second", "third", "fourth", "313.37")
		c.say("Thanks.").next()

		all := r.api.Requests()
		for i := 1; i < len(all); i++ {
			if !s.legacy || i != 2 && i != 4 { // a legacy call's id is made up anew, once
				extends(t, all[i], all[i-1])
			}
		}
		for _, row := range r.rows() {
			if row.Run != r.rows()[0].Run || row.Owner != "shop" || row.Cost.Exact == 0 {
				t.Errorf("a row of the ledger is %+v", row)
			}
		}
		if len(r.rows()) != 6 {
			t.Errorf("%d attempts were metered", len(r.rows()))
		}
		contains(t, r.logs.String(), `"rules":["amount"]`, "!Refund my order", "!313.37", "!"+r.key)
	})
}

func TestAResultThatWasCheckedBeforeIsJudgedByEachRequestsOwnContext(t *testing.T) {
	r := newRig(t)
	r.key = r.newKey(store.Key{Name: "many", HeaderContext: []string{"customer"}})
	c := r.chat(plainClaude).lookUpAtLength()
	r.api.Respond(func(*tt.Request) tt.Reply { return done })
	for _, customer := range []string{"c-17", "c-99", "c-17"} {
		c.headers = []string{gateway.ContextHeader, "customer=" + customer}
		c.copy().next()
		if result := r.last().Results()[0]; result.IsError != (customer == "c-99") {
			t.Errorf("for %s the model got %s", customer, result.Text)
		}
	}
	c.messages[2] = strings.Replace(c.messages[2], "c-17", "c-18", 1)
	c.next()
	contains(t, r.last().Results()[0].Text, "No such order")
}

func TestATurnThatEndsInWordsKeepsItsHiddenTurns(t *testing.T) {
	eachStyle(t, func(t *testing.T, s style) {
		r := newRig(t)
		sorry := tt.Thinking("giving up").Text("I cannot.")
		r.api.Add(wrongThenRight[0], sorry, tt.Thinking("again").Call("get_order", orderA), done, tt.Text("I cannot."), done)
		c := r.chat(s)
		c.next()
		c.say("Try A.").next()
		extends(t, r.last(), r.api.Requests()[1])
		c.answer(ownOrder).next()
		contains(t, string(r.last().Body), "313.37", "giving up", "again")

		other := r.chat(s)
		other.messages = nil
		other.say("Something else.").next()
		other.say("Try A.").next()
		contains(t, string(r.last().Body), "!313.37")
	})
}

func TestSiblingsOfARefusedCallAreNotRun(t *testing.T) {
	for _, s := range []style{{}, {stream: true}, {openAI: true}} {
		r := newRig(t)
		c := r.chat(s).lookUp()
		r.api.Add(tt.Call("refund", refund30).Call("refund", refund30).Call("refnud", `{}`), tt.Call("refund", refund30))
		c.next()
		results := r.last().Results()
		for i, want := range []string{"Not run", "Already refunded", `did you mean "refund"`} {
			if contains(t, results[i].Text, want); !results[i].IsError {
				t.Errorf("result %d is not an error", i)
			}
		}
		c.answer("refunded") // the call that was not run did not use up the refund
	}
}

func TestTheModelIsAskedAgainTwiceAtMost(t *testing.T) {
	eachStyle(t, func(t *testing.T, s style) {
		r := newRig(t)
		bad := tt.Text("Trying.").Call("refund", refund30)
		r.api.Add(bad, bad, bad)
		res := r.chat(s).try()
		contains(t, res.text, "tool_call_refused", "Call get_order first", `!"amount`, "!message_stop", "![DONE]")
		if !s.stream && (res.StatusCode != 400 || res.Header.Get("X-Should-Retry") != "false") {
			t.Errorf("status %d, headers %v", res.StatusCode, res.Header)
		}
		if len(r.rows()) != 3 {
			t.Errorf("%d attempts were metered", len(r.rows()))
		}
	})
}

func TestCallsThatMustNotRunAreLeftOut(t *testing.T) {
	eachStyle(t, func(t *testing.T, s style) {
		r := newRig(t)
		r.api.Add(tt.Text("Here.").Call("get_order", orderA).Call("refund", `{"id":"A","amo`).Stop(llm.StopMaxTokens))
		c := r.chat(s)
		c.next().want(t, 200, "!get_order", "!refund", "Here.")
		if c.reply.StopReason != llm.StopMaxTokens {
			t.Errorf("it stopped with %s", c.reply.StopReason)
		}
		r.api.Add(tt.Call("get_order", orderA).Error(tt.After("content_block_stop", 1), 529, "busy"))
		contains(t, r.chat(s).try().text, "busy", "!get_order")
	})
}

func TestACallThatComesWholeInTheFirstEventIsChecked(t *testing.T) {
	opening := func(input string) tt.Reply {
		stream := `event: message_start` + "\n" + `data: {"type":"message_start","message":{"id":"m","type":"message","role":"assistant","stop_reason":"tool_use",` +
			`"usage":{"input_tokens":5,"output_tokens":5},"content":[{"type":"tool_use","id":"t` + fmt.Sprint(len(input)) + `","name":"get_order","input":` + input + `}]}}` +
			"\n\nevent: message_stop\ndata: {\"type\":\"message_stop\"}\n\n"
		return tt.Replay(tt.Exchange{Path: "/v1/messages", Status: 200, ContentType: "text/event-stream", Request: []byte("{}"), Response: []byte(quoted(stream))})
	}
	r := newRig(t)
	r.api.Add(opening(badLookup), opening(orderA))
	c := r.chat(style{stream: true})
	c.next().want(t, 200, "!313.37")
	c.answer(ownOrder)
}

func TestTextPassesAtOnceAndCallsWaitWithPings(t *testing.T) {
	for _, s := range []style{{stream: true}, {stream: true, openAI: true}} {
		t.Run(fmt.Sprint(s), func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			var hold tt.Hold
			r.api.Add(tt.Text("Hello").Call("get_order", orderA).Hold(tt.After("content_block_stop", 2), &hold))
			c := r.chat(s)
			res, err := r.open(t.Context(), c.path(), c.body())
			ok(t, err)
			defer res.Body.Close()
			var seen string
			for lines := bufio.NewScanner(res.Body); lines.Scan(); {
				_, afterText, _ := strings.Cut(seen, "Hello")
				if seen += lines.Text() + "\n"; strings.Count(afterText, ": ping") == 1 && lines.Text() == "" {
					contains(t, seen, "!get_order")
					hold.Release()
					seen += ": ping\n"
				}
			}
			contains(t, seen, "get_order")
		})
	}
}

func TestAClientCannotEraseOrAlterARefund(t *testing.T) {
	eachStyle(t, func(t *testing.T, s style) {
		r := newRig(t)
		c := r.chat(s).lookUp()
		before := c.copy()
		r.api.Add(tt.Call("refund", refund30))
		c.next()
		altered := c.answer("refunded").copy()
		i := len(altered.messages) - 2
		altered.messages[i] = strings.NewReplacer(`"A"`, `"B"`, `\"A\"`, `\"B\"`).Replace(altered.messages[i])
		for _, client := range []*chat{before.say("Again."), altered} {
			r.api.Add(tt.Call("refund", refund30), tt.Text("It was refunded before."))
			client.next().want(t, 200, `!"refund"`)
			contains(t, r.last().Results()[0].Text, "Already refunded")
		}
	})
}

func TestAnInstanceSeesWhatAnotherAddedToARunThatItKnows(t *testing.T) {
	r := newRig(t)
	c := r.chat(plainClaude).lookUp()
	before := c.copy()
	r.api.Add(done)
	c.copy().next()

	c.rig = r.another()
	r.api.Add(tt.Call("refund", refund30))
	c.next()

	r.api.Add(tt.Call("refund", refund30), done)
	before.say("Again.").next().want(t, 200, "!refund")
	contains(t, string(r.last().Body), "Already refunded")
}

func TestCallsFromElsewhereDoNotHideTheRun(t *testing.T) {
	r := newRig(t)
	c := r.chat(plainClaude)
	madeUp := func(c *chat, id string) *chat {
		use := llm.ToolUse{ID: id, Name: "get_order", Input: []byte(orderA)}
		return c.hear(&llm.Reply{Content: llm.Content{use.Block()}}).answer(ownOrder)
	}
	c.fields = nil
	madeUp(madeUp(c, "theirs_1"), "theirs_2").lookUp()
	before := madeUp(c.copy(), "theirs_3")
	r.api.Add(tt.Call("refund", refund30))
	c.next()
	r.api.Add(tt.Call("refund", refund30), done)
	before.next().want(t, 200, "!refund")
}

func TestARunHeaderJoinsConversationsOfOneKey(t *testing.T) {
	r := newRig(t)
	refund := func(run string) string {
		c := r.chat(plainClaude)
		c.headers = []string{gateway.RunHeader, run}
		c.lookUp()
		r.api.Add(tt.Call("refund", refund30)).Respond(func(*tt.Request) tt.Reply { return tt.Text("No.") })
		return c.next().text
	}
	contains(t, refund("ticket-1"), "amount")
	contains(t, refund("ticket-1"), "No.")
	contains(t, refund("ticket-2"), "amount")
	r.key = r.newKey(store.Key{Name: "other"})
	contains(t, refund("ticket-1"), "amount")
}

func TestOfRacingRefundsOneIsDelivered(t *testing.T) {
	storetest.Each(t, func(t *testing.T, location string) {
		r := newRig(t, func(c *gateway.Config) { c.Store = storetest.Open(t, location) })
		c := r.chat(plainClaude).lookUp()
		const racers = 12
		var hold tt.Hold
		r.api.Respond(func(req *tt.Request) tt.Reply {
			if strings.Contains(string(req.Body), "Already refunded") {
				return tt.Text("No.")
			}
			return tt.Call("refund", refund30).Hold(tt.Before(), &hold)
		})
		r.config.Store = storetest.Open(t, location)
		instances, answers := []*rig{r, r.another(), r.another()}, make([]string, racers)
		var clients sync.WaitGroup
		for i := range racers {
			clients.Go(func() { answers[i] = instances[i%3].send(c.path(), c.copy().say(fmt.Sprint("Racer ", i)).body()).text })
		}
		ok(t, hold.Wait(t.Context(), racers))
		hold.Release()
		clients.Wait()
		if all := strings.Join(answers, ""); strings.Count(all, `"amount"`) != 1 || strings.Count(all, "No.") != racers-1 {
			t.Errorf("the answers are %s", all)
		}
	})
}

func TestAResultThatBreaksItsContractIsReplaced(t *testing.T) {
	eachStyle(t, func(t *testing.T, s style) {
		r := newRig(t)
		r.api.Add(tt.Call("get_order", orderA), tt.Thinking("hm").Call("refund", refund30), done, done)
		c := r.chat(s)
		c.next()
		c.answer(`{"id":"A","customer":"someone-else","total":40}`).next()
		c.say("Well?").next()
		contains(t, string(r.last().Body), "!someone-else", "result is withheld", "No such order", "Call get_order first")
		extends(t, r.last(), r.api.Requests()[2])
	})
}

func TestAFailedResultPassesUnchangedAndIsNoLookup(t *testing.T) {
	r := newRig(t)
	r.api.Add(tt.Call("get_order", orderA), tt.Call("refund", refund30), done)
	c := r.chat(style{openAI: true})
	c.next()
	c.answer("Error: no such order").next()
	contains(t, string(r.last().Body), "Error: no such order", "!withheld", "Call get_order first")
}

func TestWithoutItsHiddenTurnsAConversationLosesItsThinking(t *testing.T) {
	const brief = 300 * time.Millisecond
	for name, lose := range map[string]func(*chat){
		"expired":     func(c *chat) { time.Sleep(2 * brief); ok(c.t, c.store.External().Sweep(c.t.Context())) },
		"another key": func(c *chat) { c.key = c.newKey(store.Key{Name: "other"}) },
		"edited":      func(c *chat) { c.messages[0] = `{"role":"user","content":"Shortened."}` },
		"another store": func(c *chat) {
			c.config.Store = storetest.Open(c.t, storetest.SQLite(c.t))
			c.store = c.config.Store
			c.key = c.newKey(store.Key{Name: "shop"})
			c.rig = c.another()
		},
	} {
		for _, s := range []style{{stream: true}, {openAI: true}} {
			t.Run(fmt.Sprint(name, s), func(t *testing.T) {
				t.Parallel()
				r := newRig(t, func(c *gateway.Config) { c.Retention = brief })
				r.api.Add(wrongThenRight...).Add(done)
				c := r.chat(s)
				c.next()
				lose(c)
				if name != "edited" && !c.openAI {
					c.api.ExpectRefusal("Invalid `signature`") // only the API can tell
				}
				c.answer(ownOrder).next()
				contains(t, string(r.last().Body), "!313.37", "!signature")
			})
		}
	}
}

func TestThinkingIsRestoredOnlyWhereItIsStillValid(t *testing.T) {
	r := newRig(t)
	r.api.Add(tt.Thinking("").Call("get_order", orderA), done, done)
	c := r.chat(style{openAI: true})
	c.fields = map[string]string{"model": `"claude-haiku-4-5"`, "thinking": `{"type":"enabled","budget_tokens":1024}`}
	c.next()
	c.answer(ownOrder).try().want(t, 200)
	contains(t, string(r.last().Body), `"thinking":""`, "signature", "enabled")
	c.messages = append([]string{`{"role":"system","content":"You are another agent."}`}, c.messages...)
	c.next()
	contains(t, string(r.last().Body), "!signature", "disabled")
}

func TestARestoredTurnKeepsTheClientsCacheMarker(t *testing.T) {
	r := newRig(t)
	r.api.Add(wrongThenRight...).Add(done)
	c := r.chat(plainClaude)
	c.messages[0] = `{"role":"user","content":[{"text":"caf\u00e9","type":"text","cache_control":{"type":"ephemeral"}}]}`
	c.next()
	c.messages[0] = `{"content":"café","role":"user"}`
	c.messages[1] = strings.Replace(c.messages[1], `"name":`, `"cache_control":{"type":"ephemeral"},"name":`, 1)
	c.answer(ownOrder).next()
	if body := r.last().Body; !gjson.GetBytes(body, "messages.3.content.2.cache_control").Exists() {
		t.Errorf("the request is %s", body)
	}
}

func TestObservingChangesNothing(t *testing.T) {
	eachStyle(t, func(t *testing.T, s style) {
		r := newRig(t, func(c *gateway.Config) { c.Policy.Observe = true })
		r.api.Add(tt.Call("get_order", orderA), tt.Call("refund", refund30))
		c := r.chat(s)
		c.next()
		sent := c.answer(`{"id":"A","customer":"someone-else","total":40}`).body()
		c.next()
		c.answer("refunded")
		if contains(t, string(r.last().Body), "someone-else"); !s.openAI && string(r.last().Body) != sent {
			t.Errorf("the request became %s", r.last().Body)
		}
		contains(t, r.logs.String(), `"rules":["owner"]`, `"rules":["lookup"]`, `"enforced":false`)
		r.send("/metrics", "").want(t, 200, `toolgate_faults_total{in="call",key="shop",rule="lookup"} 1`, `toolgate_tool_calls_total{key="shop",verdict="refused"} 1`)
	})
}

func TestContextComesFromTheKeyAndThePermittedHeader(t *testing.T) {
	r := newRig(t)
	r.api.Respond(func(*tt.Request) tt.Reply { return done })
	c := r.chat(plainClaude).lookUp()
	withheld := func(key string, headers ...string) bool {
		t.Helper()
		c.key, c.headers = key, headers
		c.try().want(t, 200)
		return r.last().Results()[0].IsError
	}
	fixed := r.newKey(store.Key{Name: "fixed", Context: map[string]string{"customer": "c-9"}})
	open := r.newKey(store.Key{Name: "open", Context: map[string]string{"customer": "c-9"}, HeaderContext: []string{"customer"}})
	if withheld(r.key) || !withheld(fixed) || !withheld(open) ||
		withheld(open, gateway.ContextHeader, `{"customer":"c-17"}`) || withheld(open, gateway.ContextHeader, "customer=c-17") {
		t.Error("the wrong customer applied")
	}
	c.headers = []string{gateway.ContextHeader, "customer=c-17, customer=c-9"}
	c.try().want(t, 400, "no key twice")
	c.key, c.headers = fixed, []string{gateway.ContextHeader, `{"customer":"c-17"}`}
	c.try().want(t, http.StatusForbidden, "may not set")
}

func TestContractsBindToEachRequest(t *testing.T) {
	r := newRig(t)
	r.api.Add(tt.Call("note", `{}`))
	c := r.chat(plainClaude)
	c.fields["tools"] = `[{"name":"note","input_schema":{"type":"object"}}]`
	c.copy().next().want(t, 200, "note")
	contains(t, r.logs.String(), `matches no tool of the request","contract":"refund"`)

}

func TestAToolThatCannotBeCheckedLeavesTheOthersAlone(t *testing.T) {
	r := newRig(t)
	r.api.Add(tt.Call("refund", `{"id":true}`).Call("note", `{}`), tt.Call("get_order", orderA))
	c := r.chat(plainClaude)
	c.fields["tools"] = `[{"name":"refund","input_schema":{"type":"object","properties":{"id":{"type":"boolean"}}}},` +
		`{"name":"note","input_schema":{"type":"object","$ref":"#/nowhere"}},{"name":"get_order","input_schema":{"type":"object"}}]`
	c.next().want(t, 200, "get_order", "!refund", "!note")
	results := r.last().Results()
	contains(t, results[0].Text, "the contract refund disagrees with its tool", "!shop.ape")
	contains(t, results[1].Text, "its schema cannot be enforced")
}

func TestAToolThatASystemMessageAddsIsChecked(t *testing.T) {
	r := newRig(t)
	r.api.Add(tt.Call("note", `{}`), tt.Call("note", `{"text":"x"}`))
	c := r.chat(plainClaude)
	c.messages = append(c.messages, `{"role":"system","content":[{"type":"tool_addition","tool":{"type":"tool_definition",`+
		`"definition":{"name":"note","input_schema":{"type":"object","required":["text"]}}}}]}`)
	c.next()
	c.answer("ok")
	contains(t, r.last().Results()[0].Text, "text")
}

func TestACallToAToolThatWasRemovedIsRefused(t *testing.T) {
	change := func(kind string) string {
		return `{"role":"system","content":[{"type":"` + kind + `","tool":{"type":"tool_reference","name":"get_order"}}]}`
	}
	r := newRig(t)
	r.api.Add(tt.Call("get_order", orderA), done, tt.Call("get_order", orderA))
	c := r.chat(plainClaude)
	c.messages = append(c.messages, change("tool_removal"))
	c.next().want(t, 200, "!get_order")
	c.say("Now you may.")
	c.messages = append(c.messages, change("tool_addition"))
	c.next().want(t, 200, "get_order")
}

func TestAResultWhoseCallWasTrimmedDoesNotPassUnchecked(t *testing.T) {
	for _, s := range []style{{openAI: true}, {openAI: true, legacy: true}} {
		r := newRig(t)
		r.api.Add(tt.Call("get_order", orderA), done, done)
		c := r.chat(s)
		c.next()
		c.answer(`{"id":"A","customer":"someone-else","total":40}`)
		c.messages = c.messages[2:]
		c.try().want(t, 200)
		contains(t, string(r.last().Body), "!someone-else", "withheld")

		r.setPolicy(gateway.Policy{})
		c.try().want(t, 200)
		contains(t, string(r.last().Body), "someone-else")
	}
}
