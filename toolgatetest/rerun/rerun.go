package rerun

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"os"
	"slices"
	"strconv"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/config"
	"github.com/toolgate/toolgate/internal/testgen"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/toolgatetest"
)

// A Fixture is a recorded run's calls, each with its time, context, decision and result.
type Fixture struct {
	// RunWrites lets the tools that are not reads run, with all of their effects. Otherwise their
	// calls are checked against schemas and contracts, and answered from the recording.
	RunWrites bool

	recorded testgen.Fixture
}

// Load reads a fixture's file.
func Load(t toolgatetest.TB, path string) *Fixture {
	t.Helper()
	data, err := os.ReadFile(path)
	check(t, err)
	recorded, err := testgen.Decode(data)
	check(t, err)
	return &Fixture{recorded: recorded}
}

// Tools returns the tools of a toolgate.yaml, with their contracts. They are closed when the test ends.
func Tools(t toolgatetest.TB, path string) []toolgate.Tool {
	t.Helper()
	cfg, err := config.Load(path)
	check(t, err)
	tools, err := cfg.OpenTools(context.Background())
	check(t, err)
	t.Cleanup(func() { tools.Close() })
	return tools.All()
}

// Result returns the recorded result of a call, counted from 0.
func (f *Fixture) Result(call int) string {
	return cmp.Or(f.recorded.Calls[call].Structured, f.recorded.Calls[call].Text)
}

// Run makes the calls in order. Contracts see the recorded time and context, and a call that needs
// approval gets the recorded decision.
func (f *Fixture) Run(t toolgatetest.TB, tools []toolgate.Tool) *toolgatetest.Run {
	t.Helper()
	tools = slices.Clone(tools)
	for i := range tools {
		f.adapt(&tools[i])
	}
	gate, err := toolgate.NewGate(tools...)
	check(t, err)
	ctx, store := context.Background(), toolgate.NewMemoryStore()
	// Not the recorded id, so that no call has the idempotency key of a real one.
	id, taking := "", []toolgate.RunOption{}
	for i, call := range f.recorded.Calls {
		session, err := gate.Open(ctx, store, append(taking, toolgate.Owner(f.recorded.Owner), toolgate.WithContext(call.Context), toolgate.WithApprover(f.decide))...)
		check(t, err)
		id, taking = session.ID(), []toolgate.RunOption{toolgate.Resume(session.ID())}
		if _, err = session.Call(ctx, llm.ToolUse{ID: strconv.Itoa(i), Name: call.Tool, Input: call.Input}); errors.Is(err, toolgate.ErrApproval) {
			err = nil
		}
		check(t, errors.Join(err, session.Close(ctx)))
	}
	return toolgatetest.Inspect(t, store.Journal(), id)
}

func (f *Fixture) find(id string) *testgen.Call {
	i, _ := strconv.Atoi(id) // Run made the id
	return &f.recorded.Calls[i]
}

func (f *Fixture) decide(_ context.Context, call journal.Call) (toolgate.Decision, error) {
	if approved := f.find(call.ID).Approved; approved != nil {
		return toolgate.Decision{Approved: *approved}, nil
	}
	return toolgate.Decision{}, toolgate.ErrApproval
}

func (f *Fixture) adapt(tool *toolgate.Tool) {
	if tool.Effect != toolgate.Read && !f.RunWrites {
		tool.Handler, tool.Middleware = f.answer, nil
	}
	then := func(call *toolgate.Call) *toolgate.Call {
		past := *call
		past.Now = f.find(call.ID).Time
		return &past
	}
	if needs := tool.Approval; needs != nil {
		tool.Approval = func(call *toolgate.Call) bool { return needs(then(call)) }
	}
	tool.Checks = slices.Clone(tool.Checks)
	for i, check := range tool.Checks {
		if check.Before != nil {
			tool.Checks[i].Before = func(call *toolgate.Call, h *toolgate.History) []toolgate.Fault { return check.Before(then(call), h) }
		}
		if check.After != nil {
			tool.Checks[i].After = func(call *toolgate.Call, out toolgate.Output, h *toolgate.History) []toolgate.Fault {
				return check.After(then(call), out, h)
			}
		}
	}
}

// answer is the handler of a tool that must not run.
func (f *Fixture) answer(_ context.Context, call *toolgate.Call) (out toolgate.Output, err error) {
	switch recorded := f.find(call.ID); recorded.Status {
	case journal.StatusOK:
		if out.Text = recorded.Text; recorded.Structured != "" {
			out.Structured = json.RawMessage(recorded.Structured)
		}
		return out, nil
	case journal.StatusInvalid:
		return out, toolgate.InvalidResult(recorded.Faults...)
	case journal.StatusUnknown:
		return out, toolgate.OutcomeUnknown(errors.New("so it was recorded"))
	default:
		return out, errors.New(cmp.Or(recorded.Text, "the gate admitted a call that did not run when it was recorded"))
	}
}

func check(t toolgatetest.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("rerun: %v", err)
	}
}
