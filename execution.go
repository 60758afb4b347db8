package toolgate

import (
	"context"
	"sync"
	"time"

	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/spend"
)

// An execution is this process's work on one call, from taking its place in the order until it has
// ended. The call's lasting state is its [journal.Slot]:
//
//	requested ─▶ judged ─┬─ refused ───────────────────────────────▶ result: refused
//	               ▲     ├─ pending ─┬─ denied ────────────────────▶ result: denied
//	               └─────│───────────┴─ approved
//	                     └─ admitted ─┬─ skipped ──────────────────▶ result: not_run
//	                                  └─ handler runs ─▶ checked ──▶ result: ok, failed, invalid,
//	                                                                         unknown or not_run
//
// The steps are in dispatch.go (waiting for earlier calls), admit.go (judging, approval, and storing
// the intent), handler.go (running the handler) and result.go (checking and recording the result).
//
// An execution can end and leave its slot without a result: the call is pending, the run was
// cancelled before its turn, or it is a sub-agent that had to stop. A resume makes a new execution
// for the slot. A slot that a crash left admitted is run again, unless it is a write, whose outcome
// is then unknown.
type execution struct {
	dispatcher *dispatcher
	slot       *journal.Slot
	tool       *checkedTool // nil if there is no such tool
	rerun      bool         // it was started before the run was interrupted
	byCode     bool         // the result goes to code that the API is running
	exclusive  bool         // later calls wait for it

	done    chan struct{}
	ended   bool  // done is closed; guarded by run.mu
	stopErr error // why it ended without a result, or why the run cannot go on after it

	// Set when the handler is started.
	call      *Call
	hold      *spend.Hold
	began     time.Time
	callerCtx context.Context
	cancel    context.CancelFunc // of the handler's ctx; nil for a sub-agent

	// What the handler itself did, whatever its middleware reports.
	mu         sync.Mutex
	classified bool          // the status is final, and the handler may not be entered again
	acted      int           // attempts that did not say that nothing happened
	inDoubt    bool          // an attempt may or may not have taken effect
	running    int           // attempts that have not returned
	returned   chan struct{} // closed when the last of them does, if it was abandoned
}

// end lets the calls that wait for this one go on. It must be called exactly once.
func (x *execution) end(stopErr error) {
	r := x.dispatcher.run
	r.mu.Lock()
	x.stopErr, x.ended = stopErr, true
	delete(r.executions, x.slot)
	r.mu.Unlock()
	close(x.done)
	r.unended.Done()
}
