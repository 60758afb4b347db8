package gateway

import (
	"context"
	"hash/crc32"
	"slices"
	"sync"

	"github.com/toolgate/toolgate/journal"
)

// Copies of an opening request that are in progress together each begin a run, so no append can tell
// one that another was quicker. Before such a request delivers a write or holds a turn, it therefore
// looks once more for a run that owes the same request something, and joins it. Within an instance,
// looking and recording are one step. Between instances they are not, unless a header names the run.

// lookAgain is never sent. A plan returns it to have [exchange.recordOpening] called.
var lookAgain = new(failure)

// openingLocks are chosen by a request's digest.
type openingLocks [64]sync.Mutex

func (x *exchange) mustLookAgain(t *turn) bool {
	mustNotRepeat := func(call journal.Call) bool { return call.Effect == journal.Write || call.Verdict == journal.Pending }
	isFirst := x.run.opening && !x.run.lookedAgain && t.from == nil && x.denied == nil
	return isFirst && x.mayHoldTurns() && slices.ContainsFunc(t.verdicts, mustNotRepeat)
}

// recordOpening is [exchange.record], in the run that another copy of the request has begun if there is one.
func (x *exchange) recordOpening(ctx context.Context, plan func(*draft) *failure) *failure {
	r, locks := x.run, &x.gateway.openings
	lock := &locks[crc32.ChecksumIEEE([]byte(x.requestDigest()))%uint32(len(locks))]
	lock.Lock()
	defer lock.Unlock()
	own, log := r.journal, r.log
	r.lookedAgain = true
	err := x.followSameRequest(ctx)
	if err != nil || r.journal == nil {
		r.journal, r.log, r.conversation = own, log, nil
	}
	if err != nil {
		return storeFailure(err)
	}
	return x.record(ctx, plan)
}
