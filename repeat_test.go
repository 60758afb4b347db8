package toolgate_test

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

// failing returns a handler that gives the errors in turn and then succeeds, and keeps its keys.
func failing(keys *[]string, errs ...error) func(context.Context) (string, error) {
	return func(ctx context.Context) (string, error) {
		*keys = append(*keys, toolgate.CallFrom(ctx).IdempotencyKey())
		if len(*keys) <= len(errs) {
			return "", errs[len(*keys)-1]
		}
		return "paid", nil
	}
}

func TestAWriteThatMayHaveHappenedWaitsForApprovalAndKeepsItsKey(t *testing.T) {
	const first, respelled = `{"id":"é","amount":50}`, `{ "amount": 5.0e1, "id": "\u00e9" }`
	for _, failure := range []error{errors.New("exit status 28"), io.ErrUnexpectedEOF, toolgate.InvalidResult(toolgate.Fault{Message: "odd"})} {
		var keys []string
		refund := newSpy("refund", anyObject, failing(&keys, failure, toolgate.NoEffect(io.EOF)))
		again := tt.Call("refund", respelled)
		srv := tt.New(t, tt.Call("refund", first), again, again, tt.Text("done"))
		agent := newAgent(t, srv, toolgate.Config{Store: newFragileStore()}, refund.Tool)
		result := mustRun(t, agent, toolgate.StopApproval, "go", toolgate.RunID("r"))
		for tries, next := range []toolgate.StopReason{toolgate.StopApproval, toolgate.StopDone} {
			if len(keys) != tries+1 {
				t.Fatalf("after %q it ran %d times with %d approvals", failure, len(keys), tries)
			}
			wantText(t, result.Pending[0].Reason, "call to refund")
			agent.Decide(t.Context(), "r", toolgate.Decision{ID: result.Pending[0].ID, Approved: true})
			result = mustRun(t, agent, next, "", toolgate.Resume("r"))
		}
		if len(keys) != 3 || len(slices.Compact(keys)) != 1 {
			t.Errorf("after %q the keys were %q", failure, keys)
		}
	}
}

func TestAFailedWriteHoldsBackOnlyItsOwnRepeats(t *testing.T) {
	var keys []string
	session := openSession(t, newSpy("refund", anyObject, failing(&keys, errors.New("declined")), toolgate.Repair()).Tool)
	call(t, session, "refund", `{"order":9007199254740993}`)
	call(t, session, "refund", `{"order":9007199254740992}`)
	repeat := llm.ToolUse{ID: "repeat", Name: "refund", Input: json.RawMessage(`{"order":9007199254740993}`)}
	if _, err := session.Call(t.Context(), repeat); !errors.Is(err, toolgate.ErrApproval) {
		t.Fatalf("the repeat got %v", err)
	}
	session.Decide(t.Context(), toolgate.Decision{ID: repeat.ID, Approved: true})
	session.Call(t.Context(), repeat)
	call(t, session, "refund", string(repeat.Input)) // the success has ended the doubt
	if len(keys) != 4 || keys[2] != keys[0] || keys[1] == keys[0] || keys[3] == keys[0] {
		t.Errorf("keys %q: want the first shared by the third alone", keys)
	}
}

func TestAFailedIdempotentCallIsRepeatedWithItsKey(t *testing.T) {
	var keys []string
	session := openSession(t, newSpy("put", anyObject, failing(&keys, errors.New("exit status 28")), toolgate.SafeToRepeat()).Tool)
	call(t, session, "put", `{"n":1}`)
	call(t, session, "put", `{"n":1.0}`)
	if len(keys) != 2 || keys[0] != keys[1] {
		t.Errorf("keys %q", keys)
	}
}

func TestAnApprovalDoesNotCoverAFailureThatCameAfterTheQuestion(t *testing.T) {
	var keys []string
	refund := newSpy("refund", anyObject, failing(&keys, errors.New("declined")), toolgate.NeedsApproval())
	agent := newAgent(t, tt.New(t, tt.Call("refund", "{}").Call("refund", "{}")), toolgate.Config{}, refund.Tool)
	result := mustRun(t, agent, toolgate.StopApproval, "go", toolgate.RunID("r"))
	for range 2 {
		agent.Decide(t.Context(), "r", toolgate.Decision{ID: result.Pending[0].ID, Approved: true})
		result = mustRun(t, agent, toolgate.StopApproval, "", toolgate.Resume("r"))
	}
	refund.want(t, "{}")
	wantText(t, result.Pending[0].Reason, "failed earlier")
}

func TestARuleFailsIfAResultThatItNeedsWasNotKept(t *testing.T) {
	padding := strings.Repeat("x", 1<<20)
	for _, large := range []toolgate.Output{
		{Text: `{"total":10,"notes":"` + padding + `"}`},
		{Text: `{"total":80}`, Structured: json.RawMessage(`{"total":10,"notes":"` + padding + `"}`)},
	} {
		outputs := []toolgate.Output{{Text: `{"total":80}`}, large}
		lookUp := toolgate.Func("get_order", "", func(context.Context, struct{}) (out toolgate.Output, _ error) {
			out, outputs = outputs[0], outputs[1:]
			return out, nil
		}, toolgate.ReadOnly())
		refund := newSpy("refund", anyObject, nil, toolgate.Require("total", func(_ struct{}, _ *toolgate.Call, h *toolgate.History) error {
			var order struct{ Total int }
			for _, e := range h.Results("get_order") {
				json.Unmarshal([]byte(journal.Memo(e, "text", e.Output)), &order)
			}
			if order.Total < 60 {
				return errors.New("more than the total")
			}
			return nil
		}))
		gate, _ := toolgate.NewGate(lookUp)
		store := newFragileStore()
		session, _ := gate.Open(t.Context(), store, toolgate.RunID("r"))
		call(t, session, "get_order", "{}")
		call(t, session, "get_order", "{}")
		session.Close(t.Context())

		session, _ = gate.Open(t.Context(), store, toolgate.Resume("r"), toolgate.WithTools(refund.Tool))
		for range 2 {
			wantText(t, call(t, session, "refund", "{}").Text(), "refused", "get_order", "needs an earlier result of get_order")
		}
		session.Close(t.Context())
		refund.want(t)
	}
}

func TestAfterACrashNothingChangesUntilTheInterruptedCallHasTimedOut(t *testing.T) {
	for _, effect := range []toolgate.Effect{toolgate.Write, toolgate.Idempotent} {
		synctest.Test(t, func(t *testing.T) {
			store, began := &fragileStore{Store: toolgate.NewMemoryStore()}, time.Now()
			slow := newSpy("slow", anyObject, func(context.Context) (string, error) { store.appendsLeft.Store(1); return "", nil },
				toolgate.Timeout(20*time.Second), func(t *toolgate.Tool) { t.Effect = effect })
			next := newSpy("next", anyObject, nil)
			gate, _ := toolgate.NewGate(slow.Tool, next.Tool, newSpy("read", anyObject, nil, toolgate.ReadOnly()).Tool)
			open := func() *toolgate.Session {
				session, err := gate.Open(t.Context(), store, toolgate.Conversation("r"))
				if err != nil {
					t.Fatal(err)
				}
				return session
			}
			crashed := open()
			crashed.Call(t.Context(), llm.ToolUse{Name: "slow"})
			crashed.Close(t.Context())

			impatient := open()
			call(t, impatient, "read", "{}")
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			if _, err := impatient.Call(ctx, llm.ToolUse{Name: "next"}); !errors.Is(err, context.DeadlineExceeded) || time.Since(began) != time.Second {
				t.Errorf("%s: got %v after %v", effect, err, time.Since(began))
			}
			impatient.Close(t.Context())
			next.want(t)

			call(t, open(), "next", "{}")
			if waited := time.Since(began); waited < 20*time.Second || waited > 22*time.Second {
				t.Errorf("%s: the next write ran after %v", effect, waited)
			}
		})
	}
}

type smallStore struct {
	toolgate.Store
	journal *journal.Memory
}

func (s smallStore) Journal() journal.Store { return s.journal }

func TestAConversationThatMemoryHasForgottenDoesNotStartAgain(t *testing.T) {
	srv := tt.NewFunc(t, func(*tt.Request) tt.Reply { return tt.Text("ok") })
	agent := newAgent(t, srv, toolgate.Config{Store: smallStore{toolgate.NewMemoryStore(), &journal.Memory{Limit: 1}}})
	mustRun(t, agent, toolgate.StopDone, "refund", toolgate.Conversation("ticket-1"))
	mustRun(t, agent, toolgate.StopDone, "refund", toolgate.Conversation("ticket-2"))
	if _, err := agent.Run(t.Context(), "refund", toolgate.Conversation("ticket-1")); err == nil || len(srv.Requests()) != 2 {
		t.Errorf("got %v after %d requests", err, len(srv.Requests()))
	}
}
