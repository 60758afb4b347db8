package durable_test

import (
	"sync/atomic"
	"testing"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/ape"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

func TestOriginPassesFromOneStepToTheNext(t *testing.T) {
	var calls atomic.Int64
	program, err := ape.Compile("shop.ape", "rule on refund:\n  constraints: said(\"bob@a.example\") and not tainted()")
	ok(t, err)
	tools, err := program.Bind(counted(&calls)...)
	ok(t, err)
	r := newRig(t, tt.NewFunc(t, callsThenAnswer("refund", 2)), toolgate.Config{Tools: tools})
	r.startWorker(0)
	r.await(r.start("r", "Refund bob@a.example."), toolgate.StopDone)
	if calls.Load() != 1 {
		t.Errorf("%d refunds ran, want only the one before any result", calls.Load())
	}
}
