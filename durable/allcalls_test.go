package durable_test

import (
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/ape"
	"github.com/toolgate/toolgate/durable"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

func TestWorkersShareARuleAcrossRuns(t *testing.T) {
	var calls atomic.Int64
	program, err := ape.Compile("shop.ape", "task refund:\n  constraints: len(all_calls(refund, same: [])) < 2")
	ok(t, err)
	tools, err := program.Bind(counted(&calls)...)
	ok(t, err)
	r := newRig(t, tt.NewFunc(t, callsThenAnswer("refund", 1)), toolgate.Config{Tools: tools})
	r.startWorker(0)
	r.startWorker(0)
	var runs []durable.Run
	for i := range 5 {
		runs = append(runs, r.start(fmt.Sprint("r", i), "Go."))
	}
	for _, run := range runs {
		r.await(run, toolgate.StopDone)
	}
	if calls.Load() != 2 {
		t.Errorf("%d refunds ran, want 2", calls.Load())
	}
}
