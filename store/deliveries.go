package store

import (
	"context"
	"encoding/json"
	"errors"
	"time"
)

// ErrOvertaken means that a run has deliveries that the caller has not seen. Nothing was added.
var ErrOvertaken = errors.New("the run has moved on")

// markLifetime is how long a delivery that hid turns is known to have done so, after its data has gone.
const markLifetime = 90 * 24 * time.Hour

// A Delivery is something that the gateway gave a client, and needs in the client's later requests.
type Delivery struct {
	Seq    int64  // its place in the run, from 1
	Anchor string // what finds it, such as a call's id
	Hides  bool   // turns that the client never saw came before it
	Data   []byte // nil once it has expired

	// Lasts is set by [Deliveries.Read]: for that long, the delivery stays as it was read.
	Lasts time.Duration
}

// Deliveries are the gateway's expiring state in a store. They are safe for concurrent use.
type Deliveries struct{ lookups }

// Deliveries returns the store's deliveries. Keep the result, since it holds prepared statements.
func (s *Store) Deliveries() *Deliveries { return &Deliveries{lookups{db: s.db}} }

func anchorList(anchors []string) list {
	text, _ := json.Marshal(anchors) // strings always encode
	return list(text)
}

// Runs returns, for each anchor that has one, the owner's run that delivered it last.
func (d *Deliveries) Runs(ctx context.Context, owner string, anchors []string) (runs []string, err error) {
	const latest = `SELECT run FROM toolgate_deliveries WHERE owner = ? AND anchor = `
	query, args := latest+`? ORDER BY expires DESC LIMIT 1`, []any{owner, anchors[0]}
	if len(anchors) > 1 {
		query, args[1] = `SELECT DISTINCT (`+latest+`a.value ORDER BY expires DESC LIMIT 1) FROM `+d.elements(), anchorList(anchors)
	}
	err = d.read(ctx, func(c *conn) error {
		var run *string
		runs = nil
		return c.each(query, args, []any{&run}, func() error {
			if run != nil {
				runs = append(runs, *run)
			}
			return nil
		})
	})
	return runs, err
}

// Hid reports whether a delivery with any of the anchors hid turns, whoever's it was.
func (d *Deliveries) Hid(ctx context.Context, anchors []string) (hid bool, err error) {
	err = d.read(ctx, func(c *conn) (err error) {
		hid, err = c.get(`SELECT 1 FROM `+d.elements()+` CROSS JOIN toolgate_deliveries WHERE anchor = a.value AND hides = 1 LIMIT 1`,
			[]any{anchorList(anchors)}, new(int))
		return err
	})
	return hid, err
}

// Read returns a run's deliveries that come after the one numbered seq, in order.
func (d *Deliveries) Read(ctx context.Context, run string, seq int64) (all []Delivery, err error) {
	err = d.read(ctx, func(c *conn) error {
		var row Delivery
		var millis int64
		all = nil
		return c.each(`SELECT seq, anchor, hides, expires - {now}, CASE WHEN expires > {now} THEN data END FROM toolgate_deliveries
			WHERE run = ? AND seq > ? ORDER BY seq`, []any{run, seq}, []any{&row.Seq, &row.Anchor, &row.Hides, &millis, &row.Data}, func() error {
			row.Lasts = time.Duration(millis) * time.Millisecond
			all = append(all, row)
			return nil
		})
	})
	return all, err
}

// Add stores deliveries, all or none, under the numbers that they have, which follow the last that
// the caller read. If someone else has taken the first of them, the error is [ErrOvertaken].
func (d *Deliveries) Add(ctx context.Context, owner, run string, lifetime time.Duration, deliveries []Delivery) error {
	return d.db.write(ctx, func(t *tx) error {
		insert := `INSERT INTO toolgate_deliveries VALUES (?, ?, ?, ?, ?, {now} + ?, ?)`
		for i, row := range deliveries {
			query := insert
			if i == 0 {
				query += ` ON CONFLICT DO NOTHING`
			}
			if added, err := t.change(query, run, row.Seq, owner, row.Anchor, bit(row.Hides), lifetime.Milliseconds(), row.Data); err != nil {
				return err
			} else if !added {
				return refuse(ErrOvertaken)
			}
		}
		return nil
	})
}

// Sweep erases what has expired, a little at a time, so that requests do not wait for it. What is
// left of a delivery that hid turns has no owner, or [Deliveries.Runs] would take it for the latest.
func (d *Deliveries) Sweep(ctx context.Context) (err error) {
	const due = ` WHERE (run, seq) IN (SELECT run, seq FROM toolgate_deliveries WHERE expires <= {now} AND `
	for more := true; more && err == nil; {
		err = d.db.write(ctx, func(t *tx) error {
			marked, err := t.change(`UPDATE toolgate_deliveries SET data = NULL, owner = '', expires = {now} + ?`+
				due+`hides = 1 AND data IS NOT NULL LIMIT 500 {skip})`, markLifetime.Milliseconds())
			if err != nil {
				return err
			}
			more, err = t.change(`DELETE FROM toolgate_deliveries` + due + `(hides = 0 OR data IS NULL) LIMIT 500 {skip})`)
			more = more || marked
			return err
		})
	}
	return err
}
