package toolgate

import (
	"context"
	"fmt"
	"time"

	"github.com/toolgate/toolgate/internal/retry"
	"github.com/toolgate/toolgate/journal"
)

// A call that was running when its process died can outlive it: a program goes on, and so does a
// request that a server has received. Whoever takes up the run cannot see it, so no call that
// changes anything starts until the timeout of the interrupted one has passed.

// killAllowance is how long after its timeout an orphaned program may still be running.
const killAllowance = 1500 * time.Millisecond

// endOfInterrupted returns when all the interrupted calls of a run that is being opened are over.
// It is long past if there are none.
func endOfInterrupted(state *journal.State) time.Time {
	end := state.InterruptedUntil
	for _, slot := range state.Unfinished() {
		if slot.Started() && slot.Deadline.After(end) {
			end = slot.Deadline
		}
	}
	return end.Add(killAllowance)
}

// awaitInterrupted holds a call back until the interrupted ones are over, and says why.
func (d *dispatcher) awaitInterrupted(ctx context.Context, slot *journal.Slot) error {
	wait := time.Until(d.run.noChangesUntil)
	text := fmt.Sprintf("%s waits %v, since an interrupted call may still be running", slot.Use.Name, max(wait.Round(time.Second), time.Second))
	d.record(Event{Kind: journal.KindNote, Note: &journal.Note{Topic: "wait", Call: slot.Use.ID, Text: text}})
	d.notifyListener()
	return retry.Sleep(ctx, wait)
}
