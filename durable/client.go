// Package durable runs agents on Temporal, for more runs than one machine holds, or runs that wait
// days for approval.
//
// Temporal schedules runs and notices dead workers. The store keeps the journal and the caps, and
// each activity is a stretch of the ordinary loop, so the gate and the meter work as they do
// anywhere. Only ids and stop reasons cross Temporal.
//
// Register agents with a [Worker], and start runs with a [Client]:
//
//	w := worker.New(temporal, "shop", durable.WorkerOptions())
//	durable.Worker{Agents: map[string]*toolgate.Agent{"support": agent}}.Register(w)
//	err = w.Start()
//
//	runs := &durable.Client{Temporal: temporal, Store: db, TaskQueue: "shop"}
//	run := durable.Run{ID: "ticket-1042", Agent: "support"}
//	err = runs.Start(ctx, run, "Where is order A-1042?")
//	stop, err := runs.Await(ctx, run)
//
// "toolgate worker" and "toolgate submit" do the same for a config; see docs/temporal.md.
package durable

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/retry"
	"github.com/toolgate/toolgate/journal"
)

// ErrNoWorkflow means that Temporal is not running the run: it never was, or has stopped.
var ErrNoWorkflow = errors.New("the run has no open workflow")

// A Run names a run, and the agent that advances it.
type Run struct {
	ID    string `json:"run"`
	Owner string `json:"owner,omitempty"` // see [toolgate.Owner]
	Agent string `json:"agent,omitempty"` // a key of [Worker.Agents]; needed only to start or resume
}

// A Client starts runs and follows them. It needs no model and no tools, and is safe for concurrent use.
type Client struct {
	Temporal  client.Client
	Store     toolgate.Store // the one that the workers' agents have
	TaskQueue string
	// Heartbeat is how long a worker may be silent before its runs go to another; 0 means 30 s.
	Heartbeat time.Duration
}

// WorkflowID returns the id under which Temporal knows a run.
func (c *Client) WorkflowID(run Run) string { return c.TaskQueue + "/" + run.ID }

// Start records the prompt and has a worker take up the run. The options are those of
// [toolgate.Prepare], and like it Start is safe to repeat: the prompt is added once, a run that has
// ended is left alone, and any other goes on, under the budgets given last.
func (c *Client) Start(ctx context.Context, run Run, prompt string, options ...toolgate.RunOption) error {
	if run.ID == "" {
		return errors.New("a run on Temporal needs an id, so that starting it can be tried again")
	}
	return c.launch(ctx, run, prompt, append(slices.Clip(options), toolgate.RunID(run.ID)))
}

// Resume has a worker go on with an earlier run, wherever it began. A message, which may be empty,
// is added each time, as with [toolgate.Resume]. If the run is being driven, Resume waits.
func (c *Client) Resume(ctx context.Context, run Run, message string, options ...toolgate.RunOption) error {
	return c.launch(ctx, run, message, append(slices.Clip(options), toolgate.Resume(run.ID)))
}

// launch records the prompt, and then starts the run's workflow, or wakes it if it is open.
func (c *Client) launch(ctx context.Context, run Run, prompt string, options []toolgate.RunOption) error {
	if c.TaskQueue == "" {
		return errors.New("the client needs a TaskQueue")
	}
	options = append(options, toolgate.Owner(run.Owner))
	err := retry.WhileBusy(ctx, func() error {
		_, err := toolgate.Prepare(ctx, c.Store, prompt, options...)
		return err
	})
	if err != nil {
		return err
	}
	latest, err := readOutcome(ctx, c.Store, run)
	if err != nil || latest.Stop.Ended() {
		return err
	}
	_, err = c.Temporal.SignalWithStartWorkflow(ctx, c.WorkflowID(run), wakeSignal, nil,
		client.StartWorkflowOptions{TaskQueue: c.TaskQueue}, workflowName, job{Run: run, Heartbeat: cmp.Or(c.Heartbeat, defaultHeartbeat)})
	if err != nil {
		return fmt.Errorf("run %q is recorded, but Temporal has not taken it: %w", run.ID, err)
	}
	return nil
}

// Wake has a parked run go on, after a cap was raised or a call was decided in the store.
func (c *Client) Wake(ctx context.Context, run Run) error {
	err := c.unpark(ctx, run)
	if err != nil {
		return err
	}
	err = mapNotFound(run, c.Temporal.SignalWorkflow(ctx, c.WorkflowID(run), "", wakeSignal, nil))
	if errors.Is(err, ErrNoWorkflow) {
		return nil // it has just gone on to its end
	}
	return err
}

// unpark checks that a run has an open workflow, and keeps its journal from showing it as parked,
// so that Await waits for what is about to happen.
func (c *Client) unpark(ctx context.Context, run Run) error {
	latest, err := readOutcome(ctx, c.Store, run)
	if err != nil {
		return err
	}
	workflow, err := c.Temporal.DescribeWorkflow(ctx, c.WorkflowID(run), "")
	if err != nil {
		return mapNotFound(run, err)
	}
	if workflow.Status != enums.WORKFLOW_EXECUTION_STATUS_RUNNING {
		return fmt.Errorf("%w: %q", ErrNoWorkflow, run.ID)
	}
	if latest.parked() {
		_, err = toolgate.Prepare(ctx, c.Store, "", toolgate.Resume(run.ID), toolgate.Owner(run.Owner))
	}
	if errors.Is(err, journal.ErrBusy) {
		return nil
	}
	return err
}

// Decide approves or denies a pending call, once, and wakes the run. If only waking fails, the
// decision stands, and a parked run finds it within the hour.
func (c *Client) Decide(ctx context.Context, run Run, d toolgate.Decision) error {
	err := retry.WhileBusy(ctx, func() error { return journal.Decide(ctx, c.Store.Journal(), run.ID, run.Owner, d) })
	if err != nil {
		return err
	}
	err = c.Wake(ctx, run)
	if err != nil {
		return fmt.Errorf("the decision is recorded, but the run was not woken: %w", err)
	}
	return nil
}

// Cancel asks a run to stop, as cancelling the context of a local one does. It can be resumed
// once [Client.Await] has returned.
func (c *Client) Cancel(ctx context.Context, run Run) error {
	err := c.unpark(ctx, run)
	if err != nil {
		return err
	}
	return mapNotFound(run, c.Temporal.CancelWorkflow(ctx, c.WorkflowID(run), ""))
}

// mapNotFound turns Temporal's error for an unknown workflow into [ErrNoWorkflow].
func mapNotFound(run Run, err error) error {
	if _, ok := errors.AsType[*serviceerror.NotFound](err); ok {
		return fmt.Errorf("%w: %q", ErrNoWorkflow, run.ID)
	}
	return err
}

// Await returns where a run came to rest, once it has ended, is parked for approval or money, or
// was cancelled. If its workflow failed, it returns an error as well. Ending ctx leaves the run going.
func (c *Client) Await(ctx context.Context, run Run) (journal.Stop, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var closed chan error
	// The workflow's end is heard at once. It stays open while parked, so that is polled for.
	for wait := 50 * time.Millisecond; ; wait = min(2*wait, 2*time.Second) {
		latest, err := readOutcome(ctx, c.Store, run)
		if err != nil {
			return journal.Stop{}, err
		}
		if latest.Stop.Ended() || latest.parked() {
			stop, err := c.standing(ctx, run)
			if err != nil || latest == (outcome{stop.Reason, len(stop.Pending)}) {
				return stop, err
			}
		}
		if closed == nil {
			closed = make(chan error, 1)
			go func() { closed <- c.Temporal.GetWorkflow(ctx, c.WorkflowID(run), "").Get(ctx, nil) }()
		}
		select {
		case failure := <-closed:
			return c.closedWith(ctx, run, failure)
		case <-time.After(wait):
		}
	}
}

// closedWith returns Await's result for a run whose workflow has closed, with a failure or without.
func (c *Client) closedWith(ctx context.Context, run Run, failure error) (journal.Stop, error) {
	stop, err := c.standing(ctx, run)
	err = cmp.Or(ctx.Err(), err)
	if err != nil || failure == nil || temporal.IsCanceledError(failure) || stop.Reason.Ended() {
		return stop, err
	}
	if stop.Reason == toolgate.StopError {
		return stop, errors.New(stop.Detail)
	}
	if cause, ok := errors.AsType[*temporal.ApplicationError](failure); ok {
		return stop, errors.New(cause.Message())
	}
	return stop, mapNotFound(run, failure)
}

func (c *Client) standing(ctx context.Context, run Run) (journal.Stop, error) {
	records, err := c.Store.Journal().Read(ctx, run.ID, run.Owner, 0)
	return journal.Standing(records), err
}
