package gateway

import (
	"net/http"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"

	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/spend"
)

// No label has a value that a client or a model can invent.
type metrics struct {
	registry *prometheus.Registry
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

// serveMetrics shows a key only its own figures, and those of no key. A user of the dashboard sees all.
func (g *Gateway) serveMetrics(c *connection, open bool) {
	var shown prometheus.Gatherer = g.metrics.registry
	if !open && !g.isFromUser(c.request) {
		key, _, failed := g.admit(c.request)
		if failed != nil {
			c.fail(failed)
			return
		}
		shown = g.metrics.ofKey(key.Name)
	}
	promhttp.HandlerFor(shown, promhttp.HandlerOpts{}).ServeHTTP(c.w, c.request)
}

func (g *Gateway) isFromUser(r *http.Request) bool {
	_, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	_, err := g.store.Users().Find(r.Context(), token)
	return err == nil
}

func (m *metrics) ofKey(name string) prometheus.GathererFunc {
	namesAnother := func(label *dto.LabelPair) bool {
		return label.GetName() == "key" && label.GetValue() != "" && label.GetValue() != name
	}
	return func() ([]*dto.MetricFamily, error) {
		families, err := m.registry.Gather()
		for _, family := range families {
			family.Metric = slices.DeleteFunc(family.Metric, func(series *dto.Metric) bool { return slices.ContainsFunc(series.Label, namesAnother) })
		}
		return slices.DeleteFunc(families, func(family *dto.MetricFamily) bool { return len(family.Metric) == 0 }), err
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
