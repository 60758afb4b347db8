package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// A job is a row of the table. One without a size is measured once.
type job struct {
	name string
	size int
	unit string
	do   func(t *trial, size int) usage
}

var jobs = []job{
	{"Start-up: an empty program with the same libraries", 0, "", startUp("", "empty")},
	{"Start-up: `toolgate call`", 0, "", startUp("0.3", "toolgate", "call", "add", `{"a":0.1,"b":0.2}`)},
	{"Many tools: `toolgate call`", 500, "tools", func(t *trial, n int) usage {
		manyTools(t, n)
		return t.prints("A-1", "toolgate", "call", "tool_7", `{"order":"A-1"}`)
	}},
	{"Many tools: `toolgate run`", 500, "tools", func(t *trial, n int) usage {
		manyTools(t, n)
		return t.prints(answer, "toolgate", "run", "Hello")
	}},
	{"Many tools: listed over MCP", 500, "tools", listOverMCP},
	{"Long run: made by the library, on SQLite", 1000, "turns", longRun},
	{"Long run: `toolgate resume`", 1000, "turns", resume},
	{"Long run: its page in the dashboard", 1000, "turns", func(t *trial, n int) usage {
		needLongRun(t, n)
		return t.serve(func(url string) { t.fetch("add", must(http.NewRequest("GET", url+"run?id=long", nil))) }, "ui")
	}},
	{"Large result: library, as text", 5, "MB", resultInLibrary("text", 0)},
	{"Large result: library, as a struct", 5, "MB", resultInLibrary("struct", len(`{"Rows":[]}`)-len(","))},
	{"Large result: `toolgate call`", 5, "MB", func(t *trial, n int) usage {
		largeResult(t, n)
		t.expect(len(t.run(0, "toolgate", "call", "dump")) == n*1e6, "the result was not printed whole")
		return t.usage()
	}},
	{"Large result: `toolgate mcp`", 5, "MB", func(t *trial, n int) usage {
		largeResult(t, n)
		return t.overMCP(func(s *mcp.ClientSession) { t.call(s, "dump", `{}`, fmt.Sprintf("of %d bytes", n*1e6-1)) })
	}},
	{"Chat of 20 agents: `toolgate chat`", 40, "messages", groupChat},
	{"Audit: `toolgate audit`", 100, "MB", audit},
	{"Calls through `toolgate mcp`", 200, "calls", func(t *trial, n int) usage {
		return t.overMCP(func(s *mcp.ClientSession) {
			for i := range n {
				t.call(s, "add", fmt.Sprintf(`{"a":%d,"b":1}`, i), strconv.Itoa(i+1))
			}
		})
	}},
	{"Requests through `toolgate serve`", 100, "requests", gateway},
	{"Gateway with rules: Claude route, short runs", 100, "calls", throughDoor("", claudeRoute, shortRuns)},
	{"Gateway with rules: Claude route, one run", 30, "calls", throughDoor("", claudeRoute, oneRun)},
	{"Gateway with rules: Responses, short runs", 100, "calls", throughDoor("", responsesRoute(false), shortRuns)},
	{"Gateway with rules: Responses, one run", 30, "calls", throughDoor("", responsesRoute(false), oneRun)},
	{"Gateway with rules: stored responses, short runs", 100, "calls", throughDoor(recordFull, responsesRoute(true), shortRuns)},
	{"Gateway with rules: stored responses, one run", 30, "calls", throughDoor(recordFull, responsesRoute(true), oneRun)},
	{"Gateway with rules: one of two upstreams is down", 100, "calls", throughDoor(twoUpstreams, claudeRoute, shortRuns)},
	{"Gateway's runs: `toolgate runs stats`", 100, "calls", afterGatewayRuns("refund", "runs", "stats")},
	{"Gateway's runs: `toolgate replay`", 100, "calls", afterGatewayRuns("", "replay", "--owner", "shop")},
	{"Calls API: short runs", 100, "calls", throughDoor("", callsAPI, shortRuns)},
	{"Calls API: one run", 100, "calls", throughDoor("", callsAPI, oneRun)},
	{"Hook: by HTTP, one session", 100, "calls", throughDoor("", hookByHTTP, oneRun)},
	{"Hook: `toolgate hook`, a session's last call", 30, "calls", localHook},
	{"Approval: held at the gateway", 40, "calls", holdRefunds},
	{"Approval: waiting there for 5 s", 40, "calls", waitForApproval},
	{"Approval: listed and decided in `toolgate ui`", 40, "calls", approveAll},
	{"Approval: delivered afterwards", 40, "calls", deliverApproved},
	{"Webhooks: refusals in one run", 100, "events", webhooks},
	{"Rules: `toolgate test`", 200, "cases", testCases},
	{"Rules: a `rule on` for every ten tools", 500, "tools", sharedRules},
	{"Audit with rules: short runs", 4000, "calls", auditShop(plainLog, shortRuns)},
	{"Audit with rules: one run", 400, "calls", auditShop(plainLog, oneRun)},
	{"Audit with rules: Claude Code's sessions", 4000, "calls", auditShop(claudeCodeLog, shortRuns)},
	{"Audit with rules: Responses requests", 4000, "calls", auditShop(responsesLog, shortRuns)},
	{"Audit with rules: OpenTelemetry spans", 4000, "calls", auditShop(spanLog, shortRuns)},
	{"Audit with `--draft`: short runs", 4000, "calls", draft(shortRuns)},
	{"Audit with `--draft`: one run", 400, "calls", draft(oneRun)},
	{"OpenAPI: `toolgate run`", 300, "operations", openAPI},
	{"`mcp_servers`: `toolgate run`, with the servers' CPU", 3, "servers", hostServers},
}

const (
	recordFull   = "gateway: {record: full}"
	twoUpstreams = "upstreams: [{base_url: 'http://127.0.0.1:9', api_key: dummy}, {provider: anthropic}]"
)

// startUp takes the median of many runs.
func startUp(want, program string, args ...string) func(*trial, int) usage {
	return func(t *trial, _ int) usage {
		runs := make([]usage, 31)
		for i := range runs {
			runs[i] = t.prints(want, program, args...)
		}
		slices.SortFunc(runs, func(a, b usage) int { return cmp.Compare(a.cpu, b.cpu) })
		return runs[len(runs)/2]
	}
}

func manyTools(t *trial, n int) {
	var tools strings.Builder
	for i := range n {
		fmt.Fprintf(&tools, `
  - name: tool_%d
    description: Look up an order in region %[1]d.
    command: [cat]
    input_schema:
      type: object
      required: [order]
      properties:
        order: {type: string, pattern: "^A-[0-9]+$"}
        limit: {type: integer, minimum: 0, maximum: %[1]d}
        status: {type: string, enum: [open, shipped, delivered]}`, i)
	}
	t.config("tools:" + tools.String())
}

func listOverMCP(t *trial, n int) usage {
	manyTools(t, n)
	return t.overMCP(func(s *mcp.ClientSession) {
		listed := 0
		for _, err := range s.Tools(t.ctx, nil) {
			check(err)
			listed++
		}
		t.expect(listed == n, "%d tools were listed", listed)
	})
}

// longRuns has the store of each long run that was made, since making one waits on the disk.
var longRuns = map[int][]byte{}

func longRun(t *trial, n int) usage {
	used := t.prints(strconv.Itoa(n), "library", "turns", strconv.Itoa(n))
	longRuns[n] = must(os.ReadFile(filepath.Join(t.dir, "store.db")))
	return used
}

func needLongRun(t *trial, n int) {
	if longRuns[n] == nil {
		longRun(t, n)
	}
	check(os.WriteFile(filepath.Join(t.dir, "store.db"), longRuns[n], 0o600))
}

func resume(t *trial, n int) usage {
	needLongRun(t, n)
	t.config("tools: {ape: calculator.ape}\nbudget: {run: 100}")
	used := t.prints(answer, "toolgate", "resume", "long", "Go on.")
	t.expect(t.model.Requests()[0].Turn() > n, "the conversation was not sent whole")
	return used
}

// resultInLibrary looks for the result's size, which is some extra bytes over, in what the model is shown.
func resultInLibrary(form string, extra int) func(*trial, int) usage {
	return func(t *trial, n int) usage {
		return t.prints(fmt.Sprintf(" of %d bytes", n*1e6+extra), "library", form, strconv.Itoa(n))
	}
}

func largeResult(t *trial, megabytes int) {
	t.write("result.txt", megabytes*100_000, func(int) string { return "some text\n" })
	t.config("tools: {name: dump, description: Print it., effect: read, input_schema: {type: object}, command: [cat, result.txt]}")
}

func groupChat(t *trial, messages int) usage {
	var names []string
	for i := range 20 {
		names = append(names, fmt.Sprint("agent", i))
	}
	t.config(fmt.Sprintf("agents: [{name: %s}]\nchat: {from: agent0, max_turns: %d, group: {members: [%s], selection: round_robin}}",
		strings.Join(names, "}, {name: "), messages, strings.Join(names, ", ")))
	used := t.prints(answer, "toolgate", "chat", "Hello")
	t.expect(len(t.model.Requests()) == messages-1, "the agents sent %d requests", len(t.model.Requests()))
	return used
}

// refundRules read one conversation, since those of the audit's log all have the same orders.
const refundRules = `context: customer: String, now: DateTime

entity Order: id: String, customer: String, status: String, total: Decimal, placed: DateTime

task get_order:
    inputs: order_id: String
    outputs: order: Order
    constraints: order.customer == context.customer

task refund:
    inputs: order_id: String, amount: Decimal
    constraints:
        - let o = last(r.output for r in results(get_order) if r.output.id == order_id) else "Call get_order first."
        - o.status == "delivered"
        - 0 < amount <= o.total
        - days_between(o.placed, context.now) <= 30
        - not any(c.input.order_id == order_id for c in calls(refund))
`

// audit checks conversations of ten lookups and ten refunds, of which one is too large.
func audit(t *trial, megabytes int) usage {
	messages := `{"role":"user","content":"Please refund my orders."}`
	exchange := func(id, tool, input, output string) {
		messages += fmt.Sprintf(`,{"role":"assistant","content":[{"type":"text","text":%q},{"type":"tool_use","id":%q,"name":%q,"input":%s}]}`+
			`,{"role":"user","content":[{"type":"tool_result","tool_use_id":%[2]q,"content":%[5]q}]}`,
			strings.Repeat("Let me look into that for you. ", 10), id, tool, input, output)
	}
	for i := range 10 {
		exchange(fmt.Sprint("get", i), "get_order", fmt.Sprintf(`{"order_id":"A-%d"}`, i),
			fmt.Sprintf(`{"id":"A-%d","customer":"c-17","status":"delivered","total":80,"placed":"2026-01-01T00:00:00Z"}`, i))
		exchange(fmt.Sprint("refund", i), "refund", fmt.Sprintf(`{"order_id":"A-%d","amount":%d}`, i, 72+i), "Refunded.")
	}
	line := `{"messages":[` + messages + "]}\n"
	n := megabytes * 1e6 / len(line)
	t.write("log.jsonl", n, func(int) string { return line })
	t.write("refunds.ape", 1, func(int) string { return refundRules })
	output := t.run(3, "toolgate", "audit", "--contracts", "refunds.ape",
		"--context", "customer=c-17", "--context", "now=2026-01-02T00:00:00Z", "log.jsonl")
	want := fmt.Sprintf("%d of %d calls", n, 20*n)
	t.expect(strings.Contains(strings.ReplaceAll(output, ",", ""), want), "the audit did not refuse %s", want)
	return t.usage()
}

func gateway(t *trial, n int) usage {
	t.config("model: claude-sonnet-5-6")
	return t.overGateway(func(c *client) {
		for run := range n {
			c.askClaude(answer, run, nil)
		}
	})
}

// overMCP measures toolgate mcp while use is its client.
func (t *trial) overMCP(use func(*mcp.ClientSession)) usage {
	client := mcp.NewClient(&mcp.Implementation{Name: "scale"}, nil)
	session := must(client.Connect(t.ctx, &mcp.CommandTransport{Command: t.command("toolgate", "mcp")}, nil))
	use(session)
	check(session.Close())
	return t.usage()
}

func (t *trial) call(s *mcp.ClientSession, tool, input, want string) {
	result := must(s.CallTool(t.ctx, &mcp.CallToolParams{Name: tool, Arguments: json.RawMessage(input)}))
	text := result.Content[0].(*mcp.TextContent).Text
	t.expect(!result.IsError && strings.Contains(text, want), "%s gave %.300s", tool, text)
}
