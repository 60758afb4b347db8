package gateway_test

import (
	"bytes"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/toolgate/toolgate/gateway"
	"github.com/toolgate/toolgate/internal/testkit/cachetest"
	"github.com/toolgate/toolgate/internal/testkit/testenv"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/store"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

var longSystem = strings.Repeat("Be kind to customers. ", 300)

// cachingRig's model always looks an order up, and its API has a prompt cache.
func cachingRig(t *testing.T, changes ...func(*gateway.Config)) *rig {
	r, cache := newRig(t, changes...), new(cachetest.Cache)
	r.api.Respond(func(req *tt.Request) tt.Reply {
		return tt.Thinking("Hm.").Call("get_order", orderA).Usage(cache.Usage(req, 100))
	})
	return r
}

func (r *rig) longChat() *chat {
	c := r.chat(plainClaude)
	c.fields["system"] = quoted(longSystem)
	return c
}

// wantMarkers takes a turn, and checks which parts of its request were marked.
func (c *chat) wantMarkers(want string) *chat {
	c.t.Helper()
	c.next()
	var marked []string
	for _, part := range [][2]string{{"tools", "tools.1.cache_control"}, {"system", "system.0.cache_control"}, {"all", "cache_control"}} {
		if gjson.GetBytes(c.last().Body, part[1]).Exists() {
			marked = append(marked, part[0])
		}
	}
	if got := strings.Join(marked, " "); got != want {
		c.t.Errorf("request %d marked %q, want %q", len(c.api.Requests()), got, want)
	}
	return c.answer(ownOrder)
}

func TestToolLoopsAreCachedAndSingleQuestionsPayNoSurcharge(t *testing.T) {
	r := cachingRig(t)
	r.longChat().wantMarkers("")
	r.longChat().wantMarkers("").wantMarkers("tools system all").wantMarkers("tools system all")
	if billed := r.last().Billed; billed.Input != 0 || billed.CacheRead < 10*billed.CacheWrite {
		t.Errorf("the third turn was billed %+v", billed.Tokens)
	}
	r.longChat().wantMarkers("tools system")
	if billed := r.last().Billed; billed.CacheRead == 0 || billed.CacheWrite != 0 {
		t.Errorf("a new conversation was billed %+v", billed.Tokens)
	}
	const noTools = `{"model":"claude-sonnet-5-6","max_tokens":9,"messages":[{"role":"user","content":"a"},{"role":"assistant","content":"b"},{"role":"user","content":"c"}]}`
	r.api.Add(tt.Text("d"))
	if r.send("/v1/messages", noTools).want(t, 200); string(r.last().Body) != noTools {
		t.Errorf("a request with no tools became %s", r.last().Body)
	}
}

func TestNoMarkersAreAdded(t *testing.T) {
	off := func(c *gateway.Config) { c.NoCache = true }
	cachingRig(t, off).longChat().wantMarkers("").wantMarkers("")
	cachingRig(t, off).chat(style{openAI: true}).wantMarkers("").wantMarkers("")
	cachingRig(t, func(c *gateway.Config) { c.Policy.Observe = true }).longChat().wantMarkers("").wantMarkers("")

	c := cachingRig(t).longChat().wantMarkers("")
	c.messages[0] = `{"role":"user","content":[{"text":"Refund my order.","type":"text","cache_control":{"type":"ephemeral","ttl":"1h"}}]}`
	c.wantMarkers("")
	if changes, err := journal.RecentPrefixChanges(t.Context(), c.store.Journal(), "shop"); err != nil || changes != (journal.PrefixChanges{Requests: 1}) {
		t.Errorf("moving a marker counted as %+v: %v", changes, err)
	}
}

// The API refuses a marker of an hour that follows one of five minutes.
func TestAMarkerInsideAServerToolsResultIsTheClientsOwn(t *testing.T) {
	c := cachingRig(t).longChat()
	c.messages = append(c.messages, `{"role":"assistant","content":[
		{"type":"server_tool_use","id":"srvtoolu_1","name":"web_fetch","input":{"url":"https://shop.example"}},
		{"type":"web_fetch_tool_result","tool_use_id":"srvtoolu_1","content":{"type":"web_fetch_result","url":"https://shop.example","content":
			{"type":"document","source":{"type":"text","media_type":"text/plain","data":"Terms."},"cache_control":{"type":"ephemeral","ttl":"1h"}}}},
		{"type":"text","text":"I have read the terms."}]}`)
	c.say("Go on.").wantMarkers("")
}

func TestAPartThatKeepsChangingIsNamedAndNotWritten(t *testing.T) {
	for part, test := range map[journal.PromptPart]struct {
		change  func(c *chat, turn string)
		markers string
	}{
		journal.PartTools:  {func(c *chat, turn string) { c.fields["tools.0.description"] = quoted(turn) }, ""},
		journal.PartSystem: {func(c *chat, turn string) { c.fields["system"] = quoted(longSystem + turn) }, "tools"},
		journal.PartMessages: {func(c *chat, turn string) {
			c.messages[0] = `{"role":"user","content":` + quoted(turn) + `}`
		}, "tools system"},
	} {
		r, cache := newRig(t), new(cachetest.Cache)
		r.api.Respond(func(req *tt.Request) tt.Reply { return tt.Call("get_order", orderA).Usage(cache.Usage(req, 100)) })
		c := r.longChat().wantMarkers("")
		for turn := range 3 {
			c.rig = r.another() // the store knows what came before
			test.change(c, fmt.Sprint("It is ", turn))
			c.wantMarkers(test.markers)
		}
		c.wantMarkers("tools system all")
		changes, err := journal.RecentPrefixChanges(t.Context(), r.store.Journal(), "shop")
		if got, times := changes.Frequent(); err != nil || got != part || times != 3 || changes.Requests != 4 {
			t.Errorf("a change of %s counted as %+v: %v", part, changes, err)
		}
	}
}

func TestConversationsOfOneRunAreComparedApart(t *testing.T) {
	r := cachingRig(t)
	main, helper := r.longChat(), r.longChat()
	helper.fields["system"] = quoted("You help." + longSystem)
	main.headers = []string{gateway.RunHeader, "one"}
	helper.headers = main.headers
	for _, want := range []string{"", "tools system all", "tools system all"} {
		main.wantMarkers(want)
		helper.wantMarkers(want)
	}
}

// The scripted server refuses a marker where the API does. It cannot check recorded thinking, so that is left out.
func TestMarkersLeaveRecordedRequestsValid(t *testing.T) {
	files, _ := filepath.Glob(filepath.Join(testenv.Data(t, "recorded"), "*.json"))
	r := newRig(t)
	r.key = r.newKey(store.Key{Name: "uncapped"})
	r.api.AllowAnyModel().Respond(func(*tt.Request) tt.Reply { return tt.Text("Done.") })
	marked := 0
	for _, file := range files {
		exchanges, err := tt.ReadRecording(file)
		ok(t, err)
		for _, exchange := range exchanges {
			if exchange.Status != 200 || exchange.Path != "/v1/messages" || bytes.Contains(exchange.Request, []byte(`thinking"`)) {
				continue
			}
			r.send(exchange.Path, string(exchange.Request)).want(t, 200)
			if !bytes.Equal(r.last().Body, exchange.Request) {
				marked++
			}
		}
	}
	if marked < 50 {
		t.Errorf("only %d requests were marked", marked)
	}
}
