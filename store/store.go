package store

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"

	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/spend"
)

var (
	// ErrNewer means that a later release wrote the store. It was left as it is.
	ErrNewer = errors.New("it was written by a newer release of toolgate")

	// ErrForeign means that the file is something else. It was left as it is.
	ErrForeign = errors.New("this file is not a toolgate store")

	// ErrDamaged means that what was read is not what was written.
	ErrDamaged = errors.New("the store is damaged")

	// ErrClosed means that Close was called.
	ErrClosed = errors.New("the store is closed")
)

// A Store is a journal and a ledger in one database. It is safe for concurrent use.
type Store struct {
	db     *database
	runs   runs
	rollUp rollUp
	close  func() error
}

// Open opens the store at a location, which is a file's path or a postgres:// URL. It creates
// the file or the tables if they are missing, and brings those of an older release up to date.
func Open(ctx context.Context, location string) (*Store, error) {
	db, err := openDatabase(ctx, location)
	if err != nil {
		return nil, err
	}
	lookups := &lookups{db: db}
	s := &Store{db: db, runs: runs{db, newDriver(db), lookups, new(ownHolds), newIndexes(db, lookups)}}
	s.close = sync.OnceValue(func() error { return errors.Join(s.runs.driver.stop(), db.close()) })
	return s, nil
}

func openDatabase(ctx context.Context, location string) (*database, error) {
	switch {
	case strings.HasPrefix(location, "postgres://"), strings.HasPrefix(location, "postgresql://"):
		return openPostgres(ctx, location)
	case strings.TrimSpace(location) == "":
		return nil, errors.New("the store needs a location: a file's path or a postgres:// URL")
	case connectionString().MatchString(location): // not repeated, since it may hold a password
		return nil, fmt.Errorf("the store's location must be a file's path, or a URL that begins with %q", "postgres://")
	}
	return openSQLite(ctx, location)
}

// connectionString matches what was meant for a database server. As a path, it would quietly
// give each machine a store and budgets of its own.
var connectionString = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^[^/\\]{2,}://|(?i)^\s*(postgres(ql)?|sqlite3?|file):|(^|\s)(host|dbname|password)=|^:memory:$`)
})

// Journal returns the store's runs.
func (s *Store) Journal() journal.Store { return s.runs }

// External returns the store's runs, with what is needed for those whose tools a client runs.
func (s *Store) External() journal.ExternalStore { return s.runs }

// Indexes returns what the store keeps for the rules that read the calls of all runs.
func (s *Store) Indexes() journal.IndexStore { return s.runs }

// Ledger returns the store's record of spending.
func (s *Store) Ledger() spend.Ledger { return ledger{s.db, s.runs.holds} }

// Ping reports whether the database answers.
func (s *Store) Ping(ctx context.Context) error {
	return s.db.read(ctx, func(c *conn) error {
		_, err := c.get(`SELECT 1 FROM toolgate_drivers LIMIT 1`, nil, new(int))
		return err
	})
}

// String returns the store's location, without any password.
func (s *Store) String() string { return s.db.name }

// Close frees the runs that are still leased, and closes the database.
func (s *Store) Close() error { return s.close() }
