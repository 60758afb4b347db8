package store_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/ape"
	"github.com/toolgate/toolgate/internal/testkit/storetest"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

const (
	noRule    = `true`
	onceRule  = `@once is_empty(all_calls(refund, same: order))`
	dailyRule = `@daily sum(c.input.amount for c in all_calls(refund, same: context.customer, hours: 24)) + amount <= 100`
)

// A till is one process's refund tool, under some rules.
type till struct {
	t     testing.TB
	store toolgate.Store
	gate  *toolgate.Gate
}

// eachIndexStore runs a test on the three stores. Each call of open stands for another process.
func eachIndexStore(t *testing.T, test func(t *testing.T, open func() toolgate.Store)) {
	t.Run("memory", func(t *testing.T) {
		memory := toolgate.NewMemoryStore()
		test(t, func() toolgate.Store { return memory })
	})
	storetest.Each(t, func(t *testing.T, location string) {
		test(t, func() toolgate.Store { return storetest.Open(t, location) })
	})
}

func noError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newTill(t testing.TB, store toolgate.Store, constraints string) till {
	program, err := ape.Compile("shop.ape", `context: customer: String
task replace:
    inputs: order: String
task refund:
    inputs: order: String, amount: Decimal = 1, note: String = ""
    constraints: `+constraints)
	noError(t, err)
	handler := func(_ context.Context, call *toolgate.Call) (toolgate.Output, error) {
		switch input := string(call.Input); {
		case strings.Contains(input, "bank closed"):
			return toolgate.Output{}, toolgate.NoEffect(errors.New("the bank is closed"))
		case strings.Contains(input, "line lost"):
			return toolgate.Output{}, toolgate.OutcomeUnknown(errors.New("the line was lost"))
		}
		return toolgate.Output{Text: "done"}, nil
	}
	tools, err := program.Bind(toolgate.Tool{Name: "refund", Handler: handler}, toolgate.Tool{Name: "replace", Handler: handler})
	noError(t, err)
	gate, err := toolgate.NewGate(tools...)
	noError(t, err)
	return till{t, store, gate}
}

// call makes a call, whose id is "c", in a new run.
func (s till) call(customer, tool, input string) (run string, result *journal.Result) {
	session, err := s.gate.Open(s.t.Context(), s.store, toolgate.WithContext(toolgate.Context{"customer": customer}))
	if err == nil {
		result, err = session.Call(s.t.Context(), llm.ToolUse{ID: "c", Name: tool, Input: json.RawMessage(input)})
		err = errors.Join(err, session.Close(s.t.Context()))
	}
	if err != nil {
		s.t.Error(err)
		return "", &journal.Result{}
	}
	return session.ID(), result
}

// refund asserts a refund's status or, if it is refused, the rule that refused it.
func (s till) refund(want, customer, input string) (run string) {
	s.t.Helper()
	run, result := s.call(customer, "refund", input)
	got := string(result.Status)
	if len(result.Faults) > 0 {
		got = result.Faults[0].Rule
	}
	if got != want {
		s.t.Errorf("%s for %s: %s, want %s: %s", input, customer, got, want, result.Text())
	}
	return run
}

func indexesOf(s toolgate.Store) journal.IndexStore { return s.Journal().(journal.IndexStore) }

func TestACallCountsUnlessItDidNotRun(t *testing.T) {
	eachIndexStore(t, func(t *testing.T, open func() toolgate.Store) {
		a, b := newTill(t, open(), onceRule), newTill(t, open(), onceRule)
		a.refund("not_run", "ann", `{"order":"<1>","note":"bank closed"}`)
		b.refund("ok", "ann", `{"order":"<1>"}`)
		a.refund("once", "bob", `{"order":"<1>"}`)
		a.refund("unknown", "ann", `{"order":"2","note":"line lost"}`)
		b.refund("once", "ann", `{"order":"2"}`)
	})
}

func TestANewRuleSeesEarlierCallsAndThoseOfProcessesWithoutIt(t *testing.T) {
	eachIndexStore(t, func(t *testing.T, open func() toolgate.Store) {
		old := newTill(t, open(), noRule)
		old.refund("not_run", "ann", `{"order":"0","amount":90,"note":"bank closed"}`)
		for i := range 60 { // several transactions' worth
			old.refund("ok", "ann", fmt.Sprintf(`{"order":"%d"}`, i+1))
		}
		current := newTill(t, open(), onceRule+", "+dailyRule)
		current.refund("once", "bob", `{"order":"60"}`)
		old.refund("ok", "ann", `{"order":"late","amount":30}`)
		current.refund("once", "bob", `{"order":"late"}`)
		current.refund("daily", "ann", `{"order":"0","amount":11}`)
		current.refund("ok", "ann", `{"order":"0","amount":10}`)
	})
}

func TestARuleThatIsAddedAmidCallsMissesNone(t *testing.T) {
	eachIndexStore(t, func(t *testing.T, open func() toolgate.Store) {
		old, current := newTill(t, open(), noRule), newTill(t, open(), onceRule)
		const workers, each = 4, 15
		var calls sync.WaitGroup
		for worker := range workers {
			calls.Go(func() {
				for i := range each {
					old.refund("ok", "ann", fmt.Sprintf(`{"order":"%d-%d"}`, worker, i))
					if worker == 0 && i == each/3 {
						current.refund("once", "ann", `{"order":"0-0"}`)
					}
				}
			})
		}
		calls.Wait()
		if kept, err := indexesOf(current.store).IndexedCalls(t.Context(), journal.CallFilter{}); len(kept) != workers*each {
			t.Errorf("%d calls are indexed, want %d: %v", len(kept), workers*each, err)
		}
	})
}

func TestDeletingARunAndEditingTheRuleReopensNothing(t *testing.T) {
	eachIndexStore(t, func(t *testing.T, open func() toolgate.Store) {
		s := newTill(t, open(), onceRule)
		deleted := s.refund("ok", "ann", `{"order":"1","amount":70,"note":"private"}`)
		s.refund("ok", "ann", `{"order":"2","amount":70}`)
		noError(t, s.store.Journal().Delete(t.Context(), deleted, ""))
		s.refund("once", "ann", `{"order":"1"}`)

		kept, err := indexesOf(s.store).IndexedCalls(t.Context(), journal.CallFilter{Run: deleted})
		noError(t, err)
		if text, _ := json.Marshal(kept); len(kept) != 1 || kept[0].Input != nil || strings.Contains(string(text), "ann") {
			t.Errorf("more is kept than the order: %s", text)
		}

		// The amount of the deleted run's refund was not kept, and must not be taken for the default.
		edited := newTill(t, open(), `@total sum(c.input.amount for c in all_calls(refund, same: order)) + amount <= 80`)
		edited.refund("total", "ann", `{"order":"1","amount":5}`)
		edited.refund("total", "ann", `{"order":"2","amount":11}`)
		edited.refund("ok", "ann", `{"order":"2","amount":10}`)
	})
}

func TestForgettingACustomerAndReleasingACall(t *testing.T) {
	eachIndexStore(t, func(t *testing.T, open func() toolgate.Store) {
		s := newTill(t, open(), onceRule+", "+dailyRule)
		s.refund("ok", "<ann>", `{"order":"1","amount":100}`)
		lost := s.refund("unknown", "bob", `{"order":"2","amount":100,"note":"line lost"}`)
		indexes := indexesOf(open())

		erased, err := indexes.ForgetCalls(t.Context(), journal.CallFilter{Values: map[string]string{"context.customer": "<ann>"}})
		if err != nil || len(erased) != 1 {
			t.Errorf("erased %+v, %v", erased, err)
		}
		s.refund("once", "<ann>", `{"order":"1"}`)
		s.refund("ok", "<ann>", `{"order":"3"}`)
		s.refund("daily", "bob", `{"order":"4"}`)

		if _, err := indexes.ReleaseCall(t.Context(), lost, ""); !errors.Is(err, journal.ErrNotIndexed) {
			t.Errorf("releasing a call with no id: %v", err)
		}
		_, err = indexes.ReleaseCall(t.Context(), lost, "c")
		noError(t, err)
		later := newTill(t, open(), onceRule+", "+dailyRule+`, @new is_empty(all_calls(refund, same: [order, amount]))`)
		later.refund("ok", "bob", `{"order":"2","amount":100}`)
		later.refund("once", "bob", `{"order":"2","amount":0}`)
	})
}

// appendRefunds records admitted refunds of 60 for Ann, each of them at a time and under an id.
func appendRefunds(t testing.TB, s toolgate.Store, policy string, at time.Time, ids ...string) {
	run := journal.NewRunID()
	records := []journal.Record{{Seq: 1, Time: at, Kind: journal.KindStart, Start: &journal.Start{Run: run, Policy: policy, Context: journal.Context{"customer": "ann"}}}}
	for i, id := range ids {
		call := &journal.Call{ID: id, Tool: "refund", Input: []byte(`{"order":"` + id + `","amount":60}`), Verdict: journal.Admitted, Direct: true}
		records = append(records, journal.Record{Seq: int64(i + 2), Time: at, Kind: journal.KindCall, Call: call})
	}
	lease, _, err := s.Journal().Acquire(t.Context(), run, "", journal.Create)
	noError(t, err)
	noError(t, errors.Join(lease.Append(t.Context(), records), lease.Release(t.Context())))
}

func TestATotalCountsEachRecentCallOfItsPolicyOnce(t *testing.T) {
	for _, ruleIsFirst := range []bool{true, false} {
		eachIndexStore(t, func(t *testing.T, open func() toolgate.Store) {
			s := newTill(t, open(), dailyRule)
			if ruleIsFirst {
				s.refund("ok", "bob", `{"order":"0"}`)
			}
			appendRefunds(t, s.store, "", time.Now().Add(-24*time.Hour-time.Minute), "too old")
			appendRefunds(t, s.store, "trial", time.Now(), "of another policy")
			appendRefunds(t, s.store, "", time.Now().Add(-23*time.Hour), "run again after a crash", "run again after a crash")
			s.refund("daily", "ann", `{"order":"1","amount":41}`)
			s.refund("ok", "ann", `{"order":"1","amount":40}`)
		})
	}
}

func TestCallsThatNoRuleCanSeeAreSweptAway(t *testing.T) {
	storetest.Each(t, func(t *testing.T, location string) {
		s := storetest.Open(t, location)
		shop := newTill(t, s, onceRule+", "+dailyRule)
		shop.refund("ok", "ann", `{"order":"new"}`)
		appendRefunds(t, s, "", time.Now().Add(-48*time.Hour), "old")
		noError(t, s.External().Sweep(t.Context()))
		kept, err := s.Indexes().IndexedCalls(t.Context(), journal.CallFilter{Values: map[string]string{"context.customer": "ann"}})
		if err != nil || len(kept) != 1 {
			t.Errorf("kept %+v, %v", kept, err)
		}
		shop.refund("once", "ann", `{"order":"old"}`)
	})
}

func TestARuleRefusesPastTheMostCallsThatItCanRead(t *testing.T) {
	eachIndexStore(t, func(t *testing.T, open func() toolgate.Store) {
		if strings.HasSuffix(t.Name(), "postgres") {
			t.Skip("it has the same query as SQLite, and takes long to fill")
		}
		s := newTill(t, open(), `len(all_calls(refund, same: [])) >= 0`)
		s.refund("ok", "ann", `{"order":"first"}`)
		ids := make([]string, journal.MaxKeyCalls)
		for i := range ids {
			ids[i] = fmt.Sprint(i)
		}
		appendRefunds(t, s.store, "", time.Now(), ids...)
		if _, result := s.call("ann", "refund", `{"order":"last"}`); !strings.Contains(result.Text(), "more than 10000 calls") {
			t.Error(result.Text())
		}
	})
}

// Each rule reads one key and adds to another, so neither call changes a key that it has read.
func TestOfTwoCallsThatExcludeEachOtherOneRuns(t *testing.T) {
	const rules = "is_empty(all_calls(replace, same: order))\nrule on replace:\n    inputs: order: String\n    constraints: is_empty(all_calls(refund, same: order))"
	eachIndexStore(t, func(t *testing.T, open func() toolgate.Store) {
		tills := map[string]till{"refund": newTill(t, open(), rules), "replace": newTill(t, open(), rules)}
		for order := range 30 {
			var ran atomic.Int32
			var calls sync.WaitGroup
			for tool, s := range tills {
				calls.Go(func() {
					if _, result := s.call("ann", tool, fmt.Sprintf(`{"order":"%d"}`, order)); result.Status == journal.StatusOK {
						ran.Add(1)
					}
				})
			}
			calls.Wait()
			if ran.Load() != 1 {
				t.Fatalf("%d calls ran for order %d", ran.Load(), order)
			}
		}
	})
}

func TestAnAppendFailsWholeIfAKeyThatItReadHasChanged(t *testing.T) {
	eachIndexStore(t, func(t *testing.T, open func() toolgate.Store) {
		s, ctx := open(), t.Context()
		history := journal.History{View: &journal.IndexView{Reader: indexesOf(s)}}
		noError(t, history.View.Judge(ctx, func() { history.AllCalls(journal.Index{Tool: "refund"}, nil, time.Now()) }))
		appendRefunds(t, open(), "", time.Now(), "quicker")

		lease, _, err := s.Journal().Acquire(ctx, "slower", "", journal.Create)
		noError(t, err)
		defer lease.Release(ctx)
		start := journal.Record{Seq: 1, Time: time.Now(), Kind: journal.KindStart, Start: &journal.Start{Run: "slower"}}
		call := &journal.Call{ID: "c", Tool: "replace", Input: []byte(`{}`), Verdict: journal.Admitted, Basis: history.View.Basis()}
		if err := lease.Append(ctx, []journal.Record{start, {Seq: 2, Time: time.Now(), Kind: journal.KindCall, Call: call}}); !errors.Is(err, journal.ErrOvertaken) {
			t.Fatalf("got %v", err)
		}
		noError(t, lease.Append(ctx, []journal.Record{start}))
		if records, err := s.Journal().Read(ctx, "slower", "", 0); len(records) != 1 {
			t.Errorf("the run has %d records: %v", len(records), err)
		}
	})
}
