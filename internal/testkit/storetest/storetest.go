// Package storetest gives tests a fresh place for a store, of each kind.
package storetest

import (
	"context"
	"crypto/rand"
	"net/url"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/toolgate/toolgate/internal/testkit/testenv"
	"github.com/toolgate/toolgate/store"
)

// SQLite returns the path of a file that does not exist yet.
func SQLite(t testing.TB) string { return filepath.Join(t.TempDir(), "store.db") }

// Postgres returns the URL of an empty schema on the server at TOOLGATE_TEST_POSTGRES, which is
// dropped after the test. Without that variable it skips the test.
func Postgres(t testing.TB) string {
	t.Helper()
	server, location := postgresServer(t)
	schema := "test_" + strings.ToLower(rand.Text())
	administer(t, server, "CREATE SCHEMA "+schema)
	t.Cleanup(func() { administer(t, server, "DROP SCHEMA "+schema+" CASCADE") })
	query := location.Query()
	query.Set("search_path", schema)
	location.RawQuery = query.Encode()
	return location.String()
}

func administer(t testing.TB, server, statement string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	conn, err := pgx.Connect(ctx, server)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close(ctx)
	if _, err := conn.Exec(ctx, statement); err != nil {
		t.Fatal(err)
	}
}

// Each runs a test twice, as subtests, with a fresh location of each kind.
func Each(t *testing.T, test func(t *testing.T, location string)) {
	t.Run("sqlite", func(t *testing.T) { test(t, SQLite(t)) })
	t.Run("postgres", func(t *testing.T) { test(t, Postgres(t)) })
}

// Open opens a store, and closes it after the test.
func Open(t testing.TB, location string) *store.Store {
	t.Helper()
	s, err := store.Open(t.Context(), location)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := s.Close(); err != nil {
			t.Error(err)
		}
	})
	return s
}

// Database is [Postgres] with a whole database in place of a schema, so that PostgreSQL's own programs accept the URL.
func Database(t testing.TB) string {
	t.Helper()
	server, location := postgresServer(t)
	location.Path = "test_" + strings.ToLower(rand.Text())
	administer(t, server, "CREATE DATABASE "+location.Path)
	t.Cleanup(func() { administer(t, server, "DROP DATABASE "+location.Path+" WITH (FORCE)") })
	return location.String()
}

func postgresServer(t testing.TB) (server string, location *url.URL) {
	t.Helper()
	server = testenv.Variable(t, "TOOLGATE_TEST_POSTGRES")
	location, err := url.Parse(server)
	if err != nil {
		t.Fatal("TOOLGATE_TEST_POSTGRES is not a URL")
	}
	return server, location
}
