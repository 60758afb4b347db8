package gateway_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/toolgate/toolgate/gateway"
	"github.com/toolgate/toolgate/internal/testkit/storetest"
	"github.com/toolgate/toolgate/internal/wire"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/spend"
	"github.com/toolgate/toolgate/store"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

func TestAKeyIsAlwaysRequired(t *testing.T) {
	storetest.Each(t, func(t *testing.T, location string) {
		r := newRig(t, func(c *gateway.Config) { c.Store = storetest.Open(t, location) })
		r.api.Add(done)
		r.send("/v1/messages", hello).want(t, 200)
		ok(t, storetest.Open(t, location).Keys().Revoke(t.Context(), "shop"))
		for _, r.key = range []string{r.key, "", r.api.Key} {
			r.send("/v1/messages", hello).want(t, 401, "authentication_error")
			r.send("/v1/chat/completions", hello).want(t, 401, `"code":"invalid_api_key"`)
			r.send("/v1/messages/count_tokens", hello).want(t, 401)
			r.send("/v1/models", "").want(t, 401)
			r.send("/metrics", "").want(t, 401)
		}
	})
}

func TestTheStoreHasNoSecretAndNoPrompt(t *testing.T) {
	location := storetest.SQLite(t)
	r := newRig(t, func(c *gateway.Config) { c.Store = storetest.Open(t, location) })
	r.api.Add(wrongThenRight...).Add(done)
	c := r.chat(style{openAI: true})
	c.next()
	c.answer(ownOrder).next()
	files, _ := filepath.Glob(location + "*")
	var all []byte
	for _, file := range files {
		data, _ := os.ReadFile(file)
		all = append(all, data...)
	}
	for text, want := range map[string]bool{"313.37": true, r.key: false, r.api.Key: false, "Refund my order": false, `total":40`: false, `total\":40`: false, "Done.": false} {
		if strings.Contains(string(all), text) != want {
			t.Errorf("that the store has %q should be %t", text, want)
		}
	}
}

func TestInstancesShareARateLimit(t *testing.T) {
	storetest.Each(t, func(t *testing.T, location string) {
		r := newRig(t, func(c *gateway.Config) { c.Store = storetest.Open(t, location) })
		r.key = r.newKey(store.Key{Name: "slow", PerMinute: 2})
		r.api.Add(done, done)
		r.send("/v1/messages", hello).want(t, 200)
		r.another().send("/v1/messages", hello).want(t, 200)
		if res := r.send("/v1/messages", hello).want(t, 429, "rate_limit_error"); res.Header.Get("Retry-After") != "30" {
			t.Errorf("the headers are %v", res.Header)
		}
	})
}

func TestCostIsExactOnEveryRoute(t *testing.T) {
	eachStyle(t, func(t *testing.T, s style) {
		r := newRig(t)
		r.api.Add(tt.Text("Hi.").Usage(llm.Usage{Tokens: llm.Tokens{
			Input: 10, CacheWrite: 1000, CacheRead: 2000, Output: 100, CacheWriteSplit: llm.CacheWriteSplit{FiveMinutes: 1000}}}))
		c := r.chat(s)
		c.fields["model"] = `"claude-sonnet-4-6"`
		c.next()
		if rows := r.rows(); len(rows) != 1 || rows[0].Cost != (spend.Cost{Exact: spend.MustParseUSD("0.005880")}) {
			t.Errorf("the ledger has %+v", rows)
		}
		r.send("/metrics", "").want(t, 200, `toolgate_spend_usd_total{key="shop",kind="exact",model="claude-sonnet-4-6"} 0.00588`)
	})
}

func TestACapHoldsAgainstRequestsThatComeAtOnce(t *testing.T) {
	r := newRig(t)
	r.key = r.newKey(store.Key{Name: "small", Budget: spend.Budget{Total: 5 * spend.Cent}})
	var hold tt.Hold
	r.api.Respond(func(*tt.Request) tt.Reply { return tt.Text("Hi.").Tokens(10, 500).Hold(tt.Before(), &hold) })
	body := strings.Replace(hello, "100", "1750", 1) // up to $0.02
	var clients sync.WaitGroup
	var served, refused atomic.Int64
	for range 20 {
		clients.Go(func() {
			res := r.send("/v1/messages", body)
			if res.StatusCode == 200 {
				served.Add(1)
			} else if res.StatusCode == 402 && res.Header.Get("X-Should-Retry") == "false" && strings.Contains(res.text, "billing_error") {
				refused.Add(1)
			}
		})
	}
	ok(t, hold.Wait(t.Context(), 2))
	eventually(t, "all have come", func() bool { return strings.Contains(r.send("/metrics", "").text, "toolgate_open_requests 20") })
	hold.Release()
	clients.Wait()
	var spent spend.USD
	for _, row := range r.rows() {
		spent += row.Cost.Exact + row.Cost.UpperBound + row.Held
	}
	if r.api.PeakInFlight() != 2 || served.Load() < 8 || served.Load()+refused.Load() != 20 || spent != spend.USD(served.Load())*5020*spend.Microdollar || spent > 5*spend.Cent {
		t.Errorf("%d at once, %d served, %d refused, $%s spent", r.api.PeakInFlight(), served.Load(), refused.Load(), spent)
	}
}

func TestTheConfigsCapsApplyToAllKeysAndToEachRun(t *testing.T) {
	r := newRig(t, func(c *gateway.Config) { c.Budgets = []spend.Budget{{Run: 3 * spend.Cent, Day: 6 * spend.Cent}} })
	r.api.Respond(func(*tt.Request) tt.Reply { return tt.Text("Hi.").Tokens(10, 2900) })
	body := strings.Replace(hello, "100", "2900", 1)
	r.send("/v1/messages", body, gateway.RunHeader, "one").want(t, 200)
	r.another().send("/v1/messages", body, gateway.RunHeader, "one").want(t, 402, "run:shop:one")
	r.send("/v1/messages", body, gateway.RunHeader, "two").want(t, 200)
	r.key = r.newKey(store.Key{Name: "other"})
	r.send("/v1/chat/completions", strings.Replace(body, tt.ModelName, "claude-opus-5-6", 1)).want(t, 402, "day cap")
	r.send("/v1/messages", strings.Replace(hello, tt.ModelName, "mystery", 1)).want(t, 400, "has no price")
}

func TestAClientThatHangsUpIsCharged(t *testing.T) {
	for _, s := range []style{{stream: true}, {stream: true, openAI: true}} {
		r := newRig(t)
		r.api.Add(tt.Text("A long answer, of which one piece arrives.").Tokens(1000, 50).Stall(tt.After("content_block_delta", 1)))
		c := r.chat(s)
		ctx, hangUp := context.WithCancel(t.Context())
		res, err := r.open(ctx, c.path(), c.body())
		ok(t, err)
		for lines := bufio.NewScanner(res.Body); lines.Scan() && !strings.Contains(lines.Text(), "A long"); {
		}
		hangUp()
		// The reply is stalled until its request is cancelled.
		eventually(t, "the request has ended", func() bool { return strings.Contains(r.logs.String(), `"status":499`) })
		if rows := r.rows(); len(rows) != 1 || rows[0].State != spend.Bounded || rows[0].Cost.UpperBound != spend.MustParseUSD("0.022") || rows[0].Held != 0 {
			t.Errorf("the ledger has %+v", rows)
		}
	}
}

func (r *rig) dial(length int, body string) net.Conn {
	conn, err := net.Dial("tcp", strings.TrimPrefix(r.url, "http://"))
	ok(r.t, err)
	r.t.Cleanup(func() { conn.Close() })
	conn.SetDeadline(time.Now().Add(time.Minute))
	fmt.Fprintf(conn, "POST /v1/messages HTTP/1.1\r\nHost: x\r\nX-Api-Key: %s\r\nContent-Length: %d\r\n\r\n%s", r.key, length, body)
	return conn
}

func statusOf(t *testing.T, conn net.Conn) int {
	res, err := http.ReadResponse(bufio.NewReader(conn), nil)
	ok(t, err)
	return res.StatusCode
}

func TestLargeBodiesAreRefused(t *testing.T) {
	r := newRig(t)
	if status := statusOf(t, r.dial(wire.MaxRequestBytes+1, "")); status != 413 {
		t.Errorf("a large body got %d", status)
	}
	req, _ := http.NewRequest("POST", r.url+"/v1/messages", io.MultiReader(strings.NewReader(strings.Repeat(" ", wire.MaxRequestBytes+1))))
	req.Header.Set("X-Api-Key", r.key)
	if res, err := wire.Client().Do(req); err != nil || res.StatusCode != 413 {
		t.Errorf("a large body of unstated length got %v, %v", res, err)
	}
}

func TestOneKeysLargeBodiesCannotTakeAllMemory(t *testing.T) {
	r := newRig(t)
	r.api.Respond(func(*tt.Request) tt.Reply { return done })
	unfinished := strings.Repeat(" ", wire.MaxRequestBytes-1)
	var senders []net.Conn
	for range 8 {
		senders = append(senders, r.dial(wire.MaxRequestBytes, unfinished))
	}
	large := hello + strings.Repeat(" ", 12<<20)
	status := func(r *rig, body string) int {
		res, err := r.open(t.Context(), "/v1/messages", body)
		if err != nil { // the refusal can overtake the body
			return 0
		}
		defer res.Body.Close()
		return res.StatusCode
	}
	eventually(t, "a further one is refused", func() bool { return status(r, large) == http.StatusTooManyRequests })
	r.send("/v1/messages", hello).want(t, 200)
	other := *r
	other.key = r.newKey(store.Key{Name: "other"})
	other.send("/v1/messages", large).want(t, 200)

	for _, sender := range senders {
		sender.Close()
	}
	eventually(t, "there is room again", func() bool { return status(r, large) == http.StatusOK })
}

func TestSlowClientsAreCutOff(t *testing.T) {
	t.Parallel()
	const patience = time.Second // a busy machine can stall an honest client for a good part of it
	r := newRig(t, func(c *gateway.Config) { c.ClientTimeout = patience })
	sender := r.dial(100_000, "{")
	go func() {
		for err := error(nil); err == nil; time.Sleep(patience / 10) {
			_, err = sender.Write([]byte(" "))
		}
	}()
	eventually(t, "the sender is cut off", func() bool { return strings.Contains(r.logs.String(), "slow_request") })

	r.api.Add(tt.Text(strings.Repeat("word ", 3<<20)).DeltaSize(1 << 16))
	streamed := `{"stream":true,` + hello[1:]
	r.dial(len(streamed), streamed)
	eventually(t, "the reader is cut off", func() bool { return strings.Contains(r.logs.String(), `"status":499`) })

	r.api.Add(tt.Text("Slow, but it is the API that is.").Pace(patience / 4))
	r.send("/v1/messages", streamed).want(t, 200, "message_stop")
}

func TestHealthAndReadiness(t *testing.T) {
	r := newRig(t)
	r.send("/readyz", "").want(t, 200)
	other := r.another()
	other.gate.Drain()
	other.send("/readyz", "").want(t, 503)
	r.store.Close()
	r.send("/readyz", "").want(t, 503)
	r.send("/healthz", "").want(t, 200)
	r.send("/v1/messages", hello).want(t, 503, "store_unavailable")
}

func TestNoCallIsReleasedThatCouldNotBeRecorded(t *testing.T) {
	r := newRig(t)
	r.api.Respond(func(*tt.Request) tt.Reply {
		r.store.Close()
		return tt.Text("Here.").Call("get_order", orderA)
	})
	contains(t, r.chat(style{stream: true}).try().text, "store_unavailable", "!get_order")
}

func TestLargeRequestsDoNotMix(t *testing.T) {
	r := newRig(t)
	r.api.Respond(func(req *tt.Request) tt.Reply {
		prompt := req.Prompt()
		return tt.Text(fmt.Sprint(strings.Count(prompt, prompt[:1]), " of ", prompt[:1]))
	})
	var clients sync.WaitGroup
	for _, letter := range "abcd" {
		clients.Go(func() {
			for size := 40_000; size < 40_005; size++ {
				body := strings.Replace(hello, "Hi", strings.Repeat(string(letter), size), 1)
				contains(t, r.send("/v1/messages", body).text, fmt.Sprintf("%d of %c", size, letter))
			}
		})
	}
	clients.Wait()
}

func TestANameThatIsRepeatedCannotHideACost(t *testing.T) {
	r := newRig(t)
	r.api.Respond(func(*tt.Request) tt.Reply { return done })
	const pdf = `"type":"document","source":{"type":"base64","media_type":"application/pdf","data":"AAAA"}}`
	for _, body := range []string{
		`{"fallbacks":[{"model":"claude-haiku-4-5","model":"claude-opus-5-6"}],` + hello[1:],
		`{"fallbacks":[{"model":"claude-opus-5-6","max_tokens":1,"max_tok\u0065ns":100000}],` + hello[1:],
		`{"context_management":{"edits":[],"edits":[{"type":"compact_20260112"}]},` + hello[1:],
		strings.Replace(hello, `"Hi"`, `[{"type":"image",`+pdf+`]`, 1),
		strings.Replace(hello, `"Hi"`, `[{"type":"tool_result","tool_use_id":"t","content":[{"type":"\u0069mage",`+pdf+`]}]`, 1),
		strings.Replace(hello, `"Hi"`, `[{"type":"tool_use","type":"tool_result","tool_use_id":"t","content":[{"type":"image",`+pdf+`]}]`, 1),
		strings.Replace(hello, `}]`, `},{"role":"system","content":[{"type":"tool_addition","tool":{},"tool":{"definition":{"name":"advisor"}}}]}]`, 1),
	} {
		r.send("/v1/messages", body).want(t, 400, "appears twice")
	}
	if n := len(r.rows()); n != 0 {
		t.Errorf("%d requests were sent", n)
	}
}

func TestNamesThatTheModelMadeUpAreNotLogged(t *testing.T) {
	r := newRig(t)
	r.api.Add(tt.Call("mail", `{"ann@example.com":1}`).Call("mail_to_ann", `{}`), done)
	c := r.chat(plainClaude)
	c.fields["tools"] = `[{"name":"mail","input_schema":{"type":"object","additionalProperties":{"type":"string"}}}]`
	c.next()
	contains(t, r.logs.String(), `"tool":"mail"`, "unknown-tool", "!ann@", "!to_ann")
}

func TestAModelsNameCannotFillTheLedger(t *testing.T) {
	r := newRig(t)
	r.api.Respond(func(*tt.Request) tt.Reply { return done })
	r.key = r.newKey(store.Key{Name: "uncapped"})
	for _, path := range []string{"/v1/messages", "/v1/chat/completions"} {
		for _, model := range []string{strings.Repeat("m", 1<<20), `m\u0000`} {
			r.send(path, strings.Replace(hello, tt.ModelName, model, 1)).want(t, 400, "model: must be")
		}
	}
	if n := len(r.rows()); n != 0 {
		t.Errorf("the ledger has %d rows", n)
	}
}
