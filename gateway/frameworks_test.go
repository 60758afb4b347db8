package gateway_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/toolgate/toolgate/internal/testkit/testenv"
	"github.com/toolgate/toolgate/journal"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

// Each program in testdata/frameworks has the same conversation through a real framework, once for each
// case that it is given. The model thinks before every reply.

// refundScript is the model's side of that conversation, with the prefix that the framework gives its tools.
func refundScript(prefix string) []tt.Reply {
	getOrder, refund := prefix+"get_order", prefix+"refund"
	return []tt.Reply{
		tt.Thinking("1").Text("Looking.").Call(getOrder, badLookup), // the gateway refuses it
		tt.Thinking("2").Text("Looking again.").Call(getOrder, orderA),
		tt.Thinking("3").Text("A small refund.").Call(refund, `{"id":"A","amount":10}`), // a person denies it in the framework
		tt.Thinking("4").Call(refund, refund30),                                         // a person approves it at the gateway
		tt.Thinking("5").Call(getOrder, `{"id":"B"}`),                                   // the tool throws
		tt.Thinking("6").Text("Done."),
		tt.Thinking("7").Call(refund, refund30), // asked for in a second message, and refused
		tt.Thinking("8").Text("It was refunded before."),
	}
}

var (
	wantedLines    = []string{"get_order A", "refund 30", "get_order B", "Done.", "It was refunded before."}
	wantedOutcomes = "refused ok not_run ok failed refused"
)

// A frameworkCase is one conversation, with a gateway of its own.
type frameworkCase struct {
	API      string   `json:"api"` // messages, chat or responses
	Streamed bool     `json:"streamed"`
	URL      string   `json:"url"`
	Key      string   `json:"key"`
	More     []string `json:"more"` // further messages of the user's

	rig          *rig
	movesMarkers bool     // the client's own prompts differ in their cache markers
	lines        []string // the tools that ran, and the answers
}

func newFrameworkCase(t *testing.T, api string, streamed bool) *frameworkCase {
	r := newRig(t, refundsNeedApproval, waiting)
	return &frameworkCase{API: api, Streamed: streamed, URL: r.url, Key: r.key, rig: r}
}

// runCases runs the program, and meanwhile approves every call that waits at a gateway.
func runCases(t *testing.T, program *exec.Cmd, cases ...*frameworkCase) {
	given, _ := json.Marshal(cases)
	var stdout, stderr bytes.Buffer
	program.Args, program.Stdout, program.Stderr = append(program.Args, string(given)), &stdout, &stderr
	ended := make(chan error, 1)
	go func() { ended <- program.Run() }()
	for len(ended) == 0 {
		time.Sleep(100 * time.Millisecond)
		for _, c := range cases {
			runs, err := c.rig.store.Journal().List(t.Context(), journal.Filter{Pending: true})
			if ok(t, err); len(runs) > 0 {
				c.rig.decidePending(true)
			}
		}
	}
	var lines [][]string
	if err := <-ended; err != nil || json.Unmarshal(stdout.Bytes(), &lines) != nil {
		t.Fatalf("%v: %s%s", err, &stdout, &stderr)
	}
	if stderr.Len() > 0 {
		t.Logf("%s", &stderr)
	}
	for i, c := range cases {
		c.lines = lines[i]
	}
}

// check compares the case with what the script should lead to. Each prompt must extend the one before.
func (c *frameworkCase) check(t *testing.T, lines []string, outcomes string) {
	if !slices.Equal(c.lines, lines) {
		t.Fatalf("the program printed:\n%s", strings.Join(c.lines, "\n"))
	}
	requests := c.rig.api.Requests()
	requests = requests[:slices.IndexFunc(requests, func(r *tt.Request) bool { return bytes.Contains(r.Body, []byte("Already refunded.")) })+1]
	for i, request := range requests[1:] {
		if !c.movesMarkers {
			extends(t, request, requests[i])
		}
		if request.Stream != c.Streamed {
			t.Errorf("a request has stream set to %t", request.Stream)
		}
	}
	contains(t, requests[len(requests)-3].Results()[0].Text, "!withheld")
	contains(t, string(requests[len(requests)-1].Body), "313.37", `"thinking":"1"`, `"thinking":"3"`, `"thinking":"5"`)
	contains(t, c.rig.logs.String(), `"route":"`+c.API)

	records, err := c.rig.store.Journal().Read(t.Context(), c.rig.rows()[0].Run, "shop", 0)
	ok(t, err)
	var statuses []string
	decisions := 0
	for _, record := range records {
		if record.Result != nil {
			statuses = append(statuses, string(record.Result.Status))
		}
		if record.Decision != nil {
			decisions++
		}
	}
	if got := strings.Join(statuses, " "); got != outcomes || decisions != 1 {
		t.Errorf("the calls ended as %q, with %d decisions", got, decisions)
	}
}

func TestFrameworks(t *testing.T) {
	if !testenv.Isolate(t) {
		return
	}
	for _, framework := range []struct{ name, program, python, apis string }{
		{"vercel", "vercel.cjs", "", "responses chat messages"},
		{"agents for TypeScript", "agents.cjs", "", "responses chat"},
		{"agents for Python", "with_agents.py", "agents", "responses chat"},
		{"langchain for TypeScript", "langchain.cjs", "", "responses chat messages"},
		{"langchain for Python", "with_langchain.py", "langchain", "responses chat"},
	} {
		t.Run(framework.name, func(t *testing.T) {
			t.Parallel()
			program := testenv.FrameworkNode(t, "testdata/frameworks/"+framework.program)
			if framework.python != "" {
				program = testenv.FrameworkPython(t, framework.python, "testdata/frameworks/"+framework.program)
				program.Env = append(program.Env, "PYTHONDONTWRITEBYTECODE=1")
			}
			var cases []*frameworkCase
			for api := range strings.FieldsSeq(framework.apis) {
				for _, streamed := range []bool{false, true} {
					c := newFrameworkCase(t, api, streamed)
					c.rig.api.Add(refundScript("")...)
					cases = append(cases, c)
				}
			}
			runCases(t, program, cases...)
			for _, c := range cases {
				t.Run(fmt.Sprintf("%s streamed=%t", c.API, c.Streamed), func(t *testing.T) { c.check(t, wantedLines, wantedOutcomes) })
			}
		})
	}
}

func TestClaudeCodeRefundsOnceThoughItCompactsOrDelegates(t *testing.T) {
	testenv.Variable(t, "TOOLGATE_TEST_FRAMEWORKS") // skip before the server expects anything
	if !testenv.Isolate(t) {
		return
	}
	const getOrder, refund = "mcp__shop__get_order", "mcp__shop__refund"
	// Claude Code offers an MCP tool only once the model has searched for it.
	find := func(tools string) tt.Reply { return tt.Call("ToolSearch", `{"query":"select:`+tools+`"}`) }
	tryAgain := []tt.Reply{find(getOrder + "," + refund), tt.Call(getOrder, orderA), tt.Call(refund, refund30)}
	delegate := tt.Call("Agent", `{"description":"Refund","prompt":"Refund order A.","subagent_type":"general-purpose","run_in_background":false}`)

	c := newFrameworkCase(t, "messages", true)
	c.movesMarkers, c.More = true, []string{"/compact", "And again.", "Delegate it."}
	api, script := c.rig.api, refundScript("mcp__shop__")
	api.Add(find(getOrder)).Add(script[:2]...).Add(find(refund)).Add(script[2:]...)
	api.Add(tt.Text("<summary>The customer wants order A refunded.</summary>"))
	api.Add(tryAgain...).Add(tt.Text("Not after compacting."))
	api.Add(delegate).Add(tryAgain...).Add(tt.Text("I could not."), tt.Text("Nor through an agent."))
	api.ExpectRefusal("Invalid `signature`") // it keeps the last thinking from before its summary, which the gateway then drops
	runCases(t, testenv.FrameworkNode(t, "testdata/frameworks/claude-code.cjs"), c)
	c.check(t, append(slices.Clip(wantedLines), "", "get_order A", "Not after compacting.", "get_order A", "Nor through an agent."),
		"ok refused ok ok not_run ok failed refused"+" ok ok refused"+" ok ok refused ok")
	if n := strings.Count(c.rig.logs.String(), `"rules":["once"]`); n != 3 {
		t.Errorf("the second refund was refused as one %d times", n)
	}
}
