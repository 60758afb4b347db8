package store

import (
	"context"
	"encoding/json"
	"slices"
	"time"
)

// How long the rows of an [Outbox] last.
const (
	DeliveryLifetime     = 3 * 24 * time.Hour // from the event
	SubscriptionLifetime = 7 * 24 * time.Hour // from the last Subscribe, give or take an hour
)

// An Outbox keeps events until they are delivered. Whichever process causes an event queues it, in
// the same transaction, for each receiver that has a subscription. Any process may then deliver it:
// it finds what is due, takes one delivery, and ends with Done or Postpone.
type Outbox struct{ db *database }

// Outbox returns the store's queue of events.
func (s *Store) Outbox() Outbox { return Outbox{s.db} }

// A Subscription asks for the events of one type.
type Subscription struct {
	Receiver string // any name that is no secret
	Type     EventType
}

// A Delivery is one event on its way to one receiver.
type Delivery struct {
	Event    Event
	Attempts int // that have begun

	receiver string
}

const whereDelivery = ` WHERE receiver = ? AND type = ? AND id = ? AND due IS NOT NULL`

func (d *Delivery) key() []any { return []any{d.receiver, string(d.Event.Type), d.Event.ID} }

// Subscribe adds subscriptions, or renews them. If that was done in the last hour, it writes nothing and
// reports false. A subscription ends only by lapsing, since processes with other configs may share the store.
func (o Outbox) Subscribe(ctx context.Context, subscriptions []Subscription) (renewed bool, err error) {
	if len(subscriptions) == 0 {
		return false, nil
	}
	recent := map[Subscription]bool{}
	err = o.db.read(ctx, func(c *conn) error {
		var receiver, eventType string
		return c.each(`SELECT receiver, type FROM toolgate_subscriptions WHERE expires > {now} + ?`,
			[]any{(SubscriptionLifetime - time.Hour).Milliseconds()}, []any{&receiver, &eventType}, func() error {
				recent[Subscription{receiver, EventType(eventType)}] = true
				return nil
			})
	})
	for _, s := range subscriptions {
		if err != nil || recent[s] {
			continue
		}
		renewed = true
		err = o.db.write(ctx, func(t *tx) error { // one at a time, so that two processes cannot deadlock
			return t.exec(`INSERT INTO toolgate_subscriptions VALUES (?, ?, {now} + ?) ON CONFLICT (type, receiver) DO UPDATE SET expires = excluded.expires`,
				string(s.Type), s.Receiver, SubscriptionLifetime.Milliseconds())
		})
	}
	return renewed, err
}

// Due returns up to limit of a subscription's deliveries, those that have been due longest.
func (o Outbox) Due(ctx context.Context, s Subscription, limit int) (due []Delivery, err error) {
	err = o.db.read(ctx, func(c *conn) error {
		due = nil
		var attempts int64
		var data []byte
		return c.each(`SELECT attempts, data FROM toolgate_outbox WHERE receiver = ? AND type = ? AND due <= {now} ORDER BY due LIMIT ?`,
			[]any{s.Receiver, string(s.Type), atMost(limit)}, []any{&attempts, &data}, func() error {
				d := Delivery{Attempts: int(attempts), receiver: s.Receiver}
				if json.Unmarshal(data, &d.Event) == nil { // a damaged one must not hold up the rest; Sweep counts it
					due = append(due, d)
				}
				return nil
			})
	})
	return due, err
}

// Take begins an attempt, and reports false if another process was quicker. Unless the caller ends
// the attempt within the given time, the delivery is due again.
func (o Outbox) Take(ctx context.Context, d *Delivery, within time.Duration) (bool, error) {
	var taken bool
	err := o.db.writeGrouped(ctx, func(t *tx) error {
		args := slices.Concat([]any{within.Milliseconds()}, d.key(), []any{d.Attempts})
		return t.changeLater(&taken, `UPDATE toolgate_outbox SET attempts = attempts + 1, due = {now} + ?`+whereDelivery+` AND attempts = ?`, args...)
	})
	if err != nil || !taken {
		return false, err
	}
	d.Attempts++
	return true, nil
}

// Done ends a delivery for good.
func (o Outbox) Done(ctx context.Context, d *Delivery) error {
	query := `DELETE FROM toolgate_outbox`
	if d.Event.Type == BudgetExceeded { // the row stays, to keep out the day's repeats
		query = `UPDATE toolgate_outbox SET due = NULL`
	}
	return o.db.writeGrouped(ctx, func(t *tx) error { return t.exec(query+whereDelivery, d.key()...) })
}

// Postpone ends an attempt that failed. The delivery is due again after the wait.
func (o Outbox) Postpone(ctx context.Context, d *Delivery, wait time.Duration) error {
	return o.db.writeGrouped(ctx, func(t *tx) error {
		return t.exec(`UPDATE toolgate_outbox SET due = {now} + ?`+whereDelivery, append([]any{wait.Milliseconds()}, d.key()...)...)
	})
}

// Sweep removes what has lapsed, and returns how many of those deliveries were never made.
// It writes nothing if nothing has lapsed.
func (o Outbox) Sweep(ctx context.Context) (undelivered int, err error) {
	for {
		var lapsed bool
		err := o.db.read(ctx, func(c *conn) (err error) {
			lapsed, err = c.get(`SELECT 1 WHERE EXISTS (SELECT 1 FROM toolgate_outbox WHERE expires <= {now})
				OR EXISTS (SELECT 1 FROM toolgate_subscriptions WHERE expires <= {now})`, nil, new(int))
			return err
		})
		if err != nil || !lapsed {
			return undelivered, err
		}
		removed, unmade, err := o.sweepSome(ctx)
		if err != nil {
			return undelivered, err
		}
		if undelivered += unmade; removed < sweptAtOnce {
			return undelivered, nil
		}
	}
}

// sweptAtOnce keeps a transaction short, so that runs do not wait for it.
const sweptAtOnce = 500

func (o Outbox) sweepSome(ctx context.Context) (removed, undelivered int, err error) {
	err = o.db.write(ctx, func(t *tx) error {
		removed, undelivered = 0, 0
		if err := t.exec(`DELETE FROM toolgate_subscriptions WHERE expires <= {now}`); err != nil {
			return err
		}
		var wasDue int
		return t.each(`DELETE FROM toolgate_outbox WHERE (receiver, type, id) IN
			(SELECT receiver, type, id FROM toolgate_outbox WHERE expires <= {now} LIMIT ? {skip})
			RETURNING CASE WHEN due IS NULL THEN 0 ELSE 1 END`, []any{sweptAtOnce}, []any{&wasDue}, func() error {
			removed++
			undelivered += wasDue
			return nil
		})
	})
	return removed, undelivered, err
}
