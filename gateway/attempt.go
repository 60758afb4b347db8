package gateway

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate/internal/upstream"
	"github.com/toolgate/toolgate/internal/wire"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/spend"
)

// ask gets the model's next turn.
func (x *exchange) ask(ctx context.Context) (*turn, *failure) {
	if x.totals.attempts == 0 {
		x.planCache()
	}
	reply, body, failed := x.askInTurn(ctx)
	switch {
	case failed != nil:
		return nil, failed
	case reply.StopReason == llm.StopSchemaFailed && x.request.translated: // its format has no such reason
		return nil, upstreamFailure(&llm.Error{Message: "the API could not hold the reply to its schema", Retryable: true})
	}
	if err := wire.DistinctIDs(reply.Content.ToolUses()); err != nil && !x.settings.Policy.Observe {
		return nil, upstreamFailure(&llm.Error{Message: "the reply's tool calls do not have distinct ids", Retryable: true})
	}
	t := x.newTurn(reply)
	t.live, t.body = true, body
	return t, nil
}

// askInTurn asks the request's model, and then each fallback while they fail for a passing reason.
func (x *exchange) askInTurn(ctx context.Context) (*llm.Reply, []byte, *failure) {
	reply, body, failed := x.askModel(ctx)
	if failed == nil || !failed.FailOver || !failed.Retryable {
		return reply, body, failed
	}
	tried, streamed := []string{x.request.model}, x.conn.streamedBytes()
	for _, name := range x.settings.FallbackModels {
		model := x.settings.resolve(name)
		if slices.Contains(tried, model) || !x.allows(model) && !slices.Contains(x.key.Models, name) {
			continue
		}
		tried = append(tried, model)
		x.fallBackTo(model)
		// The client did not ask for this model, so it is not told why this model refuses its request.
		reply, body, own := x.askModel(ctx)
		if own == nil || ctx.Err() != nil || x.conn.streamedBytes() > streamed {
			return reply, body, own
		}
	}
	return nil, nil, failed
}

func (x *exchange) askModel(ctx context.Context) (*llm.Reply, []byte, *failure) {
	reply, body, failed := x.tryRoutes(ctx)
	if failed != nil && x.dropRefusedThinking(failed) {
		return x.tryRoutes(ctx)
	}
	return reply, body, failed
}

// tryRoutes makes an attempt at each upstream, with no wait, while they are at fault and the client has
// had nothing of theirs. The failure has FailOver set if that was so of them all.
func (x *exchange) tryRoutes(ctx context.Context) (*llm.Reply, []byte, *failure) {
	var best *failure
	routes, streamed := x.routes(), x.conn.streamedBytes()
	for i := range routes {
		reply, body, failed := x.attempt(ctx, routes[i:])
		if failed == nil {
			return reply, body, nil
		}
		if x.conn.streamedBytes() > streamed {
			failed.FailOver = false
		} else if reply != nil && x.request.stream { // the responder is holding some of its events
			x.responder.discard(&llm.Reply{})
		}
		if !failed.FailOver {
			return nil, nil, failed
		}
		if best == nil || wire.IsMoreHopeful(&failed.Error, &best.Error) {
			best = failed
		}
	}
	return nil, nil, best
}

// dropRefusedThinking strips all thinking if the API has refused a signature, as it does when hidden
// turns have expired. It reports whether the request is worth sending again; a refused one costs nothing.
func (x *exchange) dropRefusedThinking(failed *failure) bool {
	if !failed.Unbilled || failed.Status != http.StatusBadRequest || !strings.Contains(failed.Message, "thinking` block") || x.changesNothing() {
		return false
	}
	hidden := transcript{messages: x.hidden}
	inOutgoing, inHidden := x.outgoing.stripThinking(), hidden.stripThinking()
	x.hidden = hidden.messages
	x.settleThinking()
	return inOutgoing || inHidden
}

// attempt sends one request to the first of the routes, through the meter.
func (x *exchange) attempt(ctx context.Context, routes []upstream.Route) (*llm.Reply, []byte, *failure) {
	call := &upstreamCall{x: x, routes: routes, outgoing: x.outgoing.with(x.hidden)}
	request := *x.request.Request
	request.Messages = call.outgoing.messages
	if x.watcher != nil {
		ctx = x.watcher.Asking(ctx, "", call.Name())
	}
	began := time.Now()
	reply, charge, err := x.account.Send(ctx, call, &request, spend.Prior{}, nil)
	if charge.Model == "" {
		return nil, nil, meterFailure(err)
	}
	failed := call.failed
	if err := x.grantResources(ctx, reply); err != nil && failed == nil {
		failed = unavailable(err)
	}
	attempt := &journal.Attempt{Charge: charge, Elapsed: journal.Duration(time.Since(began)), Upstream: routes[0].Upstream()}
	if failed == nil {
		attempt.Prefix = x.noteCached(reply)
	} else if failed.FailOver {
		x.noteUpstreamFailure(attempt.Upstream, failed)
	}
	x.countCharge(charge)
	x.noteAttempt(attempt, reply, failed)
	return reply, call.body, failed
}
