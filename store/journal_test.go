package store_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/toolgate/toolgate/internal/testkit/storetest"
	"github.com/toolgate/toolgate/journal"
)

// TestJournal holds all three stores to one contract. A peer is the store as another process sees it.
func TestJournal(t *testing.T) {
	for name, test := range map[string]func(t *testing.T, j, peer journal.Store){
		"records come back exactly":   roundTrip,
		"modes and owners":            modesAndOwners,
		"one driver at a time":        oneDriver,
		"a race has one winner":       racing,
		"lists":                       lists,
		"searches":                    searches,
		"statistics":                  statistics,
		"statistics under contention": contendedStatistics,
	} {
		t.Run(name, func(t *testing.T) {
			t.Run("memory", func(t *testing.T) {
				j := new(journal.Memory)
				test(t, j, j)
			})
			storetest.Each(t, func(t *testing.T, location string) {
				test(t, storetest.Open(t, location).Journal(), storetest.Open(t, location).Journal())
			})
		})
	}
}

func roundTrip(t *testing.T, j, peer journal.Store) {
	const run, owner = `r'1"?;%_ é`, `o'w$1`
	records := []journal.Record{message("nul \x00 <b> \u2028"), message(strings.Repeat("long ", 1<<18)),
		{Kind: journal.KindCall, Call: &journal.Call{Input: []byte(`{"n":9007199254740993,"n":1.0}`), Verdict: journal.Admitted}}}
	for i := range 20 {
		records = append(records, message(fmt.Sprint(i)))
	}
	want := slices.Concat(record(t, j, run, owner, noon, records...), record(t, peer, run, owner, noon, stopped(journal.StopDone, 0)))
	for _, after := range []int{0, 3, len(want)} {
		got, err := peer.Read(t.Context(), run, owner, int64(after))
		ok(t, err)
		equal(t, "the records", got, want[after:])
	}
	_, got, err := j.Acquire(t.Context(), run, owner, journal.Resume)
	ok(t, err)
	equal(t, "the records that come with a lease", got, want)

	summary := journal.Summary{Run: run, Owner: owner}
	for i := range want {
		summary.Apply(&want[i])
	}
	found, err := peer.List(t.Context(), journal.Filter{})
	ok(t, err)
	equal(t, "the summary", found, []journal.Summary{summary})
}

func modesAndOwners(t *testing.T, j, peer journal.Store) {
	ctx := t.Context()
	is(t, "resuming nothing", acquireErr(t, j, "r", "a b", journal.Resume), journal.ErrNotFound)
	record(t, j, "r 1", "a b", noon, message("hello"))
	is(t, "creating it again", acquireErr(t, peer, "r 1", "a b", journal.Create), journal.ErrExists)
	for _, other := range [][2]string{{"r 1", ""}, {"r 1", "A B"}, {"r 1", "a\x00b"}, {"r\x001", "a b"}, {"r\xff", "a b"}} {
		run, owner := other[0], other[1]
		is(t, "another's resume", acquireErr(t, peer, run, owner, journal.Resume), journal.ErrNotFound)
		is(t, "another's delete", peer.Delete(ctx, run, owner), journal.ErrNotFound)
		_, err := peer.Read(ctx, run, owner, 0)
		is(t, "another's read", err, journal.ErrNotFound)
	}
	equal(t, "another's list", ids(t, peer, journal.Filter{Owner: "a\x00b"}), nil)
	equal(t, "the list of another id", ids(t, peer, journal.Filter{Run: "r\x001"}), nil)
	is(t, "another's conversation", acquireErr(t, peer, "r 1", "bob", journal.CreateOrResume), journal.ErrNotFound)
	ok(t, peer.Delete(ctx, "r 1", "a b"))
	is(t, "deleting twice", j.Delete(ctx, "r 1", "a b"), journal.ErrNotFound)

	empty, _, err := j.Acquire(ctx, "empty", "", journal.Create)
	ok(t, err)
	equal(t, "the records of an empty run", read(t, peer, "empty"), nil)
	equal(t, "the list with an empty run", ids(t, peer, journal.Filter{}), nil)
	ok(t, empty.Release(ctx))
	_, err = peer.Read(ctx, "empty", "", 0)
	is(t, "reading a run that was left empty", err, journal.ErrNotFound)
}

func oneDriver(t *testing.T, j, peer journal.Store) {
	ctx := t.Context()
	record(t, j, "r", "", noon, message("hello"))
	first, _, err := j.Acquire(ctx, "r", "", journal.Resume)
	ok(t, err)
	for _, caller := range []journal.Store{j, peer} {
		is(t, "a second caller", acquireErr(t, caller, "r", "", journal.Resume), journal.ErrBusy)
		is(t, "deleting it", caller.Delete(ctx, "r", ""), journal.ErrBusy)
		is(t, "another owner", acquireErr(t, caller, "r", "bob", journal.Resume), journal.ErrNotFound)
	}
	ok(t, first.Release(ctx))
	second, _, err := peer.Acquire(ctx, "r", "", journal.Resume)
	ok(t, err)
	equal(t, "epochs rise from above 0", 0 < first.Epoch() && first.Epoch() < second.Epoch(), true)
	is(t, "the old lease", first.Append(ctx, []journal.Record{{Seq: 9, Kind: journal.KindSetup}}), journal.ErrLeaseLost)
	ok(t, first.Release(ctx))
	is(t, "a caller after the old lease's second release", acquireErr(t, j, "r", "", journal.Resume), journal.ErrBusy)
	equal(t, "records", len(read(t, j, "r")), 1)
}

func racing(t *testing.T, j, peer journal.Store) {
	for round := range 10 {
		run := fmt.Sprint("r", round)
		if round%2 == 0 {
			record(t, j, run, "", noon, message("hello"))
		}
		var winners atomic.Int64
		var callers sync.WaitGroup
		for i := range 8 {
			callers.Go(func() {
				if err := acquireErr(t, []journal.Store{j, peer}[i%2], run, "", journal.CreateOrResume); err == nil {
					winners.Add(1)
				} else if !errors.Is(err, journal.ErrBusy) {
					t.Error(err)
				}
			})
		}
		callers.Wait()
		equal(t, "winners", winners.Load(), 1)
	}
}

func ids(t *testing.T, j journal.Store, filter journal.Filter) (runs []string) {
	t.Helper()
	found, err := j.List(t.Context(), filter)
	ok(t, err)
	for _, s := range found {
		runs = append(runs, s.Run)
	}
	return runs
}

func lists(t *testing.T, j, peer journal.Store) {
	record(t, j, "old", "ann", noon.Add(-time.Hour), message("Un ÉTÉ à 100%"), stopped(journal.StopApproval, 1))
	record(t, j, "a", "bob", noon, message("refund_me"), stopped(journal.StopDone, 0))
	record(t, j, "B", "ann", noon, append(refused("pay", "limit"), stopped(journal.StopDone, 0))...)
	record(t, j, "c", "", noon, message("x"), stopped(journal.StopApproval, 2))
	record(t, j, "c", "", noon.Add(time.Hour), message("never mind"), stopped(journal.StopBudget, 0))
	record(t, j, "new", "", noon.Add(1), message("refund me"))
	for _, test := range []struct {
		filter journal.Filter
		want   string
	}{
		{journal.Filter{}, "new c a B old"},
		{journal.Filter{Limit: 2}, "new c"},
		{journal.Filter{Run: "B"}, "B"},
		{journal.Filter{Owner: "ann"}, "B old"},
		{journal.Filter{Owner: "ann", Stop: journal.StopDone}, "B"},
		{journal.Filter{Stop: journal.StopApproval}, "old"},
		{journal.Filter{Pending: true}, "old"},
		{journal.Filter{Refused: true}, "B"},
		{journal.Filter{Text: "été"}, "old"},
		{journal.Filter{Text: "%"}, "old"},
		{journal.Filter{Text: "REFUND_"}, "a"},
		{journal.Filter{Text: "NEW"}, "new"},
		{journal.Filter{Since: noon, Before: noon.Add(1)}, "c a B"},
		{journal.Filter{Since: noon.AddDate(-900, 0, 0), Before: noon.AddDate(900, 0, 0), Limit: 1}, "new"},
		{journal.Filter{After: journal.Cursor{Started: noon, Run: "c"}, Limit: 2}, "a B"},
		{journal.Filter{After: journal.Cursor{Started: noon, Run: "B"}}, "old"},
		{journal.Filter{After: journal.Cursor{Started: noon, Run: "b, since deleted"}, Owner: "ann"}, "B old"},
	} {
		equal(t, fmt.Sprintf("%+v", test.filter), ids(t, peer, test.filter), strings.Fields(test.want))
	}
}

// searches tries parts of awkward prompts, among runs that come, gain a prompt late and go.
func searches(t *testing.T, j, peer journal.Store) {
	random, pieces := rand.New(rand.NewPCG(3, 4)), []string{"a", "b", "É", "日", "😀", " ", `"`, "*", "%", "'", " OR ", "(", "\n", "\ufffd"}
	text := func(length int) (s string) {
		for range length {
			s += pieces[random.IntN(len(pieces))]
		}
		return s
	}
	var want journal.Memory
	for i := range 240 {
		run, prompt := fmt.Sprint("run-", i), text(12)
		for _, store := range []journal.Store{j, &want} {
			if i%20 == 0 {
				record(t, store, run, "", noon, message("gone "+prompt))
				ok(t, store.Delete(t.Context(), run, ""))
				record(t, store, run, "", noon, journal.Record{Kind: journal.KindSetup})
			}
			record(t, store, run, "", noon, message(prompt))
		}
	}
	texts := []string{"RUN-", "run-20", "gone", strings.Repeat(`"a`, 2000), "a b é 日 😀 * % ( or \"", "b\x00a", "\xff"}
	for range 60 {
		texts = append(texts, text(2+random.IntN(3)), text(3)+" "+text(2))
	}
	for _, text := range texts {
		filter := journal.Filter{Text: text, Limit: 20}
		equal(t, fmt.Sprintf("a search for %.20q", text), ids(t, peer, filter), ids(t, &want, filter))
	}
}

func stats(t *testing.T, j journal.Store, period journal.Period) journal.Stats {
	t.Helper()
	s, err := j.Stats(t.Context(), period)
	ok(t, err)
	return s
}

func statistics(t *testing.T, j, peer journal.Store) {
	var timed []journal.Record
	for i := range 100 {
		timed = append(timed, result("get", journal.StatusOK, time.Duration(i+1)*time.Millisecond))
	}
	record(t, j, "first", "", noon, append(timed, refused("pay", "limit", "limit", "schema")...)...)
	first := stats(t, peer, journal.Period{})
	for i, want := range []float64{50e6, 95e6} {
		if got := []journal.Duration{first.Tools[0].P50, first.Tools[0].P95}[i]; float64(got) < 0.95*want || float64(got) > 1.05*want {
			t.Errorf("a percentile is %v, want about %v", time.Duration(got), time.Duration(want))
		}
	}

	tomorrow := noon.AddDate(0, 0, 1)
	record(t, j, "second", "", tomorrow, slices.Concat(refused("pay", "limit"), refused("made\x00up", "unknown-tool"), refused("other", "unknown-tool"),
		[]journal.Record{result("pay", journal.StatusFailed, 1024*time.Microsecond), result("pay", journal.StatusUnknown, 0), result("pay", journal.StatusDenied, 0)})...)
	took := journal.Duration(1024 * time.Microsecond)
	equal(t, "the second day", stats(t, peer, journal.Period{Since: tomorrow}), journal.Stats{
		Tools:    []journal.ToolStats{{Tool: "pay", Calls: 4, Refused: 1, Errors: 2, P50: took, P95: took}, {Calls: 2, Refused: 2}},
		Refusals: []journal.Refusals{{Rule: "unknown-tool", Calls: 2}, {Tool: "pay", Rule: "limit", Calls: 1}},
	})
	equal(t, "the first day", stats(t, peer, journal.Period{Until: tomorrow.Truncate(24 * time.Hour)}), first)
	all := stats(t, peer, journal.Period{})
	equal(t, "both days", stats(t, peer, journal.Period{Since: noon, Until: tomorrow}), all)
	equal(t, "all refusals", all.Refusals, []journal.Refusals{{Rule: "unknown-tool", Calls: 2}, {Tool: "pay", Rule: "limit", Calls: 2}, {Tool: "pay", Rule: "schema", Calls: 1}})

	ok(t, peer.Delete(t.Context(), "second", ""))
	equal(t, "after a delete", stats(t, j, journal.Period{}), first)
	ok(t, peer.Delete(t.Context(), "first", ""))
	equal(t, "after the last delete", stats(t, j, journal.Period{}), journal.Stats{})
}

// contendedStatistics compares the sums that a store keeps with those of the records that are left.
func contendedStatistics(t *testing.T, j, peer journal.Store) {
	var kept journal.Memory
	var writers sync.WaitGroup
	for w := range 8 {
		writers.Go(func() {
			random, store := rand.New(rand.NewPCG(1, uint64(w))), []journal.Store{j, peer}[w%2]
			tool := func() string { return string(rune('a' + random.IntN(3))) }
			for i := range 12 {
				run, at := fmt.Sprint(w, "-", i), noon.AddDate(0, 0, random.IntN(3))
				records := record(t, store, run, "", at, append(refused(tool(), tool()), result(tool(), journal.StatusOK, time.Duration(random.IntN(1e9))))...)
				if random.IntN(2) == 0 {
					record(t, &kept, run, "", at, records...)
				} else if err := store.Delete(context.Background(), run, ""); err != nil {
					t.Error(err)
				}
			}
		})
	}
	writers.Wait()
	for _, period := range []journal.Period{{}, {Since: noon.AddDate(0, 0, 1)}} {
		equal(t, "the statistics", stats(t, j, period), stats(t, &kept, period))
	}
}

func TestDeletedTextLeavesTheFile(t *testing.T) {
	const secret = "語密秘" // one entry of the search index, which shares no prefix with another
	path := storetest.SQLite(t)
	for _, deleted := range []bool{false, true} {
		s := storetest.Open(t, path)
		if deleted {
			ok(t, s.Journal().Delete(t.Context(), "r", ""))
		} else {
			record(t, s.Journal(), "r", "", noon, message(secret))
		}
		ok(t, s.Close())
		data, err := os.ReadFile(path)
		ok(t, err)
		equal(t, "whether the file has the text", strings.Contains(string(data), secret), !deleted)
	}
}
