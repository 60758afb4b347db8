package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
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
	pool     *sql.DB
	prepared sync.Map // of *sql.Stmt by query, for lookups; closing the pool frees them
	writer   *sqliteWriter
	*grouper
}

var sqliteDialect = sync.OnceValue(func() *strings.Replacer {
	return strings.NewReplacer("{now}", "CAST(unixepoch('subsec') * 1000 AS INTEGER)",
		"{lock}", "", "{share}", "", "{skip}", "", "{find}", "instr")
})

func openSQLite(ctx context.Context, path string) (*database, error) {
	// This is as durable as fsync, and does not wait for the files' times. It is what the systems' own
	// builds of SQLite call. Where there is no such call, the error says so and nothing changes.
	sqlitedriver.Fdatasync(true)
	s := new(sqlite)
	db := newDatabase(s, path)
	if err := s.open(ctx, db, path); err != nil {
		return nil, db.report(ctx, err)
	}
	s.grouper = newGrouper(s.writer.commitGroup, errLocked)
	s.commitIfFree = s.writer.commitIfFree
	s.busyDelay = time.Millisecond // much of a commit's cost is the same for any size of group
	return db, nil
}

func (s *sqlite) open(ctx context.Context, db *database, path string) (err error) {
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
	s.writer = &sqliteWriter{db: db, conn: conn, prepared: map[string]*sql.Stmt{}}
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
	return fn(&conn{sqliteReader{run: func(query string, args []any) (*sql.Rows, error) {
		return s.pool.QueryContext(ctx, sqliteDialect().Replace(query), args...)
	}}})
}

// lookUp does not watch its context, which would cost more than running the statement does.
// It borrows the writer's connection between commits: every commit empties the page cache of any other.
func (s *sqlite) lookUp(_ context.Context, fn func(*conn) error) error {
	if s.writer.inUse.TryLock() {
		defer s.writer.inUse.Unlock()
		err := fn(&conn{sqliteReader{run: s.writer.query}})
		if sqliteCode(err)&primaryCode != sqlite3.SQLITE_BUSY { // only the others wait for a lock
			return err
		}
	}
	return fn(&conn{sqliteReader{run: s.queryPrepared}})
}

func (s *sqlite) queryPrepared(query string, args []any) (*sql.Rows, error) {
	stmt, ok := s.prepared.Load(query)
	if !ok {
		fresh, err := s.pool.Prepare(sqliteDialect().Replace(query))
		if err != nil {
			return nil, err
		}
		if stmt, ok = s.prepared.LoadOrStore(query, fresh); ok {
			fresh.Close()
		}
	}
	return stmt.(*sql.Stmt).Query(args...)
}

// A sqliteReader runs queries, and nothing else.
type sqliteReader struct {
	onlyReads
	run func(query string, args []any) (*sql.Rows, error)
}

func (r sqliteReader) each(query string, args, into []any, visit func() error) error {
	rows, err := r.run(query, args)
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

func (s *sqlite) transact(ctx context.Context, w work) error { return s.enqueue(w)(ctx) }

func (*sqlite) elements() string { return `json_each(?) a` }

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
