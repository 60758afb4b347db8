package durable

// A run has one workflow, which repeats the activity "advance" until the run has ended. Each
// advance takes the run's lease, takes turns for a while, and returns the reason why it stopped.
//
// A run that waits for a decision or for a higher cap is parked: its workflow stays open and holds
// no worker. Whoever changes that records the change in the store first, and then sends the wake
// signal. The signal carries nothing, so losing or repeating it does no harm: a parked workflow
// also checks the store now and then, and an advance with nothing to do parks the run again.

import (
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/toolgate/toolgate"
)

// These names, the JSON of the types below and the order of the workflow's commands are in the
// histories of waiting runs. Guard a change with workflow.GetVersion.
const (
	workflowName    = "toolgate.Run"
	advanceActivity = "toolgate.Advance"
	lookActivity    = "toolgate.Look"
	cancelActivity  = "toolgate.Cancel"
	wakeSignal      = "wake"
)

const (
	// stepAttempts bounds the tries at one step, since Temporal's default is to try for ever.
	stepAttempts = 10
	// maxHistory is the number of events at which the workflow continues as new.
	maxHistory = 500
	// A parked run looks at its journal after firstLook, and then ever less often.
	firstLook, lastLook = time.Minute, time.Hour
)

// A job is the workflow's input.
type job struct {
	Run
	Heartbeat time.Duration `json:"heartbeat_ns"`
	Parked    *outcome      `json:"parked,omitempty"` // carried over when a parked run continues as new
}

// An outcome is all that Temporal learns of where a run came to rest.
type outcome struct {
	Stop    toolgate.StopReason `json:"stop"`
	Pending int                 `json:"pending,omitempty"`
}

// parked reports whether the run waits for a person: to decide a call, or to raise a cap.
func (o outcome) parked() bool {
	return o.Stop == toolgate.StopBudget || o.Stop == toolgate.StopApproval && o.Pending > 0
}

// runWorkflow advances a run step by step until it has ended, failed or been cancelled.
func runWorkflow(ctx workflow.Context, j job) (outcome, error) {
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		StartToCloseTimeout: 24 * time.Hour, // a turn has no set length; it is the heartbeat that finds the dead
		HeartbeatTimeout:    j.Heartbeat,
		WaitForCancellation: true, // a write that has started may finish
		RetryPolicy:         &temporal.RetryPolicy{MaximumAttempts: stepAttempts, MaximumInterval: time.Minute},
	})
	wake := workflow.GetSignalChannel(ctx, wakeSignal)
	for ctx.Err() == nil {
		if historyIsLong(ctx) {
			signalled := drainSignals(wake)
			if signalled {
				j.Parked = nil
			}
			return outcome{}, workflow.NewContinueAsNewError(ctx, workflowName, j)
		}
		if j.Parked != nil {
			goOn := park(ctx, wake, j)
			if goOn {
				j.Parked = nil
			}
			continue
		}
		drainSignals(wake) // this step will read whatever their senders recorded
		var latest outcome
		err := workflow.ExecuteActivity(ctx, advanceActivity, j.Run).Get(ctx, &latest)
		signalled := drainSignals(wake)
		switch {
		case signalled: // something was recorded that the step may have missed
		case err != nil && ctx.Err() == nil, latest.Stop.Ended():
			return latest, err
		case latest.parked():
			j.Parked = &latest
		}
	}
	uncancelled, _ := workflow.NewDisconnectedContext(ctx)
	err := workflow.ExecuteActivity(uncancelled, cancelActivity, j.Run).Get(uncancelled, nil)
	if err != nil {
		workflow.GetLogger(ctx).Warn("the cancel could not be recorded in the journal", "Error", err)
	}
	return outcome{}, ctx.Err()
}

// park holds no worker until there is a reason to go on, which it reports. It also looks at the
// journal now and then, since whoever decided a call may have died before sending the signal.
func park(ctx workflow.Context, wake workflow.ReceiveChannel, j job) (goOn bool) {
	for wait := firstLook; !historyIsLong(ctx); wait = min(2*wait, lastLook) {
		signalled, err := workflow.AwaitWithTimeout(ctx, wait, func() bool { return wake.Len() > 0 })
		if signalled || err != nil {
			return true
		}
		var now outcome
		err = workflow.ExecuteActivity(ctx, lookActivity, j.Run).Get(ctx, &now)
		if err == nil && now != *j.Parked {
			return true
		}
	}
	return false
}

// drainSignals takes the signals that have come, and reports whether there were any.
func drainSignals(wake workflow.ReceiveChannel) (some bool) {
	for wake.ReceiveAsync(nil) {
		some = true
	}
	return some
}

func historyIsLong(ctx workflow.Context) bool {
	return workflow.GetInfo(ctx).GetCurrentHistoryLength() >= maxHistory
}
