package durable_test

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/history/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/worker"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/durable"
	"github.com/toolgate/toolgate/internal/testkit/testenv"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/store"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

func TestMain(m *testing.M) {
	testenv.ClearCredentials()
	if settings := os.Getenv(workerVariable); settings != "" {
		fmt.Fprintln(os.Stderr, workerProcess(settings))
		os.Exit(1)
	}
	os.Exit(m.Run())
}

func ok(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

var silent = log.NewStructuredLogger(slog.New(slog.DiscardHandler))

func dial(address string) (client.Client, error) {
	return client.Dial(client.Options{HostPort: address, Logger: silent, Identity: "test"})
}

// newClient returns a client with a task queue of its own, on the store at location.
func newClient(t testing.TB, location string) *durable.Client {
	t.Helper()
	temporal, err := dial(testenv.Variable(t, "TOOLGATE_TEST_TEMPORAL"))
	ok(t, err)
	t.Cleanup(temporal.Close)
	db, err := store.Open(t.Context(), location)
	ok(t, err)
	t.Cleanup(func() { db.Close() })
	return &durable.Client{Temporal: temporal, Store: db, TaskQueue: "test-" + rand.Text()}
}

// A rig is a client and an agent, whose workers run in the test's own process.
type rig struct {
	*durable.Client
	t     *testing.T
	ctx   context.Context
	agent *toolgate.Agent
}

func newRig(t *testing.T, srv *tt.Server, config toolgate.Config) *rig {
	t.Parallel()
	c := newClient(t, filepath.Join(t.TempDir(), "store.db"))
	config.Model, config.Store, config.Retry = srv.Model(), c.Store, toolgate.Retry{Attempts: 2, Wait: time.Millisecond}
	agent, err := toolgate.NewAgent(config)
	ok(t, err)
	// Shorter than a parked run's first look at its journal, so that only a signal can wake one in time.
	ctx, cancel := context.WithTimeout(t.Context(), 55*time.Second)
	t.Cleanup(cancel)
	return &rig{c, t, ctx, agent}
}

func (r *rig) startWorker(step time.Duration) worker.Worker {
	options := durable.WorkerOptions()
	options.MaxConcurrentActivityExecutionSize = 1
	w := worker.New(r.Temporal, r.TaskQueue, options)
	durable.Worker{Agents: map[string]*toolgate.Agent{"shop": r.agent}, Step: step}.Register(w)
	ok(r.t, w.Start())
	r.t.Cleanup(w.Stop)
	return w
}

func (r *rig) start(id, prompt string, options ...toolgate.RunOption) durable.Run {
	r.t.Helper()
	run := durable.Run{ID: id, Owner: "ann", Agent: "shop"}
	ok(r.t, r.Start(r.ctx, run, prompt, options...))
	return run
}

func (r *rig) await(run durable.Run, want toolgate.StopReason) journal.Stop {
	r.t.Helper()
	stop, err := r.Await(r.ctx, run)
	if stop.Reason != want || (err != nil) != (want == toolgate.StopError) {
		r.t.Fatalf("stopped with %q (%s) and error %v, want %q", stop.Reason, stop.Detail, err, want)
	}
	return stop
}

// history waits for the run's latest workflow execution to close, and returns its events.
func (r *rig) history(run durable.Run) *history.History {
	r.t.Helper()
	r.Temporal.GetWorkflow(r.ctx, r.WorkflowID(run), "").Get(r.ctx, nil) // a failure is in the history too
	var all history.History
	for events := r.Temporal.GetWorkflowHistory(r.ctx, r.WorkflowID(run), "", false, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); events.HasNext(); {
		event, err := events.Next()
		ok(r.t, err)
		all.Events = append(all.Events, event)
	}
	return &all
}

func tool(name string, handle func(context.Context, *toolgate.Call) error, options ...toolgate.Option) toolgate.Tool {
	return toolgate.Tool{Name: name, Schema: json.RawMessage(`{"type":"object"}`),
		Handler: func(ctx context.Context, call *toolgate.Call) (toolgate.Output, error) {
			return toolgate.Output{Text: "private result"}, handle(ctx, call)
		}}.With(options...)
}

// callsThenAnswer calls a tool in each of a number of turns, and then answers.
func callsThenAnswer(name string, turns int) func(*tt.Request) tt.Reply {
	return func(r *tt.Request) tt.Reply {
		if r.Turn() >= turns {
			return tt.Text("private answer").Tokens(100, 50)
		}
		return tt.Call(name, fmt.Sprintf(`{"private":%d}`, r.Turn())).Tokens(100, 50)
	}
}
