package store

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate/spend"
)

// ledger implements [spend.Ledger]. Open holds have a small table of their own, so that finding,
// renewing and expiring them costs the same however long the ledger is.
type ledger struct{ db *database }

func (l ledger) Hold(ctx context.Context, claim spend.Claim) error {
	if len(listOf(claim.Row.Budgets)) > longestText { // PostgreSQL could hold it, but neither settle nor expire it
		return fmt.Errorf("the names of a call's budgets must come to at most %d bytes; use fewer or shorter names", longestText)
	}
	return l.db.write(ctx, func(t *tx) error {
		claim := claim // Admit may change it
		if claim.Row.Epoch != 0 {
			var epoch int64
			if _, err := t.get(`SELECT epoch FROM toolgate_runs WHERE id = ? {share}`, []any{claim.Row.Run}, &epoch); err != nil {
				return err
			}
			if epoch > claim.Row.Epoch {
				return refuse(spend.ErrLeaseLost)
			}
		}
		balances, err := t.lockBalances(claim.Row.Budgets)
		if err != nil {
			return err
		}
		if err := claim.Admit(balances); err != nil {
			return refuse(err)
		}
		return t.exec(`INSERT INTO toolgate_holds VALUES (`+rowParameters+`, {now} + ?)`, append(rowValues(&claim.Row), lifetime(claim.TTL))...)
	})
}

// lifetime is null for a hold that lasts for ever, as is then any sum with it.
func lifetime(ttl time.Duration) sql.NullInt64 {
	return sql.NullInt64{Int64: ttl.Milliseconds(), Valid: ttl != 0}
}

func (l ledger) Settle(ctx context.Context, outcome []spend.Row) ([]spend.Alert, error) {
	outcome = slices.Clone(outcome) // Row.Settle fills it in, perhaps after a timeout
	var alerts []spend.Alert
	err := l.db.write(ctx, func(t *tx) error {
		alerts = nil
		found, err := selectRows(&t.conn, `SELECT `+rowColumns+` FROM toolgate_holds WHERE id = ? {lock}`, outcome[0].ID)
		if err == nil && len(found) == 0 {
			found, err = selectRows(&t.conn, `SELECT `+rowColumns+` FROM toolgate_ledger WHERE id = ? {lock}`, outcome[0].ID)
		}
		if err != nil || len(found) == 0 {
			return err
		}
		balances, err := t.lockBalances(found[0].Budgets)
		if err != nil {
			return err
		}
		var rows []spend.Row
		if rows, alerts = found[0].Settle(outcome, balances); len(rows) == 0 {
			return nil
		}
		return t.replaceRow(&found[0], rows...)
	})
	if err != nil {
		return nil, err
	}
	return alerts, nil
}

func (l ledger) Renew(ctx context.Context, ids []string, ttl time.Duration) error {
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
		return t.expireHolds(`expires < {now} {skip}`)
	})
}

func (l ledger) Resume(ctx context.Context, run string, epoch int64) error {
	return l.db.write(ctx, func(t *tx) error { return t.expireHolds(`run = ? AND epoch < ? {lock}`, run, epoch) })
}

func (t *tx) expireHolds(condition string, args ...any) error {
	due, err := selectRows(&t.conn, `SELECT `+rowColumns+` FROM toolgate_holds WHERE `+condition, args...)
	if err != nil {
		return err
	}
	var names []string
	for i := range due {
		names = append(names, due[i].Budgets...)
	}
	slices.Sort(names)
	if _, err := t.lockBalances(names); err != nil { // all of them first, for the order's sake
		return err
	}
	for i := range due {
		balances, err := t.lockBalances(due[i].Budgets)
		if err != nil {
			return err
		}
		if err := t.replaceRow(&due[i], due[i].Expire(balances)); err != nil {
			return err
		}
	}
	return nil
}

// replaceRow puts finished rows in the place of a hold or an upper bound.
func (t *tx) replaceRow(old *spend.Row, rows ...spend.Row) error {
	remove := `DELETE FROM toolgate_holds WHERE id = ?`
	if old.State != spend.Held {
		remove = `DELETE FROM toolgate_ledger WHERE id = ?`
		t.spending.add(old, -1)
	}
	if err := t.exec(remove, old.ID); err != nil {
		return err
	}
	for _, row := range rows {
		row.Amounts = plausible(row.Amounts)
		t.spending.add(&row, 1)
		if err := t.exec(`INSERT INTO toolgate_ledger VALUES (`+rowParameters+`)`, rowValues(&row)...); err != nil {
			return err
		}
	}
	return nil
}
