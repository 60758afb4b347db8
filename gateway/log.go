package gateway

import (
	"context"
	"log/slog"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/spend"
)

// The logs hold nothing that a user or a model wrote.

func (g *Gateway) logAlert(alert spend.Alert) {
	g.log.Warn("a budget is nearly spent", "budget", alert.Budget, "period", alert.Period, "cap_usd", alert.Cap, "spent_usd", alert.Spent)
}

// noteUnmatched counts the contracts, patterns and settings that apply to none of the request's tools, and
// logs each of them once for a key.
func (x *exchange) noteUnmatched() {
	if len(x.request.declared) == 0 || x.settings.policy.IsEmpty() {
		return
	}
	names := make([]string, len(x.request.declared))
	for i, tool := range x.request.declared {
		names[i] = tool.Name()
	}
	for _, name := range x.settings.policy.Unmatched(names) {
		x.gateway.metrics.unmatched.WithLabelValues(name).Inc()
		_, known := x.settings.warned.LoadOrStore([2]string{x.key.Name, name}, true)
		if !known {
			x.gateway.log.Warn("a contract matches no tool of the request", "contract", name, "key", x.key.Name)
		}
	}
}

// noteFaults leaves out the faults' messages and paths, and an unknown tool's name, which may quote the conversation.
func (x *exchange) noteFaults(in, tool string, faults []journal.Fault) {
	if !slices.ContainsFunc(x.request.declared, func(declared llm.Tool) bool { return declared.Name() == tool }) {
		tool = "(undeclared)"
	}
	x.logFaults(in, x.run.journal.ID, tool, faults)
}

func (x *exchange) logFaults(in, run, tool string, faults []journal.Fault) {
	var rules []string
	for _, fault := range faults {
		rules = append(rules, fault.Rule)
		x.gateway.metrics.faults.WithLabelValues(in, x.key.Name, fault.Rule).Inc()
	}
	x.gateway.log.Warn("a "+in+" was refused", "key", x.key.Name, "run", run, "tool", tool, "rules", rules, "enforced", !x.settings.Policy.Observe)
}

// noteUpstreamFailure counts and logs an attempt that another upstream might have answered.
func (x *exchange) noteUpstreamFailure(name string, failed *failure) {
	x.gateway.metrics.upstreamFailures.WithLabelValues(name).Inc()
	attrs := []any{"upstream", name, "run", x.run.journal.ID, "model", x.request.model, "status", failed.Status, "error", failed.Type, "code", failed.Code}
	if failed.private != nil {
		attrs = append(attrs, "cause", x.settings.pool.Secrets().Hide(failed.private.Error()))
	}
	x.gateway.log.Warn("an upstream failed", attrs...)
}

// logRequest leaves out an error's message too, unless the fault is the gateway's own.
func (x *exchange) logRequest(ctx context.Context, route string, failed *failure) {
	g, took := x.gateway, time.Since(x.began)
	status, level := x.conn.status, slog.LevelInfo
	if x.conn.err != nil || failed != nil && ctx.Err() != nil && failed.Status != http.StatusRequestTimeout {
		status = statusHungUp
	}
	key := ""
	if x.key != nil {
		key = x.key.Name
	}
	g.metrics.requests.WithLabelValues(key, route, strconv.Itoa(status)).Inc()
	g.metrics.duration.WithLabelValues(route).Observe(took.Seconds())

	attrs := append(make([]slog.Attr, 0, 12), slog.String("route", route), slog.Int("status", status), slog.Int64("ms", took.Milliseconds()))
	if key != "" {
		attrs = append(attrs, slog.String("key", key))
	}
	if x.account != nil {
		attrs = append(attrs, slog.String("run", x.run.journal.ID), slog.String("model", x.request.model), slog.Int("attempts", x.totals.attempts))
		attrs = append(attrs, costAttrs(x.account.Cost())...)
	}
	if failed != nil {
		attrs = append(attrs, slog.String("error", failed.Type), slog.String("code", failed.Code))
		if failed.private != nil && status != statusHungUp {
			attrs = append(attrs, slog.String("cause", x.settings.pool.Secrets().Hide(failed.private.Error())))
		}
	}
	if status >= 500 {
		level = slog.LevelError
	}
	g.log.LogAttrs(ctx, level, "request", attrs...)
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
