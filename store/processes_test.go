package store_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/testkit/storetest"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/spend"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

func names(prefix string, n int) (runs []string) {
	for i := range n {
		runs = append(runs, fmt.Sprint(prefix, "-", i))
	}
	return runs
}

// The four processes also race to create the store.
func TestFourProcessesShareOneDollar(t *testing.T) {
	storetest.Each(t, func(t *testing.T, location string) {
		var calls atomic.Int64
		srv := tt.NewFunc(t, func(req *tt.Request) tt.Reply {
			return tt.Call("look", fmt.Sprintf(`{"n":%d}`, req.Turn())).Tokens(req.InputTokens, 1000+calls.Add(1)*397%900)
		})
		var children []*child
		for i := range 4 {
			r := newRole(t, location, names(fmt.Sprint(i), 50)...)
			r.Cap = spend.Dollar
			children = append(children, r.start(t, srv))
		}
		for _, c := range children {
			for _, got := range c.outcomes(t) {
				equal(t, "how a run ended", got, outcome{Stop: toolgate.StopBudget})
			}
		}
		if bill := bill(srv); bill < 90*spend.Cent || bill > spend.Dollar {
			t.Errorf("the bill is $%v, want $0.90 to $1.00", bill)
		}
		sum := spent(t, storetest.Open(t, location))
		equal(t, "the ledger", []any{sum.Cost, sum.Held, sum.Calls}, []any{spend.Cost{Exact: bill(srv)}, spend.USD(0), calls.Load()})
		t.Logf("the bill is $%v for %d calls", bill(srv), calls.Load())
	})
}

func TestKilledAtAHundredPoints(t *testing.T) {
	together(t, map[string]func(*testing.T, string){"and resumed": func(t *testing.T, location string) {
		const turns = 3
		srv, s := tt.NewFunc(t, payments(turns)), storetest.Open(t, location)
		r := newRole(t, location, names("run", 100)...)
		r.Timeout = 5 * time.Second
		counted := r
		counted.steps = new(atomic.Int64)
		ok(t, finish(t.Context(), counted.here(t, srv, s), "whole"))

		random := rand.New(rand.NewPCG(2027, 4))
		for batch := range 10 {
			var children []*child
			for _, run := range r.Runs[batch*10:][:10] {
				doomed := r
				doomed.Runs, doomed.DieAt = []string{run}, 1+random.Int64N(counted.steps.Load())
				doomed.DieAfter = time.Duration(random.IntN(2)*random.IntN(1000)) * time.Microsecond
				children = append(children, doomed.start(t, srv))
			}
			for _, c := range children {
				if said, _ := c.stdout.ReadString('\n'); said != "" || c.Wait() == nil {
					t.Fatalf("a child lived to say %q", said)
				}
			}
			if sum := spent(t, s); *sum.Cost.Total()+sum.Held < bill(srv) {
				t.Errorf("the ledger has %v and holds %v; the bill is %v", sum.Cost, sum.Held, bill(srv))
			}
		}

		agent := r.here(t, srv, s)
		var resumes sync.WaitGroup
		for _, run := range r.Runs {
			resumes.Go(func() {
				if err := finish(t.Context(), agent, run); err != nil {
					t.Error(err)
				}
			})
		}
		resumes.Wait()
		unknown, bounded := kept(t, r, srv, s, turns), spent(t, s).Cost.UpperBound
		if unknown == 0 || bounded == 0 {
			t.Errorf("the kills missed what matters: %d unknown outcomes, $%v of upper bounds", unknown, bounded)
		}
		t.Logf("%d steps; %d unknown outcomes; $%v of upper bounds", counted.steps.Load(), unknown, bounded)
	}})
}

func TestRestart(t *testing.T) {
	together(t, map[string]func(*testing.T, string){
		"a finished write keeps its result":   finishedWrite,
		"a write that timed out is not rerun": timedOutWrite,
		"a call waits for approval":           approval,
	})
}

func finishedWrite(t *testing.T, location string) {
	srv := tt.New(t, tt.Call("pay", `{"n":0}`), tt.HTTPError(500, "down"), tt.Text("Paid."))
	r := newRole(t, location, "r")
	equal(t, "the first stop", r.start(t, srv).outcomes(t)[0].Stop, toolgate.StopError)
	r.Prompt = ""
	equal(t, "the second", r.start(t, srv).outcomes(t), []outcome{{Stop: toolgate.StopDone}})
	equal(t, "the effects", r.effects(t), map[string]int{"r/pay/0": 1})
	equal(t, "what the model was told", srv.Requests()[2].Results()[0].Text, "pay 0 done")
}

func timedOutWrite(t *testing.T, location string) {
	srv := tt.New(t, tt.Call("pay", `{"n":0}`), tt.HTTPError(500, "down"), tt.Call("pay", `{"n":0}`))
	var calls atomic.Int64
	pay := toolgate.Func("pay", "Pays.", func(ctx context.Context, _ numbered) (string, error) {
		calls.Add(1)
		<-ctx.Done()
		return "", ctx.Err()
	}, toolgate.Timeout(50*time.Millisecond))
	for i, want := range []toolgate.StopReason{toolgate.StopError, toolgate.StopApproval} {
		s := storetest.Open(t, location)
		agent, err := toolgate.NewAgent(toolgate.Config{Model: srv.Model(), Store: s, Tools: []toolgate.Tool{pay}, Retry: toolgate.Retry{Attempts: 1}})
		ok(t, err)
		result, _ := agent.Run(t.Context(), []string{"Go.", ""}[i], toolgate.Conversation("r"))
		equal(t, "the stop", result.Stop, want)
		ok(t, s.Close())
	}
	equal(t, "calls", calls.Load(), 1)
	says(t, errors.New(srv.Requests()[2].Results()[0].Text), "unknown")
}

func approval(t *testing.T, location string) {
	srv, r := tt.NewFunc(t, payments(1)), newRole(t, location, "r")
	r.Approval = true
	equal(t, "the first stop", r.start(t, srv).outcomes(t), []outcome{{Stop: toolgate.StopApproval}})
	equal(t, "the effects so far", r.effects(t), map[string]int{"r/look/0": 1})

	j := storetest.Open(t, location).Journal()
	equal(t, "the runs that wait", ids(t, j, journal.Filter{Pending: true}), []string{"r"})
	state, err := journal.Load(t.Context(), j, "r", "")
	ok(t, err)
	decision := journal.Decision{ID: state.Pending()[0].ID, Approved: true, By: "ann"}
	ok(t, journal.Decide(t.Context(), j, "r", "", decision))
	is(t, "a second decision", journal.Decide(t.Context(), j, "r", "", decision), journal.ErrNotPending)
	equal(t, "the runs that still wait", ids(t, j, journal.Filter{Pending: true}), nil)

	r.Prompt = ""
	equal(t, "the second stop", r.start(t, srv).outcomes(t), []outcome{{Stop: toolgate.StopDone}})
	equal(t, "the effects", r.effects(t), map[string]int{"r/look/0": 1, "r/pay/0": 1})
	equal(t, "results in the next turn", len(srv.Requests()[1].Results()), 2)
}
