package store

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
)

// A pipeline runs statements on one connection to PostgreSQL. It keeps them back until an answer is
// needed, and then sends them all in one round trip. So the error of an exec comes from a later call.
type pipeline struct {
	ctx      context.Context
	server   *postgres
	conn     *pgx.Conn
	prepares bool // the statements are few in kind and often run, so the server is to keep their plans
	tx       *tx  // nil outside a transaction

	queue            []queued
	culprit          *job // whose statement failed
	mayHaveCommitted bool
}

type queued struct {
	sql  string
	args []any
	job  *job
	read func(pgx.BatchResults) error // nil if only an error matters

	onWrongGuess func() // may be nil
}

func (p *pipeline) add(query string, args []any, read func(pgx.BatchResults) error) {
	next := queued{sql: p.server.translate(query), args: args, read: read}
	if p.tx != nil {
		next.job = p.tx.job
	}
	p.queue = append(p.queue, next)
}

func (p *pipeline) exec(query string, args []any) error {
	const most = 10_000 // bounds the memory of a long transaction, such as an upgrade
	if p.add(query, args, nil); len(p.queue) >= most {
		return p.send()
	}
	return nil
}

// onWrongGuess applies to the last statement that was kept back.
func (p *pipeline) onWrongGuess(do func()) {
	if len(p.queue) > 0 {
		p.queue[len(p.queue)-1].onWrongGuess = do
	}
}

func (p *pipeline) queueChange(changed *bool, query string, args []any) {
	p.add(query, args, func(results pgx.BatchResults) error {
		tag, err := results.Exec()
		*changed = tag.RowsAffected() > 0
		return err
	})
}

func (p *pipeline) change(query string, args []any) (changed bool, err error) {
	p.queueChange(&changed, query, args)
	err = p.send()
	return changed, err
}

func (p *pipeline) queueEach(query string, args, into []any, visit func() error) {
	p.add(query, args, func(results pgx.BatchResults) error { return scanEach(results, into, visit) })
}

func (p *pipeline) each(query string, args, into []any, visit func() error) error {
	p.queueEach(query, args, into, visit)
	return p.send()
}

func scanEach(results pgx.BatchResults, into []any, visit func() error) error {
	rows, err := results.Query()
	if err != nil {
		return err
	}
	_, err = pgx.ForEachRow(rows, scanTargets(rows.FieldDescriptions(), into), visit)
	return err
}

// scanTargets lets bytes be scanned into a string, as they can in SQLite.
func scanTargets(fields []pgconn.FieldDescription, into []any) []any {
	targets := slices.Clone(into)
	for i := range min(len(fields), len(into)) {
		if text, ok := into[i].(*string); ok && fields[i].DataTypeOID == pgtype.ByteaOID {
			targets[i] = (*bytesAsText)(text)
		}
	}
	return targets
}

type bytesAsText string

func (t *bytesAsText) ScanBytes(data []byte) error {
	*t = bytesAsText(data)
	return nil
}

// aside returns a connection whose statements do not wait for those that are kept back.
func (p *pipeline) aside() *conn {
	other := &pipeline{ctx: p.ctx, server: p.server, conn: p.conn, prepares: p.prepares}
	other.planByIndexOnly()
	return &conn{other}
}

// script runs statements in PostgreSQL's own dialect.
func (p *pipeline) script(script string) error {
	if err := p.send(); err != nil {
		return err
	}
	return p.conn.PgConn().Exec(p.ctx, script).Close()
}

const commitStatement = `COMMIT`

// send makes one round trip, and one more for each statement that it has to prepare.
func (p *pipeline) send() error {
	queue := p.queue
	p.queue = nil
	batch := new(pgx.Batch)
	for _, q := range queue {
		if p.prepares && p.server.keepsPlans {
			if _, err := p.conn.Prepare(p.ctx, q.sql, q.sql); err != nil { // pgx does it once for a connection
				return err
			}
		}
		batch.Queue(q.sql, q.args...)
	}
	commits := len(queue) > 0 && queue[len(queue)-1].sql == commitStatement
	p.mayHaveCommitted = commits
	results := p.conn.SendBatch(p.ctx, batch)
	for i, q := range queue {
		var err error
		if q.read != nil {
			err = q.read(results)
		} else {
			_, err = results.Exec()
		}
		if err != nil {
			if q.onWrongGuess != nil && postgresCode(err) == wrongGuess {
				q.onWrongGuess()
			}
			p.culprit = q.job
			p.mayHaveCommitted = commits && (i == len(queue)-1 || !stoppedTheServer(err))
			results.Close()
			return err
		}
	}
	return results.Close()
}

// stoppedTheServer reports whether it is certain that no later statement ran. A pooler makes up
// errors of class 08, and does not know what the server has done.
func stoppedTheServer(err error) bool {
	code := postgresCode(err)
	return code != "" && !strings.HasPrefix(code, "08")
}

func postgresCode(err error) string {
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		return e.Code
	}
	return ""
}

// begin starts a transaction. Its settings are its own, since behind a pooler there is no session.
// A frozen or unplugged client must not keep a lock, nor may a commit return before it is on disk.
func (p *pipeline) begin(db *database) *tx {
	p.tx = newTx(db, p)
	p.add(`BEGIN ISOLATION LEVEL READ COMMITTED`, nil, nil)
	p.add(`SELECT set_config('idle_in_transaction_session_timeout', '4s', true),
		CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END`, nil, nil)
	return p.tx
}

// beginGroup starts a transaction that may guess. It soon gives up on a row that one job needs, which
// would keep all the others waiting, or deadlock with another process's group.
func (p *pipeline) beginGroup(db *database) *tx {
	p.prepares = true
	p.begin(db).guesses = p
	p.add(`SELECT set_config('lock_timeout', '50ms', true), `+byIndexOnly, nil, nil)
	return p.tx
}

// byIndexOnly is for grouped statements, each of which reads a few rows. Their plans are kept, so they
// must not rely on a table's being small, or on the planner's guess at the length of a list.
const byIndexOnly = `set_config('enable_seqscan', 'off', true), set_config('enable_hashjoin', 'off', true),
	set_config('enable_mergejoin', 'off', true), set_config('jit', 'off', true)`

// planByIndexOnly lasts to the end of the transaction or, outside one, of the round trip.
func (p *pipeline) planByIndexOnly() { p.add(`SELECT `+byIndexOnly, nil, nil) }

// waitForLocks ends a group's impatience, before the locks that everybody takes in the same order.
func (p *pipeline) waitForLocks() { p.add(`SET LOCAL lock_timeout TO DEFAULT`, nil, nil) }

// commit does the work of jobs and ends the transaction, one way or the other.
func (p *pipeline) commit(jobs []*job) error {
	err := p.tx.run(jobs)
	if err == nil {
		p.add(commitStatement, nil, readCommit)
		err = p.send()
	}
	if err == nil {
		p.tx.committed()
		return nil
	}
	if p.culprit == nil && postgresCode(err) == "" {
		p.culprit = p.tx.job
	}
	p.rollBack()
	return err
}

// readCommit notices work that has overlooked an error: the server then answers a commit by undoing it.
func readCommit(results pgx.BatchResults) error {
	tag, err := results.Exec()
	if err == nil && tag.String() != commitStatement {
		return pgx.ErrTxCommitRollback
	}
	return err
}

// rollBack works even after a cancel, which would otherwise leave the transaction's locks in the pool.
func (p *pipeline) rollBack() {
	if p.conn.IsClosed() || p.conn.PgConn().TxStatus() == 'I' {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), rollbackPatience)
	defer cancel()
	if p.conn.PgConn().Exec(ctx, `ROLLBACK`).Close() != nil {
		p.conn.Close(ctx)
	}
}
