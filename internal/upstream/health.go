package upstream

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/toolgate/toolgate/internal/claudemodel"
	"github.com/toolgate/toolgate/internal/retry"
	"github.com/toolgate/toolgate/llm"
)

// An upstream that fails rests, for longer after each failure in a row. When the rest is over, one
// request tries it, and the others stay away until that has succeeded or another rest has passed.
// Each model has a rest of its own, as it has its own rate limit and its own load.
var restLength = retry.Backoff{First: 10 * time.Second, Max: 5 * time.Minute}

type health struct {
	mu    sync.Mutex
	rests map[string]*rest // by restKey
}

type rest struct {
	failures     int
	began, until time.Time
}

// restKey puts all unknown models together, since a client can make up any number of them.
func restKey(model string) string {
	if _, known := claudemodel.Lookup(model); !known {
		return ""
	}
	return claudemodel.VertexID(model)
}

// isAwake reports whether a model is not resting. If the request will try this upstream first, it
// takes the one try that follows a rest.
func (h *health) isAwake(model string, now time.Time, first bool) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.rests) == 0 {
		return true
	}
	r := h.rests[restKey(model)]
	if r == nil {
		return true
	}
	if now.Before(r.until) {
		return false
	}
	if first {
		r.until = now.Add(restLength.First)
	}
	return true
}

// note takes the outcome of an attempt that was chosen at the given time. One that was already under
// way when the rest began says nothing new.
func (h *health) note(model string, chosen time.Time, failure *llm.Error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if failure == nil && len(h.rests) == 0 {
		return
	}
	key, next := restKey(model), &rest{failures: 1, began: time.Now()}
	if r := h.rests[key]; r != nil {
		if chosen.Before(r.began) {
			return
		}
		next.failures += r.failures
	}
	if failure == nil {
		delete(h.rests, key)
		return
	}
	length, _ := restLength.Delay(next.failures, failure.RetryAfter)
	next.until = next.began.Add(min(length, restLength.Max))
	if h.rests == nil {
		h.rests = map[string]*rest{}
	}
	h.rests[key] = next
}

// Report takes the failure of an attempt on the route, or nil if it succeeded. It sets the failure's
// FailOver if another upstream may do better.
func (r Route) Report(ctx context.Context, failure *llm.Error) {
	switch {
	case ctx.Err() != nil:
	case failure == nil:
		r.upstream.health.note(r.model, r.chosen, nil)
	case isUpstreamsFault(failure):
		failure.FailOver = true
		r.upstream.health.note(r.model, r.chosen, failure)
	default:
		failure.FailOver = lacksWhatWasAsked(failure)
	}
}

// isUpstreamsFault reports whether other requests are likely to fail in the same way.
func isUpstreamsFault(e *llm.Error) bool {
	switch e.Status {
	case 0:
		return e.Retryable || e.Unbilled && e.Err != nil // the latter could not be sent, as for want of credentials
	case http.StatusBadRequest:
		return mentions(e, "credit balance", "usage limits")
	case http.StatusUnauthorized, http.StatusPaymentRequired, http.StatusTooManyRequests:
		return true
	}
	return e.Retryable || e.Status >= 500 || e.Status/100 == 3
}

// lacksWhatWasAsked reports whether the upstream does not offer the request's model or one of its betas.
func lacksWhatWasAsked(e *llm.Error) bool {
	return e.Status == http.StatusNotFound || e.Status == http.StatusForbidden ||
		e.Status == http.StatusBadRequest && mentions(e, "model identifier", "on-demand throughput", "not servable", "beta flag", "anthropic-beta")
}

func mentions(e *llm.Error, phrases ...string) bool {
	message := strings.ToLower(e.Message)
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(message, phrase) })
}
