//go:build unix

package durable_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/durable"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/spend"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

// A chaos is 200 runs that each pay, ship and answer, on three workers.
type chaos struct {
	*fleet
	t       *testing.T
	ctx     context.Context
	client  *durable.Client
	srv     *tt.Server
	workers []*exec.Cmd
	random  *rand.Rand
}

const chaosRuns = 200

func TestKilledAndPausedWorkers(t *testing.T) {
	srv := tt.NewFunc(t, func(r *tt.Request) tt.Reply {
		return []tt.Reply{tt.Call("pay", `{}`), tt.Call("ship", `{}`), tt.Text("Done.")}[r.Turn()].Tokens(100, 50).Pace(10 * time.Millisecond)
	})
	ctx, cancel := context.WithTimeout(t.Context(), 6*time.Minute)
	defer cancel()
	seed := rand.Uint64()
	t.Log("seed", seed)
	c := &chaos{t: t, ctx: ctx, srv: srv, random: rand.New(rand.NewPCG(seed, 0))}
	c.fleet, c.client = newFleet(t, srv, 8)
	c.Writes, c.client.Heartbeat = filepath.Join(t.TempDir(), "writes"), 5*time.Second
	ok(t, os.WriteFile(c.Writes, nil, 0o600))
	for range 3 {
		c.workers = append(c.workers, c.spawn(t))
	}

	// The first cap pays for about half of the work, so it is reached with workers dying.
	const tight, ample = 22 * spend.Cent, 1000 * spend.Cent
	stops := c.round(tight, 20, 80, 140, 190)
	if stops[toolgate.StopBudget] == 0 || stops[toolgate.StopBudget]+stops[toolgate.StopDone] != chaosRuns {
		t.Fatalf("under the tight cap, the runs stopped with %v", stops)
	}
	if billed, counted := c.billed(), c.counted(); billed > counted || counted > tight || counted < tight*9/10 {
		t.Fatalf("under a cap of $%v, the server billed $%v and the ledger counts $%v", tight, billed, counted)
	}

	sent := len(srv.Requests())
	if stops := c.round(ample, sent+20, sent+80, sent+140); stops[toolgate.StopDone] != chaosRuns {
		t.Fatalf("under the ample cap, the runs stopped with %v", stops)
	}
	if billed, counted := c.billed(), c.counted(); billed > counted {
		t.Errorf("the server billed $%v and the ledger counts only $%v", billed, counted)
	}
	c.checkWrites()
}

// round starts every run under a cap, and waits for them to rest. It harms a worker each time that
// the number of requests reaches a mark, so the harm is the same however slow the machine is.
func (c *chaos) round(limit spend.USD, marks ...int) map[toolgate.StopReason]int {
	stops := make([]journal.Stop, chaosRuns)
	rested := make(chan error, 1)
	go func() {
		var runs errgroup.Group
		runs.SetLimit(100)
		for i := range stops {
			runs.Go(func() error {
				run := durable.Run{ID: fmt.Sprint("run-", i)}
				err := c.client.Start(c.ctx, run, "Pay and ship.", toolgate.WithBudgets(spend.Budget{Name: "shared", Total: limit}))
				if err == nil {
					stops[i], err = c.client.Await(c.ctx, run)
				}
				return err
			})
		}
		rested <- runs.Wait()
	}()

	pause := c.random.IntN(2) == 0
	for _, mark := range marks {
		for len(c.srv.Requests()) < mark && len(rested) == 0 {
			time.Sleep(20 * time.Millisecond)
		}
		time.Sleep(time.Duration(c.random.IntN(200)) * time.Millisecond)
		c.harm(c.nextWriter(func() bool { return len(rested) > 0 }), pause)
		pause = !pause
	}
	ok(c.t, <-rested)
	counts := map[toolgate.StopReason]int{}
	for _, stop := range stops {
		counts[stop.Reason]++
	}
	return counts
}

// nextWriter returns the worker that does the next write, whose result it has yet to record.
// Its other runs are wherever chance has them.
func (c *chaos) nextWriter(giveUp func() bool) int {
	for before := len(c.writes()); !giveUp(); time.Sleep(5 * time.Millisecond) {
		if writes := c.writes(); len(writes) > before {
			_, pid, _ := strings.Cut(writes[len(writes)-1], "@")
			if i := slices.IndexFunc(c.workers, func(w *exec.Cmd) bool { return fmt.Sprint(w.Process.Pid) == pid }); i >= 0 {
				return i
			}
		}
	}
	return c.random.IntN(len(c.workers))
}

// writes returns RUN/TOOL@PID for each write that has been done.
func (c *chaos) writes() []string {
	lines, err := os.ReadFile(c.Writes)
	ok(c.t, err)
	return strings.Fields(string(lines))
}

// harm kills a worker, or freezes it until Temporal and the store have both given it up.
func (c *chaos) harm(i int, pause bool) {
	process := c.workers[i].Process
	if !pause {
		ok(c.t, process.Kill())
		c.workers[i] = c.spawn(c.t)
		return
	}
	ok(c.t, process.Signal(syscall.SIGSTOP))
	wake := time.AfterFunc(time.Duration(9+c.random.IntN(4))*time.Second, func() { process.Signal(syscall.SIGCONT) })
	c.t.Cleanup(func() { wake.Stop() })
}

// billed prices the server's own count of tokens.
func (c *chaos) billed() spend.USD {
	const input, output = 2 * spend.Microdollar, 10 * spend.Microdollar
	usage := c.srv.Bill()[tt.ModelName]
	return spend.USD(usage.Input)*input + spend.USD(usage.Output)*output
}

func (c *chaos) counted() spend.USD {
	totals, err := c.client.Store.Ledger().Totals(c.ctx, spend.Filter{Budget: "shared"})
	ok(c.t, err)
	return totals[0].Cost.Exact + totals[0].Cost.UpperBound + totals[0].Held
}

// checkWrites compares what the tools did with what the journals say.
func (c *chaos) checkWrites() {
	done := map[string]int{}
	for _, line := range c.writes() {
		write, _, _ := strings.Cut(line, "@")
		done[write]++
	}
	statuses := map[journal.Status]int{}
	for i := range chaosRuns {
		id := fmt.Sprint("run-", i)
		records, err := c.client.Store.Journal().Read(c.ctx, id, "", 0)
		ok(c.t, err)
		for _, r := range records {
			if r.Result == nil {
				continue
			}
			statuses[r.Result.Status]++
			switch times, status := done[id+"/"+r.Result.Tool], r.Result.Status; {
			case status == journal.StatusOK && times == 1, status == journal.StatusUnknown && times <= 1, status == journal.StatusNotRun && times == 0:
			default:
				c.t.Errorf("%s: %s was done %d times, and is recorded as %s", id, r.Result.Tool, times, status)
			}
		}
	}
	c.t.Logf("%d requests; results: %v", len(c.srv.Requests()), statuses)
	if total := statuses[journal.StatusOK] + statuses[journal.StatusUnknown] + statuses[journal.StatusNotRun]; total != 2*chaosRuns {
		c.t.Errorf("the journals have %d results, want %d", total, 2*chaosRuns)
	}
	if statuses[journal.StatusUnknown] == 0 {
		c.t.Error("no worker was harmed during a write, so the test has shown nothing")
	}
}
