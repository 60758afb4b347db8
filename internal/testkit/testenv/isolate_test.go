package testenv_test

import (
	"database/sql"
	"net"
	"os"
	"strings"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib"

	"github.com/toolgate/toolgate/internal/testkit/testenv"
)

func TestIsolateLeavesOnlyLoopback(t *testing.T) {
	if !testenv.Isolate(t) {
		return
	}
	interfaces, err := net.Interfaces()
	if err != nil {
		t.Fatal(err)
	}
	for _, each := range interfaces {
		if up, loopback := each.Flags&net.FlagUp != 0, each.Flags&net.FlagLoopback != 0; up != loopback {
			t.Errorf("%s is %s", each.Name, each.Flags)
		}
	}
	if out, err := testenv.ClaudeCode(t, "--version").CombinedOutput(); err != nil || !strings.Contains(string(out), "Claude Code") {
		t.Errorf("%v: %s", err, out)
	}
}

func TestIsolateKeepsPostgreSQL(t *testing.T) {
	testenv.Variable(t, "TOOLGATE_TEST_POSTGRES")
	if !testenv.Isolate(t) {
		return
	}
	db, err := sql.Open("pgx", os.Getenv("TOOLGATE_TEST_POSTGRES"))
	if err == nil {
		defer db.Close()
		err = db.Ping()
	}
	if err != nil {
		t.Fatal(err)
	}
}
