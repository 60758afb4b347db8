package store_test

import (
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/toolgate/toolgate/internal/testkit/storetest"
	"github.com/toolgate/toolgate/internal/testkit/testenv"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

func TestMain(m *testing.M) {
	testenv.ClearCredentials()
	slog.SetDefault(slog.New(slog.DiscardHandler)) // tests break the store on purpose
	if spec := os.Getenv(childVariable); spec != "" {
		if err := runChild(spec); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	os.Exit(m.Run())
}

var kinds = map[string]func(testing.TB) string{"sqlite": storetest.SQLite, "postgres": storetest.Postgres}

// together runs tests on both databases, all at once: they mostly wait, and t.Parallel would
// allow only one for each core.
func together(t *testing.T, tests map[string]func(t *testing.T, location string)) {
	var all sync.WaitGroup
	for name, test := range tests {
		for kind, fresh := range kinds {
			all.Go(func() { t.Run(name+"/"+kind, func(t *testing.T) { test(t, fresh(t)) }) })
		}
	}
	all.Wait()
}

func isPostgres(location string) bool { return strings.HasPrefix(location, "postgres") }

// direct connects to a database behind the store's back.
func direct(t testing.TB, location string) *sql.DB {
	t.Helper()
	driver := "pgx"
	if !isPostgres(location) {
		driver, location = "sqlite", location+"?_pragma=busy_timeout(10000)"
	}
	db, err := sql.Open(driver, location)
	ok(t, err)
	db.SetMaxOpenConns(1)
	t.Cleanup(func() { db.Close() })
	return db
}

func execute(t testing.TB, db *sql.DB, script string) {
	t.Helper()
	_, err := db.Exec(script)
	ok(t, err)
}

// stall keeps all others from writing, until the function that it returns is called.
func stall(t testing.TB, location string) (end func()) {
	db, lock := direct(t, location), `BEGIN IMMEDIATE`
	if isPostgres(location) {
		lock = `BEGIN; LOCK toolgate_drivers, toolgate_runs, toolgate_holds IN EXCLUSIVE MODE`
	}
	conn, err := db.Conn(t.Context())
	ok(t, err)
	_, err = conn.ExecContext(t.Context(), lock)
	ok(t, err)
	end = sync.OnceFunc(func() {
		conn.Close()
		db.Close()
	})
	t.Cleanup(end)
	return end
}

func ok(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func is(t testing.TB, what string, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("%s gave %v, want %v", what, err, want)
	}
}

func says(t testing.TB, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("the error is %v, want one that says %q", err, part)
		}
	}
}

var blocksAsText = cmp.Transformer("text", func(b llm.Block) string { return string(b) }) // byte by byte is slow

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty(), blocksAsText); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

var noon = time.Date(2027, 1, 30, 12, 0, 0, 123456789, time.UTC)

func message(text string) journal.Record {
	return journal.Record{Kind: journal.KindMessage, Content: llm.Content{llm.Text(text)}}
}

func result(tool string, status journal.Status, elapsed time.Duration) journal.Record {
	return journal.Record{Kind: journal.KindResult, Result: &journal.Result{
		ID: "c", Tool: tool, Status: status, Elapsed: journal.Duration(elapsed), Block: llm.ToolResult{ID: "c", Text: "x"}.Block()}}
}

func refused(tool string, rules ...string) []journal.Record {
	call := &journal.Call{ID: "c", Tool: tool, Input: []byte(`{}`), Verdict: journal.Refused}
	for _, rule := range rules {
		call.Faults = append(call.Faults, journal.Fault{Rule: rule})
	}
	return []journal.Record{{Kind: journal.KindCall, Call: call}, result(tool, journal.StatusRefused, 0)}
}

func stopped(reason journal.StopReason, pending int) journal.Record {
	stop := &journal.Stop{Reason: reason}
	for range pending {
		stop.Pending = append(stop.Pending, journal.Call{Input: []byte(`{}`)})
	}
	return journal.Record{Kind: journal.KindStop, Stop: stop}
}

// record numbers and dates records, and adds them to a run that it leaves free.
func record(t testing.TB, j journal.Store, run, owner string, at time.Time, records ...journal.Record) []journal.Record {
	t.Helper()
	lease, before, err := j.Acquire(t.Context(), run, owner, journal.CreateOrResume)
	ok(t, err)
	for i := range records {
		records[i].Seq, records[i].Time = int64(len(before)+i+1), at
	}
	ok(t, lease.Append(t.Context(), records))
	ok(t, lease.Release(t.Context()))
	return records
}

func read(t testing.TB, j journal.Store, run string) []journal.Record {
	t.Helper()
	records, err := j.Read(t.Context(), run, "", 0)
	ok(t, err)
	return records
}

func acquireErr(t testing.TB, j journal.Store, run, owner string, mode journal.Mode) error {
	_, _, err := j.Acquire(t.Context(), run, owner, mode)
	return err
}
