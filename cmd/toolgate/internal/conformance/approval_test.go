//go:build unix

package conformance_test

import (
	"bytes"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/toolgate/toolgate/internal/testkit/browsertest"
	"github.com/toolgate/toolgate/internal/testkit/storetest"
	"github.com/toolgate/toolgate/internal/testkit/testenv"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

func TestThePythonClientWaitsForAPersonInABrowser(t *testing.T) {
	python := testenv.Variable(t, "TOOLGATE_TEST_PYTHON")
	if !testenv.Isolate(t) {
		return
	}
	browser := browsertest.New(t)
	for _, c := range []struct {
		form   string
		killed bool
	}{{"plain", false}, {"streamed", false}, {"plain", true}} {
		p := newProject(t)
		p.replace("toolgate.yaml", "{approval_wait: 0s, record: full}", "{}")
		if c.killed {
			p.location = storetest.Postgres(t)
		}
		p.api.Add(tt.Call("get_order", `{"id":"BIG"}`), tt.Text("It is under warranty.").Call("refund", `{"id":"BIG","amount":250}`), tt.Text("Done."))
		key := p.newKey()
		first, address := p.start("serve", "--listen", "127.0.0.1:0")
		balancer, routeTo := newBalancer(t)
		routeTo(address)

		var printed bytes.Buffer
		agent := testenv.Client(t, python, "testdata/agent.py", c.form)
		agent.Env = append(agent.Env, "ANTHROPIC_BASE_URL="+balancer, "ANTHROPIC_API_KEY="+key)
		agent.Stdout, agent.Stderr = &printed, &printed
		ok(t, agent.Start())
		p.awaitPendingRun()
		if c.killed {
			_, address = p.start("serve", "--listen", "127.0.0.1:0")
			routeTo(address)
			ok(t, first.Process.Kill())
		}

		_, dashboard := p.start("ui", "--listen", "127.0.0.1:0")
		browser.Open(dashboard + "approvals")
		for _, text := range []string{"250", "c-17", "The kettle of order BIG leaks.", "It is under warranty."} {
			browser.Sees(text)
		}
		browser.Press(`[value=approve]`)
		if err := agent.Wait(); err != nil || printed.String() != "refunded 250.0\nDone.\n" {
			t.Fatalf("%+v: the client ended with %v, and printed:\n%s", c, err, &printed)
		}
	}
}

// newBalancer returns an address whose requests go to the instance that was last given to routeTo.
func newBalancer(t *testing.T) (address string, routeTo func(string)) {
	var instance atomic.Pointer[url.URL]
	server := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(instance.Load()) }})
	t.Cleanup(server.Close)
	return server.URL, func(address string) {
		parsed, err := url.Parse(address)
		ok(t, err)
		instance.Store(parsed)
	}
}

func (p *project) awaitPendingRun() {
	for deadline := time.Now().Add(time.Minute); !strings.Contains(p.toolgate(succeeds, "runs", "--pending", "--json"), "run_"); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			p.t.Fatal("no call became pending")
		}
	}
}
