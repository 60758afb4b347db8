package mcpserver_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/mcpserver"
)

const payLine = `{"jsonrpc":"2.0","id":"p","method":"tools/call","params":{"name":"pay","arguments":{"id":1,"note":"a"}}}` + "\n"

// A recorder is a host's end of stdout, until it is broken.
type recorder struct {
	mu     sync.Mutex
	text   strings.Builder
	broken atomic.Bool
}

func (r *recorder) Write(p []byte) (int, error) {
	if r.broken.Load() {
		return 0, io.ErrClosedPipe
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.text.Write(p)
}

func (r *recorder) String() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.text.String()
}

func TestAnUndeliveredResultIsGivenOverStdio(t *testing.T) {
	const cancelLine = `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":"p"}}` + "\n"
	for name, giveUp := range map[string]func(in io.WriteCloser, out *recorder){
		"it cancels":         func(in io.WriteCloser, _ *recorder) { io.WriteString(in, cancelLine) },
		"it exits":           func(in io.WriteCloser, _ *recorder) { in.Close() },
		"it stops listening": func(_ io.WriteCloser, out *recorder) { out.broken.Store(true) },
		"its cancel crosses the answer": func(in io.WriteCloser, _ *recorder) {
			time.Sleep(26 * time.Second)
			io.WriteString(in, cancelLine)
		},
	} {
		for _, pause := range []time.Duration{time.Second, time.Minute} { // while the write runs, and after
			t.Run(fmt.Sprint(name, "/", pause), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					store, out := toolgate.NewMemoryStore(), new(recorder)
					first, restarted := newShop(t, store), newShop(t, store)
					in := first.rawStdio(t.Context(), out)
					io.WriteString(in, payLine)
					time.Sleep(5 * time.Second)
					giveUp(in, out)
					time.Sleep(pause)
					h := restarted.overPipes("", nil)
					h.expect("pay", `{"note":"a", "id":1.0}`, "payment 1", "It ran once")
					if restarted.paid.Load() != 0 {
						t.Error("it paid again")
					}
					h.expect("pay", `{"id":1,"note":"a"}`)
					if restarted.paid.Load() != 1 {
						t.Error("a call after the result was delivered did not run")
					}
				})
			})
		}
	}
}

func TestAnUndeliveredResultIsGivenToItsOwnerOverHTTP(t *testing.T) {
	for name, giveUp := range map[string]func(h *rawHost){
		"it hangs up": func(h *rawHost) { h.drop("pay", `{"id":1}`) },
		"it cancels": func(h *rawHost) {
			go h.call(context.Background(), "pay", `{"id":1}`)
			time.Sleep(5 * time.Second)
			h.cancelLastCall()
		},
		"its cancel crosses the answer": func(h *rawHost) {
			h.expect("pay", `{"id":1}`, "payment 1")
			h.cancelLastCall()
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				handler := newShop(t, nil).Handler(ownerByToken)
				giveUp(newRawHost(t, handler, "ann"))
				newRawHost(t, handler, "bob").expect("pay", `{"id":1}`, "payment 2")
				newRawHost(t, handler, "ann").expect("pay", `{"id":2}`, "payment 3")
				named := newRawHost(t, handler, "ann")
				named.header.Set(mcpserver.RunHeader, "ticket")
				named.expect("pay", `{"id":1}`, "payment 1", "It ran once")
				named.expect("pay", `{"id":1}`, "payment 4")
			})
		})
	}
}

func TestAnUndeliveredResultStaysWithItsContextAndProject(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := toolgate.NewMemoryStore()
		open := func(project, customer string) host {
			return newShop(t, store, toolgate.InProject(journal.Project{ID: project}), toolgate.WithContext(toolgate.Context{"customer": customer})).overPipes("", nil)
		}
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		open("shop", "ann").call(ctx, "pay", `{"id":1}`)
		for _, other := range []host{open("shop", "bob"), open("bank", "ann")} {
			if got := other.call(t.Context(), "pay", `{"id":1}`); !strings.Contains(got, "payment") || strings.Contains(got, "It ran once") {
				t.Errorf("another caller got %s", got)
			}
		}
		open("shop", "ann").expect("pay", `{"id":1}`, "It ran once")
	})
}

func TestSameWritesThatAreBothDeliveredBothRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newShop(t, nil)
		var calls sync.WaitGroup
		for range 3 {
			calls.Go(func() { s.overPipes("", nil).expect("pay", `{"id":1}`, "payment") })
		}
		calls.Wait()
		if s.paid.Load() != 3 {
			t.Errorf("it paid %d times", s.paid.Load())
		}
	})
}

func TestAnUndeliveredResultExpiresAndLeavesNothingBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := toolgate.NewMemoryStore()
		s := newShop(t, store)
		h := newRawHost(t, s.Handler(ownerByToken), "ann")
		h.drop("pay", `{"id":1}`)
		time.Sleep(time.Minute)
		h.drop("pay", `{"id":2}`)
		time.Sleep(time.Hour)
		h.expect("pay", `{"id":1}`, "payment 3")
		s.Close()
		runs, err := store.Journal().List(t.Context(), journal.Filter{})
		if err != nil || len(runs) != 1 {
			t.Errorf("the store holds %+v, %v", runs, err)
		}
		logs, err := store.Journal().List(t.Context(), journal.Filter{Owner: journal.WriteLogOwner})
		if err != nil || len(logs) != 0 {
			t.Errorf("the store holds the logs %+v, %v", logs, err)
		}
	})
}

func TestStoppingDeliversTheWritesInProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := toolgate.NewMemoryStore()
		s := newShop(t, store)
		ctx, stop := context.WithCancel(t.Context())
		stopped, closed := new(recorder), new(recorder)
		io.WriteString(s.rawStdio(ctx, stopped), payLine)
		io.WriteString(s.rawStdio(t.Context(), closed), strings.Replace(payLine, `"a"`, `"b"`, 1))
		h := newRawHost(t, s.Handler(ownerByToken), "ann")
		var calls sync.WaitGroup
		calls.Go(func() { h.expect("pay", `{"id":1}`, "payment") })
		time.Sleep(time.Second)
		calls.Go(func() { h.expect("pay", `{"id":2}`, "not run") }) // it is still waiting for its turn
		time.Sleep(time.Second)
		stop()
		time.AfterFunc(time.Second, func() { h.expect("pay", `{"id":3}`, "shutting down") })
		s.Close()
		contains(t, stopped.String(), "payment")
		contains(t, closed.String(), "payment")
		calls.Wait()

		restarted := newShop(t, store)
		newRawHost(t, restarted.Handler(ownerByToken), "ann").expect("pay", `{"id":1}`)
		if s.paid.Load() != 3 || restarted.paid.Load() != 1 {
			t.Errorf("it paid %d times, and %d after the restart", s.paid.Load(), restarted.paid.Load())
		}
	})
}

func TestAWriteThatMayHaveActedNeedsApprovalOnAnotherConnection(t *testing.T) {
	for _, failure := range []error{errors.New("exit 1"), toolgate.OutcomeUnknown(errors.New("timeout"))} {
		var ran atomic.Int32
		s := shopOf(t, toolgate.Func("pay", "", func(context.Context, order) (string, error) {
			if ran.Add(1) == 1 {
				return "", failure
			}
			return "paid", nil
		}))
		s.overPipes("", nil).expect("pay", `{"id":1}`, "error=true")
		cannotAsk := s.overPipes("", nil)
		cannotAsk.expect("pay", `{"id":1}`, "may have taken effect", "does not support elicitation")
		cannotAsk.expect("pay", `{"id":1}`, "may have taken effect")
		approves := &mcp.ClientOptions{ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			return &mcp.ElicitResult{Action: "accept", Content: map[string]any{"approve": true}}, nil
		}}
		s.overPipes("", approves).expect("pay", `{"id":1}`, "paid")
		cannotAsk.expect("pay", `{"id":1}`, "paid")
		if ran.Load() != 3 {
			t.Errorf("it ran %d times", ran.Load())
		}
	}
}

func TestAnInterruptedIdempotentCallKeepsItsKeyOnAnotherConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		keys := make(chan string, 2)
		charge := toolgate.Func("charge", "", func(ctx context.Context, _ order) (string, error) {
			keys <- toolgate.CallFrom(ctx).IdempotencyKey()
			select {
			case <-ctx.Done():
				return "", ctx.Err()
			case <-time.After(10 * time.Second):
				return "charged", nil
			}
		})
		charge.Effect = toolgate.Idempotent
		handler := shopOf(t, charge).Handler(ownerByToken)
		newRawHost(t, handler, "ann").drop("charge", `{"id":1}`)
		newRawHost(t, handler, "ann").expect("charge", `{"id":1}`, "charged")
		if first, second := <-keys, <-keys; first != second {
			t.Errorf("the key changed from %s to %s", first, second)
		}
	})
}

func TestACallerOverItsRateCanStillCancel(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var overRate atomic.Bool
		h := newRawHost(t, newShop(t, nil).Handler(func(context.Context, string) (mcpserver.Caller, error) {
			if overRate.Load() {
				return mcpserver.Caller{Owner: "ann"}, &mcpserver.RetryError{Status: http.StatusTooManyRequests, After: time.Second}
			}
			return mcpserver.Caller{Owner: "ann"}, nil
		}), "dummy")
		go h.call(t.Context(), "pay", `{"id":1}`)
		time.Sleep(time.Second)
		overRate.Store(true)
		if status := h.cancelLastCall(); status != http.StatusAccepted {
			t.Errorf("the cancel got %d", status)
		}
		h.expect("pay", `{"id":1}`, "429")
		overRate.Store(false)
		h.expect("pay", `{"id":1}`, "payment 1")
	})
}
