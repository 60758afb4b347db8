// Package fleettest checks the rules that span runs on several processes that share a store, each
// with a loop, an MCP server and a gateway.
package fleettest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/ape"
	"github.com/toolgate/toolgate/gateway"
	"github.com/toolgate/toolgate/internal/testkit/storetest"
	"github.com/toolgate/toolgate/internal/testkit/testenv"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/mcpserver"
	"github.com/toolgate/toolgate/spend"
	"github.com/toolgate/toolgate/store"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

const contract = `
context: customer: String

task refund:
    inputs: order_id: String, amount: Decimal
    constraints:
        - @once is_empty(all_calls(refund, same: order_id)) else "Already refunded."
        - let today = sum(c.input.amount for c in all_calls(refund, same: context.customer, hours: 24))
        - @daily today + amount <= 500 else ask "Over $500 for this customer today."
`

const (
	processes, conversations = 4, 50 // in each
	amount, fitInADay        = 30, 500 / amount
	memberVariable           = "TOOLGATE_TEST_FLEET_MEMBER" // holds a member, as JSON, in a child process
)

func TestMain(m *testing.M) {
	testenv.ClearCredentials()
	spec := os.Getenv(memberVariable)
	if spec == "" {
		os.Exit(m.Run())
	}
	var child member
	check(json.Unmarshal([]byte(spec), &child))
	child.run(context.Background())
}

func TestOneOfTwoHundredRefundsOfAnOrderRuns(t *testing.T) {
	eachFleet(t, func(t *testing.T, fleet member) {
		fleet.Order = "A1"
		if paid := fleet.launch(t); paid != 1 {
			t.Errorf("the order was refunded %d times", paid)
		}
	})
}

func TestTwoHundredRefundsShareADailyTotal(t *testing.T) {
	eachFleet(t, func(t *testing.T, fleet member) {
		paid := fleet.launch(t)
		s := storetest.Open(t, fleet.Store)
		counted, err := s.Indexes().IndexedCalls(t.Context(), journal.CallFilter{Values: map[string]string{"context.customer": "c-17"}})
		// A kill may come between a call's record and its handler. It then counts, and has not run.
		if err != nil || len(counted) != fitInADay || paid > fitInADay || paid < fitInADay && !fleet.Kills {
			t.Errorf("$%d ran unasked, and %d calls count, want %d: %v", paid*amount, len(counted), fitInADay, err)
		}
		asked, err := s.Journal().List(t.Context(), journal.Filter{Rule: "daily"})
		if !fleet.Kills && len(asked) != processes*conversations-fitInADay {
			t.Errorf("%d runs asked a person, want all the others: %v", len(asked), err)
		}
	})
}

func eachFleet(t *testing.T, test func(*testing.T, member)) {
	for name, kills := range map[string]bool{"undisturbed": false, "with kills": true} {
		t.Run(name, func(t *testing.T) {
			storetest.Each(t, func(t *testing.T, location string) {
				key, err := storetest.Open(t, location).Keys().Create(t.Context(), store.Key{Name: "shop", Budget: spend.Budget{Total: 1000 * spend.Dollar}})
				if err != nil {
					t.Fatal(err)
				}
				test(t, member{Store: location, Key: key, Paid: filepath.Join(t.TempDir(), "paid"), Kills: kills})
			})
		})
	}
}

// A member is one process of the fleet.
type member struct {
	Name, Store, Key string
	Paid             string // a file, to which each refund adds a line
	Order            string // that all conversations refund; if empty, each has its own
	Kills            bool   // it kills itself in the midst of its first refund
}

// launch runs the fleet, replaces each process that dies, and returns how many refunds ran.
func (m member) launch(t *testing.T) int {
	var ready, ended sync.WaitGroup
	ready.Add(processes)
	for i := range processes {
		ended.Go(func() {
			member := m
			member.Name = fmt.Sprint("process ", i)
			if !member.start(t, func() { ready.Done(); ready.Wait() }) {
				member.Name, member.Kills = member.Name+" again", false
				member.start(t, func() {})
			}
		})
	}
	ended.Wait()
	paid, _ := os.ReadFile(m.Paid)
	return strings.Count(string(paid), "\n")
}

// start lets the process begin its conversations once await returns, and reports whether it survived.
func (m member) start(t *testing.T, await func()) (survived bool) {
	spec, _ := json.Marshal(m)
	cmd := exec.CommandContext(t.Context(), os.Args[0])
	var stderr strings.Builder
	cmd.Env, cmd.Stderr = append(os.Environ(), memberVariable+"="+string(spec)), &stderr
	stdin, _ := cmd.StdinPipe()
	stdout, _ := cmd.StdoutPipe()
	err := cmd.Start()
	stdout.Read(make([]byte, 1))
	await()
	stdin.Close()
	err = errors.Join(err, cmd.Wait())
	if stderr.Len() > 0 || err != nil && !m.Kills {
		t.Errorf("%s: %v\n%s", m.Name, err, stderr.String())
	}
	return err == nil
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func (m member) pay() {
	file := must(os.OpenFile(m.Paid, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600))
	defer file.Close()
	must(file.WriteString("paid\n"))
	if m.Kills {
		must(os.FindProcess(os.Getpid())).Kill()
		select {}
	}
}

func (m member) run(ctx context.Context) {
	s := must(store.Open(ctx, m.Store))
	defer s.Close()
	// A prompt is the refund's input, and then a line that makes the conversation unlike any other.
	api := must(tt.Start()).Respond(func(request *tt.Request) tt.Reply {
		if request.Turn() > 0 {
			return tt.Text("That is all.")
		}
		input, _, _ := strings.Cut(request.Prompt(), "\n")
		return tt.Call("refund", input)
	})
	program, customer := must(ape.Compile("shop.ape", contract)), toolgate.Context{"customer": "c-17"}
	tools := must(program.Bind(toolgate.Tool{Name: "refund", Handler: func(context.Context, *toolgate.Call) (toolgate.Output, error) {
		m.pay()
		return toolgate.Output{Text: "Refunded."}, nil
	}}))
	agent := must(toolgate.NewAgent(toolgate.Config{Model: api.Model(), Tools: tools, Store: s}))
	server := must(mcpserver.New(mcpserver.Config{Tools: tools, Store: s, Options: []toolgate.RunOption{toolgate.WithContext(customer)}}))
	defer server.Close()
	gate := must(gateway.New(gateway.Config{Store: s, APIKey: api.Key, BaseURL: api.URL, ApprovalWait: -1,
		Policy: gateway.Policy{Contracts: program, Context: customer}, Logger: slog.New(slog.DiscardHandler)}))
	defer gate.Close()
	front := httptest.NewServer(gate)
	defer front.Close()

	fmt.Println("ready")
	io.Copy(io.Discard, os.Stdin)
	var all sync.WaitGroup
	for i := range conversations {
		name := fmt.Sprint(m.Name, ", conversation ", i)
		order := m.Order
		if order == "" {
			order = name
		}
		input := fmt.Sprintf(`{"order_id":%q,"amount":%d}`, order, amount)
		all.Go([]func(){
			func() { must(agent.Run(ctx, input+"\n"+name, toolgate.WithContext(customer))) },
			func() { callOverMCP(ctx, server, input) },
			func() { m.askGateway(front.URL, input+"\n"+name) },
		}[i%3])
	}
	all.Wait()
}

func callOverMCP(ctx context.Context, server *mcpserver.Server, input string) {
	serverIn, clientOut := io.Pipe()
	clientIn, serverOut := io.Pipe()
	go server.Serve(ctx, serverIn, serverOut, "")
	client := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil)
	session := must(client.Connect(ctx, &mcp.IOTransport{Reader: clientIn, Writer: clientOut}, nil))
	defer session.Close()
	must(session.CallTool(ctx, &mcp.CallToolParams{Name: "refund", Arguments: json.RawMessage(input)}))
}

// askGateway is a client that runs whatever call it is given.
func (m member) askGateway(url, prompt string) {
	body := fmt.Sprintf(`{"model":%q,"max_tokens":100,"messages":[{"role":"user","content":%q}],
		"tools":[{"name":"refund","input_schema":{"type":"object"}}]}`, tt.ModelName, prompt)
	request := must(http.NewRequest(http.MethodPost, url+"/v1/messages", strings.NewReader(body)))
	request.Header.Set("X-Api-Key", m.Key)
	response := must(http.DefaultClient.Do(request))
	defer response.Body.Close()
	reply := string(must(io.ReadAll(response.Body)))
	switch {
	case gjson.Get(reply, "stop_reason").Str == "tool_use":
		m.pay()
	case response.StatusCode != http.StatusOK && !strings.Contains(reply, "approval_pending"):
		panic(reply)
	}
}
