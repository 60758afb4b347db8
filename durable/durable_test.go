package durable_test

import (
	"bytes"
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/durable"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/spend"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

func counted(calls *atomic.Int64, options ...toolgate.Option) []toolgate.Tool {
	return []toolgate.Tool{tool("refund", func(context.Context, *toolgate.Call) error { calls.Add(1); return nil }, options...)}
}

func TestStartingManyTimesRunsOnceAndTemporalSeesOnlyIDs(t *testing.T) {
	var calls atomic.Int64
	srv := tt.NewFunc(t, callsThenAnswer("refund", 2))
	r := newRig(t, srv, toolgate.Config{Tools: counted(&calls)})
	r.startWorker(0)
	run := durable.Run{ID: "r", Owner: "ann", Agent: "shop"}
	private := toolgate.WithContext(toolgate.Context{"customer": "private"})
	var starts sync.WaitGroup
	for range 4 {
		starts.Go(func() {
			if err := r.Start(r.ctx, run, "private prompt", private); err != nil {
				t.Error(err)
			}
		})
	}
	starts.Wait()
	r.await(run, toolgate.StopDone)
	stop := r.await(r.start("r", "private prompt", private), toolgate.StopDone)
	if stop.Text != "private answer" || stop.Cost.Exact == 0 || calls.Load() != 2 || len(srv.Requests()) != 3 {
		t.Errorf("%+v after %d calls and %d requests", stop, calls.Load(), len(srv.Requests()))
	}
	if first := srv.Requests()[0].Messages; len(first) != 1 || len(first[0].Content) != 1 {
		t.Errorf("the prompt was added more than once: %s", srv.Requests()[0].Body)
	}
	if events, _ := r.history(run).Marshal(); bytes.Contains(events, []byte("private")) || !bytes.Contains(events, []byte("shop")) {
		t.Errorf("the history is %q", events)
	}

	if err := r.Start(r.ctx, run, "another prompt"); !errors.Is(err, journal.ErrExists) {
		t.Errorf("another prompt under the same id: %v", err)
	}
	stranger := durable.Run{ID: "r", Owner: "bob"}
	_, err := r.Await(r.ctx, stranger)
	for _, err := range []error{err, r.Cancel(r.ctx, stranger), r.Wake(r.ctx, stranger)} {
		if !errors.Is(err, journal.ErrNotFound) {
			t.Errorf("another owner got %v", err)
		}
	}
	if err := r.Wake(r.ctx, run); !errors.Is(err, durable.ErrNoWorkflow) {
		t.Errorf("waking a run that has ended: %v", err)
	}

	ok(t, r.Resume(r.ctx, run, "One more thing."))
	r.await(run, toolgate.StopDone)
	if requests := srv.Requests(); len(requests) != 4 || requests[3].Prompt() != "One more thing." {
		t.Errorf("the further message made it %d requests", len(requests))
	}
}

func TestRunsThatWaitForApprovalHoldNoWorker(t *testing.T) {
	var calls atomic.Int64
	r := newRig(t, tt.NewFunc(t, callsThenAnswer("refund", 1)), toolgate.Config{Tools: counted(&calls, toolgate.NeedsApproval())})
	r.startWorker(time.Nanosecond) // it has one slot, and all three runs get as far as their calls
	approved, denied, cancelled := r.start("approved", "Go."), r.start("denied", "Go."), r.start("cancelled", "Go.")
	pending := map[durable.Run]string{}
	for _, run := range []durable.Run{approved, denied, cancelled} {
		pending[run] = r.await(run, toolgate.StopApproval).Pending[0].ID
	}
	ok(t, r.Decide(r.ctx, denied, toolgate.Decision{ID: pending[denied]}))
	r.await(denied, toolgate.StopDone)
	ok(t, r.Cancel(r.ctx, cancelled))
	r.await(cancelled, toolgate.StopCancelled)
	if calls.Load() != 0 {
		t.Fatal("a call ran with no approval")
	}
	ok(t, r.Decide(r.ctx, approved, toolgate.Decision{ID: pending[approved], Approved: true}))
	r.await(approved, toolgate.StopDone)
	if calls.Load() != 1 {
		t.Errorf("the approved call ran %d times", calls.Load())
	}
	r.record("approved", approved)
	r.record("cancelled", cancelled)
}

func TestASpentBudgetParksTheRunUntilItIsRaised(t *testing.T) {
	srv := tt.New(t, tt.Text("Done."))
	r := newRig(t, srv, toolgate.Config{})
	r.startWorker(0)
	run := r.start("r", "Go.", toolgate.WithBudgets(spend.Budget{Name: "batch", Total: spend.Microdollar}))
	r.await(run, toolgate.StopBudget)
	ok(t, r.Wake(r.ctx, run)) // so the workflow is open, and has not failed
	r.await(run, toolgate.StopBudget)
	if len(srv.Requests()) != 0 {
		t.Fatal("a request was sent over budget")
	}
	r.await(r.start("r", "Go.", toolgate.WithBudgets(spend.Budget{Name: "batch", Total: 100 * spend.Cent})), toolgate.StopDone)
}

func TestWhichModelErrorsTemporalRetries(t *testing.T) {
	overloaded, dropped := tt.HTTPError(529, "private"), tt.Text("Paid for.").Drop(tt.After("content_block_delta", 1))
	for name, c := range map[string]struct {
		script []tt.Reply
		want   toolgate.StopReason
	}{
		"bad request": {[]tt.Reply{tt.HTTPError(400, "private")}, toolgate.StopError},
		"bad key":     {[]tt.Reply{tt.HTTPError(401, "private")}, toolgate.StopError},
		"paid for":    {[]tt.Reply{dropped, dropped}, toolgate.StopError},
		"overloaded":  {[]tt.Reply{overloaded, overloaded, overloaded, tt.Text("Done.")}, toolgate.StopDone},
	} {
		t.Run(name, func(t *testing.T) {
			srv := tt.New(t, c.script...) // one request more fails the test
			r := newRig(t, srv, toolgate.Config{})
			r.startWorker(0)
			run := r.start("r", "Go.")
			r.await(run, c.want)
			if events, _ := r.history(run).Marshal(); bytes.Contains(events, []byte("private")) || srv.Remaining() != 0 {
				t.Errorf("%d replies are left, and the history is %q", srv.Remaining(), events)
			}
			if c.want == toolgate.StopError {
				srv.Add(tt.Text("Mended."))
				r.await(r.start("r", "Go."), toolgate.StopDone)
			}
		})
	}
}

func TestALongRunContinuesAsNewAndKeepsItsTurnLimit(t *testing.T) {
	var calls atomic.Int64
	r := newRig(t, tt.NewFunc(t, callsThenAnswer("refund", 1000)), toolgate.Config{Tools: counted(&calls), MaxTurns: 90})
	r.ctx = t.Context() // nothing here is parked, and 90 steps take long on a busy machine
	r.startWorker(time.Nanosecond)
	run := r.start("r", "Go.")
	r.await(run, toolgate.StopMaxTurns)
	if r.history(run).Events[0].GetWorkflowExecutionStartedEventAttributes().ContinuedExecutionRunId == "" || calls.Load() != 90 {
		t.Errorf("%d calls, and all in one execution or not 90", calls.Load())
	}
}

func TestAStoppingWorkerFinishesTheReplyAndHandsOver(t *testing.T) {
	var hold tt.Hold
	var calls atomic.Int64
	srv := tt.New(t, tt.Call("refund", `{}`).Hold(tt.After("content_block_start", 1), &hold), tt.Text("Done."))
	r := newRig(t, srv, toolgate.Config{Tools: counted(&calls)})
	first := r.startWorker(0)
	run := r.start("r", "Go.")
	ok(t, hold.Wait(r.ctx, 1))
	time.AfterFunc(2*time.Second, hold.Release)
	first.Stop()
	if calls.Load() != 1 || srv.Remaining() != 1 {
		t.Fatalf("the worker left after %d calls with %d replies to go, want 1 and 1", calls.Load(), srv.Remaining())
	}
	r.startWorker(0)
	if stop := r.await(run, toolgate.StopDone); stop.Cost.UpperBound != 0 {
		t.Errorf("a reply was cut: %v", stop.Cost)
	}
}

func TestCancelStopsAReplyAndTheRunCanGoOn(t *testing.T) {
	var hold tt.Hold
	r := newRig(t, tt.New(t, tt.Text("Never.").Hold(tt.After("content_block_start", 1), &hold), tt.Text("Done.")), toolgate.Config{})
	r.Heartbeat = time.Hour // so the cancel cannot have come with a regular one
	r.startWorker(0)
	run := r.start("r", "Go.")
	ok(t, hold.Wait(r.ctx, 1))
	time.Sleep(2500 * time.Millisecond) // the worker has looked for a cancel once
	workflow, err := r.Temporal.DescribeWorkflow(r.ctx, r.WorkflowID(run), "")
	ok(t, err)
	if beat := workflow.RawResponse.PendingActivities[0].LastHeartbeatTime; beat != nil {
		t.Errorf("there was a heartbeat at %v, with nothing to learn from it", beat.AsTime())
	}
	ok(t, r.Cancel(r.ctx, run))
	r.await(run, toolgate.StopCancelled)
	ok(t, r.Resume(r.ctx, run, ""))
	r.await(run, toolgate.StopDone)
}

func TestAStepWaitsForABusyRun(t *testing.T) {
	r := newRig(t, tt.New(t, tt.Text("Done.")), toolgate.Config{})
	r.Heartbeat = 10 * time.Second
	run := r.start("r", "Go.")
	lease, _, err := r.Store.Journal().Acquire(r.ctx, run.ID, run.Owner, journal.Resume)
	ok(t, err)
	r.startWorker(0)
	for beating := false; !beating; time.Sleep(50 * time.Millisecond) {
		workflow, err := r.Temporal.DescribeWorkflow(r.ctx, r.WorkflowID(run), "")
		ok(t, err)
		for _, step := range workflow.RawResponse.PendingActivities {
			if beating = step.LastHeartbeatTime != nil; step.Attempt > 1 {
				t.Fatalf("the step failed: %v", step.LastFailure)
			}
		}
	}
	ok(t, lease.Release(r.ctx))
	r.await(run, toolgate.StopDone)
}

func TestAWorkerOnAnotherStoreSaysSo(t *testing.T) {
	r := newRig(t, tt.New(t), toolgate.Config{})
	r.Store = toolgate.NewMemoryStore()
	r.startWorker(0)
	if _, err := r.Await(r.ctx, r.start("r", "Go.")); err == nil || !strings.Contains(err.Error(), "another store") {
		t.Errorf("the error is %v", err)
	}
}
