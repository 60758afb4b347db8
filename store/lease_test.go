package store_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/testkit/storetest"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/spend"
	"github.com/toolgate/toolgate/store"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

func TestLeases(t *testing.T) {
	together(t, map[string]func(*testing.T, string){
		"a long tool call keeps its lease":   longCall,
		"a stalled database takes no lease":  stalledDatabase,
		"a woken driver cannot append":       wokenDriver,
		"a failed release is made good":      failedRelease,
		"closing frees what is leased":       closing,
		"a reused id shuts out older leases": reusedID,
		"a lock is not waited for for ever":  lockedOut,
	})
}

// outlast is longer than a silent driver keeps its runs.
const outlast = 6 * time.Second

func waitingChild(t *testing.T, location string) (role, *tt.Server, *child) {
	srv, r := tt.NewFunc(t, payments(1)), newRole(t, location, "r")
	waiting := r
	waiting.Wait = true
	c := waiting.start(t, srv)
	c.awaitPayment(t)
	return r, srv, c
}

func longCall(t *testing.T, location string) {
	_, _, c := waitingChild(t, location)
	j := storetest.Open(t, location).Journal()
	for began := time.Now(); time.Since(began) < outlast; time.Sleep(250 * time.Millisecond) {
		is(t, "a second caller", acquireErr(t, j, "r", "", journal.Resume), journal.ErrBusy)
	}
	fmt.Fprintln(c.stdin)
	equal(t, "the outcome", c.outcomes(t), []outcome{{Stop: toolgate.StopDone}})
}

func stalledDatabase(t *testing.T, location string) {
	j, peer := storetest.Open(t, location).Journal(), storetest.Open(t, location).Journal()
	record(t, j, "r", "", noon, message("hello"))
	lease, _, err := j.Acquire(t.Context(), "r", "", journal.Resume)
	ok(t, err)
	// This is how the heartbeat looks to whoever gets in first after a stall.
	execute(t, direct(t, location), `UPDATE toolgate_drivers SET beat = beat - 30000`)
	is(t, "a second caller", acquireErr(t, peer, "r", "", journal.Resume), journal.ErrBusy)
	ok(t, lease.Append(t.Context(), []journal.Record{{Seq: 2, Kind: journal.KindSetup}}))
}

func wokenDriver(t *testing.T, location string) {
	r, srv, c := waitingChild(t, location)
	wake := pause(t, c.Process)
	s := storetest.Open(t, location)
	ok(t, finish(t.Context(), r.here(t, srv, s), "r"))
	records, requests := read(t, s.Journal(), "r"), len(srv.Requests())

	wake()
	fmt.Fprintln(c.stdin)
	if got := c.outcomes(t)[0]; got.Stop != toolgate.StopError || !got.LeaseLost {
		t.Errorf("the woken driver ended with %+v", got)
	}
	equal(t, "the records", read(t, s.Journal(), "r"), records)
	equal(t, "requests", len(srv.Requests()), requests)
	equal(t, "unknown outcomes", kept(t, r, srv, s, 1), 1)
}

func failedRelease(t *testing.T, location string) {
	j, peer := storetest.Open(t, location).Journal(), storetest.Open(t, location).Journal()
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	for _, run := range []string{"retaken", "left"} {
		record(t, j, run, "", noon, message("hello"))
		lease, _, err := j.Acquire(t.Context(), run, "", journal.Resume)
		ok(t, err)
		is(t, "the release", lease.Release(cancelled), context.Canceled)
	}
	retaken, _, err := j.Acquire(t.Context(), "retaken", "", journal.Resume)
	ok(t, err)
	for giveUp := time.Now().Add(30 * time.Second); ; time.Sleep(100 * time.Millisecond) {
		if err := acquireErr(t, peer, "left", "", journal.Resume); !errors.Is(err, journal.ErrBusy) || time.Now().After(giveUp) {
			ok(t, err)
			break
		}
	}
	ok(t, retaken.Append(t.Context(), []journal.Record{{Seq: 2, Kind: journal.KindSetup}}))
}

func closing(t *testing.T, location string) {
	s, peer := storetest.Open(t, location), storetest.Open(t, location).Journal()
	record(t, s.Journal(), "r", "", noon, message("hello"))
	lease, _, err := s.Journal().Acquire(t.Context(), "r", "", journal.Resume)
	ok(t, err)
	ok(t, acquireErr(t, s.Journal(), "empty", "ann", journal.Create))
	ok(t, s.Ping(t.Context()))
	ok(t, s.Close())
	ok(t, acquireErr(t, peer, "r", "", journal.Resume))
	ok(t, acquireErr(t, peer, "empty", "bob", journal.Create))
	is(t, "an append", lease.Append(t.Context(), []journal.Record{{Seq: 2, Kind: journal.KindSetup}}), store.ErrClosed)
	is(t, "a ping", s.Ping(t.Context()), store.ErrClosed)
}

func reusedID(t *testing.T, location string) {
	s, peer := storetest.Open(t, location), storetest.Open(t, location).Journal()
	record(t, s.Journal(), "r", "", noon, message("first"))
	old, _, err := s.Journal().Acquire(t.Context(), "r", "", journal.Resume)
	ok(t, err)
	execute(t, direct(t, location), `UPDATE toolgate_runs SET driver = 'one that has gone'`)
	ok(t, peer.Delete(t.Context(), "r", ""))
	want := record(t, peer, "r", "", noon, message("second"))
	is(t, "an append", old.Append(t.Context(), []journal.Record{{Seq: 2, Kind: journal.KindSetup}}), journal.ErrLeaseLost)
	is(t, "a hold", s.Ledger().Hold(t.Context(), spend.Claim{Row: spend.Row{ID: "h", Run: "r", Epoch: old.Epoch()}}), spend.ErrLeaseLost)
	ok(t, old.Release(t.Context()))
	equal(t, "the records", read(t, peer, "r"), want)
}

func lockedOut(t *testing.T, location string) {
	s := storetest.Open(t, location)
	want := record(t, s.Journal(), "r", "", noon, message("hello"))
	end := stall(t, location)
	equal(t, "what a newcomer reads meanwhile", read(t, storetest.Open(t, location).Journal(), "r"), want)
	soon, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	is(t, "a caller with a deadline", s.Journal().Delete(soon, "r", ""), context.DeadlineExceeded)
	s.SetPatience(200 * time.Millisecond)
	err := s.Journal().Delete(t.Context(), "r", "")
	says(t, err, "store ")
	equal(t, "the store's timeout passes for the caller's", errors.Is(err, context.DeadlineExceeded), false)
	s.SetPatience(time.Minute)
	end()
	ok(t, acquireErr(t, s.Journal(), "r", "", journal.Resume)) // neither delete happened late
}
