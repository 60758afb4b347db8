package main

import (
	"context"
	"crypto/rand"
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/toolgate/toolgate/internal/testkit/storetest"
)

// A store is a new file, or a new schema behind a link.
type store struct {
	location string

	admin  *pgx.Conn // nil for SQLite
	schema string
	link   *storetest.Link
}

func newStore(folder string, postgres bool) *store {
	if !postgres {
		return &store{location: filepath.Join(folder, "store.db")}
	}
	server := os.Getenv("TOOLGATE_TEST_POSTGRES")
	if server == "" {
		check(errors.New("set TOOLGATE_TEST_POSTGRES to a server's URL"))
	}
	s := &store{admin: must(pgx.Connect(context.Background(), server)), schema: "bench_" + strings.ToLower(rand.Text())}
	must(s.admin.Exec(context.Background(), "CREATE SCHEMA "+s.schema))
	location := must(url.Parse(server))
	settings := location.Query()
	settings.Set("search_path", s.schema)
	settings.Set("application_name", s.schema)
	location.RawQuery = settings.Encode()
	s.link = must(storetest.NewLink(location.String(), distance))
	s.location = s.link.Location
	return s
}

func (s *store) roundTrips() int64 {
	if s.admin == nil {
		return 0
	}
	return s.link.RoundTrips()
}

// processes returns the ids of the server's processes that work for the gateways.
func (s *store) processes() []int {
	if s.admin == nil {
		return nil
	}
	rows := must(s.admin.Query(context.Background(), `SELECT pid FROM pg_stat_activity WHERE application_name = $1`, s.schema))
	return must(pgx.CollectRows(rows, pgx.RowTo[int]))
}

// bytes leaves out SQLite's log, which has a limit of its own. On PostgreSQL it first does what
// autovacuum would do many times in a real period of retention.
func (s *store) bytes() (size int64) {
	if s.admin == nil {
		return must(os.Stat(s.location)).Size()
	}
	ctx := context.Background()
	rows := must(s.admin.Query(ctx, `SELECT schemaname || '.' || tablename FROM pg_tables WHERE schemaname = $1`, s.schema))
	tables := must(pgx.CollectRows(rows, pgx.RowTo[string]))
	must(s.admin.Exec(ctx, "VACUUM (ANALYZE, TRUNCATE false) "+strings.Join(tables, ", ")))
	check(s.admin.QueryRow(ctx, `SELECT sum(pg_total_relation_size(name::regclass))::bigint FROM unnest($1::text[]) name`, tables).Scan(&size))
	return size
}

func (s *store) remove() {
	if s.admin != nil {
		s.link.Close()
		must(s.admin.Exec(context.Background(), "DROP SCHEMA "+s.schema+" CASCADE"))
		s.admin.Close(context.Background())
	}
}
