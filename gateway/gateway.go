// Package gateway serves Claude to programs in any language, behind the gate and the meter.
//
// A program changes its base URL and its key. It then sees only tool calls that pass their schemas
// and contracts, and cannot spend past its budgets. Its tools still run in the program itself.
// docs/gateway.md describes the behaviour in full.
package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/ape"
	"github.com/toolgate/toolgate/gateway/internal/recall"
	"github.com/toolgate/toolgate/internal/review"
	"github.com/toolgate/toolgate/spend"
	"github.com/toolgate/toolgate/store"
)

// Defaults for a [Config].
const (
	DefaultBaseURL       = "https://api.anthropic.com"
	DefaultRetention     = 7 * 24 * time.Hour
	DefaultClientTimeout = 30 * time.Second
)

// Config describes a gateway. Store and APIKey are required.
type Config struct {
	// Store has the keys, the ledger and what is remembered of runs. Instances that share it share those.
	Store *store.Store
	// APIKey and BaseURL locate the Messages API. The environment is not read.
	APIKey  string
	BaseURL string

	Policy Policy
	// Budgets cap all keys together, beside each key's own.
	Budgets []spend.Budget
	Prices  spend.Prices
	// Aliases maps the model that a client names to the one that answers. A final * matches any ending.
	Aliases map[string]string

	// Retention is how long admitted calls and hidden turns are kept.
	Retention time.Duration
	// ClientTimeout is how long a client may stall while it sends or reads.
	ClientTimeout time.Duration
	// OpenMetrics serves /metrics without a key.
	OpenMetrics bool
	// Logger gets a record of each request and refusal, and no prompt. Nil means slog.Default.
	Logger *slog.Logger
	// Observer watches each request for a reply: its attempts, the calls that were refused, and its end.
	Observer toolgate.Observer
}

// A Policy is what calls are checked against, beside their schemas.
type Policy struct {
	Contracts *ape.Program     // may be nil
	Context   toolgate.Context // under that of each key
	// ErrorPattern matches the results that are failures on the OpenAI route. Nil means ^Error.
	ErrorPattern *regexp.Regexp
	// Observe logs and counts verdicts, and changes no call or result. Budgets still apply.
	Observe bool
}

type policy struct {
	Policy
	binder   *review.Binder
	reported sync.Map // the contracts that are known to have matched no tool
}

// A Gateway is an http.Handler for Claude's Messages API and OpenAI's Chat Completions.
type Gateway struct {
	config    Config
	log       *slog.Logger
	upstream  *upstream
	keys      *store.Keys
	memory    *recall.Memory
	meter     *spend.Meter
	metrics   *metrics
	catalogue catalogue
	policy    atomic.Pointer[policy]
	bodies    bodyBytes
	commits   runLocks

	draining atomic.Bool
	serving  sync.RWMutex // each request holds it to read
	stop     context.CancelFunc
	sweeper  sync.WaitGroup
}

// New returns a gateway, which the caller must close.
func New(config Config) (*Gateway, error) {
	if config.Store == nil {
		return nil, errors.New("the gateway needs a store")
	}
	upstream, err := newUpstream(cmp.Or(config.BaseURL, DefaultBaseURL), config.APIKey)
	errs := []error{err, config.Prices.Validate()}
	for _, budget := range config.Budgets {
		errs = append(errs, budget.Validate(), checkEnforceable(budget))
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	config.Retention = cmp.Or(config.Retention, DefaultRetention)
	config.ClientTimeout = cmp.Or(config.ClientTimeout, DefaultClientTimeout)
	g := &Gateway{
		config: config, log: cmp.Or(config.Logger, slog.Default()), upstream: upstream, metrics: newMetrics(),
		keys: config.Store.Keys(), memory: recall.NewMemory(config.Store), meter: spend.NewMeter(config.Store.Ledger(), config.Prices),
	}
	g.bodies.byKey = map[string]int{}
	g.SetPolicy(config.Policy)
	ctx, stop := context.WithCancel(context.Background())
	g.stop = stop
	g.sweeper.Go(func() { g.sweep(ctx) })
	return g, nil
}

// SetPolicy applies to the requests that begin from now on.
func (g *Gateway) SetPolicy(p Policy) {
	if p.ErrorPattern == nil {
		p.ErrorPattern = regexp.MustCompile(review.DefaultErrorPattern)
	}
	g.policy.Store(&policy{Policy: p, binder: review.NewBinder(p.Contracts)})
}

// Drain makes /readyz fail, so that a load balancer sends no more. Requests are still served.
func (g *Gateway) Drain() { g.draining.Store(true) }

// Close waits until the requests in progress have ended and been charged. Stop the server first,
// and close the store afterwards.
func (g *Gateway) Close() error {
	g.serving.Lock()
	defer g.serving.Unlock()
	g.stop()
	g.sweeper.Wait()
	return nil
}

func (g *Gateway) sweep(ctx context.Context) {
	for {
		if err := g.memory.Sweep(ctx); err != nil && ctx.Err() == nil {
			g.log.Warn("expired calls and turns were not erased", "error", err)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(min(max(g.config.Retention, time.Second), time.Minute)):
		}
	}
}

// ServeHTTP refuses every path that it does not know, so that nothing is spent outside the meter.
func (g *Gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	g.serving.RLock()
	defer g.serving.RUnlock()
	c := newClient(w, r, g.config.ClientTimeout)
	defer c.close()
	path, get := r.URL.Path, r.Method == http.MethodGet || r.Method == http.MethodHead
	switch post := r.Method == http.MethodPost; {
	case post && path == messagesPath:
		g.serve(c, "messages", (*exchange).serveMessages)
	case post && path == countPath:
		g.serve(c, "count_tokens", (*exchange).serveCount)
	case post && path == completionsPath:
		g.serve(c, "chat_completions", (*exchange).serveCompletions)
	case get && (path == modelsPath || strings.HasPrefix(path, modelsPath+"/")):
		g.serve(c, "models", (*exchange).serveModels)
	case get && path == "/healthz":
		fmt.Fprintln(w, "ok")
	case get && path == "/readyz":
		g.serveReady(w, r)
	case get && path == "/metrics":
		g.serveMetrics(c)
	default:
		g.serve(c, "other", func(*exchange, context.Context) *failure {
			return refusal(http.StatusNotFound, "unknown_route", "the gateway serves only POST %s, %s and %s, and GET %s",
				messagesPath, countPath, completionsPath, modelsPath)
		})
	}
}

// The paths of the API.
const (
	messagesPath    = "/v1/messages"
	countPath       = "/v1/messages/count_tokens"
	completionsPath = "/v1/chat/completions"
	modelsPath      = "/v1/models"
)

// serve does what every request of the API needs: a key before it, and a record after it.
func (g *Gateway) serve(c *client, route string, handle func(*exchange, context.Context) *failure) {
	began, ctx := time.Now(), c.request.Context()
	g.metrics.open.Inc()
	defer g.metrics.open.Dec()
	x := &exchange{Gateway: g, client: c, policy: g.policy.Load()}
	defer x.close()
	var failed *failure
	if x.key, failed = g.admit(c.request); failed == nil {
		failed = handle(x, ctx)
	}
	if failed != nil {
		c.fail(failed)
	}
	x.record(ctx, route, time.Since(began), failed)
}

func (g *Gateway) serveReady(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), 2*time.Second)
	defer cancel()
	switch {
	case g.draining.Load():
		http.Error(w, "draining", http.StatusServiceUnavailable)
	case g.config.Store.Ping(ctx) != nil:
		http.Error(w, "the store does not answer", http.StatusServiceUnavailable)
	default:
		fmt.Fprintln(w, "ok")
	}
}

func (g *Gateway) serveMetrics(c *client) {
	if !g.config.OpenMetrics {
		if _, failed := g.admit(c.request); failed != nil {
			c.fail(failed)
			return
		}
	}
	g.metrics.handler.ServeHTTP(c.w, c.request)
}
