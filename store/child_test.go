package store_test

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/claude"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/spend"
	"github.com/toolgate/toolgate/store"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

// childVariable holds a role, as JSON, when the test binary is run as a child.
const childVariable = "TOOLGATE_TEST_STORE_CHILD"

// A role says what a process does: it drives runs of an agent that looks and pays.
type role struct {
	Location string
	Effects  string // a file, to which each tool call adds a line
	Runs     []string
	Prompt   string
	Cap      spend.USD

	Approval  bool          // pay needs it
	Wait      bool          // pay says "waiting", and then waits for a line
	DieAt     int64         // the step after which the process kills itself
	DieAfter  time.Duration // how long it goes on after that step
	Timeout   time.Duration // of pay; a resume after a kill waits for it to pass
	FileLimit uint64

	steps *atomic.Int64
}

func newRole(t testing.TB, location string, runs ...string) role {
	return role{Location: location, Effects: filepath.Join(t.TempDir(), "effects"), Runs: runs, Prompt: "Go.", Cap: 1000 * spend.Dollar}
}

// An outcome is how a child's run ended.
type outcome struct {
	Stop      toolgate.StopReason
	Error     string
	LeaseLost bool
}

func runChild(spec string) error {
	r := role{steps: new(atomic.Int64)}
	if err := json.Unmarshal([]byte(spec), &r); err != nil {
		return err
	}
	if err := limitFiles(r.FileLimit); err != nil {
		return err
	}
	ctx := context.Background()
	s, err := store.Open(ctx, r.Location)
	if err != nil {
		return err
	}
	defer s.Close()
	os.Setenv("ANTHROPIC_BASE_URL", os.Getenv(childVariable+"_URL"))
	os.Setenv("ANTHROPIC_API_KEY", os.Getenv(childVariable+"_KEY"))
	agent, err := r.agent(claude.New(tt.ModelName), s)
	if err != nil {
		return err
	}
	outcomes := make([]outcome, len(r.Runs))
	var runs sync.WaitGroup
	for i, run := range r.Runs {
		runs.Go(func() {
			result, err := agent.Run(ctx, r.Prompt, toolgate.Conversation(run))
			if outcomes[i].Stop = result.Stop; err != nil {
				outcomes[i].Error, outcomes[i].LeaseLost = err.Error(), errors.Is(err, journal.ErrLeaseLost)
			}
		})
	}
	runs.Wait()
	if r.DieAt > 0 {
		die(0)
	}
	return json.NewEncoder(os.Stdout).Encode(outcomes)
}

func die(after time.Duration) {
	for began := time.Now(); time.Since(began) < after; { // a sleep is too coarse
	}
	self, _ := os.FindProcess(os.Getpid())
	self.Kill()
	select {}
}

// step marks a point at which the process may die: there and then, or in the midst of what follows.
func (r role) step() {
	switch {
	case r.steps == nil || r.steps.Add(1) != r.DieAt:
	case r.DieAfter == 0:
		die(0)
	default:
		go die(r.DieAfter)
	}
}

type numbered struct {
	N int `json:"n"`
}

func (r role) agent(model llm.Model, s toolgate.Store) (*toolgate.Agent, error) {
	handle := func(ctx context.Context, in numbered) (string, error) {
		call := toolgate.CallFrom(ctx)
		r.step()
		defer r.step()
		file, err := os.OpenFile(r.Effects, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
		if err != nil {
			return "", err
		}
		defer file.Close()
		_, err = fmt.Fprintf(file, "%s/%s/%d\n", call.Run, call.Tool, in.N)
		if r.Wait && call.Tool == "pay" {
			fmt.Println("waiting")
			fmt.Scanln()
		}
		return fmt.Sprint(call.Tool, " ", in.N, " done"), err
	}
	config := toolgate.Config{
		Model: model, Store: stepping{s, r}, MaxTokens: 2048, MaxTurns: 500, Retry: toolgate.Retry{Attempts: 1},
		Budgets: []spend.Budget{{Name: "team", Total: r.Cap}},
		Tools:   []toolgate.Tool{toolgate.Func("pay", "Pays.", handle, toolgate.Timeout(r.Timeout)), toolgate.Func("look", "Looks.", handle, toolgate.ReadOnly())},
	}
	if r.Approval {
		config.Tools[0] = config.Tools[0].With(toolgate.NeedsApproval())
	} else { // after an unknown outcome, the next payment needs someone's word
		config.Approver = func(context.Context, journal.Call) (toolgate.Decision, error) {
			return toolgate.Decision{Approved: true}, nil
		}
	}
	return toolgate.NewAgent(config)
}

// here returns the role's agent in the test's own process.
func (r role) here(t testing.TB, srv *tt.Server, s toolgate.Store) *toolgate.Agent {
	agent, err := r.agent(srv.Model(), s)
	ok(t, err)
	return agent
}

// effects counts the calls that were carried out, by run, tool and number.
func (r role) effects(t testing.TB) map[string]int {
	data, err := os.ReadFile(r.Effects)
	if !errors.Is(err, os.ErrNotExist) {
		ok(t, err)
	}
	counts := map[string]int{}
	for _, line := range strings.Fields(string(data)) {
		counts[line]++
	}
	return counts
}

// payments answers with a payment and a read for some turns, and then ends.
func payments(turns int) func(*tt.Request) tt.Reply {
	return func(req *tt.Request) tt.Reply {
		if req.Turn() >= turns {
			return tt.Text("Done.")
		}
		input := fmt.Sprintf(`{"n":%d}`, req.Turn())
		return tt.Thinking("Next.").Call("look", input).Call("pay", input)
	}
}

// stepping takes a step before and after each write to a store.
type stepping struct {
	toolgate.Store
	role role
}

type steppingJournal struct {
	journal.Store
	role role
}

type steppingLease struct {
	journal.Lease
	role role
}

type steppingLedger struct {
	spend.Ledger
	role role
}

func (s stepping) Journal() journal.Store { return steppingJournal{s.Store.Journal(), s.role} }
func (s stepping) Ledger() spend.Ledger   { return steppingLedger{s.Store.Ledger(), s.role} }

func (j steppingJournal) Acquire(ctx context.Context, run, owner string, mode journal.Mode) (journal.Lease, []journal.Record, error) {
	j.role.step()
	lease, records, err := j.Store.Acquire(ctx, run, owner, mode)
	return steppingLease{lease, j.role}, records, err
}

func (l steppingLease) Append(ctx context.Context, records []journal.Record) error {
	l.role.step()
	defer l.role.step()
	return l.Lease.Append(ctx, records)
}

func (l steppingLedger) Hold(ctx context.Context, claim spend.Claim) error {
	l.role.step()
	defer l.role.step()
	return l.Ledger.Hold(ctx, claim)
}

func (l steppingLedger) Settle(ctx context.Context, outcome []spend.Row) ([]spend.Alert, error) {
	l.role.step()
	defer l.role.step()
	return l.Ledger.Settle(ctx, outcome)
}

func (l steppingLedger) SettleWithNextWrite(outcome []spend.Row) func(context.Context) ([]spend.Alert, error) {
	l.role.step()
	wait := l.Ledger.(spend.BatchingLedger).SettleWithNextWrite(outcome)
	return func(ctx context.Context) ([]spend.Alert, error) {
		defer l.role.step()
		return wait(ctx)
	}
}

type child struct {
	*exec.Cmd
	stdin  io.Writer
	stdout *bufio.Reader
}

func (r role) start(t testing.TB, srv *tt.Server) *child {
	t.Helper()
	spec, err := json.Marshal(r)
	ok(t, err)
	self, err := os.Executable()
	ok(t, err)
	c := &child{Cmd: exec.Command(self)}
	c.Env = append(os.Environ(), childVariable+"="+string(spec), childVariable+"_URL="+srv.URL, childVariable+"_KEY="+srv.Key)
	c.Stderr = os.Stderr
	c.stdin, err = c.StdinPipe()
	ok(t, err)
	stdout, err := c.StdoutPipe()
	ok(t, err)
	c.stdout = bufio.NewReader(stdout)
	ok(t, c.Start())
	t.Cleanup(c.kill)
	return c
}

func (c *child) kill() {
	c.Process.Kill()
	c.Wait()
}

func (c *child) awaitPayment(t testing.TB) {
	t.Helper()
	if line, err := c.stdout.ReadString('\n'); line != "waiting\n" {
		t.Fatalf("the child said %q (%v) before it paid", line, err)
	}
}

func (c *child) outcomes(t testing.TB) (outcomes []outcome) {
	t.Helper()
	ok(t, json.NewDecoder(c.stdout).Decode(&outcomes))
	ok(t, c.Wait())
	return outcomes
}

// finish takes up a run as soon as it is free, or begins it if nothing was recorded.
func finish(ctx context.Context, agent *toolgate.Agent, run string) error {
	for giveUp := time.Now().Add(30 * time.Second); ; time.Sleep(200 * time.Millisecond) {
		result, err := agent.Run(ctx, "", toolgate.Resume(run))
		if errors.Is(err, journal.ErrNotFound) {
			result, err = agent.Run(ctx, "Go.", toolgate.RunID(run))
		}
		if err == nil && result.Stop != toolgate.StopDone {
			err = fmt.Errorf("run %s stopped with %s: %s", run, result.Stop, result.Detail)
		}
		if !errors.Is(err, journal.ErrBusy) || time.Now().After(giveUp) {
			return err
		}
	}
}

// bill prices the server's own count of tokens, without the product's help.
func bill(srv *tt.Server) spend.USD {
	u := srv.Bill()[tt.ModelName]
	return spend.USD(2000*u.Input + 10_000*u.Output + 100*u.CacheRead + 2500*u.CacheWrite)
}

func spent(t testing.TB, s toolgate.Store) spend.Amounts {
	t.Helper()
	totals, err := s.Ledger().Totals(t.Context(), spend.Filter{})
	ok(t, err)
	balances, err := s.Ledger().Balances(t.Context(), "team")
	ok(t, err)
	sum, balance := totals[0].Amounts, balances[0]
	equal(t, "the balance, against the rows", []spend.USD{balance.Total.Spent, balance.Held}, []spend.USD{sum.Cost.Exact + sum.Cost.UpperBound, sum.Held})
	return sum
}

// kept checks the promises after a fault: no payment twice, none lost in silence, no bill unrecorded.
func kept(t testing.TB, r role, srv *tt.Server, s toolgate.Store, turns int) (unknown int) {
	t.Helper()
	effects := r.effects(t)
	for _, run := range r.Runs {
		paid := 0
		for _, record := range read(t, s.Journal(), run) {
			if record.Kind != journal.KindResult || record.Result.Tool != "pay" {
				continue
			}
			switch times, status := effects[fmt.Sprint(run, "/pay/", paid)], record.Result.Status; {
			case status == journal.StatusUnknown && times <= 1:
				unknown++
			case status != journal.StatusOK || times != 1:
				t.Errorf("payment %d of %s was made %d times, and is recorded as %s", paid, run, times, status)
			}
			paid++
		}
		equal(t, "the payments of "+run, paid, turns)
	}
	equal(t, "requests that the API refused", len(srv.Refusals()), 0)
	if sum := spent(t, s); sum.Held != 0 || *sum.Cost.Total() < bill(srv) || sum.Cost.Exact > bill(srv) {
		t.Errorf("the ledger has %v and holds %v; the bill is %v", sum.Cost, sum.Held, bill(srv))
	}
	return unknown
}
