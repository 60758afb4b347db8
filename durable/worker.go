package durable

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"sync/atomic"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/retry"
	"github.com/toolgate/toolgate/internal/timeline"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/spend"
)

// A Worker is what a Temporal worker needs to advance runs. All workers of a task queue must
// have the same agents, on the same store. An agent that has a [toolgate.Config.Project] does not
// advance another project's run, and leaves it for another worker.
type Worker struct {
	// Agents are found by [Run.Agent].
	Agents map[string]*toolgate.Agent
	// Step is how long an activity goes on starting turns; 0 means five minutes. It takes at
	// least one, and reads the run's journal once.
	Step time.Duration
}

// WorkerOptions returns the settings that suit runs, for worker.New. With Temporal's own defaults,
// stopping a worker cuts the replies in progress, and a cancel takes long to arrive.
func WorkerOptions() worker.Options {
	return worker.Options{
		MaxConcurrentActivityExecutionSize: 64,
		WorkerStopTimeout:                  10 * time.Minute,
		MaxHeartbeatThrottleInterval:       2 * time.Second,
	}
}

// Register adds the workflow and its activities to a worker, which may have others too.
func (w Worker) Register(registry worker.Registry) {
	w.Agents = maps.Clone(w.Agents)
	registry.RegisterWorkflowWithOptions(runWorkflow, workflow.RegisterOptions{Name: workflowName})
	registry.RegisterActivityWithOptions(w.activity(w.advance), activity.RegisterOptions{Name: advanceActivity})
	registry.RegisterActivityWithOptions(w.activity(look), activity.RegisterOptions{Name: lookActivity})
	registry.RegisterActivityWithOptions(w.activity(recordCancel), activity.RegisterOptions{Name: cancelActivity})
}

// activity finds the run's agent, and calls do until the run is not busy, with a heartbeat all the while.
func (w Worker) activity(do func(context.Context, *toolgate.Agent, Run) (outcome, error)) func(context.Context, Run) (outcome, error) {
	return func(ctx context.Context, run Run) (latest outcome, err error) {
		agent := w.Agents[run.Agent]
		if agent == nil { // worth retrying: a worker of a newer release may have it
			return latest, fmt.Errorf("this worker has no agent named %q", run.Agent)
		}
		defer heartbeat(ctx)()
		err = retry.WhileBusy(ctx, func() error {
			latest, err = do(ctx, agent, run)
			if errors.Is(err, journal.ErrBusy) && stopping(ctx) {
				latest, err = outcome{Stop: toolgate.StopPaused}, nil
			}
			return err
		})
		if errors.Is(err, journal.ErrOtherProject) { // worth retrying: a worker of that project may share the queue
			err = errors.New("a worker of another project took the run and did not advance it; give each project a task queue of its own")
		}
		if errors.Is(err, journal.ErrNotFound) {
			err = temporal.NewNonRetryableApplicationError(
				"the worker's store has no such run: it was deleted, or was submitted to another store", "NotFound", nil)
		}
		return latest, err
	}
}

func stopping(ctx context.Context) bool {
	select {
	case <-activity.GetWorkerStopChannel(ctx):
		return true
	default:
		return false
	}
}

// advance takes turns until the run rests, the step is over or the worker is stopping.
func (w Worker) advance(ctx context.Context, agent *toolgate.Agent, run Run) (outcome, error) {
	until := time.Now().Add(cmp.Or(w.Step, 5*time.Minute))
	var begun atomic.Bool
	result, err := agent.Run(ctx, "", toolgate.Finish(run.ID), toolgate.Owner(run.Owner), toolgate.PauseWhen(func() bool {
		firstTurn := !begun.Swap(true)
		return stopping(ctx) || !firstTurn && time.Now().After(until)
	}))
	if err != nil && result.Run != "" {
		return outcome{}, failure(ctx, err)
	}
	return outcome{result.Stop, len(result.Pending)}, err
}

// failure tells Temporal whether to try a step again. The error's own words stay in the journal,
// since the API's may quote the transcript.
func failure(ctx context.Context, err error) error {
	const see = "; the run's journal has the details"
	model, failed := errors.AsType[*llm.Error](err)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case failed:
		message := "the model failed"
		if model.Status != 0 {
			message = fmt.Sprintf("the API answered %d", model.Status)
		}
		// The loop has retried already, so only a failure that passes and costs nothing gets more.
		return temporal.NewApplicationErrorWithOptions(message+see, "ModelError", temporal.ApplicationErrorOptions{
			NonRetryable: !model.Retryable || !model.Unbilled, NextRetryDelay: model.RetryAfter})
	case errors.Is(err, spend.ErrUnbounded):
		return temporal.NewNonRetryableApplicationError(spend.ErrUnbounded.Error()+see, "Unbounded", nil)
	case errors.Is(err, journal.ErrLeaseLost), errors.Is(err, spend.ErrLeaseLost):
		return journal.ErrLeaseLost
	}
	activity.GetLogger(ctx).Warn("a run was interrupted", "Error", err) // the journal may be what failed
	return errors.New("the run was interrupted; the worker's log has the details")
}

// look is the activity with which a parked workflow checks whether its run has changed.
func look(ctx context.Context, agent *toolgate.Agent, run Run) (outcome, error) {
	latest, err := readOutcome(ctx, agent.Store(), run)
	if errors.Is(err, journal.ErrNotFound) {
		return outcome{}, nil // a change too, and the next step ends the workflow
	}
	return latest, err
}

// readOutcome gets a run's outcome from its summary.
func readOutcome(ctx context.Context, store toolgate.Store, run Run) (outcome, error) {
	found, err := timeline.Find(ctx, store.Journal(), run.ID)
	if err != nil {
		return outcome{}, err
	}
	if found.Owner != run.Owner {
		return outcome{}, fmt.Errorf("%w: %q", journal.ErrNotFound, run.ID)
	}
	return outcome{found.Stop, found.Pending}, nil
}

// recordCancel makes the journal say so of a run that was cancelled while nobody was driving it.
func recordCancel(ctx context.Context, agent *toolgate.Agent, run Run) (_ outcome, err error) {
	lease, records, err := agent.Store().Journal().Acquire(ctx, run.ID, run.Owner, journal.Resume)
	if err != nil {
		return outcome{}, err
	}
	defer func() { err = errors.Join(err, lease.Release(context.WithoutCancel(ctx))) }()
	stop := journal.Standing(records)
	if stop.Reason.Ended() || stop.Reason == toolgate.StopCancelled {
		return outcome{Stop: stop.Reason}, nil
	}
	stop.Reason, stop.Detail = toolgate.StopCancelled, "the run was cancelled"
	return outcome{Stop: stop.Reason}, lease.Append(ctx, []journal.Record{
		{Seq: journal.Replay(records).NextSeq(), Time: time.Now(), Kind: journal.KindStop, Stop: &stop}})
}
