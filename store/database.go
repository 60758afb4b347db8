package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync/atomic"
	"time"
)

// A database runs the SQL that both dialects share. In it, ? is a parameter, and:
//
//	{now}    is the store's clock, in milliseconds
//	{lock}   after a SELECT, keeps other transactions from changing or locking the rows
//	{share}  keeps them from changing the rows
//	{skip}   is {lock}, leaving out the rows that are locked already
//	{find}   is the function that gives the position of its second argument in its first, or 0
type database struct {
	engine
	name     string // for errors
	patience time.Duration
	closed   atomic.Bool
}

// defaultPatience bounds a write, and so the wait for a lock or a lost server.
// A read gets three times as long, since a report may have to scan the ledger.
const defaultPatience = 15 * time.Second

// An engine is what differs between SQLite and PostgreSQL.
type engine interface {
	view(ctx context.Context, fn func(*conn) error) error
	transact(ctx context.Context, w work) error
	// narrow adds to a list's conditions what an index knows of the runs that have a text.
	narrow(c *conn, w *where, text string) error
	// explain returns the error as the user should see it.
	explain(error) error
	shut() error
}

// Work is a change to make in a transaction.
type work struct {
	do       func(*tx) error
	patience time.Duration
	urgent   bool // it does not queue for a connection
}

// A refusal is an answer, not a failure: the transaction commits, and the caller gets the error as it is.
type refusal struct{ error }

func refuse(err error) error {
	if err == nil {
		return nil
	}
	return refusal{err}
}

func failed(err error) bool {
	_, refused := err.(refusal)
	return err != nil && !refused
}

var errNoAnswer = errors.New("the database did not answer in time")

// read calls fn, each of whose statements sees all that was committed before it.
// It may call fn again after a failure.
func (db *database) read(ctx context.Context, fn func(*conn) error) error {
	if db.closed.Load() {
		return ErrClosed
	}
	limited, cancel := context.WithTimeout(ctx, 3*db.patience)
	defer cancel()
	return db.report(ctx, db.view(limited, fn))
}

// write calls do in a transaction, which is durable when write returns. Any error but a
// [refusal] undoes it. Since do may be called again after that, it must set its results afresh.
func (db *database) write(ctx context.Context, do func(*tx) error) error {
	return db.submit(ctx, work{do: do, patience: db.patience})
}

func (db *database) submit(ctx context.Context, w work) error {
	if db.closed.Load() {
		return ErrClosed
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return db.report(ctx, db.transact(ctx, w))
}

func (db *database) report(ctx context.Context, err error) error {
	if r, ok := err.(refusal); ok || err == nil {
		return r.error
	}
	switch {
	case ctx.Err() != nil:
		err = ctx.Err()
	case errors.Is(err, context.DeadlineExceeded): // ours, which the caller must not take for its own
		err = errNoAnswer
	default:
		err = db.explain(err)
	}
	return fmt.Errorf("store %s: %w", db.name, err)
}

func (db *database) close() error {
	db.closed.Store(true)
	return db.report(context.Background(), db.shut())
}

// statements runs SQL in the shared dialect on one connection.
type statements interface {
	exec(query string, args []any) (sql.Result, error)
	query(query string, args []any) (*sql.Rows, error)
}

// A conn is a connection, for the length of one read or transaction.
type conn struct{ statements statements }

func (c *conn) exec(query string, args ...any) error {
	_, err := c.statements.exec(query, storableArgs(args))
	return err
}

// change runs a statement, and reports whether it affected any row.
func (c *conn) change(query string, args ...any) (bool, error) {
	result, err := c.statements.exec(query, storableArgs(args))
	if err != nil {
		return false, err
	}
	n, err := result.RowsAffected()
	return n > 0, err
}

// each scans every row of a query into the same variables, and calls visit, which must not use c.
func (c *conn) each(query string, args, into []any, visit func() error) error {
	rows, err := c.statements.query(query, storableArgs(args))
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(into...); err != nil {
			return err
		}
		if err := visit(); err != nil {
			return err
		}
	}
	return rows.Err()
}

// get scans the row of a query that has at most one.
func (c *conn) get(query string, args []any, into ...any) (found bool, err error) {
	err = c.each(query, args, into, func() error {
		found = true
		return nil
	})
	return found, err
}

// A tx is a transaction. The rows that many changes touch are kept here, and written once, at the end.
//
// So that PostgreSQL does not deadlock, a change takes its locks in this order: a run, the keys of indexes,
// rows of the ledger, balances by name, and then the sums, which flush writes in order of their keys.
type tx struct {
	conn
	balances balances
	spending spending
	calls    callSums
}

func (t *tx) flush() error {
	if err := t.balances.flush(&t.conn); err != nil {
		return err
	}
	if err := t.spending.flush(&t.conn); err != nil {
		return err
	}
	return t.calls.flush(&t.conn)
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func damaged(what string, err error) error { return fmt.Errorf("%w: %s: %w", ErrDamaged, what, err) }

// pooled runs statements through a pool or one of its connections.
type pooled struct {
	ctx context.Context
	on  interface {
		ExecContext(context.Context, string, ...any) (sql.Result, error)
		QueryContext(context.Context, string, ...any) (*sql.Rows, error)
	}
	translate func(string) string
}

func (p pooled) exec(query string, args []any) (sql.Result, error) {
	return p.on.ExecContext(p.ctx, p.translate(query), args...)
}

func (p pooled) query(query string, args []any) (*sql.Rows, error) {
	return p.on.QueryContext(p.ctx, p.translate(query), args...)
}
