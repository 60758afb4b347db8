package gateway

import (
	"net/http"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/spend"
)

// No label has a value that a client or a model can invent.
type metrics struct {
	registry *prometheus.Registry
	handler  http.Handler
	open     prometheus.Gauge
	reasks   prometheus.Counter
	duration *prometheus.HistogramVec

	requests, calls, faults, unmatched, spent, tokens *prometheus.CounterVec
	upstreamFailures, prefixChanges                   *prometheus.CounterVec
}

func newMetrics() *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	add := promauto.With(registry)
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return add.NewCounterVec(prometheus.CounterOpts{Name: "toolgate_" + name + "_total", Help: help}, labels)
	}
	return &metrics{
		registry: registry,
		handler:  promhttp.HandlerFor(registry, promhttp.HandlerOpts{}),
		open:     add.NewGauge(prometheus.GaugeOpts{Name: "toolgate_open_requests", Help: "Requests in progress."}),
		duration: add.NewHistogramVec(prometheus.HistogramOpts{Name: "toolgate_request_duration_seconds",
			Help: "How long requests took, to the end of the answer.", Buckets: prometheus.ExponentialBuckets(0.01, 3, 11)}, []string{"route"}),
		reasks:    counter("reasks", "Turns that were refused and asked for again.").WithLabelValues(),
		requests:  counter("requests", "Requests, by how they ended.", "key", "route", "status"),
		calls:     counter("tool_calls", "Tool calls, by verdict.", "key", "verdict"),
		faults:    counter("faults", "Broken rules, in calls and in the results of each request.", "in", "key", "rule"),
		unmatched: counter("unmatched_contracts", "Requests with tools, none of which matched the contract.", "contract"),
		spent:     counter("spend_usd", "What was spent: exactly, or as an upper bound.", "key", "model", "kind"),
		tokens:    counter("tokens", "Tokens, by the rate that they are billed at.", "key", "model", "kind"),

		upstreamFailures: counter("upstream_failures", "Attempts that failed through the upstream's fault.", "upstream"),
		prefixChanges:    counter("prefix_changes", "Requests that did not begin like the one before, by the first part that differed.", "part"),
	}
}

// countCharge adds an attempt to the exchange's totals and to the metrics.
func (x *exchange) countCharge(charge spend.Charge) {
	m, model := x.gateway.metrics, charge.Model
	if !x.settings.Prices.Known(model) || strings.HasPrefix(x.request.model, "vertex/") { // any region has a price
		model = "unpriced"
	}
	add := func(counter *prometheus.CounterVec, kind string, amount float64) {
		if amount > 0 {
			counter.WithLabelValues(x.key.Name, model, kind).Add(amount)
		}
	}
	add(m.spent, "exact", float64(charge.Cost.Exact)/float64(spend.Dollar))
	add(m.spent, "upper_bound", float64(charge.Cost.UpperBound)/float64(spend.Dollar))
	if u := charge.Usage; u != nil {
		add(m.tokens, "input", float64(u.Input))
		add(m.tokens, "output", float64(u.Output))
		add(m.tokens, "cache_read", float64(u.CacheRead))
		add(m.tokens, "cache_write", float64(u.CacheWrite))
		x.totals.tokens.Add(u.Tokens)
	}
}

// countVerdicts counts and logs the verdicts on a turn, once they are recorded.
func (x *exchange) countVerdicts(t *turn) {
	for _, verdict := range t.verdicts {
		label := string(verdict.Ruling())
		switch {
		case verdict.Ruling() == journal.Refused:
			x.noteFaults("call", verdict.Tool, verdict.Faults)
		case t.outcome == refused:
			label = string(journal.StatusNotRun)
		case t.outcome == held && verdict.Verdict == journal.Pending:
			x.gateway.log.Warn("a call is waiting for approval", "key", x.key.Name, "run", x.run.journal.ID, "call", verdict.ID, "tool", verdict.Tool)
		case t.outcome == held:
			continue // it is counted when its turn is judged again
		}
		x.countCall(label)
	}
}

func (x *exchange) countCall(verdict string) {
	x.gateway.metrics.calls.WithLabelValues(x.key.Name, verdict).Inc()
}
