package store

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/spend"
)

// This file implements [journal.ExternalStore]. An append is one conditional update of the run's
// row: it holds only if the row still has the number of records that the caller has read. A run is
// told from an earlier one of the same id by the time at which it started.

func (r runs) Refresh(ctx context.Context, log *journal.Log) error {
	id, owner := log.Summary.Run, log.Summary.Owner
	known := journal.Head{Run: id, Started: log.Summary.Started, Length: log.Length}
	tail, err := r.readTail(ctx, known, `toolgate_runs r`, `r.id = ? AND r.owner = ?`, id, owner)
	if err != nil {
		return err
	}
	if tail == nil || !log.Join(tail) { // it has gone, and may have been started again
		*log = journal.Log{Summary: journal.Summary{Run: id, Owner: owner}}
		if tail != nil {
			log.Join(tail)
		}
	}
	return nil
}

func (r runs) Follow(ctx context.Context, owner, anchor string, known journal.Head) (*journal.Tail, error) {
	tail, err := r.readTail(ctx, known, `toolgate_anchors n CROSS JOIN toolgate_runs r`,
		`r.id = n.run AND r.owner = n.owner AND n.anchor = ? AND n.owner = ?`, anchor, owner)
	if tail != nil {
		tail.Anchor = anchor
	}
	return tail, err
}

// readTail returns the run r that meets a condition, or nil. It is one statement, so that the head and
// the records are of the same moment.
func (r runs) readTail(ctx context.Context, known journal.Head, from, condition string, args ...any) (*journal.Tail, error) {
	var tail journal.Tail
	var started, lasts sql.NullInt64
	var rows []recordRow
	err := r.lookups.read(ctx, func(c *conn) error {
		tail, rows = journal.Tail{}, nil
		var seq, checksum sql.NullInt64
		var data []byte
		return c.each(`SELECT r.id, r.number, r.records, r.started, r.expires - {now}, e.seq, e.checksum, e.data FROM `+from+`
			LEFT JOIN toolgate_records e ON e.run = r.number AND e.seq > CASE WHEN r.id = ? AND r.started = ? THEN CAST(? AS bigint) ELSE 0 END
			WHERE `+condition, append([]any{known.Run, nanos(known.Started), known.Length}, args...),
			[]any{&tail.Run, &tail.Number, &tail.Length, &started, &lasts, &seq, &checksum, &data}, func() error {
				if seq.Valid {
					rows = append(rows, recordRow{seq.Int64, checksum.Int64, data})
				}
				return nil
			})
	})
	if err != nil || tail.Run == "" {
		return nil, err
	}
	tail.Started, tail.Expires = time.Unix(0, started.Int64), time.Now().Add(time.Duration(lasts.Int64)*time.Millisecond)
	expected := tail.Length
	if tail.Run == known.Run && tail.Started.Equal(known.Started) {
		expected = max(tail.Length-known.Length, 0)
	}
	if int64(len(rows)) != expected {
		return nil, fmt.Errorf("%w: run %q lacks some of its records", ErrDamaged, tail.Run)
	}
	// This is left until the lookup has ended, since other requests wait for that.
	slices.SortFunc(rows, func(a, b recordRow) int { return cmp.Compare(a.seq, b.seq) })
	tail.Records = make([]journal.Record, len(rows))
	for i, row := range rows {
		if tail.Records[i], err = row.decode(); err != nil {
			return nil, r.db.report(ctx, damaged(fmt.Sprintf("record %d of run %q", row.seq, tail.Run), err))
		}
	}
	return &tail, nil
}

func (r runs) Extend(ctx context.Context, log *journal.Log, extension journal.Extension) error {
	e, err := newExtension(log, extension)
	if err != nil {
		return err
	}
	for i, charge := range e.charges {
		e.settled[i].hold = r.holds.peek(charge.Claim.Row.ID) // as it was admitted, which may be in a later day
	}
	if r.db.mayLackRoom(e) {
		return journal.ErrNoRoom
	}
	log.State.Run = log.Summary.Run
	if err := r.indexes.append(ctx, log.State, extension.Records, e.write); err != nil {
		return err
	}
	for i, charge := range e.charges {
		r.holds.take(charge.Claim.Row.ID)
		charge.Alerts = e.settled[i].alerts
	}
	log.Summary, log.Length, log.Number = e.summary, e.after, e.number
	log.Records = append(log.Records, extension.Records...)
	for i := range extension.Records {
		log.State.Apply(&extension.Records[i])
	}
	if e.lifetime > 0 {
		log.Expires = time.Now().Add(e.lifetime)
	}
	return nil
}

// An extension is a [journal.Extension] that is ready to be written.
type extension struct {
	*addition
	number   int64 // of the run; 0 if it is not known
	lifetime time.Duration
	hold     map[string][]byte
	release  []string
	anchors  []string
	expects  map[string]string
	starts   []journal.RateStart
	charges  []*spend.ToolCharge
	settled  []settlement // one for each charge
}

func newExtension(log *journal.Log, given journal.Extension) (*extension, error) {
	e := &extension{hold: given.Hold, release: given.Release, expects: given.Expects, starts: given.Starts, charges: given.Charges}
	e.settled = make([]settlement, len(e.charges))
	if log.Length > 0 {
		e.number = log.Number
	}
	for i := range given.Records {
		given.Records[i].Seq = log.Length + int64(i) + 1
		e.anchors = append(e.anchors, given.Records[i].Anchors()...)
	}
	// A run is given a little more than was asked for, so that its expiry, which is indexed, seldom has to move.
	if given.Lifetime > 0 && (log.Length == 0 || time.Until(log.Expires) < given.Lifetime) {
		e.lifetime = given.Lifetime + given.Lifetime/64
	}
	var err error
	e.addition, err = newAddition(log.Summary, log.Length, given.Records)
	return e, err
}

func (e *extension) write(t *tx) error {
	if t.db.mayLackRoom(e) { // it was found full while this waited
		return refuse(journal.ErrNoRoom)
	}
	if t.guesses != nil && !e.reserveAnchors(t) {
		return errAlone
	}
	claimed, err := e.claim(t)
	if err != nil {
		return err
	}
	if !claimed {
		return e.whyNotClaimed(t)
	}
	run := runByID(e.summary.Run)
	if e.number != 0 {
		run = runByNumber(e.number)
	}
	if e.before > 0 && e.lifetime > 0 {
		if err := t.exec(`UPDATE toolgate_runs SET expires = {now} + ? WHERE id = ?`, e.lifetime.Milliseconds(), e.summary.Run); err != nil {
			return err
		}
	}
	if err := e.addition.write(t, run); err != nil {
		return err
	}
	for _, anchor := range e.anchors {
		if err := e.takeAnchor(t, anchor); err != nil {
			return err
		}
	}
	for _, start := range e.starts {
		if err := t.startNow(start); err != nil {
			return err
		}
	}
	for i, charge := range e.charges {
		if err := e.settled[i].writeCharge(t, charge); err != nil {
			return err
		}
	}
	for _, name := range e.release {
		if err := t.exec(`DELETE FROM toolgate_held WHERE run = `+run.sql+` AND name = ?`, run.arg, name); err != nil {
			return err
		}
	}
	for name, data := range e.hold {
		err := t.exec(`INSERT INTO toolgate_held VALUES (`+run.sql+`, ?, ?) ON CONFLICT (run, name) DO UPDATE SET data = excluded.data`, run.arg, name, data)
		if err != nil {
			return err
		}
	}
	return nil
}

// reserveAnchors reports whether no earlier work of the group takes an anchor that this expects to take. Only
// one of them can be right, and each wrong guess makes the whole group try again.
func (e *extension) reserveAnchors(t *tx) bool {
	for _, anchor := range e.anchors {
		if _, isExpected := e.expects[anchor]; !isExpected {
			continue
		}
		key := [2]string{e.summary.Owner, anchor}
		if taker := t.anchorTakers[key]; taker != nil && taker != e {
			return false
		}
		if t.anchorTakers == nil {
			t.anchorTakers = map[[2]string]*extension{}
		}
		t.anchorTakers[key] = e
	}
	return true
}

// takeAnchor makes an anchor lead to the run.
func (e *extension) takeAnchor(t *tx, anchor string) error {
	const take = `INSERT INTO toolgate_anchors VALUES (?, ?, ?) ON CONFLICT (anchor, owner) DO UPDATE SET run = excluded.run`
	expected, isExpected := e.expects[anchor]
	if !isExpected {
		return t.exec(take, anchor, e.summary.Owner, e.summary.Run)
	}
	taken, err := t.expectChange(take+` WHERE toolgate_anchors.run IN (?, excluded.run)`, anchor, e.summary.Owner, e.summary.Run, expected)
	if err == nil && !taken {
		return journal.ErrAnchorMoved // not a refusal, which would commit the records
	}
	return err
}

// claim makes the run's row, or moves it on, unless somebody else has done so first.
func (e *extension) claim(t *tx) (bool, error) {
	s := &e.summary
	if e.before > 0 {
		return e.advance(t, `id = ? AND owner = ? AND started = ?`, s.Run, s.Owner, nanos(s.Started))
	}
	return t.expectChange(`INSERT INTO toolgate_runs (`+listingColumns+`, id, owner, epoch, driver, records, summary, expires)
		VALUES (?, ?, ?, ?, ?, ?, ?, 0, '', ?, ?, {now} + ?) ON CONFLICT (id) DO NOTHING`,
		append(listingOf(s, e.after).values(), s.Run, s.Owner, e.after, e.encodedSummary, lifetime(e.lifetime))...)
}

// whyNotClaimed tells a run that has moved on from one that the caller could never read.
func (e *extension) whyNotClaimed(t *tx) error {
	taken, err := t.get(`SELECT 1 FROM toolgate_runs WHERE id = ? AND (owner <> ? OR records = 0)`, []any{e.summary.Run, e.summary.Owner}, new(int))
	switch {
	case err != nil:
		return err
	case taken:
		return refuse(about(e.summary.Run, journal.ErrExists))
	}
	return refuse(about(e.summary.Run, journal.ErrOvertaken))
}

func (r runs) Held(ctx context.Context, run, name string) (data []byte, err error) {
	err = r.db.read(ctx, func(c *conn) error {
		_, err := c.get(`SELECT h.data FROM toolgate_runs r JOIN toolgate_held h ON h.run = r.number WHERE r.id = ? AND h.name = ?`, []any{run, name}, &data)
		return err
	})
	return data, err
}

func (r runs) Find(ctx context.Context, owner string, anchors []string) (heads []journal.Head, err error) {
	const columns = `SELECT n.anchor, r.id, r.started, r.records FROM `
	const joined = ` CROSS JOIN toolgate_runs r WHERE r.id = n.run AND n.owner = ? AND r.owner = n.owner AND n.anchor = `
	query, args := columns+`toolgate_anchors n`+joined+`?`, []any{owner, anchors[0]}
	if len(anchors) > 1 {
		query, args = columns+r.lookups.elements()+` CROSS JOIN toolgate_anchors n`+joined+`a.value`, []any{jsonList(anchors), owner}
	}
	err = r.lookups.read(ctx, func(c *conn) error {
		heads = nil
		var head journal.Head
		var started int64
		return c.each(query, args, []any{&head.Anchor, &head.Run, &started, &head.Length}, func() error {
			head.Started = time.Unix(0, started)
			heads = append(heads, head)
			return nil
		})
	})
	return heads, err
}

// jsonList returns texts as the argument of [lookups.elements].
func jsonList(texts []string) list {
	encoded, _ := json.Marshal(texts) // strings always encode
	return list(encoded)
}

// Sweep works a few runs at a time, so that requests do not wait for it. The calls of an expired
// run stay in the statistics.
func (r runs) Sweep(ctx context.Context) error {
	if err := sweepStarts(ctx, r.db); err != nil {
		return err
	}
	if err := r.sweepKeys(ctx); err != nil {
		return err
	}
	for more := true; more; {
		var err error
		more, err = r.sweepSome(ctx)
		if err != nil {
			return err
		}
	}
	for {
		var due []runRow
		err := r.db.write(ctx, func(t *tx) error {
			due = nil
			var row runRow
			err := t.each(`SELECT number, id, owner FROM toolgate_runs WHERE expires <= (SELECT {now}) ORDER BY expires LIMIT ? {skip}`,
				[]any{runsPerRemoval}, []any{&row.number, &row.id, &row.owner}, func() error {
					due = append(due, row)
					return nil
				})
			if err == nil && len(due) > 0 {
				_, err = removeRuns(t, due)
			}
			return err
		})
		if err != nil || len(due) < runsPerRemoval {
			return err
		}
	}
}
