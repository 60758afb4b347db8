// Package gateway serves Claude to programs in any language, behind the gate and the meter.
//
// A program changes its base URL and its key. It then sees only tool calls that pass their schemas
// and contracts and have any approval that they need, and it cannot spend past its budgets. Its tools
// still run in the program itself.
//
// "toolgate serve" runs a gateway. To put one in a server of your own:
//
//	db, err := store.Open(ctx, "toolgate.db")
//	contracts, err := ape.Load("refunds.ape")
//	secret, err := db.Keys().Create(ctx, store.Key{Name: "shop", Budget: spend.Budget{Day: 20 * spend.Dollar}})
//	g, err := gateway.New(gateway.Config{Store: db, APIKey: apiKey, Policy: gateway.Policy{Contracts: contracts}})
//	defer g.Close()
//	err = http.ListenAndServe("127.0.0.1:8787", g)
//
// The client gives that secret as its API key. [Config] has the settings, and docs/gateway.md is the
// manual.
//
// # Limits
//
//   - The rules guard against the mistakes of a model or a program. They do not bind whoever holds the
//     key, who supplies the results and can begin a new run at will.
//   - Of a client's headers, only anthropic-version and anthropic-beta go upstream. Server-side threads
//     are refused, with the code that makes the official SDK send the whole history.
//   - A stream keeps the text of refused attempts, which it has already sent. Once it has begun, an
//     error is its last event.
//   - If a reply is cut off, or stops for another reason than tool_use, its calls are left out.
//   - A client that hangs up has its upstream request cancelled, and is charged an upper bound.
//
// # Requests in OpenAI's formats
//
//   - Leading system and developer messages become the system prompt. A later one is user text that
//     starts with "System:".
//   - A call with no result gets an error result. A result with no call becomes user text, or is
//     withheld if a contract would have had to check it.
//   - Without a limit, a reply may have 8,192 tokens, plus any thinking budget.
//   - reasoning_effort becomes the model's nearest effort, and "none" turns thinking off where it can
//     be off.
//   - response_format uses structured outputs if they can express the schema, and is otherwise asked
//     for in words.
//   - A request with legacy functions gets one call at a time. Its run is known by its text, so without
//     [RunHeader], two conversations that open alike and have the same context share one run.
//
// # For maintainers
//
// Each request is an exchange, which goes through these steps:
//
//  1. Its wire format reads it as a request of the Messages API (format.go).
//  2. It finds its run in the journal, and the results that it brings are judged (run.go).
//  3. The turns that the client never saw are put back (transcript.go).
//  4. The model is asked, through the meter, with cache markers (cache.go) and failover (attempt.go).
//  5. The reply's calls are judged and recorded in one step (decide.go). A refused turn is hidden
//     from the client and the model is asked again. A pending one is stored, and waits (approval.go).
//
// A program that has its own model uses the calls API (calls.go), or the hook of Claude Code (hook.go).
//
// An instance holds no state that a verdict depends on, so any number of them can share a store.
package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/toolgate/toolgate/internal/external"
	"github.com/toolgate/toolgate/internal/lru"
	"github.com/toolgate/toolgate/store"
)

// A Gateway is an http.Handler for Claude's Messages API and OpenAI's Chat Completions and Responses.
type Gateway struct {
	store     *store.Store
	log       *slog.Logger
	keys      *store.Keys
	runs      *external.Runs
	metrics   *metrics
	catalogue catalogue
	cached    lru.Cache[opening, time.Time] // when the API last cached each
	bodies    bodyBytes
	settings  atomic.Pointer[settings]

	draining  context.Context // ends at Drain
	drain     context.CancelFunc
	serving   sync.RWMutex // each request holds it to read
	stopSweep context.CancelFunc
	sweeper   sync.WaitGroup
}

// New returns a gateway, which the caller must close.
func New(config Config) (*Gateway, error) {
	if config.Store == nil {
		return nil, errors.New("the gateway needs a store")
	}
	g := &Gateway{
		store: config.Store, log: cmp.Or(config.Logger, slog.Default()), metrics: newMetrics(),
		keys: config.Store.Keys(), runs: external.NewRuns(config.Store.External()),
	}
	g.cached.Limit = 10_000
	if err := g.Reload(config); err != nil {
		return nil, err
	}
	g.metrics.registry.MustRegister(capCollector{g})
	g.draining, g.drain = context.WithCancel(context.Background())
	ctx, stop := context.WithCancel(context.Background())
	g.stopSweep = stop
	g.sweeper.Go(func() { g.sweep(ctx) })
	return g, nil
}

// Reload applies a config to the requests that begin from now on. It does not change the Store,
// the APIKey, the BaseURL or the Logger. After an error, the old config still applies.
func (g *Gateway) Reload(config Config) error {
	next, err := newSettings(config, g.store, g.settings.Load())
	if err != nil {
		return err
	}
	if err := g.checkNotOwnUpstream(next.Config); err != nil {
		return err
	}
	g.settings.Store(next)
	return nil
}

// checkNotOwnUpstream refuses a key of the gateway's own store as the key for Claude. Each request would
// come back as a new one, by whatever address, until that key's budget was gone.
func (g *Gateway) checkNotOwnUpstream(config Config) error {
	secrets := []string{config.APIKey}
	if len(config.Upstreams) > 0 {
		secrets = nil
	}
	for _, upstream := range config.Upstreams {
		secrets = append(secrets, upstream.APIKey)
	}
	for _, secret := range secrets {
		if secret == "" {
			continue
		}
		if key, err := g.keys.Find(context.Background(), strings.TrimSpace(secret)); err == nil {
			return fmt.Errorf("the key for Claude is the gateway's own key %q, so the gateway would call itself; "+
				"set ANTHROPIC_API_KEY and ANTHROPIC_BASE_URL for Claude here, and for the gateway only in your program", key.Name)
		}
	}
	return nil
}

// Drain makes /readyz fail, so that a load balancer sends no more. Requests are still served, but
// those that wait for approval end at once, and can be sent again to another instance.
func (g *Gateway) Drain() { g.drain() }

// Close waits until the requests in progress have ended and been charged. Stop the server first,
// and close the store afterwards.
func (g *Gateway) Close() error {
	g.drain()
	g.serving.Lock()
	defer g.serving.Unlock()
	g.stopSweep()
	g.sweeper.Wait()
	return nil
}

func (g *Gateway) sweep(ctx context.Context) {
	for {
		err := g.settings.Load().sweep(ctx, g.runs)
		if err != nil && ctx.Err() == nil {
			g.log.Warn("expired runs were not erased", "error", err)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(min(max(g.settings.Load().Retention, time.Second), time.Minute)):
		}
	}
}

// The paths of the API.
const (
	messagesPath    = "/v1/messages"
	countPath       = "/v1/messages/count_tokens"
	completionsPath = "/v1/chat/completions"
	responsesPath   = "/v1/responses"
	modelsPath      = "/v1/models"
)

// ServeHTTP refuses every path that it does not know, so that nothing is spent outside the meter.
func (g *Gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	g.serving.RLock()
	defer g.serving.RUnlock()
	settings := g.settings.Load()
	c := newConnection(w, r, formatOf(r), settings.ClientTimeout)
	defer c.stopPings()
	x := &exchange{gateway: g, settings: settings, conn: c}
	path, get := r.URL.Path, r.Method == http.MethodGet || r.Method == http.MethodHead
	switch post := r.Method == http.MethodPost; {
	case post && path == callsPath:
		x.serve("calls", x.serveCall)
	case post && path == resultsPath:
		x.serve("call_results", x.serveResult)
	case post && path == HookPath:
		x.serve("hook", x.serveHook)
	case settings.NoModel && strings.HasPrefix(path, "/v1/"):
		x.serve("other", func(context.Context) *failure {
			return refusal(http.StatusNotFound, "unknown_route", "this gateway has no model, and serves only POST %s, %s and %s", callsPath, resultsPath, HookPath)
		})
	case post && path == messagesPath:
		x.serve("messages", x.serveTurn)
	case post && path == countPath:
		x.serve("count_tokens", x.serveCount)
	case post && path == completionsPath:
		x.serve("chat_completions", x.serveTurn)
	case post && path == responsesPath:
		x.serve("responses", x.serveTurn)
	case get && (path == modelsPath || strings.HasPrefix(path, modelsPath+"/")):
		x.serve("models", x.serveModels)
	case get && path == "/healthz":
		fmt.Fprintln(w, "ok")
	case get && path == "/readyz":
		g.serveReady(w, r)
	case get && path == "/metrics":
		g.serveMetrics(c, settings.OpenMetrics)
	default:
		x.serve("other", func(context.Context) *failure {
			return refusal(http.StatusNotFound, "unknown_route", "the gateway serves only POST %s, %s, %s and %s, and GET %s",
				messagesPath, countPath, completionsPath, responsesPath, modelsPath)
		})
	}
}

func (g *Gateway) serveReady(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), 2*time.Second)
	defer cancel()
	switch {
	case g.draining.Err() != nil:
		http.Error(w, "draining", http.StatusServiceUnavailable)
	case g.store.Ping(ctx) != nil:
		http.Error(w, "the store does not answer", http.StatusServiceUnavailable)
	default:
		fmt.Fprintln(w, "ok")
	}
}
