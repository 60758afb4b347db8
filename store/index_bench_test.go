package store_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/testkit/storetest"
	"github.com/toolgate/toolgate/journal"
)

// BenchmarkAllCalls makes the same refunds in a store with a thousand past calls and in one with a
// million, in turns, and reports the ratio of their times. Each refund is a run of its own, under a rule
// for each order and one for each customer. Filling the larger store takes minutes:
//
//	go test ./store -run '^$' -bench AllCalls -benchtime 500x -timeout 1h
func BenchmarkAllCalls(b *testing.B) {
	for name, open := range map[string]func(b *testing.B) toolgate.Store{
		"memory":   func(*testing.B) toolgate.Store { return toolgate.NewMemoryStore() },
		"sqlite":   func(b *testing.B) toolgate.Store { return storetest.Open(b, storetest.SQLite(b)) },
		"postgres": func(b *testing.B) toolgate.Store { return storetest.Open(b, storetest.Postgres(b)) },
	} {
		b.Run(name, func(b *testing.B) {
			sizes := []int{1000, 1_000_000}
			if testing.Short() {
				sizes[1] = 10_000
			}
			var tills []till
			for _, size := range sizes {
				tills = append(tills, filledTill(b, open(b), size))
			}
			var admitted, refused [2]time.Duration
			for n := 0; b.Loop(); n++ {
				for i, s := range tills {
					customer := fmt.Sprint("c", rand.N(sizes[i]/callsPerCustomer))
					began := time.Now()
					s.refund("ok", customer, fmt.Sprintf(`{"order":"new %d","amount":0}`, n))
					between := time.Now()
					s.refund("once", customer, fmt.Sprintf(`{"order":"%d"}`, rand.N(sizes[i])))
					admitted[i] += between.Sub(began)
					refused[i] += time.Since(between)
				}
			}
			b.ReportMetric(float64(admitted[1])/float64(admitted[0]), "x-admitted")
			b.ReportMetric(float64(refused[1])/float64(refused[0]), "x-refused")
		})
	}
}

const callsPerCustomer = 4

// filledTill leaves the past calls in the indexes alone, as they are once their runs have expired.
func filledTill(b *testing.B, store toolgate.Store, calls int) till {
	s := newTill(b, store, onceRule+", "+dailyRule)
	s.refund("ok", "first", `{"order":"first"}`)
	const perRun = 1000
	for from := 0; from < calls; from += perRun {
		run := journal.NewRunID()
		var records []journal.Record
		add := func(record journal.Record) {
			record.Seq, record.Time = int64(len(records)+1), time.Now()
			records = append(records, record)
		}
		for i := from; i < from+perRun; i++ {
			if i%callsPerCustomer == 0 {
				add(journal.Record{Kind: journal.KindStart, Start: &journal.Start{Run: run, Context: journal.Context{"customer": fmt.Sprint("c", i/callsPerCustomer)}}})
			}
			call := &journal.Call{ID: fmt.Sprint(i), Tool: "refund", Input: fmt.Appendf(nil, `{"order":"%d","amount":5}`, i), Verdict: journal.Admitted}
			add(journal.Record{Kind: journal.KindCall, Call: call})
		}
		lease, _, err := store.Journal().Acquire(b.Context(), run, "", journal.Create)
		noError(b, err)
		noError(b, errors.Join(lease.Append(b.Context(), records), lease.Release(b.Context()), store.Journal().Delete(b.Context(), run, "")))
	}
	return s
}
