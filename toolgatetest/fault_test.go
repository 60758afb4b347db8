package toolgatetest_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/tidwall/gjson"

	"github.com/toolgate/toolgate/llm"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

var streamedHello = with("stream", "true")

func eventsOf(stream string) string {
	var kinds []string
	for _, match := range regexp.MustCompile(`(?m)^event: (?:content_block_|message_)?(\w+)`).FindAllStringSubmatch(stream, -1) {
		kinds = append(kinds, match[1])
	}
	return strings.Join(kinds, " ")
}

func TestStreamFaults(t *testing.T) {
	reply, delta := tt.Text("abc").DeltaSize(1), tt.After("content_block_delta", 2)
	for name, c := range map[string]struct {
		reply          tt.Reply
		events         string
		broken, billed bool
	}{
		"none":        {reply, "start start ping delta delta delta stop delta stop", false, true},
		"unclosed":    {reply.Unclosed(), "start start ping delta delta delta delta stop", false, true},
		"error":       {reply.Error(delta, 529, "Overloaded"), "start start ping delta delta error", false, true},
		"first error": {reply.Error(tt.Before(), 529, "Overloaded"), "error", false, false},
		"end":         {reply.End(tt.After("", 2)), "start start", false, true},
		"drop":        {reply.Drop(delta), "start start ping delta delta", true, true},
		"early drop":  {reply.Drop(tt.Before()), "", true, true},
	} {
		t.Run(name, func(t *testing.T) {
			srv := tt.New(t, c.reply)
			got := post(t, srv, messages, streamedHello)
			if eventsOf(got.body) != c.events || (got.err != nil) != c.broken || (len(srv.Bill()) > 0) != c.billed {
				t.Errorf("events %q, error %v, bill %v", eventsOf(got.body), got.err, srv.Bill())
			}
		})
	}
}

func TestFaultsInPlainReplies(t *testing.T) {
	at := tt.After("message_start", 1)
	srv := tt.New(t, tt.Text("a").Drop(at), tt.Text("a").Error(at, 529, "Overloaded"),
		tt.HTTPError(429, "Slow down").ErrorCode("limit").Header("retry-after", "7"))
	if got := post(t, srv, messages, hello); got.status != 200 || !errors.Is(got.err, io.ErrUnexpectedEOF) {
		t.Errorf("drop: %+v", got)
	}
	if got := post(t, srv, messages, hello); got.status != 529 || gjson.Get(got.body, "error.type").Str != "overloaded_error" {
		t.Errorf("error: %+v", got)
	}
	got := post(t, srv, messages, streamedHello)
	if got.status != 429 || got.header.Get("retry-after") != "7" || gjson.Get(got.body, "error.details.error_code").Str != "limit" {
		t.Errorf("HTTP error: %+v", got)
	}
	if requests := srv.Requests(); requests[0].Billed == nil || requests[1].Billed != nil || requests[2].Billed != nil {
		t.Error("only the dropped reply should be billed")
	}
}

func TestCutInputStreamsAsWritten(t *testing.T) {
	const input = `{"path":"a","body":"he`
	srv := tt.New(t, tt.Call("write", input).Stop(llm.StopMaxTokens))
	var got string
	for line := range strings.Lines(post(t, srv, messages, streamedHello).body) {
		got += gjson.Get(strings.TrimPrefix(line, "data: "), "delta.partial_json").Str
	}
	if got != input {
		t.Errorf("got %s", got)
	}
}

func TestHeldRepliesWaitTogether(t *testing.T) {
	const clients = 20
	var hold tt.Hold
	srv := tt.NewFunc(t, func(*tt.Request) tt.Reply { return tt.Call("f", "{}").Tokens(10, 5).Hold(tt.Before(), &hold) })
	ids := make(chan string, clients)
	var wg sync.WaitGroup
	for range clients {
		wg.Go(func() { ids <- gjson.Get(post(t, srv, messages, hello).body, "content.0.id").Str })
	}
	if err := hold.Wait(t.Context(), clients); err != nil || len(ids) > 0 {
		t.Errorf("%d replies got past the hold: %v", len(ids), err)
	}
	hold.Release()
	wg.Wait()
	unique := map[string]bool{}
	for range clients {
		unique[<-ids] = true
	}
	if bill := srv.Bill()[sonnet]; len(unique) != clients || srv.PeakInFlight() != clients || bill.Input != 200 || bill.Output != 100 {
		t.Errorf("%d ids, peak %d, bill %+v", len(unique), srv.PeakInFlight(), bill)
	}
}

func TestRequestsInSequenceNeverOverlap(t *testing.T) {
	srv := agreeable(t)
	for range 50 {
		post(t, srv, messages, streamedHello)
	}
	if peak := srv.PeakInFlight(); peak != 1 {
		t.Errorf("peak %d", peak)
	}
}

func TestAClientThatHangsUpIsBilled(t *testing.T) {
	srv := tt.New(t, tt.Text("abc").Tokens(1000, 5000).Stall(tt.After("message_start", 1)))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	client := newClient(srv)
	stream := client.Messages.NewStreaming(ctx, helloParams())
	defer stream.Close()
	if !stream.Next() || stream.Current().Message.Usage.InputTokens != 1000 {
		t.Fatalf("no first event: %v", stream.Err())
	}
	time.AfterFunc(20*time.Millisecond, cancel)
	if stream.Next() {
		t.Errorf("the stalled stream went on with %s", stream.Current().Type)
	}
	if bill := srv.Bill()[sonnet]; bill.Input != 1000 || bill.Output != 2000 {
		t.Errorf("bill %+v, want the input and max_tokens of output", bill)
	}
}

func TestPace(t *testing.T) {
	const gap, events = 5 * time.Millisecond, 7
	start := time.Now()
	post(t, tt.New(t, tt.Text("a").Pace(gap)), messages, streamedHello)
	if took := time.Since(start); took < events*gap {
		t.Errorf("took only %v", took)
	}
}

func TestIterationsAreBilledToTheirModels(t *testing.T) {
	own, advice := llm.Tokens{Input: 10, Output: 2, CacheRead: 7}, llm.Tokens{Input: 500, Output: 30}
	searches := llm.ServerToolUse{WebSearches: 2}
	srv := tt.New(t, tt.Text("a").Usage(llm.Usage{Tokens: own, ServerToolUse: searches, Iterations: []llm.Iteration{
		{Type: "message", Tokens: own}, {Type: "advisor_message", Model: "claude-opus-5-6", Tokens: advice},
	}}))
	message, err := accumulate(t, srv, helloParams())
	if u := message.Usage; err != nil || u.CacheReadInputTokens != 7 || u.OutputTokens != 2 {
		t.Errorf("usage %+v, error %v", u, err)
	}
	want := map[string]llm.Usage{sonnet: {Tokens: own, ServerToolUse: searches}, "claude-opus-5-6": {Tokens: advice}}
	if diff := cmp.Diff(want, srv.Bill()); diff != "" {
		t.Error(diff)
	}
}

func TestCountsAgreeWithUsage(t *testing.T) {
	srv := tt.New(t, tt.Text("a"))
	body := with("system", `"`+strings.Repeat("word ", 800)+`"`)
	counted := gjson.Get(post(t, srv, messages+"/count_tokens", edit(body, "max_tokens", "")).body, "input_tokens").Int()
	used := gjson.Get(post(t, srv, messages, body).body, "usage.input_tokens").Int()
	if counted != used || used < 800 || used > 1200 || len(srv.CountRequests()) != 1 || len(srv.Requests()) != 1 {
		t.Errorf("counted %d, used %d", counted, used)
	}
}

// recorder stands for the test that a server reports to.
type recorder struct {
	tt.TB
	cleanup  func()
	reported string
}

func (r *recorder) Cleanup(f func())             { r.cleanup = f }
func (r *recorder) Errorf(_ string, args ...any) { r.reported = args[0].(error).Error() }

func TestMistakesFailTheTest(t *testing.T) {
	for want, act := range map[string]func(*tt.Server) answer{
		"ran out":    func(s *tt.Server) answer { return post(t, s, messages, hello) },
		"max_tokens": func(s *tt.Server) answer { return post(t, s.ExpectRefusal("other"), messages, with("max_tokens", "")) },
		"was none": func(s *tt.Server) answer {
			return post(t, s.ExpectRefusal("x").Add(tt.HTTPError(400, "x")), messages, hello)
		},
		"not a JSON": func(s *tt.Server) answer { return post(t, s.Add(tt.Block("{")), messages, hello) },
		"after event 9": func(s *tt.Server) answer {
			return post(t, s.Add(tt.Text("a").End(tt.After("ping", 9))), messages, streamedHello)
		},
		"panicked": func(s *tt.Server) answer {
			return post(t, s.Respond(func(*tt.Request) tt.Reply { panic("oops") }), messages, hello)
		},
	} {
		test := &recorder{TB: t}
		got := act(tt.New(test))
		test.cleanup()
		if got.status != http.StatusBadRequest || !strings.Contains(test.reported, want) {
			t.Errorf("status %d, reported %q, want %q", got.status, test.reported, want)
		}
	}
}
