package gateway

import (
	"context"
	"log/slog"
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/spend"
)

// No label has a value that a client or a model can invent.
type metrics struct {
	handler  http.Handler
	open     prometheus.Gauge
	reasks   prometheus.Counter
	duration *prometheus.HistogramVec

	requests, calls, faults, unmatched, spent, tokens *prometheus.CounterVec
}

func newMetrics() *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	add := promauto.With(registry)
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return add.NewCounterVec(prometheus.CounterOpts{Name: "toolgate_" + name + "_total", Help: help}, labels)
	}
	return &metrics{
		handler: promhttp.HandlerFor(registry, promhttp.HandlerOpts{}),
		open:    add.NewGauge(prometheus.GaugeOpts{Name: "toolgate_open_requests", Help: "Requests in progress."}),
		duration: add.NewHistogramVec(prometheus.HistogramOpts{Name: "toolgate_request_duration_seconds",
			Help: "How long requests took, to the end of the answer.", Buckets: prometheus.ExponentialBuckets(0.01, 3, 11)}, []string{"route"}),
		reasks:    counter("reasks", "Turns that were refused and asked for again.").WithLabelValues(),
		requests:  counter("requests", "Requests, by how they ended.", "route", "status"),
		calls:     counter("tool_calls", "Tool calls, by verdict.", "verdict"),
		faults:    counter("faults", "Broken rules, in calls and in the results of each request.", "in", "rule"),
		unmatched: counter("unmatched_contracts", "Requests with tools, none of which matched the contract.", "contract"),
		spent:     counter("spend_usd", "What was spent: exactly, or as an upper bound.", "model", "kind"),
		tokens:    counter("tokens", "Tokens, by the rate that they are billed at.", "model", "kind"),
	}
}

// charged adds an attempt to the exchange's usage and to the metrics.
func (x *exchange) charged(charge spend.Charge) {
	model := charge.Model
	if !x.config.Prices.Known(model) {
		model = "unpriced"
	}
	add := func(counter *prometheus.CounterVec, kind string, amount float64) {
		if amount > 0 {
			counter.WithLabelValues(model, kind).Add(amount)
		}
	}
	add(x.metrics.spent, "exact", float64(charge.Cost.Exact)/float64(spend.Dollar))
	add(x.metrics.spent, "upper_bound", float64(charge.Cost.UpperBound)/float64(spend.Dollar))
	u, sum := charge.Usage, &x.usage
	if u == nil {
		return
	}
	add(x.metrics.tokens, "input", float64(u.Input))
	add(x.metrics.tokens, "output", float64(u.Output))
	add(x.metrics.tokens, "cache_read", float64(u.CacheRead))
	add(x.metrics.tokens, "cache_write", float64(u.CacheWrite))
	sum.Add(u.Tokens)
	sum.ServerToolUse.WebSearches += u.ServerToolUse.WebSearches
	sum.ServerToolUse.WebFetches += u.ServerToolUse.WebFetches
	sum.ServiceTier, sum.Speed, sum.InferenceGeo = u.ServiceTier, u.Speed, u.InferenceGeo
}

func (g *Gateway) alert(alert spend.Alert) {
	g.log.Warn("a budget is nearly spent", "budget", alert.Budget, "period", alert.Period, "cap_usd", alert.Cap, "spent_usd", alert.Spent)
}

func (x *exchange) noteUnmatched() {
	for _, contract := range x.rules.Unmatched {
		x.metrics.unmatched.WithLabelValues(contract).Inc()
		if _, known := x.policy.reported.LoadOrStore([2]string{x.key.Name, contract}, true); !known {
			x.log.Warn("a contract matches no tool of the request", "contract", contract, "key", x.key.Name)
		}
	}
}

func (x *exchange) noteVerdicts(t *turn) {
	for _, verdict := range t.verdicts {
		outcome := string(verdict.Verdict)
		if verdict.Verdict == journal.Refused {
			x.noteFaults("call", verdict.Tool, verdict.Faults)
			x.watchRefusal(verdict)
		} else if t.faults != nil {
			outcome = "not_run"
		}
		x.metrics.calls.WithLabelValues(outcome).Inc()
	}
}

// noteFaults leaves out the faults' messages and paths, and an unknown tool's name, which may quote the conversation.
func (x *exchange) noteFaults(in, tool string, faults []toolgate.Fault) {
	if !x.rules.Declares(tool) && !x.policy.binder.Covers(tool) {
		tool = "(undeclared)"
	}
	var rules []string
	for _, fault := range faults {
		rules = append(rules, fault.Rule)
		x.metrics.faults.WithLabelValues(in, fault.Rule).Inc()
	}
	x.log.Warn("a "+in+" was refused", "key", x.key.Name, "run", x.run.ID, "tool", tool, "rules", rules, "enforced", !x.policy.Observe)
}

// record leaves out an error's message too, unless the fault is the gateway's own.
func (x *exchange) record(ctx context.Context, route string, took time.Duration, failed *failure) {
	status, level := x.client.status, slog.LevelInfo
	if x.client.err != nil || failed != nil && ctx.Err() != nil && failed.Status != http.StatusRequestTimeout {
		status = statusHungUp
	}
	x.metrics.requests.WithLabelValues(route, strconv.Itoa(status)).Inc()
	x.metrics.duration.WithLabelValues(route).Observe(took.Seconds())

	attrs := append(make([]slog.Attr, 0, 12), slog.String("route", route), slog.Int("status", status), slog.Int64("ms", took.Milliseconds()))
	if x.key != nil {
		attrs = append(attrs, slog.String("key", x.key.Name))
	}
	if x.account != nil {
		attrs = append(attrs, slog.String("run", x.run.ID), slog.String("model", x.model), slog.Int("attempts", x.attempts))
		attrs = append(attrs, costAttrs(x.account.Cost())...)
	}
	if failed != nil {
		attrs = append(attrs, slog.String("error", failed.Type), slog.String("code", failed.Code))
		if failed.private != nil && status != statusHungUp {
			attrs = append(attrs, slog.String("cause", x.upstream.secrets.Hide(failed.private.Error())))
		}
	}
	if status >= 500 {
		level = slog.LevelError
	}
	x.log.LogAttrs(ctx, level, "request", attrs...)
}

func costAttrs(cost spend.Cost) []slog.Attr {
	switch {
	case cost.Unknown:
		return []slog.Attr{slog.Any("cost_usd", nil)}
	case cost.UpperBound != 0:
		return []slog.Attr{slog.String("cost_usd", cost.Exact.String()), slog.String("upper_bound_usd", cost.UpperBound.String())}
	}
	return []slog.Attr{slog.String("cost_usd", cost.Exact.String())}
}
