package gateway

import (
	"context"
	"errors"
	"maps"

	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

// Copies of an opening request that are in progress together each begin a run, so no run's length can
// tell one that another was quicker. But an answer that must not be repeated takes the request's digest as
// an anchor, and the store lets it do so only if that anchor leads where it did when the request looked.
// A copy that loses looks again, and joins the winner's run.

// recordOpening is [exchange.record], in the run that another copy of the request has begun if there is one.
func (x *exchange) recordOpening(ctx context.Context, t *turn, plan func(*draft) *failure) *failure {
	r, anchors := x.run, x.openingAnchors(t.uses)
	if len(r.sameRequest) > 0 && len(anchors) > 1 { // the request looked before it had these calls
		if err := x.lookAgain(ctx, t); err != nil {
			return storeFailure(err)
		}
	}
	for {
		seen := r.sameRequest
		failed := x.record(ctx, func(d *draft) *failure {
			d.Expects = map[string]string{}
			for _, anchor := range anchors {
				d.Expects[anchor] = seen[anchor]
			}
			return plan(d)
		})
		if failed == nil || !errors.Is(failed.private, journal.ErrAnchorMoved) {
			return failed
		}
		if err := x.lookAgain(ctx, t); err != nil {
			return storeFailure(err)
		}
		if maps.Equal(r.sameRequest, seen) { // the anchor is of a run that has gone
			return x.record(ctx, plan)
		}
	}
}

// openingAnchors returns those that an answer with these calls may take, the request's digest first.
func (x *exchange) openingAnchors(uses []llm.ToolUse) []string {
	return append([]string{x.requestDigest()}, x.suspectAnchors(uses)...)
}

// lookAgain joins the run that owes the same request something, or else leaves the exchange in its own.
func (x *exchange) lookAgain(ctx context.Context, t *turn) error {
	r := x.run
	own, log := r.journal, r.log
	r.journal = nil
	err := x.followSameRequest(ctx, t.uses)
	if err != nil || r.journal == nil {
		r.journal, r.log, r.conversation = own, log, nil
	}
	return err
}
