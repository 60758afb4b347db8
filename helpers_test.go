package toolgate_test

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/testkit/testenv"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/spend"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

func TestMain(m *testing.M) {
	testenv.ClearCredentials()
	slog.SetDefault(slog.New(slog.DiscardHandler)) // tests panic on purpose
	os.Exit(m.Run())
}

func newAgent(t testing.TB, srv *tt.Server, config toolgate.Config, tools ...toolgate.Tool) *toolgate.Agent {
	t.Helper()
	if config.Model == nil {
		config.Model = srv.Model()
	}
	if config.Retry.Wait == 0 {
		config.Retry.Wait = time.Millisecond
	}
	config.Tools = append(config.Tools, tools...)
	agent, err := toolgate.NewAgent(config)
	if err != nil {
		t.Fatal(err)
	}
	return agent
}

// mustRun runs the agent and checks why it stopped.
func mustRun(t testing.TB, agent *toolgate.Agent, want toolgate.StopReason, prompt string, options ...toolgate.RunOption) toolgate.Result {
	t.Helper()
	result, err := agent.Run(t.Context(), prompt, options...)
	if result.Stop != want || (err != nil) != (want == toolgate.StopError) {
		t.Fatalf("stopped with %q (%s) and error %v, want %q", result.Stop, result.Detail, err, want)
	}
	return result
}

// A spy is a tool that keeps the inputs that reach its handler.
type spy struct {
	toolgate.Tool
	mu     sync.Mutex
	inputs []string
}

const anyObject = `{"type":"object"}`

func newSpy(name, schema string, handle func(context.Context) (string, error), options ...toolgate.Option) *spy {
	s := new(spy)
	s.Tool = toolgate.Tool{Name: name, Schema: json.RawMessage(schema), Handler: func(ctx context.Context, call *toolgate.Call) (toolgate.Output, error) {
		s.mu.Lock()
		s.inputs = append(s.inputs, string(call.Input))
		s.mu.Unlock()
		if handle == nil {
			return toolgate.Output{Text: name + " ok"}, nil
		}
		text, err := handle(ctx)
		return toolgate.Output{Text: text}, err
	}}.With(options...)
	return s
}

func (s *spy) seen() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.inputs)
}

func (s *spy) want(t testing.TB, inputs ...string) {
	t.Helper()
	if got := s.seen(); !slices.Equal(got, inputs) {
		t.Errorf("%s ran with %q, want %q", s.Name, got, inputs)
	}
}

func lastRequest(srv *tt.Server) *tt.Request { return srv.Requests()[len(srv.Requests())-1] }

func wantText(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from %.600q", part, text)
		}
	}
}

func wantError(t testing.TB, result llm.ToolResult, parts ...string) {
	t.Helper()
	if !result.IsError {
		t.Errorf("result %q is not an error", result.Text)
	}
	wantText(t, result.Text, parts...)
}

func records(t testing.TB, agent *toolgate.Agent, run string, kind journal.Kind) []journal.Record {
	t.Helper()
	all, err := agent.Store().Journal().Read(t.Context(), run, "", 0)
	if err != nil {
		t.Fatal(err)
	}
	return slices.DeleteFunc(all, func(r journal.Record) bool { return r.Kind != kind })
}

func openSession(t testing.TB, tools ...toolgate.Tool) *toolgate.Session {
	t.Helper()
	gate, err := toolgate.NewGate(tools...)
	if err != nil {
		t.Fatal(err)
	}
	session, err := gate.Open(t.Context(), nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { session.Close(context.Background()) })
	return session
}

func call(t testing.TB, session *toolgate.Session, tool, input string) *journal.Result {
	t.Helper()
	result, err := session.Call(t.Context(), llm.ToolUse{Name: tool, Input: json.RawMessage(input)})
	if err != nil {
		t.Fatal(err)
	}
	return result
}

// A fragileStore keeps records as a database would, encoded, and can fail at a chosen append
// and all later ones of that lease. To the journal, that is a process that died there.
type fragileStore struct {
	toolgate.Store
	appendsLeft atomic.Int64 // the append that takes it to 0 fails
	// age backdates the records, so that a resume need not wait for an interrupted write's timeout.
	age time.Duration
}

var errDisk = errors.New("the disk is gone")

func newFragileStore() *fragileStore {
	return &fragileStore{Store: toolgate.NewMemoryStore(), age: time.Hour}
}

func (s *fragileStore) Journal() journal.Store { return fragileJournal{s.Store.Journal(), s} }
func (s *fragileStore) Ledger() spend.Ledger   { return s.Store.Ledger() }

type fragileJournal struct {
	journal.Store
	owner *fragileStore
}

func (j fragileJournal) Acquire(ctx context.Context, run, owner string, mode journal.Mode) (journal.Lease, []journal.Record, error) {
	lease, records, err := j.Store.Acquire(ctx, run, owner, mode)
	return fragileLease{lease, j.owner}, records, err
}

type fragileLease struct {
	journal.Lease
	owner *fragileStore
}

func (l fragileLease) Append(ctx context.Context, records []journal.Record) error {
	if l.owner.appendsLeft.Add(-1) == 0 {
		return errDisk
	}
	stored := make([]journal.Record, len(records))
	for i := range records {
		data, err := records[i].Encode()
		if err == nil {
			stored[i], err = journal.Decode(data)
		}
		if err != nil {
			return err
		}
		stored[i].Time = stored[i].Time.Add(-l.owner.age)
	}
	return l.Lease.Append(ctx, stored)
}
