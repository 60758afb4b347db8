package durable_test

import (
	"flag"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"go.temporal.io/api/temporalproto"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/testsuite"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/durable"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

var recordHistories = flag.Bool("record", false, "write the histories that testdata lacks")

// record never replaces a history: those that are there stand for runs that are still waiting.
func (r *rig) record(name string, run durable.Run) {
	path := filepath.Join("testdata", name+".json")
	if _, err := os.Stat(path); err == nil || !*recordHistories {
		return
	}
	data, err := temporalproto.CustomJSONMarshalOptions{}.Marshal(r.history(run))
	ok(r.t, err)
	ok(r.t, os.WriteFile(path, append(data, '\n'), 0o644))
}

// workflowsOnly passes a worker's workflows to a replayer.
type workflowsOnly struct {
	worker.Registry
	replayer worker.WorkflowReplayer
}

func (w workflowsOnly) RegisterWorkflowWithOptions(fn any, options workflow.RegisterOptions) {
	w.replayer.RegisterWorkflowWithOptions(fn, options)
}

func (workflowsOnly) RegisterActivityWithOptions(any, activity.RegisterOptions) {}

func TestRecordedHistoriesReplay(t *testing.T) {
	replayer := worker.NewWorkflowReplayer()
	durable.Worker{}.Register(workflowsOnly{replayer: replayer})
	for _, name := range []string{"approved", "cancelled", "looked"} {
		if err := replayer.ReplayWorkflowHistoryFromJSONFile(silent, filepath.Join("testdata", name+".json")); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestRecordARunThatLooksAtItsJournal(t *testing.T) {
	if !*recordHistories {
		t.Skip("it waits a minute, and only serves -record")
	}
	var calls atomic.Int64
	r := newRig(t, tt.NewFunc(t, callsThenAnswer("refund", 1)), toolgate.Config{Tools: counted(&calls, toolgate.NeedsApproval())})
	r.ctx = t.Context()
	r.startWorker(0)
	run := r.start("looked", "Go.")
	call := r.await(run, toolgate.StopApproval).Pending[0]
	time.Sleep(time.Second)
	ok(t, r.agent.Decide(r.ctx, run.ID, toolgate.Decision{ID: call.ID, Approved: true}, toolgate.Owner(run.Owner)))
	r.await(run, toolgate.StopDone)
	r.record("looked", run)
}

// The test environment skips time, and needs no server.
func TestAParkedRunFindsADecisionThatNobodySignalled(t *testing.T) {
	var calls atomic.Int64
	srv := tt.NewFunc(t, callsThenAnswer("refund", 1))
	agent, err := toolgate.NewAgent(toolgate.Config{Model: srv.Model(), Tools: counted(&calls, toolgate.NeedsApproval())})
	ok(t, err)
	id, err := toolgate.Prepare(t.Context(), agent.Store(), "Go.")
	ok(t, err)

	var suite testsuite.WorkflowTestSuite
	suite.SetLogger(silent)
	env := suite.NewTestWorkflowEnvironment().SetTestTimeout(time.Minute)
	durable.Worker{Agents: map[string]*toolgate.Agent{"": agent}}.Register(env)
	const wait = 72 * time.Hour
	env.RegisterDelayedCallback(func() {
		records, err := agent.Store().Journal().Read(t.Context(), id, "", 0)
		ok(t, err)
		if len(records) > 10 {
			t.Errorf("waiting made the journal grow to %d records", len(records))
		}
		call := records[len(records)-1].Stop.Pending[0]
		ok(t, agent.Decide(t.Context(), id, toolgate.Decision{ID: call.ID, Approved: true}))
	}, wait)
	began := env.Now()
	env.ExecuteWorkflow("toolgate.Run", durable.Run{ID: id})
	ok(t, env.GetWorkflowError())
	if late := env.Now().Sub(began) - wait; calls.Load() != 1 || late < 0 || late > time.Hour+time.Minute {
		t.Errorf("%d calls, %v after the decision", calls.Load(), late)
	}
}
