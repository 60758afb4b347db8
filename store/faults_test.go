package store_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/testkit/storetest"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/spend"
	"github.com/toolgate/toolgate/store"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

// A proxy stands between a store and its server, and can fail.
type proxy struct {
	location string
	down     atomic.Bool
	silent   bool         // while down, it swallows what it is sent; otherwise it hangs up
	commits  atomic.Int64 // it goes down once it has passed on this many, before the last is answered
}

func newProxy(t *testing.T, location string, silent bool) *proxy {
	p := &proxy{silent: silent}
	p.location = relayed(t, location, p.relay)
	return p
}

// relayed returns a location for the same store, whose traffic in each direction goes through relay.
func relayed(t *testing.T, location string, relay func(to, from net.Conn)) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	ok(t, err)
	t.Cleanup(func() { listener.Close() })
	u, err := url.Parse(location)
	ok(t, err)
	server := u.Host
	u.Host = listener.Addr().String()
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			upstream, err := net.Dial("tcp", server)
			if err != nil {
				client.Close()
				continue
			}
			go relay(upstream, client)
			go relay(client, upstream)
		}
	}()
	return u.String()
}

func (p *proxy) relay(to, from net.Conn) {
	defer to.Close()
	for buffer := make([]byte, 1<<16); ; {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		if bytes.Contains(buffer[:n], []byte("C\x00\x00\x00\x0bCOMMIT")) && p.commits.Add(-1) == 0 { // the server's answer
			p.down.Store(true)
		}
		if p.down.Load() {
			if p.silent {
				io.Copy(io.Discard, from)
			}
			return
		}
		to.Write(buffer[:n])
	}
}

// Each commit of a run in turn is the one that takes effect and is never answered.
func TestDatabaseLostMidRun(t *testing.T) {
	const turns = 2
	var all sync.WaitGroup
	for commit := int64(1); commit <= 12; commit++ {
		all.Go(func() {
			t.Run(fmt.Sprint("commit ", commit), func(t *testing.T) {
				p := newProxy(t, storetest.Postgres(t), commit%4 == 0)
				s, srv, r := storetest.Open(t, p.location), tt.NewFunc(t, payments(turns)), newRole(t, p.location, "r")
				if p.silent {
					s.SetPatience(3 * time.Second) // enough for a healthy write on a slow machine
				}
				agent := r.here(t, srv, s)
				p.commits.Store(commit)
				_, err := agent.Run(t.Context(), "Go.", toolgate.RunID("r"))
				says(t, err, "store postgres://127.0.0.1")

				requests := len(srv.Requests())
				_, err = agent.Run(t.Context(), "Another.")
				says(t, err, "store postgres://127.0.0.1")
				equal(t, "requests while the store is down", len(srv.Requests()), requests)

				p.down.Store(false)
				other := storetest.Open(t, p.location) // the first lives on, and must let go of the run
				ok(t, finish(t.Context(), r.here(t, srv, other), "r"))
				kept(t, r, srv, other, turns)
			})
		})
	}
	all.Wait()
}

func TestServerRestartGoesUnnoticed(t *testing.T) {
	location := storetest.Postgres(t)
	name := fmt.Sprint("restart-", time.Now().UnixNano())
	j := storetest.Open(t, location+"&application_name="+name).Journal()
	for range 2 {
		record(t, j, "r", "", noon, message("hello"))
		execute(t, direct(t, location), `SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE application_name = '`+name+`'`)
	}
	equal(t, "records", len(read(t, j, "r")), 2)
}

// A test cannot fill the server's disk, so a trigger raises the error that the server would.
func TestPostgresReportsAFullDisk(t *testing.T) {
	const turns = 3
	location := storetest.Postgres(t)
	s, srv, r, db := storetest.Open(t, location), tt.NewFunc(t, payments(turns)), newRole(t, location, "r"), direct(t, location)
	execute(t, db, `CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE disk_full USING MESSAGE = 'No space left on device'; END $$;
		CREATE TRIGGER no_room BEFORE INSERT ON toolgate_records FOR EACH ROW WHEN (new.seq > 15) EXECUTE FUNCTION no_room()`)
	agent := r.here(t, srv, s)
	result, err := agent.Run(t.Context(), "Go.", toolgate.RunID("r"))
	equal(t, "the stop", result.Stop, toolgate.StopError)
	says(t, err, "No space left on device")
	execute(t, db, `DROP TRIGGER no_room ON toolgate_records`)
	ok(t, finish(t.Context(), agent, "r"))
	kept(t, r, srv, s, turns)
}

func TestOneFailureSpoilsNoOtherWrite(t *testing.T) {
	storetest.Each(t, func(t *testing.T, location string) {
		s := storetest.Open(t, location)
		var callers sync.WaitGroup
		var failures atomic.Int64
		for i := range 100 {
			callers.Go(func() {
				row := spend.Row{ID: fmt.Sprint(i / 2), Time: noon, State: spend.Held, Budgets: []string{"team"}, Amounts: spend.Amounts{Held: 1}}
				if s.Ledger().Hold(t.Context(), spend.Claim{Row: row, Budgets: []spend.Budget{{Name: "team"}}}) != nil {
					failures.Add(1) // each id is used twice
				}
			})
		}
		callers.Wait()
		equal(t, "failures", failures.Load(), 50)
		equal(t, "held", spent(t, s).Held, 50)

		lease, _, err := s.Journal().Acquire(t.Context(), "r", "", journal.Create)
		ok(t, err)
		records := make([]journal.Record, 20)
		for i := range records {
			records[i] = journal.Record{Seq: int64(1 + i%19), Kind: journal.KindSetup}
		}
		says(t, lease.Append(t.Context(), records), "store ")
		equal(t, "what is left of an append that failed", read(t, s.Journal(), "r"), nil)
	})
}

func TestDamagedRecords(t *testing.T) {
	storetest.Each(t, func(t *testing.T, location string) {
		j := storetest.Open(t, location).Journal()
		record(t, j, "changed", "", noon, message("pay 10"))
		record(t, j, "cut", "", noon, message("a"), message("b"), message("c"))
		whole := record(t, j, "whole", "", noon, message("a"))
		other := message("pay 90")
		other.Seq, other.Time = 1, noon
		data, err := other.Encode()
		ok(t, err)
		db := direct(t, location)
		_, err = db.Exec(`UPDATE toolgate_records SET data = $1 WHERE run = (SELECT number FROM toolgate_runs WHERE id = 'changed')`, data)
		ok(t, err)
		execute(t, db, `DELETE FROM toolgate_records WHERE seq = 3`)
		for _, run := range []string{"changed", "cut"} {
			err := acquireErr(t, j, run, "", journal.Resume)
			is(t, "resuming "+run, err, store.ErrDamaged)
			says(t, err, run)
			ok(t, j.Delete(t.Context(), run, ""))
		}
		equal(t, "the run beside them", read(t, j, "whole"), whole)
	})
}

// Whichever page is lost, a run reads as it was written or gives a clear error, and reading changes nothing.
func TestCorruptFile(t *testing.T) {
	path := storetest.SQLite(t)
	s := storetest.Open(t, path)
	want := record(t, s.Journal(), "r", "", noon, message(strings.Repeat("words ", 3000)), message("more"))
	ok(t, s.Close())
	whole, err := os.ReadFile(path)
	ok(t, err)
	const page = 4096
	noticed := 0
	for at := 0; at < len(whole); at += page {
		overwritten := bytes.Clone(whole)
		copy(overwritten[at:], bytes.Repeat([]byte{0xa5}, page))
		for _, data := range [][]byte{overwritten, whole[:at+page/2]} {
			ok(t, os.WriteFile(path, data, 0o600))
			var got []journal.Record
			s, err := store.Open(t.Context(), path)
			if err == nil {
				got, err = s.Journal().Read(t.Context(), "r", "", 0)
				ok(t, s.Close())
			}
			if err == nil {
				equal(t, "the records", got, want)
			} else if noticed++; !errors.Is(err, store.ErrDamaged) && !errors.Is(err, store.ErrForeign) || !strings.Contains(err.Error(), path) {
				t.Errorf("damage at %d gave %v", at, err)
			}
			unchanged(t, path, data)
		}
	}
	if noticed < len(whole)/page {
		t.Errorf("only %d kinds of damage were noticed", noticed)
	}
}

// The server itself overwrites the file of a table that it has just emptied, and so has not cached.
func TestCorruptPostgresPage(t *testing.T) {
	location := storetest.Postgres(t)
	s, srv, r, db := storetest.Open(t, location), tt.NewFunc(t, payments(1)), newRole(t, location, "r"), direct(t, location)
	var superuser bool
	ok(t, db.QueryRow(`SELECT current_setting('is_superuser')::boolean`).Scan(&superuser))
	if !superuser {
		t.Skip("damaging a table's file takes a superuser")
	}
	agent := r.here(t, srv, s)
	ok(t, finish(t.Context(), agent, "r"))
	requests := len(srv.Requests())
	execute(t, db, `TRUNCATE toolgate_holds`)
	execute(t, db, `DO $$ DECLARE page oid := lo_from_bytea(0, decode(repeat('a5', 8192), 'hex')); BEGIN
		PERFORM lo_export(page, pg_relation_filepath('toolgate_holds')); PERFORM lo_unlink(page); END $$`)

	_, err := agent.Run(t.Context(), "Another.")
	is(t, "a run", err, store.ErrDamaged)
	says(t, err, "restore it from a backup")
	equal(t, "requests", len(srv.Requests()), requests)
	execute(t, db, `TRUNCATE toolgate_holds`)
	kept(t, r, srv, s, 1)
}

func unchanged(t *testing.T, path string, want []byte) {
	t.Helper()
	got, err := os.ReadFile(path)
	ok(t, err)
	if !bytes.Equal(got, want) {
		t.Errorf("%s was changed", path)
	}
}
