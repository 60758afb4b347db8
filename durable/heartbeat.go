package durable

import (
	"cmp"
	"context"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/activity"
)

// A heartbeat tells Temporal that the worker lives, and its answer tells the worker of a cancel.
// Temporal Cloud bills each one, so they are as far apart as the timeout allows. In between, the worker
// reads the workflow's description, which is not a billed action, and beats at once if there is news.

const (
	defaultHeartbeat = 30 * time.Second
	lookEvery        = 2 * time.Second
	// beatMargin is how late a heartbeat may be before the run goes to another worker.
	beatMargin = 10 * time.Second
)

// heartbeat beats until stop is called. It goes on after a cancel, while a write finishes.
func heartbeat(ctx context.Context) (stop func()) {
	timeout := cmp.Or(activity.GetInfo(ctx).HeartbeatTimeout, defaultHeartbeat)
	beating, stop := context.WithCancel(context.WithoutCancel(ctx))
	beat := func() { activity.RecordHeartbeat(context.WithoutCancel(ctx)) }
	go every(beating, max(timeout-beatMargin, timeout/4), beat)
	go every(beating, lookEvery, func() {
		if ctx.Err() == nil && hasNews(beating) {
			beat()
		}
	})
	return stop
}

func every(ctx context.Context, period time.Duration, do func()) {
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			do()
		case <-ctx.Done():
			return
		}
	}
}

// hasNews reports whether the activity has been cancelled, or Temporal has given up on it. If there is
// no answer, the next heartbeat finds out.
func hasNews(ctx context.Context) bool {
	info := activity.GetInfo(ctx)
	description, err := activity.GetClient(ctx).DescribeWorkflow(ctx, info.WorkflowExecution.ID, info.WorkflowExecution.RunID)
	if err != nil {
		return false
	}
	described := description.RawResponse
	if described.GetWorkflowExecutionInfo().GetStatus() != enums.WORKFLOW_EXECUTION_STATUS_RUNNING {
		return true
	}
	for _, pending := range described.GetPendingActivities() {
		if pending.GetActivityId() == info.ActivityID {
			return pending.GetAttempt() != info.Attempt || pending.GetState() != enums.PENDING_ACTIVITY_STATE_STARTED
		}
	}
	return true
}
