package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"time"

	sqlite3 "modernc.org/sqlite/lib"
)

const (
	lockPoll = 2 * time.Millisecond   // the longest wait between tries for the file's lock
	lockTurn = 200 * time.Millisecond // how long a process writes before it leaves a gap for others
)

var errLocked = errors.New("another process, perhaps a suspended one, keeps it locked")

// A sqliteWriter is the connection that writes. It keeps each statement prepared.
type sqliteWriter struct {
	inUse    sync.Mutex // held for a group, or a lookup
	db       *database
	conn     *sql.Conn
	prepared map[string]*sql.Stmt
	files    openFiles

	turnBegan, lastCommit time.Time
}

func (w *sqliteWriter) setUp(ctx context.Context, path string) error {
	all := migrationsOf("sqlite")
	format, err := w.format(ctx)
	if err != nil {
		return err
	}
	behind, err := all.behind(format)
	if err != nil {
		return err
	}
	if format == 0 { // someone else may have made the empty file
		if err := os.Chmod(path, 0o600); err != nil {
			return err
		}
	}
	err = whileBusy(ctx, func() error {
		return w.script(`PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
			PRAGMA secure_delete = ON; PRAGMA wal_autocheckpoint = 4000; PRAGMA journal_size_limit = 33554432;
			PRAGMA cache_size = -8192; SELECT count(*) FROM sqlite_schema; PRAGMA busy_timeout = 0`) // the read opens the log
	})
	if err != nil || !behind {
		return err
	}
	if err := w.begin(ctx); err != nil {
		return err
	}
	return w.finish(func() error {
		format, err := w.format(ctx)
		if err != nil {
			return err
		}
		t := newTx(w.db, w)
		if err := all.apply(t, format, w.script); err != nil {
			return err
		}
		if err := t.flush(); err != nil {
			return err
		}
		return w.script(fmt.Sprintf(`PRAGMA application_id = %d; PRAGMA user_version = %d`, applicationID, len(all)))
	})
}

// format returns 0 for an empty database.
func (w *sqliteWriter) format(ctx context.Context) (format int, err error) {
	var id, objects int
	err = w.conn.QueryRowContext(ctx, `SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
		FROM pragma_application_id, pragma_user_version`).Scan(&id, &format, &objects)
	if err == nil && id != applicationID && (id != 0 || format != 0 || objects != 0) {
		err = ErrForeign
	}
	return format, err
}

func (w *sqliteWriter) commitGroup(ctx context.Context, take func() []*job) {
	w.inUse.Lock()
	defer w.inUse.Unlock()
	if w.hasHadItsTurn() {
		time.Sleep(2*lockPoll - time.Since(w.lastCommit))
		w.turnBegan = time.Now()
	}
	switch err := w.begin(ctx); {
	case err == nil:
		w.commitBegun(ctx, take())
	case ctx.Err() == nil:
		endAll(take(), err)
	}
}

func (w *sqliteWriter) commitIfFree(ctx context.Context, take func() []*job) {
	if !w.inUse.TryLock() {
		return
	}
	defer w.inUse.Unlock()
	if !w.hasHadItsTurn() && w.exec(beginStatement, nil) == nil {
		w.commitBegun(ctx, take())
	}
}

// hasHadItsTurn reports whether it is time to leave a gap for other processes.
func (w *sqliteWriter) hasHadItsTurn() bool {
	if time.Since(w.lastCommit) > lockPoll {
		w.turnBegan = time.Now()
	}
	return time.Since(w.turnBegan) > lockTurn
}

// commitBegun does jobs in the transaction that has begun, and ends them. One job's failure is not the
// others': those before it are then done as one group, and the rest as another.
func (w *sqliteWriter) commitBegun(ctx context.Context, jobs []*job) {
	defer func() { w.lastCommit = time.Now() }()
	t, spoiled := newTx(w.db, w), false
	t.filesLater = len(jobs) <= smallGroup
	err := w.finish(func() error {
		err := t.run(jobs)
		spoiled = err != nil
		return err
	})
	if err == nil {
		t.committed()
	}
	if !spoiled || len(jobs) == 1 {
		endAll(jobs, err)
		return
	}
	split := len(jobs) / 2 // if the failure came at the end, it is not known whose it was
	if t.job != nil {
		split = max(slices.Index(jobs, t.job), 1)
	}
	for _, part := range [][]*job{jobs[:split], jobs[split:]} {
		if err := w.begin(ctx); err != nil {
			endAll(part, err)
		} else {
			w.commitBegun(ctx, part)
		}
	}
}

const beginStatement = `BEGIN IMMEDIATE`

func (w *sqliteWriter) begin(ctx context.Context) error {
	return whileBusy(ctx, func() error { return w.exec(beginStatement, nil) })
}

// finish calls do in the transaction that has begun, and ends that, also after a panic.
func (w *sqliteWriter) finish(do func() error) error {
	committed := false
	defer func() {
		if !committed {
			w.script(`ROLLBACK`) // it fails if the error has ended the transaction already
		}
	}()
	err := do()
	if err == nil {
		err = w.files.inPlace()
	}
	if err == nil {
		err = w.exec(commitStatement, nil)
	}
	committed = err == nil
	return err
}

// whileBusy waits for another process's lock. SQLite's own wait backs off so far that a busy
// process starves the others, and it does not cover the change to WAL.
func whileBusy(ctx context.Context, try func() error) error {
	for began := time.Now(); ; {
		err := try()
		if sqliteCode(err)&primaryCode != sqlite3.SQLITE_BUSY || time.Since(began) > defaultPatience {
			return err
		}
		if err := sleep(ctx, rand.N(lockPoll)); err != nil {
			return err
		}
	}
}

func (w *sqliteWriter) script(script string) error {
	_, err := w.conn.ExecContext(context.Background(), script)
	return err
}

func (w *sqliteWriter) prepare(query string) (stmt *sql.Stmt, err error) {
	if stmt = w.prepared[query]; stmt == nil {
		if stmt, err = w.conn.PrepareContext(context.Background(), sqliteDialect().Replace(query)); err == nil {
			w.prepared[query] = stmt
		}
	}
	return stmt, err
}

func (w *sqliteWriter) exec(query string, args []any) error {
	_, err := w.change(query, args)
	return err
}

func (w *sqliteWriter) change(query string, args []any) (bool, error) {
	stmt, err := w.prepare(query)
	if err != nil {
		return false, err
	}
	result, err := stmt.Exec(args...)
	if err != nil {
		return false, err
	}
	n, err := result.RowsAffected()
	return n > 0, err
}

func (w *sqliteWriter) each(query string, args, into []any, visit func() error) error {
	return sqliteReader{run: w.query}.each(query, args, into, visit)
}

func (w *sqliteWriter) query(query string, args []any) (*sql.Rows, error) {
	stmt, err := w.prepare(query)
	if err != nil {
		return nil, err
	}
	return stmt.Query(args...)
}

func (w *sqliteWriter) close() error {
	w.inUse.Lock()
	defer w.inUse.Unlock()
	for _, stmt := range w.prepared {
		stmt.Close()
	}
	return w.conn.Close()
}
