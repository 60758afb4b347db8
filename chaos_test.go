package toolgate_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/spend"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

// Runs meet cancels, broken streams, a failing journal, failing tools, approvals and new messages
// at random. The strict server fails the test if any request is one that the API would refuse.
func TestWhateverHappensARunCanGoOnAndNoWriteRepeats(t *testing.T) {
	for seed := range uint64(150) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) { chaos(t, seed) })
	}
}

func chaos(t *testing.T, seed uint64) {
	var mu sync.Mutex
	random, writes, replies := rand.New(rand.NewPCG(seed, 1)), map[string]int{}, 0
	roll := func(n int) int {
		mu.Lock()
		defer mu.Unlock()
		return random.IntN(n)
	}
	handle := func(ctx context.Context) (string, error) {
		if call := toolgate.CallFrom(ctx); call.Tool == "write" || call.Tool == "gated" {
			mu.Lock()
			writes[call.ID+" with the key "+call.IdempotencyKey()]++
			mu.Unlock()
		}
		return "ok", []error{nil, nil, nil, errors.New("no"), io.ErrUnexpectedEOF}[roll(5)]
	}
	srv := tt.NewFunc(t, func(r *tt.Request) tt.Reply {
		mu.Lock()
		replies++
		enough := replies > 12
		mu.Unlock()
		reply := tt.Thinking("thought").Text("Some text here.")
		if enough {
			return reply
		}
		for range roll(4) {
			reply = reply.Call([]string{"read", "read", "write", "safe", "gated", "helper", "absent"}[roll(7)], []string{`{"task":"t"}`, `{"task":"t"}`, `{"task":"t"}`, `{"a`}[roll(4)])
		}
		at := tt.After("", 1+roll(10))
		return []tt.Reply{reply, reply, reply, reply, reply.Drop(at), reply.Error(at, 529, "busy"), reply.Stop(llm.StopMaxTokens), reply.Stop(llm.StopRefusal)}[roll(8)]
	})
	tools := []toolgate.Tool{newSpy("read", anyObject, handle, toolgate.ReadOnly()).Tool, newSpy("write", anyObject, handle).Tool,
		newSpy("safe", anyObject, handle, toolgate.SafeToRepeat()).Tool, newSpy("gated", anyObject, handle, toolgate.NeedsApproval()).Tool}
	store := newFragileStore()
	agent := newAgent(t, srv, toolgate.Config{Store: store}, append(tools, newAgent(t, srv, toolgate.Config{}, tools...).AsTool("helper", ""))...)

	prompt := "go"
	for range 8 {
		store.appendsLeft.Store(int64(roll(2) * (2 + roll(8))))
		ctx, cancel := context.WithCancel(t.Context())
		events := roll(80)
		for range agent.Stream(ctx, prompt, toolgate.Conversation("r")) {
			if events--; events == 0 {
				cancel()
			}
		}
		cancel()
		store.appendsLeft.Store(0)
		pending, _ := agent.Pending(t.Context(), "r")
		for _, call := range pending[:roll(len(pending)+1)] {
			decide(t, agent, "r", toolgate.Decision{ID: call.ID, Approved: roll(3) > 0})
		}
		prompt = []string{"", "", "more"}[roll(3)]
	}
	mu.Lock()
	replies = 100
	mu.Unlock()
	approve := toolgate.WithApprover(func(context.Context, journal.Call) (toolgate.Decision, error) {
		return toolgate.Decision{Approved: true}, nil
	})
	result := mustRun(t, agent, toolgate.StopDone, prompt, toolgate.Resume("r"), approve)

	for key, n := range writes {
		if n > 1 {
			t.Errorf("write %s ran %d times", key, n)
		}
	}
	bill := srv.Bill()[tt.ModelName]
	if billed := (spend.Prices{}).Cost(tt.ModelName, &bill).Exact; *result.Cost.Total() < billed || result.Cost.Exact > billed {
		t.Errorf("the run cost %v, and the server billed %v", result.Cost, billed)
	}
}
