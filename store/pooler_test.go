//go:build linux || darwin

package store_test

import (
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/testkit/storetest"
	"github.com/toolgate/toolgate/internal/testkit/testenv"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/spend"
	"github.com/toolgate/toolgate/store"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

// startPooler starts PgBouncer in transaction mode, and returns its address. It has few connections
// and takes them in turn, so that a client seldom gets the same one twice.
func startPooler(t *testing.T) string {
	program := testenv.Variable(t, "TOOLGATE_TEST_PGBOUNCER")
	server, err := url.Parse(testenv.Variable(t, "TOOLGATE_TEST_POSTGRES"))
	ok(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	ok(t, err)
	address := listener.Addr().(*net.TCPAddr)
	ok(t, listener.Close())

	folder := t.TempDir()
	users, config := filepath.Join(folder, "users.txt"), filepath.Join(folder, "pgbouncer.ini")
	password, _ := server.User.Password()
	ok(t, os.WriteFile(users, fmt.Appendf(nil, "%q %q\n", server.User.Username(), password), 0o600))
	ok(t, os.WriteFile(config, fmt.Appendf(nil, `[databases]
* = host=%s port=%s
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir =
auth_type = scram-sha-256
auth_file = %s
pool_mode = transaction
default_pool_size = 4
server_round_robin = 1
`, server.Hostname(), server.Port(), address.Port, users), 0o600))
	cmd := exec.Command(program, "-q", config)
	if os.Geteuid() == 0 { // it refuses to run as root
		cmd.Args = append(cmd.Args, "-u", "nobody")
	}
	ok(t, cmd.Start())
	t.Cleanup(func() {
		cmd.Process.Kill()
		cmd.Wait()
	})
	for giveUp := time.Now().Add(30 * time.Second); ; time.Sleep(20 * time.Millisecond) {
		c, err := net.Dial("tcp", address.String())
		if err == nil {
			c.Close()
			return address.String()
		}
		if time.Now().After(giveUp) {
			t.Fatal(err)
		}
	}
}

func TestBehindPgBouncer(t *testing.T) {
	pooler := startPooler(t)
	pooled := func(location string) string {
		u, err := url.Parse(location)
		ok(t, err)
		u.Host = pooler
		return u.String()
	}
	unpooled := storetest.Postgres(t)
	location, neighbour := pooled(unpooled), storetest.Open(t, pooled(storetest.Postgres(t)))
	record(t, neighbour.Journal(), "next door", "", noon, message("hello"))

	// The processes also race to create the tables.
	srv := tt.NewFunc(t, func(req *tt.Request) tt.Reply {
		return tt.Call("pay", fmt.Sprintf(`{"n":%d}`, req.Turn())).Tokens(req.InputTokens, 1500)
	})
	var children []*child
	for i := range 3 {
		r := newRole(t, location, names(fmt.Sprint(i), 10)...)
		r.Cap = spend.Dollar
		children = append(children, r.start(t, srv))
	}
	for _, c := range children {
		for _, got := range c.outcomes(t) {
			equal(t, "how a run ended", got, outcome{Stop: toolgate.StopBudget})
		}
	}
	if bill := bill(srv); bill < 90*spend.Cent || bill > spend.Dollar {
		t.Errorf("the bill is $%v, want $0.90 to $1.00", bill)
	}
	s := storetest.Open(t, location)
	equal(t, "the ledger", spent(t, s).Cost, spend.Cost{Exact: bill(srv)})
	equal(t, "the runs in the schema", len(ids(t, storetest.Open(t, unpooled).Journal(), journal.Filter{})), 30)
	equal(t, "the other schema's runs", ids(t, neighbour.Journal(), journal.Filter{}), []string{"next door"})

	secret, err := s.Keys().Create(t.Context(), store.Key{Name: "shop"})
	ok(t, err)
	for range 8 {
		_, err := s.Keys().Find(t.Context(), secret)
		ok(t, err)
	}

	// Whoever else uses the pooler's connections finds them as they were.
	others := direct(t, strings.Replace(pooled(os.Getenv("TOOLGATE_TEST_POSTGRES")), "?", "?default_query_exec_mode=exec&", 1))
	for range 8 {
		var left int
		ok(t, others.QueryRow(`SELECT (SELECT count(*) FROM pg_settings WHERE source = 'session' AND name <> 'application_name')
			+ (SELECT count(*) FROM pg_prepared_statements)`).Scan(&left))
		equal(t, "settings and statements left behind", left, 0)
	}
}

func TestMissingSchema(t *testing.T) {
	says(t, openErr(t, strings.Replace(storetest.Postgres(t), "search_path=", "search_path=no_", 1)), "search_path names no schema")
}
