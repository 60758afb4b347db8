package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	sqlitedriver "modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

// applicationID marks a file as ours. It reads "tlgt".
const applicationID = 0x746c6774

// sqlite writes through one connection, and reads through others.
type sqlite struct {
	pool   *sql.DB
	writer *sqliteWriter
	*grouper
}

var sqliteDialect = sync.OnceValue(func() *strings.Replacer {
	return strings.NewReplacer("{now}", "CAST(unixepoch('subsec') * 1000 AS INTEGER)",
		"{lock}", "", "{share}", "", "{skip}", "", "{find}", "instr")
})

func openSQLite(ctx context.Context, path string) (*database, error) {
	s := new(sqlite)
	db := &database{engine: s, name: path, patience: defaultPatience}
	if err := s.open(ctx, path); err != nil {
		return nil, db.report(ctx, err)
	}
	s.grouper = newGrouper(s.writer)
	return db, nil
}

func (s *sqlite) open(ctx context.Context, path string) (err error) {
	if path, err = filepath.Abs(path); err != nil {
		return err
	}
	if err := createPrivately(path); err != nil {
		return err
	}
	if s.pool, err = sql.Open("sqlite", sqliteDSN(path)); err != nil {
		return err
	}
	const readers = 4
	s.pool.SetMaxOpenConns(1 + readers)
	s.pool.SetMaxIdleConns(readers)
	conn, err := s.pool.Conn(ctx)
	if err != nil {
		s.pool.Close()
		return err
	}
	s.writer = &sqliteWriter{conn: conn, prepared: map[string]*sql.Stmt{}}
	if err = s.writer.setUp(ctx, path); err == nil {
		s.writer.files, err = identifyFiles(path)
	}
	if err != nil {
		s.writer.close()
		s.pool.Close()
	}
	return err
}

// sqliteDSN holds no setting that changes the file, which may turn out not to be ours.
func sqliteDSN(path string) string {
	location := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/")}
	return fmt.Sprintf("%s?mode=rw&_pragma=busy_timeout(%d)", &location, defaultPatience.Milliseconds())
}

// creating keeps a file from being opened as a database while createPrivately has it open:
// closing any descriptor of a file drops all the process's locks on it.
var creating sync.Mutex

// createPrivately makes the file if it is missing. SQLite gives its -wal and -shm the same mode.
func createPrivately(path string) error {
	creating.Lock()
	defer creating.Unlock()
	switch info, err := os.Stat(path); {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return err
	case info.IsDir():
		return fmt.Errorf("this is a folder; name a file, such as %s", filepath.Join(path, "store.db"))
	case !info.Mode().IsRegular() || info.Size() == 1: // SQLite takes one byte for none
		return ErrForeign
	default:
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	return file.Close()
}

func (s *sqlite) view(ctx context.Context, fn func(*conn) error) error {
	return fn(&conn{pooled{ctx, s.pool, sqliteDialect().Replace}})
}

func (s *sqlite) explain(err error) error {
	code := sqliteCode(err)
	if code == sqlite3.SQLITE_IOERR_SHORT_READ { // the file was cut short
		code = sqlite3.SQLITE_CORRUPT
	}
	switch code & primaryCode {
	case sqlite3.SQLITE_NOTADB:
		return fmt.Errorf("%w, or its start is damaged", ErrForeign)
	case sqlite3.SQLITE_CORRUPT:
		return fmt.Errorf("%w; restore it from a backup: %w", ErrDamaged, err)
	case sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR:
		return fmt.Errorf("the disk is full or failing: %w", err)
	case sqlite3.SQLITE_BUSY:
		return errLocked
	}
	return err
}

func (s *sqlite) shut() error {
	if err := s.grouper.stop(); err != nil {
		return err
	}
	return errors.Join(s.writer.close(), s.pool.Close())
}

// primaryCode masks out the detail in an extended result code.
const primaryCode = 0xff

func sqliteCode(err error) int {
	if e, ok := errors.AsType[*sqlitedriver.Error](err); ok {
		return e.Code()
	}
	return 0
}

// A sqliteWriter is the connection that writes. It keeps each statement prepared.
type sqliteWriter struct {
	conn     *sql.Conn
	prepared map[string]*sql.Stmt
	files    openFiles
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
	return w.inTransaction(ctx, func() error {
		format, err := w.format(ctx)
		if err != nil {
			return err
		}
		t := &tx{conn: conn{w}}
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

func (w *sqliteWriter) inTransaction(ctx context.Context, do func() error) error {
	err := whileBusy(ctx, func() error {
		_, err := w.exec(`BEGIN IMMEDIATE`, nil)
		return err
	})
	if err != nil {
		return err
	}
	if err = do(); err == nil {
		err = w.files.inPlace()
	}
	if err == nil {
		_, err = w.exec(`COMMIT`, nil)
	}
	if err != nil {
		w.script(`ROLLBACK`) // it fails if the error has ended the transaction already
	}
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

func (w *sqliteWriter) exec(query string, args []any) (sql.Result, error) {
	stmt, err := w.prepare(query)
	if err != nil {
		return nil, err
	}
	return stmt.Exec(args...)
}

func (w *sqliteWriter) query(query string, args []any) (*sql.Rows, error) {
	stmt, err := w.prepare(query)
	if err != nil {
		return nil, err
	}
	return stmt.Query(args...)
}

func (w *sqliteWriter) close() error {
	for _, stmt := range w.prepared {
		stmt.Close()
	}
	return w.conn.Close()
}
