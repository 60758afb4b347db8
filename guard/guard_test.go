package guard_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/guard"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

var errDown = errors.New("the shop is down")

// A rig is one guarded tool behind a gate. Each call is a run of its own.
type rig struct {
	t     testing.TB
	gate  *toolgate.Gate
	store toolgate.Store
	ran   atomic.Int32
}

// The handler is given the number of the attempt, from 1.
func newRig(t testing.TB, effect toolgate.Effect, policy guard.Policy, handler func(ctx context.Context, n int) (string, error)) *rig {
	r := &rig{t: t, store: toolgate.NewMemoryStore()}
	tool := toolgate.Func("shop", "", func(ctx context.Context, _ struct{}) (string, error) { return handler(ctx, int(r.ran.Add(1))) })
	tool.Effect = effect
	tool, err := policy.Apply(tool)
	if err == nil {
		r.gate, err = toolgate.NewGate(tool)
	}
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func always(text string, err error) func(context.Context, int) (string, error) {
	return func(context.Context, int) (string, error) { return text, err }
}

type outcome struct {
	*journal.Result
	notes []string
}

func (r *rig) callWith(ctx context.Context, input string) (o outcome) {
	session, err := r.gate.Open(ctx, r.store)
	if err == nil {
		o.Result, _ = session.Call(ctx, llm.ToolUse{Name: "shop", Input: json.RawMessage(input)})
		err = session.Close(ctx)
	}
	if err != nil {
		r.t.Error(err)
		return o
	}
	lease, records, _ := r.store.Journal().Acquire(context.Background(), session.ID(), "", journal.Resume)
	defer lease.Release(context.Background())
	for _, record := range records {
		if record.Note != nil {
			o.notes = append(o.notes, record.Note.Topic+": "+record.Note.Text)
		}
	}
	return o
}

func (r *rig) expect(status journal.Status, text string, notes ...string) outcome {
	r.t.Helper()
	o := r.callWith(context.Background(), "{}")
	if o.Status != status || !strings.Contains(o.Text(), text) {
		r.t.Errorf("got %s %q, want %s with %q", o.Status, o.Text(), status, text)
	}
	for _, note := range notes {
		if !strings.Contains(strings.Join(o.notes, "\n"), note) {
			r.t.Errorf("the notes %q lack %q", o.notes, note)
		}
	}
	return o
}

func (r *rig) expectRuns(n int) {
	r.t.Helper()
	if got := int(r.ran.Load()); got != n {
		r.t.Errorf("the handler ran %d times, want %d", got, n)
	}
}

func bubble(t *testing.T, name string, test func(t *testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

func TestWhatIsRetried(t *testing.T) {
	for _, tc := range []struct {
		name   string
		effect toolgate.Effect
		err    error
		runs   int
		status journal.Status
		text   string
	}{
		{"read", toolgate.Read, errDown, 3, journal.StatusFailed, "down (after 3 attempts)"},
		{"idempotent", toolgate.Idempotent, errDown, 3, journal.StatusFailed, "down"},
		{"write", toolgate.Write, errDown, 1, journal.StatusFailed, "down"},
		{"no declared effect", "", errDown, 1, journal.StatusFailed, "down"},
		{"write without effect", toolgate.Write, toolgate.NoEffect(errDown), 3, journal.StatusNotRun, "down"},
		{"write in doubt", toolgate.Write, toolgate.OutcomeUnknown(toolgate.NoEffect(errDown)), 1, journal.StatusUnknown, "down"},
		{"permanent", toolgate.Read, guard.Permanent(errDown), 1, journal.StatusFailed, "down"},
		{"asked to wait too long", toolgate.Read, guard.RetryAfter(errDown, time.Hour), 1, journal.StatusFailed, "no further calls for 1h0m0s"},
	} {
		bubble(t, tc.name, func(t *testing.T) {
			r := newRig(t, tc.effect, guard.Policy{Retries: 2}, always("", tc.err))
			r.expect(tc.status, tc.text)
			r.expectRuns(tc.runs)
		})
	}
}

func TestRetryWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var at []time.Time
		r := newRig(t, toolgate.Read, guard.Policy{Retries: 4, Timeout: time.Second}, func(_ context.Context, n int) (string, error) {
			at = append(at, time.Now())
			return "ok", []error{errDown, errDown, errDown, guard.RetryAfter(errDown, 59*time.Second), nil}[n-1]
		})
		r.expect(journal.StatusOK, "ok", "retry: attempt 1 failed", "attempt 4 failed, and the next is in 59s")
		for i, base := range []time.Duration{time.Second, 2 * time.Second, 4 * time.Second} {
			if wait := at[i+1].Sub(at[i]); wait < base/2 || wait > base*3/2 {
				t.Errorf("wait %d was %v, want about %v", i+1, wait, base)
			}
		}
		if wait := at[4].Sub(at[3]); wait != 59*time.Second {
			t.Errorf("waited %v, not the 59s that was asked for", wait)
		}
	})
}

func TestTimeoutIsPerAttempt(t *testing.T) {
	for _, tc := range []struct {
		effect toolgate.Effect
		deaf   bool // the handler ignores its ctx
		runs   int
		status journal.Status
		text   string
	}{
		{toolgate.Read, false, 3, journal.StatusOK, "ok"},
		{toolgate.Read, true, 3, journal.StatusOK, "ok"},
		{toolgate.Idempotent, false, 3, journal.StatusOK, "ok"},
		{toolgate.Idempotent, true, 1, journal.StatusUnknown, "timed out after 50s"},
		{toolgate.Write, false, 1, journal.StatusUnknown, "timed out after 50s"},
		{toolgate.Write, true, 1, journal.StatusUnknown, "timed out after 50s"},
	} {
		bubble(t, fmt.Sprint(tc.effect, " deaf=", tc.deaf), func(t *testing.T) {
			r := newRig(t, tc.effect, guard.Policy{Retries: 2, Timeout: 50 * time.Second}, func(ctx context.Context, n int) (string, error) {
				switch {
				case n == 3:
					return "ok", nil
				case tc.deaf:
					time.Sleep(time.Hour)
				}
				<-ctx.Done()
				return "", ctx.Err()
			})
			r.expect(tc.status, tc.text)
			time.Sleep(2 * time.Hour)
			r.expectRuns(tc.runs)
		})
	}
}

func TestBreaker(t *testing.T) {
	bubble(t, "opens, probes once and closes", func(t *testing.T) {
		breaker := &guard.Breaker{Failures: 2}
		failure := errDown
		r := newRig(t, toolgate.Read, guard.Policy{Breaker: breaker}, func(context.Context, int) (string, error) {
			time.Sleep(time.Second)
			return "ok", failure
		})
		sibling := newRig(t, toolgate.Write, guard.Policy{Breaker: breaker}, always("ok", nil))
		r.expect(journal.StatusFailed, "down")
		sibling.expect(journal.StatusOK, "ok") // failures count in a row
		r.expect(journal.StatusFailed, "down")
		r.expect(journal.StatusFailed, "down", "breaker: open for 1m0s: 2 attempts in a row failed")
		time.Sleep(20 * time.Second)
		sibling.expect(journal.StatusNotRun, "paused; try again in 40s")
		time.Sleep(40 * time.Second)
		r.expect(journal.StatusFailed, "down", "half open", "the probe failed")
		r.expect(journal.StatusNotRun, "try again in 1m0s")

		time.Sleep(time.Minute)
		failure = nil
		var probe sync.WaitGroup
		probe.Go(func() { r.expect(journal.StatusOK, "ok", "breaker: closed") })
		synctest.Wait()
		r.expect(journal.StatusNotRun, "another call is testing it")
		probe.Wait()
		sibling.expect(journal.StatusOK, "ok")
		r.expectRuns(5)
	})
	bubble(t, "ignores cancellations, refused input and permanent errors", func(t *testing.T) {
		policy := guard.Policy{Breaker: &guard.Breaker{Failures: 1}}
		slow := newRig(t, toolgate.Read, policy, func(ctx context.Context, _ int) (string, error) { <-ctx.Done(); return "", ctx.Err() })
		missing := newRig(t, toolgate.Read, policy, always("", guard.Permanent(errors.New("no such order"))))
		down := newRig(t, toolgate.Read, policy, always("", errDown))
		for range 2 { // closed, then half open
			ctx, cancel := context.WithCancel(context.Background())
			time.AfterFunc(time.Second, cancel)
			slow.callWith(ctx, "{}")
			down.callWith(context.Background(), `{"unknown":1}`)
			missing.expect(journal.StatusFailed, "no such order")
			down.expect(journal.StatusFailed, "down", "breaker: open")
			time.Sleep(time.Minute)
		}
		slow.expectRuns(2)
	})
	bubble(t, "outlives a probe that never returns", func(t *testing.T) {
		r := newRig(t, toolgate.Read, guard.Policy{Breaker: &guard.Breaker{Failures: 1}}, func(_ context.Context, n int) (string, error) {
			if n == 2 {
				time.Sleep(time.Hour)
			}
			return "ok", map[int]error{1: errDown, 2: errDown}[n]
		})
		r.expect(journal.StatusFailed, "down")
		time.Sleep(time.Minute)
		r.expect(journal.StatusFailed, "timed out")
		r.expect(journal.StatusOK, "ok")
		time.Sleep(time.Hour) // its late failure is old news
		r.expect(journal.StatusOK, "ok")
	})
}

func TestRateWindowsApplyTogether(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limit := &guard.RateLimit{Windows: []guard.Window{{Calls: 2, Per: time.Second}, {Calls: 3, Per: time.Minute}}}
		r := newRig(t, toolgate.Write, guard.Policy{Rate: limit, Retries: 2}, always("ok", nil))
		r.expect(journal.StatusOK, "ok")
		r.expect(journal.StatusOK, "ok")
		r.expect(journal.StatusNotRun, "2 per second is reached; try again in 1s")
		time.Sleep(time.Second)
		r.expect(journal.StatusOK, "ok")
		r.expect(journal.StatusNotRun, "3 per minute is reached; try again in 59s")
		time.Sleep(59 * time.Second)
		r.expect(journal.StatusOK, "ok")
	})
}

func TestNoSpanOfTimeExceedsARate(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		seconds := func(least, most int) *rapid.Generator[time.Duration] {
			return rapid.Map(rapid.IntRange(least, most), func(n int) time.Duration { return time.Duration(n) * time.Second })
		}
		limit := &guard.RateLimit{MaxWait: seconds(0, 9).Draw(rt, "wait")}
		for range rapid.IntRange(1, 3).Draw(rt, "windows") {
			limit.Windows = append(limit.Windows, guard.Window{Calls: rapid.IntRange(1, 4).Draw(rt, "calls"), Per: seconds(1, 9).Draw(rt, "per")})
		}
		gaps := rapid.SliceOfN(seconds(0, 3), 1, 25).Draw(rt, "gaps")
		var mu sync.Mutex
		var starts []time.Time
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, toolgate.Read, guard.Policy{Rate: limit}, func(context.Context, int) (string, error) {
				mu.Lock()
				defer mu.Unlock()
				starts = append(starts, time.Now())
				return "", nil
			})
			var calls sync.WaitGroup
			for _, gap := range gaps {
				time.Sleep(gap)
				calls.Go(func() { r.callWith(context.Background(), "{}") })
			}
			calls.Wait()
		})
		for _, w := range limit.Windows {
			for i := w.Calls; i < len(starts); i++ {
				if starts[i].Sub(starts[i-w.Calls]) < w.Per {
					rt.Fatalf("%v was exceeded: %v", w, starts)
				}
			}
		}
		if len(starts) == 0 {
			rt.Fatal("nothing ran")
		}
	})
}

func TestConcurrency(t *testing.T) {
	bubble(t, "queues, then holds back", func(t *testing.T) {
		policy := guard.Policy{Timeout: 11 * time.Second, Concurrency: &guard.Concurrency{Max: 2, MaxWait: 15 * time.Second}}
		r := newRig(t, toolgate.Write, policy, func(ctx context.Context, _ int) (string, error) { time.Sleep(10 * time.Second); return "ok", ctx.Err() })
		var calls sync.WaitGroup
		for range 4 {
			calls.Go(func() { r.expect(journal.StatusOK, "ok") })
			synctest.Wait()
		}
		r.expect(journal.StatusNotRun, "the limit of 2 at a time")
		calls.Wait()
	})
	bubble(t, "counts a handler that was given up on", func(t *testing.T) {
		policy := guard.Policy{Timeout: time.Second, Concurrency: &guard.Concurrency{Max: 1}}
		r := newRig(t, toolgate.Read, policy, func(context.Context, int) (string, error) { time.Sleep(time.Hour); return "", nil })
		r.expect(journal.StatusFailed, "timed out")
		r.expect(journal.StatusNotRun, "at a time")
		time.Sleep(time.Hour)
	})
}

func TestOrder(t *testing.T) {
	perHour := func(n int) *guard.RateLimit {
		return &guard.RateLimit{Windows: []guard.Window{{Calls: n, Per: time.Hour}}}
	}
	bubble(t, "retries stop at an open breaker, which spends no rate", func(t *testing.T) {
		policy := guard.Policy{Retries: 5, Breaker: &guard.Breaker{Failures: 2}, Rate: perHour(3)}
		r := newRig(t, toolgate.Idempotent, policy, func(_ context.Context, n int) (string, error) { return "ok", []error{errDown, errDown, nil}[n-1] })
		r.expect(journal.StatusFailed, "down; it was not retried, because the service keeps failing")
		time.Sleep(time.Minute)
		r.expect(journal.StatusOK, "ok")
	})
	bubble(t, "retries spend the rate, which trips no breaker", func(t *testing.T) {
		r := newRig(t, toolgate.Read, guard.Policy{Retries: 5, Breaker: &guard.Breaker{Failures: 3}, Rate: perHour(2)}, always("", errDown))
		r.expect(journal.StatusFailed, "because the rate limit of 2 per hour")
		r.expect(journal.StatusNotRun, "rate limit")
		r.expectRuns(2)
	})
	bubble(t, "a queue does not drain into an open breaker", func(t *testing.T) {
		policy := guard.Policy{Breaker: &guard.Breaker{Failures: 1}, Concurrency: &guard.Concurrency{Max: 1}}
		r := newRig(t, toolgate.Read, policy, func(context.Context, int) (string, error) { time.Sleep(time.Second); return "", errDown })
		var calls sync.WaitGroup
		for range 6 {
			calls.Go(func() { r.callWith(context.Background(), "{}") })
		}
		calls.Wait()
		if n := r.ran.Load(); n > 2 { // the second may start before the first has reported
			t.Errorf("%d calls reached the service", n)
		}
	})
}

func TestRulesBlock(t *testing.T) {
	for _, tc := range []struct {
		rules      guard.Rules
		good, bad  string
		rule, text string
	}{
		{guard.Rules{Schema: []byte(`{"properties":{"n":{"maximum":9007199254740992}}}`)}, `{"n":9007199254740992}`, `{"n":9007199254740993}`, "schema", "/n"},
		{guard.Rules{Required: []string{"id"}}, `{"id":null}`, `<html>`, "result", "not JSON"},
		{guard.Rules{Required: []string{"items.sku"}}, `{"items":[]}`, `{"items":[{"sku":1},{}]}`, "required", "/items/sku"},
		{guard.Rules{Required: []string{"a.b"}}, `{"a":{"b":1}}`, `{"a":"b"}`, "required", "/a/b"},
		{guard.Rules{Forbidden: []string{"card"}}, `no card`, `[[{"c\u0061rd":"4242"}]]`, "forbidden", "/card"},
		{guard.Rules{Forbidden: []string{"order.card"}}, `the "card" is hidden`, "{}\n" + `{"order":{"card":"4242"}}`, "forbidden", "/order/card"},
		{guard.Rules{Patterns: []string{`^\d+$`, "none"}}, `12`, `twelve`, "pattern", "or none"},
		{guard.Rules{Patterns: []string{`^(?!(a+)+b)`}}, `aa`, strings.Repeat("a", 60), "pattern", "too much work"},
		{guard.Rules{MinLength: 2, MaxLength: 3}, `äöü`, `abcd`, "length", "4 characters, and should have 2 to 3"},
	} {
		bubble(t, tc.rule, func(t *testing.T) {
			r := newRig(t, toolgate.Idempotent, guard.Policy{Retries: 2, Verify: &tc.rules}, func(_ context.Context, n int) (string, error) {
				return []string{tc.good, tc.bad}[n-1], nil
			})
			r.expect(journal.StatusOK, tc.good)
			o := r.expect(journal.StatusInvalid, tc.text)
			if len(o.Faults) != 1 || o.Faults[0].Rule != tc.rule || strings.Contains(o.Text(), "4242") {
				t.Errorf("faults: %v", o.Faults)
			}
		})
	}
	bubble(t, "latency", func(t *testing.T) {
		rules := &guard.Rules{MinLatency: time.Second, MaxLatency: 2 * time.Second}
		r := newRig(t, toolgate.Write, guard.Policy{Verify: rules}, func(_ context.Context, n int) (string, error) {
			time.Sleep(time.Duration(n) * 900 * time.Millisecond)
			return "paid", nil
		})
		r.expect(journal.StatusInvalid, "The tool did run")
		r.expect(journal.StatusOK, "paid")
		r.expect(journal.StatusInvalid, "took 2.7s, and should take 1s to 2s")
	})
}

func TestOutliersOnlyFlag(t *testing.T) {
	for _, tc := range []struct {
		odd  string
		took time.Duration
		flag string
	}{
		{`{"temp":24,"city":"Rome"}`, 40 * time.Millisecond, ""},
		{`{"temp":9000,"city":"Oslo"}`, 0, `"temp", at 9000, is far above`},
		{`{"temp":20,"town":"Oslo"}`, 0, `lacks the field "city"`},
		{`{"temp":20,"city":"` + strings.Repeat("o", 900) + `"}`, 0, "length"},
		{`{"temp":20,"city":"Oslo"}`, 5 * time.Second, "latency"},
	} {
		bubble(t, tc.flag, func(t *testing.T) {
			r := newRig(t, toolgate.Read, guard.Policy{Verify: &guard.Rules{Outliers: true}}, func(_ context.Context, n int) (string, error) {
				if n <= 20 {
					return fmt.Sprintf(`{"temp":%d,"city":"Oslo"}`, 15+n%7), nil
				}
				time.Sleep(tc.took)
				return tc.odd, nil
			})
			for range 20 {
				if o := r.expect(journal.StatusOK, "Oslo"); o.notes != nil {
					t.Fatalf("an instant, ordinary result was flagged: %q", o.notes)
				}
			}
			notes := r.expect(journal.StatusOK, tc.odd).notes
			if tc.flag == "" && notes != nil || tc.flag != "" && (len(notes) != 1 || !strings.Contains(notes[0], tc.flag)) {
				t.Errorf("notes: %q", notes)
			}
		})
	}
}

func TestBadPoliciesAreReportedWhole(t *testing.T) {
	_, err := guard.Policy{Retries: -1, Breaker: &guard.Breaker{Failures: -1}, Rate: &guard.RateLimit{}, Concurrency: &guard.Concurrency{},
		Verify: &guard.Rules{Schema: []byte(`{"type":7}`), Patterns: []string{"("}, Required: []string{"a..b"}, MinLength: 3, MaxLength: 2}}.Apply(toolgate.Tool{Name: "shop"})
	wants := []string{`"shop"`, "retries", "breaker", "rate limit", "concurrency", "schema", "regexp", "a..b", "minimum"}
	if missing := slices.DeleteFunc(wants, func(want string) bool { return strings.Contains(fmt.Sprint(err), want) }); len(missing) > 0 {
		t.Errorf("%v\nlacks %q", err, missing)
	}
}
