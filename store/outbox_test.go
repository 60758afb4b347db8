package store_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/toolgate/toolgate/internal/testkit/storetest"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/store"
)

func refusal() journal.Record {
	return journal.Record{Kind: journal.KindCall, Call: &journal.Call{ID: "c", Tool: "pay", Verdict: journal.Refused}}
}

func subscribe(t *testing.T, s *store.Store, wanted store.Subscription) (renewed bool) {
	renewed, err := s.Outbox().Subscribe(t.Context(), []store.Subscription{wanted})
	ok(t, err)
	return renewed
}

func TestOutbox(t *testing.T) {
	storetest.Each(t, func(t *testing.T, location string) {
		s, ctx := storetest.Open(t, location), t.Context()
		outbox, wanted := s.Outbox(), store.Subscription{Receiver: "chat", Type: store.CallRefused}
		rows := func(table string) (n int) {
			ok(t, direct(t, location).QueryRow(`SELECT count(*) FROM `+table).Scan(&n))
			return n
		}
		due := func() []store.Delivery {
			found, err := outbox.Due(ctx, wanted, 10)
			ok(t, err)
			return found
		}
		take := func(d *store.Delivery, within time.Duration) bool {
			taken, err := outbox.Take(ctx, d, within)
			ok(t, err)
			return taken
		}

		subscribe(t, s, store.Subscription{Receiver: "chat", Type: store.ApprovalPending})
		record(t, s.Journal(), "unwanted", "", time.Now(), refusal())
		equal(t, "rows that nobody asked for", rows("toolgate_outbox"), 0)

		// An append that fails queues nothing.
		equal(t, "what two subscriptions wrote", []bool{subscribe(t, s, wanted), subscribe(t, s, wanted)}, []bool{true, false})
		extend := func() error {
			return s.External().Extend(ctx, &journal.Log{Summary: journal.Summary{Run: "r"}}, journal.Extension{Records: []journal.Record{refusal()}})
		}
		ok(t, extend())
		is(t, "a second start", extend(), journal.ErrOvertaken)
		equal(t, "rows", rows("toolgate_outbox"), 1)

		// One sender gets a delivery. If it dies, another does.
		mine, theirs := due()[0], due()[0]
		equal(t, "the takers", []bool{take(&mine, 0), take(&theirs, 0)}, []bool{true, false})
		again := due()[0]
		equal(t, "after the first taker's time", take(&again, time.Hour), true)
		equal(t, "due during an attempt", len(due()), 0)

		// What nobody delivers or renews goes away.
		ok(t, s.Exec(store.Statement{`UPDATE toolgate_outbox SET expires = {now}`}, store.Statement{`UPDATE toolgate_subscriptions SET expires = {now}`}))
		record(t, s.Journal(), "late", "", time.Now(), refusal())
		undelivered, err := outbox.Sweep(ctx)
		ok(t, err)
		equal(t, "undelivered", undelivered, 1)
		equal(t, "rows that are left", rows("toolgate_outbox")+rows("toolgate_subscriptions"), 0)
	})
}

func TestAnEventCostsNoRoundTrip(t *testing.T) {
	link, err := storetest.NewLink(storetest.Postgres(t), 0)
	ok(t, err)
	defer link.Close()
	s := storetest.Open(t, link.Location)
	wanted := store.Subscription{Receiver: "chat", Type: store.CallRefused}
	subscribe(t, s, wanted)
	var counts []int64
	for i := range 9 {
		before := link.RoundTrips()
		ok(t, s.External().Extend(t.Context(), &journal.Log{Summary: journal.Summary{Run: fmt.Sprint("r", i)}}, journal.Extension{Records: []journal.Record{refusal()}}))
		counts = append(counts, link.RoundTrips()-before)
	}
	slices.Sort(counts) // the first prepares its statements
	equal(t, "round trips", counts[len(counts)/2], 1)
	due, err := s.Outbox().Due(t.Context(), wanted, 0)
	ok(t, err)
	equal(t, "events", len(due), len(counts))
}
