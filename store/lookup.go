package store

import (
	"context"
	"database/sql"
	"sync"
)

// lookups runs the short, indexed reads that a gateway makes for every request. In SQLite,
// parsing such a statement and watching its context cost several times what running it does.
type lookups struct {
	db       *database
	prepared sync.Map // of *sql.Stmt by query; closing the pool frees them
}

func (l *lookups) read(ctx context.Context, fn func(*conn) error) error {
	if _, local := l.db.engine.(*sqlite); !local || l.db.closed.Load() {
		return l.db.read(ctx, fn)
	}
	return l.db.report(ctx, fn(&conn{l}))
}

func (l *lookups) query(query string, args []any) (*sql.Rows, error) {
	stmt, ok := l.prepared.Load(query)
	if !ok {
		fresh, err := l.db.engine.(*sqlite).pool.Prepare(sqliteDialect().Replace(query))
		if err != nil {
			return nil, err
		}
		if stmt, ok = l.prepared.LoadOrStore(query, fresh); ok {
			fresh.Close()
		}
	}
	return stmt.(*sql.Stmt).Query(args...)
}

func (l *lookups) exec(string, []any) (sql.Result, error) { panic("store: a lookup cannot write") }

// elements is a table of the texts in a parameter that is a JSON array. Its column is a.value.
func (l *lookups) elements() string {
	if _, local := l.db.engine.(*sqlite); local {
		return `json_each(?) a`
	}
	return `json_array_elements_text(CAST(CAST(? AS text) AS json)) a(value)`
}
