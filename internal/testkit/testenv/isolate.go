package testenv

import (
	"bytes"
	"flag"
	"io"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// isolatedVariable is set inside the namespace. It names a folder that both processes reach.
const isolatedVariable = "TOOLGATE_TEST_ISOLATED"

func isolated() bool { return os.Getenv(isolatedVariable) != "" }

// Isolate runs the calling test again in a new process, whose network has only loopback and whose
// home folder is empty, so that the programs it starts cannot reach their makers or read a saved login.
// It reports whether this is that process. A test begins with
//
//	if !testenv.Isolate(t) {
//		return
//	}
//
// and passes, fails or skips as the inner one does. The tests' PostgreSQL stays at its address.
func Isolate(t *testing.T) (inside bool) {
	t.Helper()
	if isolated() {
		relayIntoNamespace()
		return true
	}
	unshare, ip := Program(t, "unshare"), Program(t, "ip")
	if exec.Command(unshare, "-rn", "true").Run() != nil {
		Missing(t, "permission to create a network namespace")
	}
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	home, err := os.MkdirTemp("", "home") // t.TempDir may be too long for the path of a socket
	if err != nil {
		t.Fatal(err)
	}
	defer os.RemoveAll(home)
	if address := postgresAddress(); address != "" {
		listener, err := net.Listen("unix", filepath.Join(home, postgresSocket))
		if err != nil {
			t.Fatal(err)
		}
		defer listener.Close()
		go relay(listener, "tcp", address)
	}

	cmd := exec.CommandContext(t.Context(), unshare, "-rn", "sh", "-c", `"$0" link set lo up && exec "$@"`, ip,
		self, "-test.v", "-test.run="+runPattern(t))
	if deadline, ok := t.Deadline(); ok { // the inner test times out first, so that its stacks are shown
		cmd.Args = append(cmd.Args, "-test.timeout="+(time.Until(deadline)*9/10).String())
	}
	cmd.Dir = startDir
	cmd.Env = append(slices.DeleteFunc(os.Environ(), isCredential), isolatedVariable+"="+home, "HOME="+home)
	cmd.Env = append(cmd.Env, dummyServices...)
	cmd.WaitDelay = 5 * time.Second
	out, err := cmd.CombinedOutput()
	switch {
	case err != nil:
		t.Fatalf("%v:\n%s", err, out)
	case !bytes.Contains(out, []byte("--- PASS: "+t.Name()+" ")):
		Missing(t, "what it lacked in the namespace:\n"+string(out))
	default:
		t.Logf("%s", out)
	}
	return false
}

// runPattern selects the test, and those of its subtests that -run selects.
func runPattern(t *testing.T) string {
	var levels []string
	for name := range strings.SplitSeq(t.Name(), "/") {
		levels = append(levels, "^"+regexp.QuoteMeta(name)+"$")
	}
	if asked := strings.Split(flag.Lookup("test.run").Value.String(), "/"); len(asked) > len(levels) {
		levels = append(levels, asked[len(levels):]...)
	}
	return strings.Join(levels, "/")
}

// postgresSocket carries connections out of the namespace, since a socket file belongs to no network.
const postgresSocket = ".postgres"

func postgresAddress() string {
	location, err := url.Parse(os.Getenv("TOOLGATE_TEST_POSTGRES"))
	if err != nil || location.Hostname() != "127.0.0.1" {
		return ""
	}
	return location.Host
}

var relayIntoNamespace = sync.OnceFunc(func() {
	address := postgresAddress()
	if address == "" {
		return
	}
	if listener, err := net.Listen("tcp", address); err == nil { // otherwise the test that dials it says so
		go relay(listener, "unix", filepath.Join(os.Getenv(isolatedVariable), postgresSocket))
	}
})

// relay joins each connection that the listener accepts to a new one with the address.
func relay(listener net.Listener, network, address string) {
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		server, err := net.Dial(network, address)
		if err != nil {
			client.Close()
			continue
		}
		go copyAndClose(client, server)
		go copyAndClose(server, client)
	}
}

func copyAndClose(to, from net.Conn) {
	io.Copy(to, from)
	to.Close()
}
