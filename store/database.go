package store

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/toolgate/toolgate/internal/lru"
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
	balances lru.Cache[string, storedBalance] // as this process last wrote them
	unfiled  filingCount

	foundFull lru.Cache[string, time.Time] // see full.go
}

func newDatabase(e engine, name string) *database {
	db := &database{engine: e, name: name, patience: defaultPatience}
	db.balances.Limit, db.foundFull.Limit = rememberedBalances, 10_000
	return db
}

// defaultPatience bounds a write, and so the wait for a lock or a lost server.
// A read gets three times as long, since a report may have to scan the ledger.
const defaultPatience = 15 * time.Second

// An engine is what differs between SQLite and PostgreSQL.
type engine interface {
	view(ctx context.Context, fn func(*conn) error) error
	// lookUp is view for the short, indexed reads that a gateway makes for every request.
	lookUp(ctx context.Context, fn func(*conn) error) error
	transact(ctx context.Context, w work) error
	// enqueue has work join the next group, but begins none until wait is called.
	enqueue(w work) (wait func(context.Context) error)
	// elements is a table of the texts in a parameter that is a JSON array. Its column is a.value.
	elements() string
	// textsWith returns a query for the runs whose text may have the words, which each have three characters or more.
	textsWith(words []string) (query string, arg list)
	// explain returns the error as the user should see it.
	explain(error) error
	shut() error
}

// Work is a change to make in a transaction.
type work struct {
	do       func(*tx) error
	patience time.Duration
	urgent   bool // it does not queue for a connection
	grouped  bool // it is short and reads nothing, so on PostgreSQL too it can share a transaction
	locksRow bool // it is a lookup that also changes a row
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

// writeGrouped is [database.write] for what every request does. See [tx] for how to need no answers.
func (db *database) writeGrouped(ctx context.Context, do func(*tx) error) error {
	return db.submit(ctx, work{do: do, patience: db.patience, grouped: true})
}

// writeWithNext is [database.writeGrouped] in two steps. Until wait is called, the work is done only
// if there is another reason for a transaction.
func (db *database) writeWithNext(do func(*tx) error) (wait func(context.Context) error) {
	finish := db.enqueue(work{do: do, patience: db.patience, grouped: true})
	return func(ctx context.Context) error { return db.report(ctx, finish(ctx)) }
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
	exec(query string, args []any) error
	change(query string, args []any) (bool, error)
	each(query string, args, into []any, visit func() error) error
}

// A conn is a connection, for the length of one read or transaction.
type conn struct{ statements statements }

// exec runs a statement, perhaps later: its error may come from any later call, or from the commit.
func (c *conn) exec(query string, args ...any) error {
	return c.statements.exec(query, storableArgs(args))
}

// change runs a statement, and reports whether it affected any row.
func (c *conn) change(query string, args ...any) (bool, error) {
	return c.statements.change(query, storableArgs(args))
}

// each scans every row of a query into the same variables, and calls visit, which must not use c.
func (c *conn) each(query string, args, into []any, visit func() error) error {
	return c.statements.each(query, storableArgs(args), into, visit)
}

// get scans the row of a query that has at most one.
func (c *conn) get(query string, args []any, into ...any) (found bool, err error) {
	err = c.each(query, args, into, func() error {
		found = true
		return nil
	})
	return found, err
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
