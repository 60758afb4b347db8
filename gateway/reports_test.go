package gateway_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"runtime"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/gateway"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/store"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

func TestOnlyACallThatDidNotRunMayBeMadeAgain(t *testing.T) {
	eachStyle(t, func(t *testing.T, s style) {
		r := newRig(t)
		for result, again := range map[string]bool{"Not run: the user said no.": true, "The tool call was denied.": true, "Error: timeout": false, "refunded": false} {
			c := r.chat(s).say(result).lookUp()
			r.api.Add(tt.Call("refund", refund30), tt.Call("refund", `{"id":"A","amount":20}`))
			if !again {
				r.api.Add(done)
			}
			c.next()
			c.answer(result).next()
			if delivered := len(c.reply.Content.ToolUses()) == 1; delivered != again {
				t.Errorf("after %q, that a second refund is delivered should be %t", result, again)
			}
		}
	})
}

func TestTheModelSeesAFailureThatHasNoErrorFlag(t *testing.T) {
	eachStyle(t, func(t *testing.T, s style) {
		r := newRig(t)
		for _, failure := range []string{"Error: No order A1", `{"error": "No order A1"}`, "No order A1\n\nFix the errors and try again."} {
			c := r.chat(s).say(failure)
			r.api.Add(tt.Call("get_order", orderA), done)
			c.next()
			c.answer(failure).next()
			if got := r.last().Results()[0].Text; got != failure {
				t.Errorf("for %q, the model was shown %q", failure, got)
			}
		}
	})
}

func TestASessionOfClaudeCodeIsOneRun(t *testing.T) {
	r := newRig(t)
	inSession := func(prompt string) *chat {
		c := r.chat(plainClaude).say(prompt)
		c.headers = []string{"X-Claude-Code-Session-Id", "6f1c0c0e-58b1-4a0e-9c39-0d6c7b0d2a11"}
		return c.lookUp()
	}
	c := inSession("The task.")
	r.api.Add(tt.Call("refund", refund30), done)
	c.next()
	c.answer("refunded").next()

	c = inSession("A summary of the conversation so far.")
	r.api.Add(tt.Call("refund", refund30), done)
	c.next().want(t, 200, "Done.")
	contains(t, r.last().Results()[0].Text, "Already refunded.")
}

func TestACallBeforeAFallbackIsNotDelivered(t *testing.T) {
	const fallback = `{"type":"fallback","from":{"model":"claude-opus-5-5"},"to":{"model":"claude-sonnet-5-6"}}`
	eachStyle(t, func(t *testing.T, s style) {
		r := newRig(t)
		r.api.Add(tt.Call("get_order", `{"id":"DECLINED"}`).Block(fallback).Call("get_order", orderA))
		c := r.chat(s)
		c.next().want(t, 200, "!DECLINED")
		if uses := c.reply.Content.ToolUses(); len(uses) != 1 {
			t.Errorf("the client got %s", c.reply.Content)
		}
	})
}

func TestAKeyCannotUseAnothersContainerOrFile(t *testing.T) {
	r := newRig(t)
	const made = `{"type":"container_upload","file_id":"file_made"}`
	r.api.Add(tt.Text("Made.").Block(made).Field("container", `{"id":"container_1","expires_at":"2099-01-01T00:00:00Z"}`))
	r.chat(plainClaude).next()

	withFile := func(id string) *chat {
		c := r.chat(plainClaude)
		c.messages = []string{`{"role":"user","content":[{"type":"document","source":{"type":"file","file_id":"` + id + `"}}]}`}
		return c
	}
	withContainer := func() *chat {
		c := r.chat(plainClaude)
		c.fields["container"] = `"container_1"`
		return c
	}
	r.api.Add(done, done)
	withFile("file_made").next()
	withContainer().next()

	other := *r
	other.key = r.newKey(store.Key{Name: "other"})
	r = &other
	withFile("file_made").try().want(t, http.StatusForbidden, "resource_not_allowed")
	withContainer().try().want(t, http.StatusForbidden, "resource_not_allowed")
	r.api.Add(done)
	withFile("file_of_the_operator").next()
}

func TestACompressedBodyIsRead(t *testing.T) {
	eachStyle(t, func(t *testing.T, s style) {
		r := newRig(t)
		c := r.chat(s)
		var body bytes.Buffer
		compressor := gzip.NewWriter(&body)
		compressor.Write([]byte(c.body()))
		ok(t, compressor.Close())
		r.api.Add(done)
		r.send(c.path(), body.String(), "Content-Encoding", "gzip").want(t, 200, "Done.")
		r.send(c.path(), body.String(), "Content-Encoding", "br").want(t, http.StatusUnsupportedMediaType, "gzip")
	})
}

func TestAStreamOfJSONHasNoWordsOfARefusedAttempt(t *testing.T) {
	const schema = `{"type":"object","properties":{"ok":{"type":"boolean"}},"required":["ok"],"additionalProperties":false}`
	for _, s := range []style{{stream: true}, {openAI: true, stream: true}} {
		r := newRig(t)
		c := r.chat(s)
		if s.openAI {
			c.fields["response_format"] = `{"type":"json_schema","json_schema":{"name":"answer","schema":` + schema + `}}`
		} else {
			c.fields["output_config"] = `{"format":{"type":"json_schema","schema":` + schema + `}}`
		}
		r.api.Add(wrongThenRight[0], tt.Thinking("second").Text(`{"ok":true}`), done)
		c.next()
		if text := c.reply.Content.Text(); text != `{"ok":true}` {
			t.Errorf("the client got %q", text)
		}
		c.say("Thanks.").next()
		contains(t, string(r.last().Body), "first", "second")
	}
}

func TestLaterTurnsAreWholeAfterAStreamThatWasRefused(t *testing.T) {
	r := newRig(t)
	c := r.chat(style{stream: true})
	r.api.Add(wrongThenRight[0], wrongThenRight[0], wrongThenRight[0])
	c.try().want(t, 200, "tool_call_refused")
	c.messages = append(c.messages, `{"role":"assistant","content":"Looking.Looking.Looking."}`)
	r.api.Add(tt.Thinking("afterwards").Call("get_order", orderA), done)
	c.say("Try again.").next()
	c.answer(ownOrder).next()
	contains(t, string(r.last().Body), "afterwards")
}

func TestSchemasThatDifferInEachRequestTakeBoundedMemory(t *testing.T) {
	r := newRig(t, func(c *gateway.Config) { c.Policy = gateway.Policy{} })
	heap := func() uint64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return stats.HeapAlloc
	}
	r.api.Respond(func(*tt.Request) tt.Reply { return tt.Call("greet", `{"name":"Zoë"}`) })
	before := heap()
	for i := range 150 {
		c := r.chat(plainClaude)
		c.fields["tools"] = fmt.Sprintf(`[{"name":"greet","input_schema":{"type":"object","properties":{"kind":{"enum":["k%d"]},"name":{"type":"string","pattern":%s}}}}]`,
			i, quoted(`^[\p{L} '-]{1,100}$`))
		c.next()
	}
	if grown := int64(heap() - before); grown > 100<<20 {
		t.Errorf("the heap grew by %d MiB", grown>>20)
	}
	if strings.Contains(r.logs.String(), "refused") {
		t.Error("a valid call was refused")
	}
}

func TestACallThatReportsWhileItRunsIsJudgedByItsFinalResult(t *testing.T) {
	var sent string
	r := newRig(t, behind(t, func(w http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body)
		sent = string(body)
		io.WriteString(w, `{"input_tokens":1}`)
	}))
	const others = `{"id":"A","customer":"c-99","total":40}`
	c := r.chat(plainClaude).hear(&llm.Reply{Content: llm.Content{llm.ToolUse{ID: "toolu_1", Name: "get_order", Input: []byte(orderA)}.Block()}})
	report := func(status, text string) {
		c.messages = append(c.messages, fmt.Sprintf(`{"role":"user","content":[{"type":"tool_result","tool_use_id":"toolu_1","status":%q,"content":%s}]}`, status, quoted(text)))
		r.send("/v1/messages/count_tokens", c.body()).want(t, 200)
		c.messages = append(c.messages, `{"role":"assistant","content":"Waiting."}`)
	}
	report("running", others)
	contains(t, sent, `"status":"running"`, "!c-99", "!is_error")
	report("completed", others)
	contains(t, sent, `"status":"running"`, "No such order.", "!c-99")
}
