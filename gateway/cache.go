package gateway

import (
	"slices"
	"time"

	"github.com/toolgate/toolgate/internal/wire"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

// Most clients set no cache markers, so the gateway adds them to tool loops. A write to the cache costs
// more than plain input, so it marks only what is likely to be read again: the parts of a prompt that are
// as they were in the conversation's last request. The attempt's record keeps checksums of those parts.

// cacheLifetime is how long the API keeps a marked prompt after its last use.
const cacheLifetime = 5 * time.Minute

// A cachePlan is what planCache found and did.
type cachePlan struct {
	prefix  *journal.Prefix // nil if the request has no tools, and once it has been recorded
	opening *opening        // set if we marked it
}

// An opening is the tools and the system prompt, which a key's conversations usually share.
type opening struct {
	key, model    string
	tools, system uint32
}

// planCache compares a request with the one before it, and adds markers if the client has set none.
func (x *exchange) planCache() {
	r := x.request
	if len(r.Tools) == 0 {
		return
	}
	sums := r.checksums()
	continues := slices.ContainsFunc(r.Messages[:max(len(r.Messages)-1, 0)], func(m llm.Message) bool { return m.Role == llm.Assistant })
	var earlier []*journal.Prefix
	if continues {
		earlier = x.run.earlierPrefixes()
	}
	prefix := sums.compare(earlier)
	r.cache.prefix = prefix
	if x.settings.NoCache || x.changesNothing() || sums.marked || r.Fields[wire.MarkerMember] != nil || prefix.Changed == journal.PartTools {
		return
	}
	// A first request may be a single question, so it only reads what other conversations have written.
	// OpenAI's clients expect caching from the start.
	shared, writes := &opening{x.key.Name, r.model, sums.tools, sums.system}, continues || r.translated
	if used, _ := x.gateway.cached.Get(*shared); !writes && time.Since(used) > cacheLifetime {
		return
	}
	marker := []byte(wire.DefaultMarker)
	r.setTools(wire.MarkLast(r.Tools, marker))
	if prefix.Changed == journal.PartSystem {
		return
	}
	r.setSystem(wire.MarkLast(r.System, marker))
	r.cache.opening = shared
	if writes && prefix.Changed == "" {
		r.set(wire.MarkerMember, marker)
	}
}

// noteCached takes the reply of an attempt that succeeded. It returns the prefix to record with it, if any.
func (x *exchange) noteCached(reply *llm.Reply) *journal.Prefix {
	plan := x.request.cache
	x.request.cache = cachePlan{}
	if usage := reply.Usage; plan.opening != nil && usage != nil && usage.CacheRead+usage.CacheWrite > 0 {
		x.gateway.cached.Put(*plan.opening, time.Now(), 1)
	}
	if plan.prefix != nil && plan.prefix.Changed != "" {
		x.gateway.metrics.prefixChanges.WithLabelValues(string(plan.prefix.Changed)).Inc()
	}
	return plan.prefix
}

// earlierPrefixes returns those of the requests that this one may follow. A run can hold several
// conversations, such as those of sub-agents, so they are all since the one that made the request's last call.
func (r *run) earlierPrefixes() []*journal.Prefix {
	var lastCall *journal.Call
	for _, step := range slices.Backward(r.steps) {
		if lastCall = step.Recorded; lastCall != nil {
			break
		}
	}
	at := len(r.log.Records) - 1
	for at >= 0 && (lastCall == nil || r.log.Records[at].Call == nil || r.log.Records[at].Call.ID != lastCall.ID) {
		at--
	}
	return r.journal.PrefixesFrom(at)
}
