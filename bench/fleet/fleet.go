package main

import (
	"cmp"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

type setup struct {
	instances int // with none, the clients go straight to the model
	postgres  bool
	clients   int
	modelTime time.Duration
	refunds   bool          // the model refunds orders, under a rule that reads all runs
	retention time.Duration // if it is set, each run has a cap too
	floor     string        // the proxy that stands in for a gateway, if any
}

// A fleet is some gateways, with their store and their model.
type fleet struct {
	setup
	folder   string
	model    *httptest.Server
	store    *store
	gateways []*exec.Cmd
	urls     []string
	key      string
	client   *http.Client
}

const refundOnce = `task refund:
    inputs: id: String
    constraints:
        - @once is_empty(all_calls(refund, same: id)) else "Already refunded."
`

func start(s setup) *fleet {
	f := &fleet{setup: s, folder: must(os.MkdirTemp("", "toolgate-fleet-")), client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: s.clients}}}
	f.model = httptest.NewServer(http.HandlerFunc(f.answer))
	f.store = newStore(f.folder, s.postgres)
	if s.instances == 0 {
		f.urls = []string{f.model.URL}
		return f
	}
	config := fmt.Sprintf("model: %s\ngateway: {retention: %v}\n", modelName, cmp.Or(s.retention, time.Hour))
	if s.refunds {
		config += "contracts: [refund.ape]\n"
		check(os.WriteFile(filepath.Join(f.folder, "refund.ape"), []byte(refundOnce), 0o666))
	}
	check(os.WriteFile(filepath.Join(f.folder, "toolgate.yaml"), []byte(config), 0o666))
	create := []string{"keys", "create", "bench", "--budget", "1000000"}
	if s.retention > 0 {
		create = append(create, "--run", "10")
	}
	f.key = strings.TrimSpace(string(must(f.command(create...).Output())))
	for range s.instances {
		f.startGateway()
	}
	return f
}

// command passes on nothing of this process's environment.
func (f *fleet) command(args ...string) *exec.Cmd {
	cmd := exec.Command(*binary, args...)
	cmd.Dir = f.folder
	cmd.Env = []string{"HOME=" + f.folder, "ANTHROPIC_API_KEY=dummy", "ANTHROPIC_BASE_URL=" + f.model.URL, "OPENAI_API_KEY=dummy",
		"OPENAI_BASE_URL=http://127.0.0.1:9", "TEMPORAL_ADDRESS=127.0.0.1:9", "TOOLGATE_STORE=" + f.store.location}
	return cmd
}

func (f *fleet) startGateway() {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	address := listener.Addr().String()
	listener.Close()
	cmd := f.command("serve", "--listen", address)
	if f.floor != "" {
		cmd.Path, cmd.Args = must(os.Executable()), []string{"fleet", floorCommand, address, f.floor}
	}
	check(cmd.Start())
	f.gateways, f.urls = append(f.gateways, cmd), append(f.urls, "http://"+address)
	for giveUp := time.Now().Add(20 * time.Second); ; time.Sleep(20 * time.Millisecond) {
		response, err := f.client.Get("http://" + address + "/readyz")
		if err == nil {
			response.Body.Close()
			return
		}
		if time.Now().After(giveUp) {
			f.stop()
			panic(err)
		}
	}
}

func (f *fleet) stop() {
	for _, cmd := range f.gateways {
		cmd.Process.Kill()
		cmd.Wait()
	}
	f.client.CloseIdleConnections()
	f.model.Close()
	f.store.remove()
	os.RemoveAll(f.folder)
}
