package gateway_test

import (
	"fmt"
	"io"
	"math"
	"net/http"
	"os"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/toolgate/toolgate/ape"
	"github.com/toolgate/toolgate/gateway"
	"github.com/toolgate/toolgate/llm"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

// shopWith returns the shop's policy with pairs of old and new text replaced in its contracts.
func shopWith(t *testing.T, oldnew ...string) gateway.Policy {
	source, err := os.ReadFile("testdata/shop.ape")
	ok(t, err)
	policy := shopPolicy(t)
	policy.Contracts, err = ape.Compile("shop.ape", strings.NewReplacer(oldnew...).Replace(string(source)))
	ok(t, err)
	return policy
}

var padding = strings.Repeat(" ", 5000)

func (c *chat) lookUpAtLength() *chat {
	c.t.Helper()
	c.api.Add(tt.Call("get_order", orderA))
	c.next()
	return c.answer(ownOrder + padding)
}

// withheld sends the conversation as it stands, and reports whether the model was denied its last result.
func (c *chat) withheld() bool {
	c.t.Helper()
	c.api.Add(done)
	c.copy().next()
	return c.last().Results()[0].IsError
}

func TestAResultIsJudgedAgainAfterAReload(t *testing.T) {
	r := newRig(t)
	c := r.chat(plainClaude).lookUpAtLength()
	for i, policy := range []gateway.Policy{shopPolicy(t), shopWith(t, "==", "!="), shopPolicy(t)} {
		if r.setPolicy(policy); c.withheld() != (i == 1) {
			t.Errorf("after reload %d the model got %s", i, r.last().Results()[0].Text)
		}
	}
}

func TestAResultIsJudgedByTheClockOnEveryInstance(t *testing.T) {
	t.Parallel()
	r := newRig(t, func(c *gateway.Config) {
		c.Policy = shopWith(t, "context: ", "context: now: DateTime, ", "total: Decimal", "total: Decimal, until: DateTime",
			"order.customer == context.customer", "order.until > context.now")
	})
	c := r.chat(plainClaude)
	r.api.Add(tt.Call("get_order", orderA))
	c.next()
	until := time.Now().Add(time.Second)
	c.answer(fmt.Sprintf(`{"until":%q,`, until.Format(time.RFC3339Nano)) + ownOrder[1:] + padding)
	if c.withheld() && time.Now().Before(until) {
		t.Fatalf("in good time the model got %s", r.last().Results()[0].Text)
	}
	time.Sleep(time.Until(until))
	knowing := c.withheld()
	if c.rig = r.another(); !knowing || !c.withheld() {
		t.Errorf("too late, the result passed; on the instance that knew it: %t", !knowing)
	}
}

func TestAContextThatCannotBeRecordedIsAnError(t *testing.T) {
	r := newRig(t)
	r.config.Policy.Context = map[string]any{"limit": math.Inf(1)}
	contains(t, fmt.Sprint(r.gate.Reload(r.config)), "must be JSON")
}

func TestACallThatHasExpiredLeadsToItsRunOnNoInstance(t *testing.T) {
	t.Parallel()
	const brief = 300 * time.Millisecond
	r := newRig(t, func(c *gateway.Config) { c.Retention = brief })
	c := r.chat(plainClaude).lookUp()
	r.config.Retention = time.Hour // or the ledger's rows may be rolled up before they are read
	ok(t, r.gate.Reload(r.config))
	time.Sleep(2 * brief)
	ok(t, r.store.External().Sweep(t.Context()))
	r.api.Add(done, done)
	for _, c.rig = range []*rig{r, r.another()} {
		c.try().want(t, 200)
	}
	if rows := r.rows(); rows[1].Run == rows[0].Run || rows[2].Run == rows[0].Run {
		t.Errorf("after %s, the instance that knew it charged %s and a new one %s", rows[0].Run, rows[1].Run, rows[2].Run)
	}
}

// A legacy conversation is known by its text, which one that has expired may have had too.
func TestAnExpiredConversationDoesNotTakeThePlaceOfALiveOne(t *testing.T) {
	r := newRig(t, func(c *gateway.Config) { c.Retention = time.Millisecond })
	r.api.Add(wrongThenRight...).Add(wrongThenRight...).Add(done)
	r.chat(styles["functions"]).next()
	ok(t, r.gate.Close()) // or it may roll up the other instance's rows of the ledger
	time.Sleep(10 * time.Millisecond)
	ok(t, r.store.External().Sweep(t.Context()))

	r.config.Retention = time.Hour
	c := r.another().chat(styles["functions"])
	c.next()
	c.answer(ownOrder).next()
	contains(t, string(r.last().Body), "313.37", "signature")
	rows := r.rows()
	if before, last := rows[len(rows)-2], rows[len(rows)-1]; last.Run != before.Run {
		t.Errorf("the run %s went on as %s", before.Run, last.Run)
	}
}

func TestWhatAnInstanceKeepsOfConversationsIsBounded(t *testing.T) {
	r := newRig(t, behind(t, func(w http.ResponseWriter, req *http.Request) {
		io.Copy(io.Discard, req.Body)
		io.WriteString(w, `{"input_tokens":1}`)
	}))
	heap := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // a pool outlasts one
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc >> 20)
	}
	before, large := heap(), strings.Repeat("x", 4<<20)
	for i := range 32 {
		call := llm.ToolUse{ID: fmt.Sprint("theirs_", i), Name: large}
		c := r.chat(plainClaude).hear(&llm.Reply{Content: llm.Content{call.Block()}}).answer("Fine.")
		c.fields["tools"] = `[{"name":"a","input_schema":{"type":"object"},"description":"` + large + `"}]`
		r.send("/v1/messages/count_tokens", c.body()).want(t, 200)
	}
	if kept := heap() - before; kept > 100 {
		t.Errorf("%d MB are kept", kept)
	}
}

// Each conversation forks into identical requests that race for one refund.
func TestLongConversationsThatRaceOnTwoInstancesKeepTheirOwnHistory(t *testing.T) {
	first := newRig(t)
	instances := []*rig{first, first.another()}
	first.api.Respond(func(req *tt.Request) tt.Reply {
		order, _, _ := strings.Cut(req.Prompt(), " ")
		switch results := req.Results(); {
		case len(results) == 0:
			return tt.Thinking("a").Call("get_order", badLookup)
		case strings.Contains(results[0].Text, "Already refunded"):
			return tt.Text(results[0].Text)
		case results[0].IsError:
			return tt.Thinking("b").Call("get_order", fmt.Sprintf(`{"id":%q}`, order))
		}
		return tt.Thinking("c").Call("refund", fmt.Sprintf(`{"id":%q,"amount":30}`, order))
	})
	for name, s := range styles {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			order := strings.ReplaceAll(name, " ", "-")
			c := first.chat(s)
			c.messages = nil
			c.say(order + strings.Repeat(" padding", 5000)).next()
			c.answer(strings.Replace(ownOrder, "A", order, 1) + padding)
			answers := make([]string, 6)
			var forks sync.WaitGroup
			for i := range answers {
				forks.Go(func() { answers[i] = instances[i%2].send(c.path(), c.body()).text })
			}
			forks.Wait()
			if waiting := strings.Count(strings.Join(answers, ""), "may have run"); waiting != len(answers)-1 || strings.Contains(strings.Join(answers, ""), "Already") {
				t.Errorf("%d wait: %q", waiting, answers)
			}
		})
	}
}
