package store

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/spend"
)

// ledger implements [spend.Ledger]. Open holds have a small table of their own, so that finding,
// renewing and expiring them costs the same however long the ledger is.
type ledger struct {
	db  *database
	own *ownHolds
}

func (l ledger) Hold(ctx context.Context, claim spend.Claim) error {
	if len(listOf(claim.Row.Budgets)) > longestText { // PostgreSQL could hold it, but neither settle nor expire it
		return fmt.Errorf("the names of a call's budgets must come to at most %d bytes; use fewer or shorter names", longestText)
	}
	var admitted spend.Row
	var shortfall error
	err := l.db.writeGrouped(ctx, func(t *tx) error {
		claim := claim // Admit may change it
		if claim.Row.Epoch != 0 {
			// A lower epoch is a lost lease too: the id was used again after the clock was set back.
			leased, err := t.expectTrue(`coalesce((SELECT epoch FROM toolgate_runs WHERE id = ? {share}), 0) IN (0, ?)`, claim.Row.Run, claim.Row.Epoch)
			if err != nil {
				return err
			}
			if !leased {
				return refuse(spend.ErrLeaseLost)
			}
		}
		if err := t.assumeBlank(&claim); err != nil {
			return err
		}
		return t.post(&claim.Row, func(balances []*spend.Guess) error {
			if shortfall = claim.AdmitTo(balances); shortfall != nil {
				return nil
			}
			admitted = claim.Row
			return t.exec(`INSERT INTO toolgate_holds VALUES (`+rowParameters+`, {now} + ?)`, append(rowValues(&admitted), lifetime(claim.TTL))...)
		})
	})
	if err != nil {
		return err
	}
	if shortfall == nil {
		l.own.add(&admitted)
	}
	l.db.noteShortfall(shortfall)
	return shortfall
}

// lifetime is null for a hold that lasts for ever, as is then any sum with it.
func lifetime(ttl time.Duration) sql.NullInt64 {
	return sql.NullInt64{Int64: ttl.Milliseconds(), Valid: ttl != 0}
}

func (l ledger) Settle(ctx context.Context, outcome []spend.Row) ([]spend.Alert, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return l.SettleWithNextWrite(outcome)(ctx)
}

// SettleWithNextWrite implements [spend.BatchingLedger].
func (l ledger) SettleWithNextWrite(outcome []spend.Row) func(context.Context) ([]spend.Alert, error) {
	outcome = slices.Clone(outcome)     // Row.Settle fills it in, perhaps after a timeout
	if outcome[0].State == spend.Held { // which says nothing new
		return func(context.Context) ([]spend.Alert, error) { return nil, nil }
	}
	s := &settlement{outcome: outcome, hold: l.own.take(outcome[0].ID)}
	wait := l.db.writeWithNext(s.write)
	return func(ctx context.Context) ([]spend.Alert, error) {
		if err := wait(ctx); err != nil {
			return nil, err
		}
		return s.alerts, nil
	}
}

// A settlement is an outcome on its way into the ledger.
type settlement struct {
	outcome []spend.Row
	hold    *spend.Row // nil unless it is this process's own
	alerts  []spend.Alert
}

func (s *settlement) write(t *tx) error {
	if s.hold == nil && t.guesses != nil {
		return errAlone
	}
	s.alerts = nil
	old, err := t.removeUnsettled(&s.outcome[0], s.hold)
	if err != nil || old == nil {
		return err
	}
	return t.post(old, func(balances []*spend.Guess) error { return s.apply(t, old, balances) })
}

func (s *settlement) apply(t *tx, old *spend.Row, balances []*spend.Guess) error {
	var rows []spend.Row
	rows, s.alerts = old.SettleIn(s.outcome, balances)
	if err := t.queueAlerts(old, s.alerts); err != nil {
		return err
	}
	return t.addFinished(rows...)
}

// writeCharge is [settlement.write] for a tool's price, which may have no hold.
func (s *settlement) writeCharge(t *tx, c *spend.ToolCharge) error {
	if c.IsHeld() {
		s.outcome = c.Outcome()
		return s.write(t)
	}
	if err := t.assumeBlank(&c.Claim); err != nil {
		return err
	}
	return t.post(&c.Claim.Row, func(balances []*spend.Guess) error {
		claim := c.Claim // Admit may change it
		if err := claim.AdmitTo(balances); err != nil {
			t.db.noteShortfall(err)
			return journal.ErrNoRoom
		}
		s.outcome = c.Outcome()
		return s.apply(t, &claim.Row, balances)
	})
}

// removeUnsettled deletes and returns the hold, upper bound or refunded price that an outcome replaces, if any.
// The hold is read only if this process does not know it as its own.
func (t *tx) removeUnsettled(outcome, own *spend.Row) (*spend.Row, error) {
	if own != nil {
		if open, err := t.expectChange(`DELETE FROM toolgate_holds WHERE id = ? AND `+isOpen, own.ID); open || err != nil {
			return own, err
		}
	}
	found, err := selectRows(&t.conn, `DELETE FROM toolgate_holds WHERE id = ? AND `+isOpen+` RETURNING `+rowColumns, outcome.ID)
	if err == nil && len(found) == 0 && outcome.State == spend.Settled {
		found, err = selectRows(&t.conn, `DELETE FROM toolgate_ledger WHERE id = ? AND (state = ? OR tool <> '' AND exact > 0 AND CAST(? AS bigint) = 1) RETURNING `+rowColumns,
			outcome.ID, string(spend.Bounded), bit(outcome.IsRefund()))
		if len(found) > 0 {
			t.spending.add(&found[0], -1)
		}
	}
	if len(found) == 0 {
		return nil, err
	}
	return &found[0], err
}

// Renew takes two transactions, so that no settlement waits for a round trip to get at a renewed hold.
func (l ledger) Renew(ctx context.Context, ids []string, ttl time.Duration) error {
	if err := l.extend(ctx, ids, ttl); err != nil {
		return err
	}
	return l.db.write(ctx, func(t *tx) error { return t.expireHolds(`expires < {now} {skip}`) })
}

func (l ledger) extend(ctx context.Context, ids []string, ttl time.Duration) error {
	return l.db.write(ctx, func(t *tx) error {
		const perStatement = 32
		for chunk := range slices.Chunk(ids, perStatement) {
			args := []any{ttl.Milliseconds()}
			for i := range perStatement { // a short chunk repeats itself, so that there is one statement
				args = append(args, chunk[i%len(chunk)])
			}
			// Whoever has a hold locked is ending or renewing it, and waiting for them could deadlock.
			err := t.exec(`UPDATE toolgate_holds SET expires = {now} + ? WHERE id IN
				(SELECT id FROM toolgate_holds WHERE id IN (?`+strings.Repeat(", ?", perStatement-1)+`) {skip})`, args...)
			if err != nil {
				return err
			}
		}
		if ttl <= 0 {
			return nil
		}
		// A hold that outlasts a renewed one was made before the clock was set back.
		return t.exec(`UPDATE toolgate_holds SET expires = {now} + ? WHERE id IN
			(SELECT id FROM toolgate_holds WHERE expires > {now} + ? {skip})`, ttl.Milliseconds(), (ttl + clockSlack).Milliseconds())
	})
}

func (l ledger) Resume(ctx context.Context, run string, epoch int64) error {
	return l.db.write(ctx, func(t *tx) error { return t.expireHolds(`run = ? AND epoch < ? {lock}`, run, epoch) })
}

func (t *tx) expireHolds(condition string, args ...any) error {
	due, err := selectRows(&t.conn, `DELETE FROM toolgate_holds WHERE id IN (SELECT id FROM toolgate_holds WHERE `+isOpen+` AND `+condition+`) RETURNING `+rowColumns, args...)
	for i := range due {
		if err == nil {
			err = t.post(&due[i], func(balances []*spend.Guess) error { return t.addFinished(due[i].ExpireIn(balances)) })
		}
	}
	return err
}
