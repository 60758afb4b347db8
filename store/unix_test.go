//go:build linux || darwin

package store_test

import (
	"errors"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/testkit/storetest"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

func limitFiles(size uint64) error {
	if size == 0 {
		return nil
	}
	return syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: size, Max: size})
}

func pause(t *testing.T, p *os.Process) (wake func()) {
	ok(t, p.Signal(syscall.SIGSTOP))
	return func() { ok(t, p.Signal(syscall.SIGCONT)) }
}

// The limits make different writes the first to fail.
func TestFullDisk(t *testing.T) {
	const turns = 6
	srv, r := tt.NewFunc(t, payments(turns)), newRole(t, storetest.SQLite(t), names("run", 8)...)
	ok(t, storetest.Open(t, r.Location).Close())
	for i, run := range r.Runs {
		cramped := r
		cramped.Runs, cramped.FileLimit = []string{run}, uint64(200+16*i)<<10
		got := cramped.start(t, srv).outcomes(t)[0]
		equal(t, "the stop", got.Stop, toolgate.StopError)
		says(t, errors.New(got.Error), r.Location, "the disk is full")
		ok(t, storetest.Open(t, r.Location).Close()) // with room again, which empties the log
	}
	s := storetest.Open(t, r.Location)
	if len(r.effects(t)) == 0 {
		t.Error("the disk filled before any tool ran")
	}
	execute(t, direct(t, r.Location), `DELETE FROM toolgate_drivers`) // saves waiting for each
	for _, run := range r.Runs {
		ok(t, finish(t.Context(), r.here(t, srv, s), run))
	}
	kept(t, r, srv, s, turns)
}

func TestFileLostMidRun(t *testing.T) {
	const turns = 3
	for _, suffix := range []string{"", "-wal"} {
		for _, replaced := range []bool{false, true} {
			r := newRole(t, storetest.SQLite(t), "r")
			file, away := r.Location+suffix, r.Location+".away"
			lose := sync.OnceFunc(func() {
				is(t, "moving the file", os.Rename(file, away), nil)
				if replaced {
					is(t, "replacing it", os.WriteFile(file, nil, 0o600), nil)
				}
			})
			s, srv := storetest.Open(t, r.Location), tt.NewFunc(t, func(req *tt.Request) tt.Reply {
				if req.Turn() == 1 {
					lose()
				}
				return payments(turns)(req)
			})
			agent := r.here(t, srv, s)
			_, err := agent.Run(t.Context(), "Go.", toolgate.RunID("r"))
			says(t, err, r.Location, "deleted, moved or replaced")
			equal(t, "requests", len(srv.Requests()), 2)
			equal(t, "payments with the file gone", r.effects(t)["r/pay/1"], 0)

			ok(t, os.Rename(away, file))
			ok(t, finish(t.Context(), agent, "r"))
			kept(t, r, srv, s, turns)
		}
	}
}

func TestStoreBehindALink(t *testing.T) {
	real, link := storetest.SQLite(t), storetest.SQLite(t)
	ok(t, os.Symlink(real, link))
	want := record(t, storetest.Open(t, link).Journal(), "r", "", noon, message("hello"))
	equal(t, "the records", read(t, storetest.Open(t, real).Journal(), "r"), want)
}

func TestFilesArePrivate(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0))
	made, touched := filepath.Join(t.TempDir(), "a", "b", "store.db"), storetest.SQLite(t)
	ok(t, os.WriteFile(touched, nil, 0o666))
	want := map[string]os.FileMode{filepath.Dir(made): 0o700, filepath.Dir(filepath.Dir(made)): 0o700}
	for _, path := range []string{made, touched} {
		record(t, storetest.Open(t, path).Journal(), "r", "", noon, message("hello"))
		want[path], want[path+"-wal"], want[path+"-shm"] = 0o600, 0o600, 0o600
	}
	for path, mode := range want {
		info, err := os.Stat(path)
		ok(t, err)
		equal(t, "the mode of "+path, info.Mode().Perm(), mode)
	}
}

func TestOddPaths(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, path := range []string{"a b.db", "what?mode=memory&_pragma=query_only(1)", "#1", "100%25 é 日本", "it's \"x\"", "c:d/e;f", "line\nbreak", "\xff.db"} {
		if os.WriteFile(filepath.Base(path)+".probe", nil, 0o600) != nil {
			continue // not a name on this file system
		}
		s := storetest.Open(t, path)
		want := record(t, s.Journal(), "r", "", noon, message(path[1:]))
		ok(t, s.Close())
		ok(t, os.Rename(path, "moved.db"))
		moved := storetest.Open(t, "moved.db")
		equal(t, "the records in "+path, read(t, moved.Journal(), "r"), want)
		ok(t, moved.Close())
	}
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
