//go:build linux

package gateway_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/toolgate/toolgate/ape"
	"github.com/toolgate/toolgate/gateway"
	"github.com/toolgate/toolgate/internal/heapfloor"
	"github.com/toolgate/toolgate/internal/testkit/storetest"
	"github.com/toolgate/toolgate/internal/testkit/testenv"
	"github.com/toolgate/toolgate/spend"
	"github.com/toolgate/toolgate/store"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

// roleVariable makes the test binary a server, for tests that kill one or measure it apart.
const roleVariable = "GATEWAY_TEST_ROLE"

func TestMain(m *testing.M) {
	testenv.ClearCredentials()
	if role := os.Getenv(roleVariable); role != "" {
		playRole(role)
	}
	os.Exit(m.Run())
}

// A process is such a server. It answers each line on its stdin with its use of the machine.
type process struct {
	cmd *exec.Cmd
	in  io.Writer
	out *bufio.Reader
	url string
}

func startProcess(t testing.TB, role, upstream, key, location, contracts string) *process {
	cmd := exec.Command(os.Args[0], upstream, key, location, contracts)
	cmd.Env, cmd.Stderr = append(os.Environ(), roleVariable+"="+role), os.Stderr
	in, _ := cmd.StdinPipe()
	out, _ := cmd.StdoutPipe()
	ok(t, cmd.Start())
	t.Cleanup(func() {
		in.Close()
		cmd.Wait()
	})
	p := &process{cmd: cmd, in: in, out: bufio.NewReader(out)}
	_, err := fmt.Fscanln(p.out, &p.url)
	ok(t, err)
	return p
}

func playRole(role string) {
	upstream, key, location, contracts := os.Args[1], os.Args[2], os.Args[3], os.Args[4]
	handler := bareProxy(upstream)
	if role == "gateway" {
		heapfloor.Raise() // as serve does
		db, err := store.Open(context.Background(), location)
		must(err)
		program, err := ape.Load(strings.Fields(contracts)...)
		must(err)
		sink, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
		must(err)
		handler, err = gateway.New(gateway.Config{Store: db, APIKey: key, BaseURL: upstream, Logger: slog.New(slog.NewJSONHandler(sink, nil)),
			Policy: gateway.Policy{Contracts: program, Context: map[string]any{"customer": "c-17"}}})
		must(err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(err)
	go http.Serve(listener, handler)
	fmt.Println("http://" + listener.Addr().String())
	reportUse(role)
	os.Exit(0)
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func TestTwoInstancesKeepOneCapThoughOneIsKilled(t *testing.T) {
	location, api := storetest.Postgres(t), tt.New(t)
	r := &rig{t: t, store: storetest.Open(t, location)}
	r.key = r.newKey(store.Key{Name: "shared", Budget: spend.Budget{Total: spend.Dollar}})
	doomed, survivor := startProcess(t, "gateway", api.URL, api.Key, location, ""), startProcess(t, "gateway", api.URL, api.Key, location, "")
	var replies atomic.Int64
	api.Respond(func(req *tt.Request) tt.Reply {
		if replies.Add(1) == 60 {
			doomed.cmd.Process.Kill()
		}
		return tt.Text("As long as it may be.").Tokens(req.InputTokens, req.MaxTokens).Pace(10 * time.Millisecond)
	})

	// The dead instance's holds stay in the way until they expire, so the clients do not wait for the last cents.
	ctx, giveUp := context.WithCancel(t.Context())
	defer giveUp()
	go func() {
		for seen := int64(-1); ctx.Err() == nil && (seen < 60 || seen != replies.Load()); time.Sleep(2 * time.Second) {
			seen = replies.Load()
		}
		giveUp()
	}()
	var clients sync.WaitGroup
	for i := range 200 {
		client := *r
		client.url = []string{doomed.url, survivor.url}[i%2]
		body := fmt.Sprintf(`{"stream":%t,`, i%4 < 2) + strings.Replace(hello, "100", "500", 1)[1:]
		clients.Go(func() {
			for ctx.Err() == nil {
				res, err := client.open(ctx, "/v1/messages", body)
				if err != nil {
					client.url = survivor.url
					continue
				}
				io.Copy(io.Discard, res.Body)
				if res.Body.Close(); res.StatusCode == http.StatusPaymentRequired {
					return
				}
			}
		})
	}
	clients.Wait()

	usage := api.Bill()[tt.ModelName]
	bill := spend.Prices(nil).Cost(tt.ModelName, &usage).Exact
	var counted spend.USD
	for _, row := range r.rows() {
		counted += row.Cost.Exact + row.Cost.UpperBound + row.Held
	}
	if t.Logf("the bill is $%s, and the ledger counts $%s", bill, counted); bill > spend.Dollar || bill < 30*spend.Cent || counted < bill {
		t.Fail()
	}
}
