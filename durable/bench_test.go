package durable_test

import (
	"fmt"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/durable"
	"github.com/toolgate/toolgate/spend"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

// A load is runs of ten turns, nine of which call a write tool, on PostgreSQL.
type load struct {
	name    string
	atOnce  int           // runs in progress, for each worker
	runs    int           // in one iteration, for each worker
	latency time.Duration // of the model
	shared  bool          // all the runs draw on one budget
	workers []int         // 0 is the local loop, with no Temporal
}

const loadTurns = 10

// BenchmarkTurns is meant for -benchtime 1x.
func BenchmarkTurns(b *testing.B) {
	for _, l := range []load{
		{"one-at-a-time", 1, 40, 0, true, []int{0, 1}},
		{"slow-model", 16, 32, 500 * time.Millisecond, true, []int{0, 1, 2, 4}},
		{"instant-model", 16, 100, 0, true, []int{0, 1, 2, 4}},
		{"no-shared-budget", 16, 100, 0, false, []int{0, 1, 2, 4}},
	} {
		for _, workers := range l.workers {
			name := fmt.Sprintf("%s/workers=%d", l.name, workers)
			if workers == 0 {
				name = l.name + "/local"
			}
			b.Run(name, func(b *testing.B) { l.measure(b, workers) })
		}
	}
}

func (l load) measure(b *testing.B, workers int) {
	reply := callsThenAnswer("pay", loadTurns-1)
	f, c := newFleet(b, tt.NewFunc(b, func(r *tt.Request) tt.Reply {
		time.Sleep(l.latency)
		return reply(r)
	}), l.atOnce)
	for range workers {
		f.spawn(b)
	}
	agent, err := f.agent(c.Store)
	ok(b, err)
	budget := spend.Budget{Run: 100 * spend.Cent}
	if l.shared {
		budget = spend.Budget{Name: "shared", Total: 100_000 * spend.Cent}
	}
	finish := func(id string) (toolgate.StopReason, error) {
		if workers == 0 {
			result, err := agent.Run(b.Context(), "Pay.", toolgate.RunID(id), toolgate.WithBudgets(budget))
			return result.Stop, err
		}
		if err := c.Start(b.Context(), durable.Run{ID: id}, "Pay.", toolgate.WithBudgets(budget)); err != nil {
			return "", err
		}
		stop, err := c.Await(b.Context(), durable.Run{ID: id})
		return stop.Reason, err
	}

	runs, scale := 0, max(workers, 1)
	for b.Loop() {
		var group errgroup.Group
		group.SetLimit(l.atOnce * scale)
		for range l.runs * scale {
			runs++
			id := fmt.Sprint("run-", runs)
			group.Go(func() error {
				stop, err := finish(id)
				if err == nil && stop != toolgate.StopDone {
					err = fmt.Errorf("%s stopped with %s", id, stop)
				}
				return err
			})
		}
		ok(b, group.Wait())
	}
	turns := float64(runs * loadTurns)
	b.ReportMetric(turns/b.Elapsed().Seconds(), "turns/s")
	b.ReportMetric(b.Elapsed().Seconds()*1000/turns, "ms/turn")
	b.ReportMetric(0, "ns/op")
}
