package gateway

import (
	"context"
	"errors"

	"github.com/toolgate/toolgate/journal"
)

// Copies of an opening request that are in progress together each begin a run, so no run's length can
// tell one that another was quicker. But an answer that must not be repeated takes the request's digest as
// an anchor, and the store lets it do so only if that anchor leads where it did when the request looked.
// A copy that loses looks again, and joins the winner's run.

// recordOpening is [exchange.record], in the run that another copy of the request has begun if there is one.
func (x *exchange) recordOpening(ctx context.Context, plan func(*draft) *failure) *failure {
	r := x.run
	for {
		expected := r.sameRequest
		failed := x.record(ctx, func(d *draft) *failure {
			d.Expects = map[string]string{x.requestDigest(): expected}
			return plan(d)
		})
		if failed == nil || !errors.Is(failed.private, journal.ErrAnchorMoved) {
			return failed
		}
		own, log := r.journal, r.log
		r.journal = nil
		err := x.followSameRequest(ctx)
		if err != nil || r.journal == nil {
			r.journal, r.log, r.conversation = own, log, nil
		}
		if err != nil {
			return storeFailure(err)
		}
		if r.sameRequest == expected { // the anchor is of a run that has gone
			return x.record(ctx, plan)
		}
	}
}
