package durable_test

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/jackc/pgx/v5"
	"go.temporal.io/sdk/worker"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/claude"
	"github.com/toolgate/toolgate/durable"
	"github.com/toolgate/toolgate/internal/testkit/testenv"
	"github.com/toolgate/toolgate/store"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

// workerVariable holds a fleet's settings, and makes the test binary one of its workers.
const workerVariable = "TOOLGATE_TEST_WORKER"

// A fleet is worker processes that share a PostgreSQL schema and a task queue.
type fleet struct {
	Store, TaskQueue string
	URL, Key         string // of the model
	Writes           string // the file to which the write tool adds a line; with none it does nothing
	Slots            int
}

func newFleet(t testing.TB, srv *tt.Server, slots int) (*fleet, *durable.Client) {
	t.Helper()
	url := testenv.Variable(t, "TOOLGATE_TEST_POSTGRES")
	db, err := pgx.Connect(t.Context(), url)
	ok(t, err)
	schema := "fleet_" + strings.ToLower(rand.Text())
	_, err = db.Exec(t.Context(), "CREATE SCHEMA "+schema)
	ok(t, err)
	t.Cleanup(func() {
		db.Exec(context.Background(), "DROP SCHEMA "+schema+" CASCADE")
		db.Close(context.Background())
	})
	separator := "?"
	if strings.Contains(url, "?") {
		separator = "&"
	}
	url += separator + "search_path=" + schema
	c := newClient(t, url)
	return &fleet{Store: url, TaskQueue: c.TaskQueue, URL: srv.URL, Key: srv.Key, Slots: slots}, c
}

// spawn returns a worker once it is polling. It ends with the test, or with the test's process.
func (f *fleet) spawn(t testing.TB) *exec.Cmd {
	settings, err := json.Marshal(f)
	ok(t, err)
	cmd := exec.Command(os.Args[0])
	cmd.Env, cmd.Stderr = append(os.Environ(), workerVariable+"="+string(settings), "GORACE=halt_on_error=1"), os.Stderr
	_, err = cmd.StdinPipe()
	ok(t, err)
	ready, err := cmd.StdoutPipe()
	ok(t, err)
	ok(t, cmd.Start())
	t.Cleanup(func() {
		cmd.Process.Kill()
		if cmd.Wait(); cmd.ProcessState.Exited() {
			t.Errorf("a worker ended by itself: %v", cmd.ProcessState)
		}
	})
	_, err = ready.Read(make([]byte, 1))
	ok(t, err)
	return cmd
}

func workerProcess(settings string) error {
	var f fleet
	if err := json.Unmarshal([]byte(settings), &f); err != nil {
		return err
	}
	db, err := store.Open(context.Background(), f.Store)
	if err != nil {
		return err
	}
	agent, err := f.agent(db)
	if err != nil {
		return err
	}
	temporal, err := dial(os.Getenv("TOOLGATE_TEST_TEMPORAL"))
	if err != nil {
		return err
	}
	options := durable.WorkerOptions()
	options.MaxConcurrentActivityExecutionSize = f.Slots
	w := worker.New(temporal, f.TaskQueue, options)
	durable.Worker{Agents: map[string]*toolgate.Agent{"": agent}}.Register(w)
	if err := w.Start(); err != nil {
		return err
	}
	fmt.Println()
	_, err = io.Copy(io.Discard, os.Stdin)
	return err
}

const fleetMaxTokens = 60

func (f *fleet) agent(db toolgate.Store) (*toolgate.Agent, error) {
	timeout := toolgate.Timeout(5 * time.Second) // a run whose worker died in a write waits this out
	return toolgate.NewAgent(toolgate.Config{
		Model: claude.New(tt.ModelName, option.WithBaseURL(f.URL), option.WithAPIKey(f.Key)),
		Store: db, MaxTokens: fleetMaxTokens, Tools: []toolgate.Tool{tool("pay", f.write, timeout), tool("ship", f.write, timeout)},
	})
}

// write dawdles before and after its effect, so that kills and pauses fall on both sides of it.
func (f *fleet) write(_ context.Context, call *toolgate.Call) error {
	if f.Writes == "" {
		return nil
	}
	time.Sleep(150 * time.Millisecond)
	defer time.Sleep(400 * time.Millisecond)
	file, err := os.OpenFile(f.Writes, os.O_APPEND|os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = fmt.Fprintf(file, "%s/%s@%d\n", call.Run, call.Tool, os.Getpid())
	return err
}
