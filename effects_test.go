package toolgate_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

func replyCalling(tools ...string) *llm.Reply {
	reply := &llm.Reply{StopReason: llm.StopToolUse}
	for i, tool := range tools {
		reply.Content = append(reply.Content, llm.ToolUse{ID: fmt.Sprint("t", i), Name: tool}.Block())
	}
	return reply
}

func TestEffectsDecideWhatOverlaps(t *testing.T) {
	for calls, want := range map[string]string{ // each call takes a second; want has when each starts
		"read read read":         "0 0 0",
		"read write read read":   "0 1 2 2",
		"write idempotent write": "0 1 2",
		"read parallel parallel": "0 0 0",
		"parallel write read":    "0 1 2",
		"read history read":      "0 1 1",
	} {
		synctest.Test(t, func(t *testing.T) {
			began, starts := time.Now(), make([]string, 4)
			work := func(ctx context.Context) (string, error) {
				starts[toolgate.CallFrom(ctx).ID[1]-'0'] = fmt.Sprint(time.Since(began).Seconds())
				time.Sleep(time.Second)
				return "ok", nil
			}
			session := openSession(t, newSpy("read", anyObject, work, toolgate.ReadOnly()).Tool, newSpy("write", anyObject, work).Tool,
				newSpy("idempotent", anyObject, work, toolgate.SafeToRepeat()).Tool, newSpy("parallel", anyObject, work, toolgate.Parallel()).Tool,
				newSpy("history", anyObject, work, toolgate.ReadOnly(), once("none")).Tool)
			_, err := session.Answer(t.Context(), replyCalling(strings.Fields(calls)...))
			if got := strings.TrimSpace(strings.Join(starts, " ")); got != want || err != nil {
				t.Errorf("%s started at %s, want %s (%v)", calls, got, want, err)
			}
		})
	}
}

// once refuses a call if the named tool was called before.
func once(tool string) toolgate.Option {
	return toolgate.Require("once", func(_ struct{}, _ *toolgate.Call, h *toolgate.History) error {
		if len(h.Calls(tool)) > 0 {
			return errors.New("already done")
		}
		return nil
	})
}

func TestOnlyOneOfManyCallsIsTheFirst(t *testing.T) {
	refund := newSpy("refund", anyObject, nil, toolgate.Parallel(), once("refund"))
	session := openSession(t, refund.Tool)
	var wg sync.WaitGroup
	for range 20 {
		wg.Go(func() { session.Call(t.Context(), llm.ToolUse{Name: "refund"}) })
	}
	wg.Wait()
	refund.want(t, "{}")
}

func TestReadsStartWhileTheReplyStreamsAndWritesWait(t *testing.T) {
	var hold tt.Hold
	started := make(chan struct{})
	read := newSpy("read", anyObject, func(context.Context) (string, error) { started <- struct{}{}; return "ok", nil }, toolgate.ReadOnly())
	write := newSpy("write", anyObject, nil)
	srv := tt.New(t, tt.Call("read", `{"n":1}`).Call("write", "{}").Call("read", `{"n":2}`).Hold(tt.After("content_block_stop", 3), &hold), tt.Text("done"))
	go func() {
		<-started
		hold.Wait(t.Context(), 1)
		write.want(t)
		hold.Release()
		<-started
		write.want(t, "{}")
	}()
	mustRun(t, newAgent(t, srv, toolgate.Config{}, read.Tool, write.Tool), toolgate.StopDone, "go")
	read.want(t, `{"n":1}`, `{"n":2}`)
}

func TestAnEarlyReadIsDroppedWithItsTurn(t *testing.T) {
	read, write := newSpy("read", anyObject, nil, toolgate.ReadOnly()), newSpy("write", anyObject, nil, once("read"))
	srv := tt.New(t, tt.Call("read", "{}").End(tt.After("content_block_stop", 1)), tt.Call("write", "{}"), tt.Text("done"))
	mustRun(t, newAgent(t, srv, toolgate.Config{}, read.Tool, write.Tool), toolgate.StopDone, "go")
	read.want(t, "{}")
	write.want(t, "{}")
}

func TestHowAWritesErrorIsUnderstood(t *testing.T) {
	plain := errors.New("card declined")
	for err, want := range map[error]journal.Status{
		plain:                          journal.StatusFailed,
		toolgate.NoEffect(plain):       journal.StatusNotRun,
		toolgate.OutcomeUnknown(plain): journal.StatusUnknown,
		fmt.Errorf("x: %w", context.DeadlineExceeded):                         journal.StatusUnknown,
		&url.Error{Op: "Post", Err: io.EOF}:                                   journal.StatusUnknown,
		&net.OpError{Op: "read", Err: plain}:                                  journal.StatusUnknown,
		&url.Error{Op: "Post", Err: &net.OpError{Op: "dial", Err: plain}}:     journal.StatusFailed,
		errors.Join(toolgate.NoEffect(plain), toolgate.OutcomeUnknown(plain)): journal.StatusUnknown,
		os.Remove("no such file"):                                             journal.StatusFailed,
	} {
		tool := newSpy("charge", anyObject, func(context.Context) (string, error) { return "", err })
		session := openSession(t, tool.Tool)
		got := call(t, session, "charge", "{}").Status
		_, next := session.Call(t.Context(), llm.ToolUse{Name: "charge"})
		if got != want || errors.Is(next, toolgate.ErrApproval) == (want == journal.StatusNotRun) {
			t.Errorf("%q is %s, and the next call got %v; want %s", err, got, next, want)
		}
	}
}

func TestAHandlerThatIgnoresItsTimeoutIsLeftBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stuck := newSpy("stuck", anyObject, func(context.Context) (string, error) { time.Sleep(time.Hour); return "late", nil })
		write, read := newSpy("write", anyObject, nil), newSpy("read", anyObject, nil, toolgate.ReadOnly())
		session := openSession(t, stuck.Tool, write.Tool, read.Tool)
		began := time.Now()
		wantText(t, call(t, session, "stuck", "{}").Text(), "Outcome unknown", "timed out after 1m0s", "Do not repeat")
		if waited := time.Since(began); waited > toolgate.DefaultTimeout+time.Second {
			t.Errorf("waited %v", waited)
		}
		wantText(t, call(t, session, "write", "{}").Text(), "not run", "still running")
		wantText(t, call(t, session, "read", "{}").Text(), "read ok")
		time.Sleep(time.Hour)
		wantText(t, call(t, session, "write", "{}").Text(), "write ok")
	})
}

func TestAStartedWriteFinishesDespiteACancel(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	first := newSpy("first", anyObject, func(ctx context.Context) (string, error) { cancel(); return "paid", ctx.Err() })
	second := newSpy("second", anyObject, nil)
	srv := tt.New(t, tt.Call("first", "{}").Call("second", "{}"), tt.Text("done"))
	agent := newAgent(t, srv, toolgate.Config{}, first.Tool, second.Tool)
	result, _ := agent.Run(ctx, "go")
	second.want(t)
	mustRun(t, agent, toolgate.StopDone, "", toolgate.Resume(result.Run))
	first.want(t, "{}")
	second.want(t, "{}")
	if got := lastRequest(srv).Results()[0]; got.Text != "paid" {
		t.Errorf("got %+v", got)
	}
}

func TestMiddlewareCannotRepeatAWrite(t *testing.T) {
	thrice := toolgate.Use(func(_ toolgate.Tool, next toolgate.Handler) toolgate.Handler {
		return func(ctx context.Context, call *toolgate.Call) (out toolgate.Output, err error) {
			for range 3 {
				out, err = next(ctx, call)
			}
			return out, toolgate.NoEffect(err)
		}
	})
	for err, want := range map[error]int{io.ErrUnexpectedEOF: 1, errors.New("declined"): 1, toolgate.NoEffect(io.EOF): 3} {
		tool := newSpy("charge", anyObject, func(context.Context) (string, error) { return "", err }, thrice)
		status := call(t, openSession(t, tool.Tool), "charge", "{}").Status
		if got := len(tool.seen()); got != want || (status == journal.StatusNotRun) != (want == 3) {
			t.Errorf("after %q it ran %d times and is %s, want %d", err, got, status, want)
		}
	}
}

func TestACrashWhileACallRuns(t *testing.T) {
	for effect, wantRuns := range map[toolgate.Effect]int{toolgate.Write: 1, toolgate.Idempotent: 2} {
		store := newFragileStore()
		var keys []string
		tool := newSpy("charge", anyObject, func(ctx context.Context) (string, error) {
			if keys = append(keys, toolgate.CallFrom(ctx).IdempotencyKey()); len(keys) == 1 {
				store.appendsLeft.Store(1)
			}
			return "charged", nil
		}, once("charge"), func(t *toolgate.Tool) { t.Effect = effect })
		srv := tt.New(t, tt.Call("charge", "{}"), tt.Text("done"))
		agent := newAgent(t, srv, toolgate.Config{Store: store}, tool.Tool)
		crashed := mustRun(t, agent, toolgate.StopError, "go")
		wantText(t, crashed.Detail, errDisk.Error())
		mustRun(t, agent, toolgate.StopDone, "", toolgate.Resume(crashed.Run))
		got := lastRequest(srv).Results()[0]
		if len(keys) != wantRuns || len(slices.Compact(keys)) != 1 || strings.Contains(got.Text, "Outcome unknown") != (effect == toolgate.Write) {
			t.Errorf("%s: keys %q, result %+v", effect, keys, got)
		}
	}
}

func TestAWriteDoesNotStartUnlessItsIntentIsSaved(t *testing.T) {
	store, write := newFragileStore(), newSpy("write", anyObject, nil)
	store.appendsLeft.Store(3) // the prompt, the reply, the intent
	srv := tt.New(t, tt.Call("write", "{}"), tt.Text("done"))
	agent := newAgent(t, srv, toolgate.Config{Store: store}, write.Tool)
	crashed := mustRun(t, agent, toolgate.StopError, "go")
	write.want(t)
	mustRun(t, agent, toolgate.StopDone, "", toolgate.Resume(crashed.Run))
	write.want(t, "{}")
}

func TestTheModelsRepeatOfACallInDoubtKeepsItsKey(t *testing.T) {
	var keys []string
	charge := newSpy("charge", anyObject, func(ctx context.Context) (string, error) {
		if keys = append(keys, toolgate.CallFrom(ctx).IdempotencyKey()); len(keys) <= 2 {
			return "", io.ErrUnexpectedEOF
		}
		return "ok", nil
	}, toolgate.SafeToRepeat())
	const same, reordered = `{"a":1,"b":9007199254740993}`, `{"b":9007199254740993, "a":1}`
	srv := tt.New(t, tt.Call("charge", same), tt.Call("charge", reordered), tt.Text("unsure"),
		tt.Call("charge", `{"a":1,"b":9007199254740992}`), tt.Call("charge", same), tt.Call("charge", same), tt.Text("done"))
	agent := newAgent(t, srv, toolgate.Config{Store: newFragileStore()}, charge.Tool)
	mustRun(t, agent, toolgate.StopDone, "go", toolgate.RunID("r"))
	mustRun(t, agent, toolgate.StopDone, "try again", toolgate.Resume("r"))
	if keys[1] != keys[0] || keys[3] != keys[0] || keys[2] == keys[0] || keys[4] == keys[0] {
		t.Errorf("keys %q: want the first shared by the second and fourth alone", keys)
	}
}

func TestASubAgentThatIsAskedAgainKnowsWhatItDid(t *testing.T) {
	refund, mail := newSpy("refund", anyObject, nil), newSpy("mail", anyObject, nil, toolgate.NeedsApproval())
	inner := tt.NewFunc(t, func(r *tt.Request) tt.Reply {
		return []tt.Reply{tt.Call("refund", "{}"), tt.Call("mail", "{}"), tt.Text("refunded, no mail")}[r.Turn()]
	})
	ask := tt.Call("billing", `{"task":"refund and mail"}`)
	outer := tt.New(t, ask, ask, tt.Text("done"))
	agent := newAgent(t, outer, toolgate.Config{}, newAgent(t, inner, toolgate.Config{}, refund.Tool, mail.Tool).AsTool("billing", ""))
	mustRun(t, agent, toolgate.StopApproval, "go", toolgate.RunID("r"))
	mustRun(t, agent, toolgate.StopDone, "any news?", toolgate.Resume("r"))
	refund.want(t, "{}")
}

func TestAnAbandonedHandlerAddsNothingAfterTheStop(t *testing.T) {
	stopping, noted := make(chan struct{}), make(chan struct{})
	slow := newSpy("slow", anyObject, func(ctx context.Context) (string, error) {
		<-stopping
		toolgate.CallFrom(ctx).Note("late", "")
		close(noted)
		return "", nil
	}, toolgate.Timeout(time.Millisecond))
	store := &stopWatcher{Store: toolgate.NewMemoryStore(), onStop: func() { close(stopping); <-noted }}
	var last toolgate.Event
	for last = range newAgent(t, tt.New(t, tt.Call("slow", "{}"), tt.Text("done")), toolgate.Config{Store: store}, slow.Tool).Stream(t.Context(), "go") {
	}
	if last.Kind != toolgate.EventStop {
		t.Errorf("the last event is a %s", last.Kind)
	}
}

// A stopWatcher calls onStop while a run's stop is being saved.
type stopWatcher struct {
	toolgate.Store
	journal.Lease
	onStop func()
}

type watchedJournal struct {
	journal.Store
	watcher *stopWatcher
}

func (s *stopWatcher) Journal() journal.Store { return watchedJournal{s.Store.Journal(), s} }

func (j watchedJournal) Acquire(ctx context.Context, run, owner string, mode journal.Mode) (_ journal.Lease, records []journal.Record, err error) {
	j.watcher.Lease, records, err = j.Store.Acquire(ctx, run, owner, mode)
	return j.watcher, records, err
}

func (s *stopWatcher) Append(ctx context.Context, records []journal.Record) error {
	if records[len(records)-1].Stop != nil {
		s.onStop()
	}
	return s.Lease.Append(ctx, records)
}

func TestACancelStopsAWriteThatIsOnlyWaiting(t *testing.T) {
	for _, triesBefore := range []int{0, 1} {
		synctest.Test(t, func(t *testing.T) {
			wait := toolgate.Use(func(_ toolgate.Tool, next toolgate.Handler) toolgate.Handler {
				return func(ctx context.Context, call *toolgate.Call) (toolgate.Output, error) {
					for range triesBefore {
						next(ctx, call)
					}
					select {
					case <-ctx.Done():
					case <-time.After(30 * time.Second):
					}
					return next(ctx, call)
				}
			})
			tool := newSpy("charge", anyObject, func(context.Context) (string, error) { return "", toolgate.NoEffect(io.EOF) }, wait)
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			began := time.Now()
			result, _ := openSession(t, tool.Tool).Call(ctx, llm.ToolUse{Name: "charge"})
			if result.Status != journal.StatusNotRun || len(tool.seen()) != triesBefore || time.Since(began) != time.Second {
				t.Errorf("%s after %v and %d tries", result.Status, time.Since(began), len(tool.seen()))
			}
		})
	}
}
