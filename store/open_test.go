package store_test

import (
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/testkit/storetest"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/store"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

var _ toolgate.Store = (*store.Store)(nil)

func openErr(t *testing.T, location string) error {
	s, err := store.Open(t.Context(), location)
	if err == nil {
		s.Close()
	}
	return err
}

func TestManyCreateOneStore(t *testing.T) {
	for range 3 {
		storetest.Each(t, func(t *testing.T, location string) {
			srv := tt.NewFunc(t, payments(0))
			var all sync.WaitGroup
			for _, run := range names("run", 4) {
				all.Go(func() { newRole(t, location, "child "+run).start(t, srv).outcomes(t) })
				all.Go(func() { record(t, storetest.Open(t, location).Journal(), run, "", noon, message("hello")) })
			}
			all.Wait()
			equal(t, "runs", len(ids(t, storetest.Open(t, location).Journal(), journal.Filter{})), 8)
		})
	}
}

func TestForeignFilesAreLeftAlone(t *testing.T) {
	files := map[string]string{}
	for name, content := range map[string]string{"newline": "\n", "short": "model: x\n", "long": strings.Repeat("notes\n", 2000)} {
		files[name] = storetest.SQLite(t)
		ok(t, os.WriteFile(files[name], []byte(content), 0o644))
	}
	for name, script := range map[string]string{
		"tables": `CREATE TABLE orders (id)`, "in WAL mode": `PRAGMA journal_mode = WAL; CREATE TABLE orders (id)`, "marked": `PRAGMA application_id = 7`,
	} {
		files[name] = storetest.SQLite(t)
		db := direct(t, files[name])
		execute(t, db, script)
		ok(t, db.Close())
	}
	for name, path := range files {
		before, err := os.ReadFile(path)
		ok(t, err)
		is(t, name, openErr(t, path), store.ErrForeign)
		unchanged(t, path, before)
		beside, err := os.ReadDir(filepath.Dir(path))
		ok(t, err)
		equal(t, "files beside "+name, len(beside), 1)
	}
	says(t, openErr(t, t.TempDir()), "is a folder")
}

func TestNewerStoreIsLeftAlone(t *testing.T) {
	storetest.Each(t, func(t *testing.T, location string) {
		ok(t, openErr(t, location))
		db := direct(t, location)
		if isPostgres(location) {
			execute(t, db, `UPDATE toolgate_format SET version = 999`)
		} else {
			execute(t, db, `PRAGMA user_version = 999`)
			ok(t, db.Close())
			before, err := os.ReadFile(location)
			ok(t, err)
			defer unchanged(t, location, before)
		}
		for range 2 {
			err := openErr(t, location)
			is(t, "opening it", err, store.ErrNewer)
			says(t, err, "format 999", "upgrade")
		}
	})
}

func TestBadLocations(t *testing.T) {
	t.Chdir(t.TempDir())
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	ok(t, err)
	defer listener.Close()
	go func() {
		for c, err := listener.Accept(); err == nil; c, err = listener.Accept() {
			c.Close()
		}
	}()
	host := listener.Addr().String()
	for location, want := range map[string]string{
		"":                                                   "needs a location",
		":memory:":                                           "must be a file's path",
		"sqlite:///store.db":                                 "must be a file's path",
		"mysql://u:hunter2@" + host + "/db":                  "must be a file's path",
		" postgres://u:hunter2@" + host + "/db":              "must be a file's path",
		"postgres:/u:hunter2@" + host + "/db":                "must be a file's path",
		"host=127.0.0.1 password=hunter2":                    "must be a file's path",
		"postgres://u:hunter2@" + host + "/db":               "store postgres://" + host + "/db",
		"postgres://u@" + host + "/db?password=hunter2":      "store postgres://" + host + "/db",
		"postgres://u:hunter2@" + host + "/db?sslmode=maybe": "not valid",
		"postgres://u:hunter2%zz@" + host + "/db":            "not valid",
		"postgres://u:12/hunter2@" + host + "/db":            "%2F",
		"postgres://u:x@hunter2@" + host + "/db":             "%40",
	} {
		err := openErr(t, location)
		if says(t, err, want); err != nil && strings.Contains(err.Error(), "hunter2") {
			t.Errorf("the password is in %q", err)
		}
	}
	made, err := os.ReadDir(".")
	ok(t, err)
	equal(t, "files made", len(made), 0)
}

func TestWrongPassword(t *testing.T) {
	location, err := url.Parse(storetest.Postgres(t))
	ok(t, err)
	location.User = url.UserPassword("hunter2", "hunter2") // the server repeats the user's name
	err = openErr(t, location.String())
	if says(t, err, "SQLSTATE 28"); err != nil && strings.Contains(err.Error(), "hunter2") {
		t.Errorf("the password is in %q", err)
	}
}
