package claude_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/toolgate/toolgate/claude"
	"github.com/toolgate/toolgate/internal/testkit/testenv"
	"github.com/toolgate/toolgate/internal/testkit/wiretest"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/toolgatetest"
)

func TestMain(m *testing.M) {
	testenv.ClearCredentials()
	os.Exit(m.Run())
}

const current = "claude-sonnet-5-6"

func ignore(llm.Chunk) {}

var (
	firstDelta = toolgatetest.After("content_block_delta", 1)
	shortReply = wiretest.Events(`{"type":"message_start","message":{"usage":{"input_tokens":1}}}`,
		`{"type":"message_delta","delta":{"stop_reason":"end_turn"},"usage":{"output_tokens":1}}`, `{"type":"message_stop"}`)
)

func TestThinkingAndCallsGoBack(t *testing.T) {
	srv := toolgatetest.New(t, toolgatetest.Thinking("").Call("now", ""), toolgatetest.Text("Noon."))
	model, req := claude.New(current, srv.Options()...), *hello
	req.Tools = []llm.Tool{llm.NewTool("now", "", json.RawMessage(`{"type":"object"}`), nil)}
	req.Fields = map[string]json.RawMessage{"thinking": json.RawMessage(`{"type":"adaptive"}`), "metadata": json.RawMessage(`{}`)}
	req.Betas = []string{"a", "b"}
	reply, err := model.Send(t.Context(), &req, ignore)
	if err != nil {
		t.Fatal(err)
	}
	result := llm.ToolResult{ID: reply.Content.ToolUses()[0].ID, Text: "12:00"}.Block()
	req.Messages = append(req.Messages[:1:1], llm.Message{Role: llm.Assistant, Content: reply.Content}, llm.Message{Role: llm.User, Content: llm.Content{result}})
	if _, err := model.Send(t.Context(), &req, ignore); err != nil {
		t.Fatal(err)
	}
	sent := srv.Requests()[1]
	for _, want := range []string{`"stream":true,"metadata":{},"thinking":{`, `"thinking":""`, `"input":{}`} {
		if !strings.Contains(string(sent.Body), want) {
			t.Errorf("no %s in %s", want, sent.Body)
		}
	}
	wiretest.Equal(t, sent.Betas(), req.Betas)
	if n, err := model.CountTokens(t.Context(), &req); err != nil || n != srv.CountRequests()[0].InputTokens || srv.CountRequests()[0].Field("metadata") != nil {
		t.Errorf("counted %d, %v", n, err)
	}
}

func TestRefusals(t *testing.T) {
	body := func(kind, message, code string) string {
		return fmt.Sprintf(`{"type":"error","error":{"type":%q,"message":%q,"details":{"error_code":%q}}}`, kind, message, code)
	}
	for name, c := range map[string]struct {
		handler   http.HandlerFunc
		says      string
		retryable bool
		after     time.Duration
	}{
		"overloaded":    {wiretest.Respond(529, body("overloaded_error", "busy", "")), "busy", true, 0},
		"rate limit":    {wiretest.Respond(429, body("rate_limit_error", "slow", ""), "Retry-After", "7"), "slow", true, 7 * time.Second},
		"milliseconds":  {wiretest.Respond(429, "", "Retry-After", "7", "Retry-After-Ms", "20"), "Too Many", true, 20 * time.Millisecond},
		"spend cap":     {wiretest.Respond(429, body("rate_limit_error", "x", "enforced_spend_limit_reached")), "raise it", false, 0},
		"told not to":   {wiretest.Respond(500, "{}", "X-Should-Retry", "false"), "500", false, 0},
		"told to":       {wiretest.Respond(400, "{}", "X-Should-Retry", "true"), "400", true, 0},
		"proxy page":    {wiretest.Respond(502, "<p>bad\ngateway"+strings.Repeat("x", 1980)+dummyKey), "<p>bad gateway", true, 0},
		"wrong key":     {wiretest.Respond(401, body("authentication_error", "bad "+dummyKey, "")), "set ANTHROPIC_API_KEY", false, 0},
		"retired model": {wiretest.Respond(404, body("not_found_error", "model: claude-old", "")), "retired: choose a current one, such as claude-", false, 0},
		"redirect":      {wiretest.Respond(307, "", "Location", "/elsewhere"), "redirects are not followed", false, 0},
	} {
		var requests atomic.Int32
		_, _, e := send(t, func(w http.ResponseWriter, r *http.Request) { requests.Add(1); c.handler(w, r) })
		if e == nil || !strings.Contains(e.Error(), c.says) || strings.Contains(e.Error(), dummyKey[:5]) ||
			e.Retryable != c.retryable || e.RetryAfter != c.after || !e.Unbilled || requests.Load() != 1 {
			t.Errorf("%s: got %#v after %d requests", name, e, requests.Load())
		}
	}
}

func TestBrokenStreamsAreRetryableAndKeepTheirUsage(t *testing.T) {
	text := toolgatetest.Text(strings.Repeat("word ", 20)).Tokens(1000, 50)
	for says, script := range map[string]toolgatetest.Reply{
		"overloaded_error": text.Error(firstDelta, 529, "busy"), "stream ended": text.End(firstDelta),
		"connection broke": text.Drop(firstDelta), "sent nothing": text.Stall(firstDelta),
	} {
		srv := toolgatetest.New(t, script)
		model := claude.New(current, append(srv.Options(), option.WithMaxRetries(3))...)
		model.IdleTimeout = 500 * time.Millisecond
		reply, err := model.Send(t.Context(), hello, ignore)
		e := failureOf(t, err)
		if e == nil || !strings.Contains(e.Error(), says) || !e.Retryable || e.Unbilled || e.Status != 0 || errors.Is(err, context.Canceled) {
			t.Fatalf("%s: got %#v", says, e)
		}
		if reply.StopReason != "" || reply.Usage.Input != 1000 {
			t.Errorf("%s: got %+v", says, reply)
		}
	}
}

func TestIdleTimeCountsOnlyTheNetwork(t *testing.T) {
	srv := toolgatetest.New(t, toolgatetest.Text(strings.Repeat("x", 200)).Pace(30*time.Millisecond), toolgatetest.Text("x").Stall(toolgatetest.Before()))
	model := claude.New(current, srv.Options()...)
	model.IdleTimeout = 300 * time.Millisecond
	slowOnce := sync.OnceFunc(func() { time.Sleep(350 * time.Millisecond) })
	if _, err := model.Send(t.Context(), hello, func(llm.Chunk) { slowOnce() }); err != nil {
		t.Errorf("a slow reader of a steady stream: %v", err)
	}
	if _, err := model.Send(t.Context(), hello, ignore); err == nil || !strings.Contains(err.Error(), "sent nothing for 300ms") {
		t.Errorf("a server that sends no headers: %v", err)
	}
}

func TestCancel(t *testing.T) {
	srv := toolgatetest.New(t, toolgatetest.Thinking(strings.Repeat("hm ", 20)).Stall(firstDelta))
	model := claude.New(current, srv.Options()...)
	ctx, cancel := context.WithCancelCause(t.Context())
	reply, err := model.Send(ctx, hello, func(llm.Chunk) { cancel(errors.New("a cause of the caller's")) })
	if e := failureOf(t, err); !errors.Is(err, context.Canceled) || e.Retryable || e.Unbilled || len(reply.Content) != 0 || reply.Usage == nil {
		t.Errorf("got %+v, %#v", reply, e)
	}
	if _, err = model.Send(ctx, hello, ignore); !errors.Is(err, context.Canceled) || !failureOf(t, err).Unbilled {
		t.Errorf("cancelled beforehand: got %#v", err)
	}
}

func TestRequestsThatNeverLeaveAreUnbilled(t *testing.T) {
	url := wiretest.Serve(t, func(http.ResponseWriter, *http.Request) { t.Error("the request was sent") })
	untrusted := httptest.NewUnstartedServer(nil)
	untrusted.Config.ErrorLog = log.New(io.Discard, "", 0)
	untrusted.StartTLS()
	defer untrusted.Close()
	huge, clashing := *hello, *hello
	huge.System = llm.Content{llm.Block(make([]byte, 32<<20))}
	clashing.Fields = map[string]json.RawMessage{"max_tokens": json.RawMessage("9")}
	for says, c := range map[string]struct {
		opts []option.RequestOption
		req  *llm.Request
	}{
		"413":                   {local(url), &huge},
		"extra field":           {local(url), &clashing},
		"set ANTHROPIC_API_KEY": {[]option.RequestOption{option.WithBaseURL(url)}, hello},
		"line breaks":           {append(local(url)[:2], option.WithAPIKey(dummyKey+"\r\nx")), hello},
		"parse url":             {local("://"), hello},
		"certificate":           {local(untrusted.URL), hello},
	} {
		_, err := claude.New(current, c.opts...).Send(t.Context(), c.req, ignore)
		if e := failureOf(t, err); e == nil || !e.Unbilled || e.Retryable || !strings.Contains(e.Error(), says) || strings.Contains(e.Error(), dummyKey) {
			t.Errorf("%s: got %#v", says, e)
		}
	}
	unreachable := &http.Client{Transport: &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
		return nil, errors.New("connection refused")
	}}}
	_, err := claude.New(current, append(local(url), option.WithHTTPClient(unreachable))...).Send(t.Context(), hello, ignore)
	if e := failureOf(t, err); e == nil || !e.Unbilled || !e.Retryable {
		t.Errorf("no connection: got %#v", e)
	}
}

func TestAnAnswerThatIsNotHTTPMayBeBilledAndHidesTheKey(t *testing.T) {
	_, _, e := send(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		conn, _, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		fmt.Fprintf(conn, "%s\r\n\r\n", dummyKey)
	})
	if shown := fmt.Sprint(e, e.Err); e.Unbilled || !e.Retryable || strings.Contains(shown, dummyKey) || !strings.Contains(shown, "[redacted]") {
		t.Errorf("got %#v", e)
	}
}

func TestConnectionsAreReused(t *testing.T) {
	const runs = 20
	var peers sync.Map
	var together sync.WaitGroup
	model := claude.New(current, local(wiretest.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		peers.Store(r.RemoteAddr, true)
		together.Done()
		together.Wait()
		wiretest.Respond(200, shortReply)(w, r)
		w.(http.Flusher).Flush()
		time.Sleep(2 * time.Millisecond) // the body ends a little after its last event
	}))...)
	for range 5 {
		var round sync.WaitGroup
		together.Add(runs)
		for range runs {
			round.Go(func() {
				if _, err := model.Send(t.Context(), hello, ignore); err != nil {
					t.Error(err)
				}
			})
		}
		round.Wait()
	}
	connections := 0
	for range peers.Range {
		connections++
	}
	if connections > 2*runs {
		t.Errorf("%d runs made %d connections", runs, connections)
	}
}

func TestAStreamLeftOpenDoesNotHoldUpItsReply(t *testing.T) {
	reply, _, e := send(t, func(w http.ResponseWriter, r *http.Request) {
		wiretest.Respond(200, shortReply)(w, r)
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	})
	if e != nil || reply.StopReason != llm.StopEndTurn {
		t.Errorf("got %+v, %v", reply, e)
	}
}
