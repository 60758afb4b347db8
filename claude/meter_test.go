package claude_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/toolgate/toolgate/claude"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/spend"
	"github.com/toolgate/toolgate/toolgatetest"
)

const meteredModel = "claude-sonnet-4-6" // $3 and $15 a million

// A metered is a scripted server and an account to reach it through.
type metered struct {
	*testing.T
	srv      *toolgatetest.Server
	account  *spend.Account
	client   anthropic.Client
	attempts atomic.Int64 // by the SDK
}

func newMetered(t *testing.T, budget spend.Budget, script ...toolgatetest.Reply) *metered {
	account, err := spend.NewAccount(budget)
	if err != nil {
		t.Fatal(err)
	}
	m := &metered{T: t, srv: toolgatetest.New(t, script...), account: account}
	count := option.WithMiddleware(func(r *http.Request, next option.MiddlewareNext) (*http.Response, error) {
		m.attempts.Add(1)
		return next(r)
	})
	m.client = anthropic.NewClient(append(m.srv.Options(), option.WithMaxRetries(2), count, claude.WithMeter(account))...)
	return m
}

func meteredParams(model, text string) anthropic.MessageNewParams {
	return anthropic.MessageNewParams{
		Model: anthropic.Model(model), MaxTokens: 1100,
		Messages: []anthropic.MessageParam{anthropic.NewUserMessage(anthropic.NewTextBlock(text))},
	}
}

// meteredRoutes are the ways to ask for a message. Each calls onText when text has arrived.
var meteredRoutes = map[string]func(ctx context.Context, m *metered, model string, onText func()) error{
	"sdk": func(ctx context.Context, m *metered, model string, _ func()) error {
		_, err := m.client.Messages.New(ctx, meteredParams(model, "Hi"))
		return err
	},
	"sdk stream": func(ctx context.Context, m *metered, model string, onText func()) error {
		stream := m.client.Messages.NewStreaming(ctx, meteredParams(model, "Hi"))
		defer stream.Close()
		for stream.Next() {
			if stream.Current().Type == "content_block_delta" {
				onText()
			}
		}
		return stream.Err()
	},
	"model": func(ctx context.Context, m *metered, model string, onText func()) error {
		req := &llm.Request{MaxTokens: 1100, Messages: []llm.Message{{Role: llm.User, Content: llm.Content{llm.Text("Hi")}}}}
		_, _, err := m.account.Send(ctx, claude.New(model, m.srv.Options()...), req, spend.Prior{}, func(llm.Chunk) { onText() })
		return err
	},
}

func (m *metered) rows() []spend.Row {
	rows, err := m.account.Meter().Ledger().Rows(m.Context(), spend.Filter{})
	if err != nil {
		m.Fatal(err)
	}
	return rows
}

func (m *metered) wantCost(want string) {
	m.Helper()
	if got := m.account.Cost().String(); got != want {
		m.Errorf("the cost is %s, want %s", got, want)
	}
	for _, row := range m.rows() {
		if row.State == spend.Held {
			m.Errorf("a hold is still open: %+v", row)
		}
	}
}

func TestMeterPricesCachedTokensOnceOnEveryRoute(t *testing.T) {
	for name, send := range meteredRoutes {
		t.Run(name, func(t *testing.T) {
			usage := llm.Usage{Tokens: llm.Tokens{Input: 10, CacheWrite: 1000, CacheRead: 2000, Output: 100}}
			m := newMetered(t, spend.Budget{Run: spend.Dollar}, toolgatetest.Text("Hello").Usage(usage))
			if err := send(t.Context(), m, meteredModel, func() {}); err != nil {
				t.Fatal(err)
			}
			m.wantCost("$0.005880")
			if got := m.account.ByModel()[0]; got.CacheReadTokens != 2000 || got.OutputTokens != 100 || got.Saved.String() != "0.00465" {
				t.Errorf("the totals are %+v", got)
			}
		})
	}
}

func TestMeterKeepsConcurrentRequestsWithinTheCap(t *testing.T) {
	for name, send := range meteredRoutes {
		t.Run(name, func(t *testing.T) {
			var gate toolgatetest.Hold
			m := newMetered(t, spend.Budget{Run: 5 * spend.Cent}) // each request may cost nearly $0.02
			m.srv.Respond(func(*toolgatetest.Request) toolgatetest.Reply {
				return toolgatetest.Text("Hello").Tokens(10, 30).Hold(toolgatetest.Before(), &gate)
			})
			var calls sync.WaitGroup
			for range 20 {
				calls.Go(func() {
					if err := send(t.Context(), m, meteredModel, func() {}); err != nil {
						t.Error(err)
					}
				})
			}
			if err := gate.Wait(t.Context(), 2); err != nil {
				t.Fatal(err)
			}
			time.Sleep(30 * time.Millisecond) // for a third to arrive, if it can
			if n := len(m.srv.Requests()); n != 2 {
				t.Errorf("%d requests were upstream at once, want 2", n)
			}
			gate.Release()
			calls.Wait()
			m.wantCost("$0.009600")
		})
	}
}

func stalled() toolgatetest.Reply {
	return toolgatetest.Text("Hello").Tokens(1000, 50).Stall(toolgatetest.After("content_block_delta", 1))
}

const stalledCost = "at most $0.019500" // 1,000 tokens in and 1,100 out

func TestMeterBoundsAStreamThatIsCut(t *testing.T) {
	at := toolgatetest.After("content_block_delta", 1)
	reply := toolgatetest.Text("Hello").Tokens(1000, 50)
	for _, route := range []string{"sdk stream", "model"} {
		for name, reply := range map[string]toolgatetest.Reply{
			"hang-up": stalled(), "drop": reply.Drop(at), "end": reply.End(at), "error": reply.Error(at, 529, "Overloaded"),
		} {
			t.Run(route+"/"+name, func(t *testing.T) {
				m := newMetered(t, spend.Budget{Run: spend.Dollar}, reply)
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				_ = meteredRoutes[route](ctx, m, meteredModel, func() {
					if name == "hang-up" {
						cancel()
					}
				})
				m.wantCost(stalledCost)
				if rows := m.rows(); len(rows) != 1 || rows[0].State != spend.Bounded {
					t.Errorf("the rows are %+v", rows)
				}
			})
		}
	}
}

func TestMeterSettlesAStreamThatIsNeverClosed(t *testing.T) {
	for _, cancelled := range []bool{true, false} {
		m := newMetered(t, spend.Budget{Run: spend.Dollar}, stalled())
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		m.client.Messages.NewStreaming(ctx, meteredParams(meteredModel, "Hi")).Next()
		if cancelled {
			cancel()
		}
		for i := 0; m.rows()[0].State == spend.Held && i < 2000; i++ {
			if !cancelled {
				runtime.GC()
			}
			time.Sleep(5 * time.Millisecond)
		}
		m.wantCost(stalledCost)
	}
}

func TestMeterRefusalsAreNotSentOrRetried(t *testing.T) {
	for name, send := range meteredRoutes {
		t.Run(name, func(t *testing.T) {
			m := newMetered(t, spend.Budget{Run: spend.Cent / 10})
			if err := send(t.Context(), m, "my-model", nil); !errors.Is(err, spend.ErrUnbounded) || !strings.Contains(err.Error(), `prices: {"my-model"`) {
				t.Errorf("a model with no price gave %v", err)
			}
			if err := send(t.Context(), m, meteredModel, nil); !errors.Is(err, spend.ErrBudget) {
				t.Errorf("a spent cap gave %v", err)
			}
			if sent, tried := len(m.srv.Requests()), m.attempts.Load(); sent != 0 || tried > 2 {
				t.Errorf("%d requests were sent, in %d attempts", sent, tried)
			}
		})
	}
}

func TestMeterHoldsEachOfTheSDKsRetries(t *testing.T) {
	ok := toolgatetest.Text("Hello").Tokens(1000, 100).Header("retry-after-ms", "1")
	m := newMetered(t, spend.Budget{Run: spend.Dollar},
		toolgatetest.HTTPError(529, "Overloaded").Header("retry-after-ms", "1"), ok.Drop(toolgatetest.After("", 1)), ok)
	if err := meteredRoutes["sdk"](t.Context(), m, meteredModel, nil); err != nil {
		t.Fatal(err)
	}
	rows := m.rows()
	if len(rows) != 3 || rows[2].Cost != (spend.Cost{}) || rows[1].Cost.UpperBound < 1100*15_000 || rows[0].Cost.String() != "$0.004500" {
		t.Errorf("the rows are %+v", rows)
	}
}

func TestMeterChargesNothingWhenTheServerIsDown(t *testing.T) {
	m, down := newMetered(t, spend.Budget{Run: spend.Dollar}), httptest.NewServer(nil)
	down.Close()
	if _, err := m.client.Messages.New(t.Context(), meteredParams(meteredModel, "Hi"), option.WithBaseURL(down.URL), option.WithMaxRetries(0)); err == nil {
		t.Error("there was no error")
	}
	m.wantCost("$0.000000")
}

func TestMeterCountsTokensThenLowersMaxTokens(t *testing.T) {
	m := newMetered(t, spend.Budget{Call: 3 * spend.Cent}, toolgatetest.Text("Hello"))
	params := meteredParams(meteredModel, strings.Repeat("word ", 2000))
	params.MaxTokens = 8000
	if _, err := m.client.Messages.New(t.Context(), params); err != nil {
		t.Fatal(err)
	}
	sent := m.srv.Requests()[0]
	if worst := spend.USD(sent.InputTokens*3000 + sent.MaxTokens*15_000); worst > 3*spend.Cent || worst < 2*spend.Cent || len(m.srv.CountRequests()) != 1 {
		t.Errorf("max_tokens %d may cost $%v, after %d counts", sent.MaxTokens, worst, len(m.srv.CountRequests()))
	}
}

func TestMeterMakesTheToolRunnerSendTheWholeHistory(t *testing.T) {
	m := newMetered(t, spend.Budget{Run: spend.Dollar}, toolgatetest.Text("Hello").Tokens(1000, 100))
	runner := m.client.Beta.Messages.NewToolRunner(nil, anthropic.BetaToolRunnerParams{BetaMessageNewParams: anthropic.BetaMessageNewParams{
		Model: meteredModel, MaxTokens: 1000,
		Messages: []anthropic.BetaMessageParam{anthropic.NewBetaUserMessage(anthropic.NewBetaTextBlock("Hi"))},
	}})
	if _, err := runner.RunToCompletion(t.Context()); err != nil {
		t.Fatal(err)
	}
	if tried := m.attempts.Load(); tried != 2 || len(m.srv.Refusals()) != 0 {
		t.Errorf("%d attempts and %d refusals upstream, want one attempt with a thread and one without", tried, len(m.srv.Refusals()))
	}
	m.wantCost("$0.004500")
}

func TestMeterPassesOnlyFreePaths(t *testing.T) {
	m := newMetered(t, spend.Budget{})
	srv := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer srv.Close()
	for request, free := range map[string]bool{
		"GET v1/models": true, "POST v1/files": true, "POST v1/messages/count_tokens": true, "POST v1/messages/batches/b/cancel": true,
		"POST v1/messages/batches": false, "POST v1/sessions": false, "POST v1/messages/": false, "POST model/m/invoke": false,
	} {
		method, path, _ := strings.Cut(request, " ")
		err := m.client.Execute(t.Context(), method, path, nil, nil, option.WithBaseURL(srv.URL))
		if free && err != nil || !free && !errors.Is(err, spend.ErrUnbounded) {
			t.Errorf("%s gave %v", request, err)
		}
	}
}
