//go:build unix

package cli_test

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/toolgate/toolgate/internal/testkit/testenv"
	"github.com/toolgate/toolgate/toolgatetest"
	"github.com/toolgate/toolgate/tools/mcptool"
)

// A sampleTool is a schema that a real library wrote, with inputs to try.
type sampleTool struct {
	Description    string
	Schema         json.RawMessage
	Valid, Invalid []json.RawMessage
	NeedsAdapting  bool // the API refuses the schema as it stands
}

type sampleCall struct {
	tool        string
	description string
	input       json.RawMessage
}

// samples are the tools of one library, and the calls to them.
type samples struct {
	claudeTools, openAITools []map[string]any
	valid, invalid           []sampleCall
}

func newSamples(tools []sampleTool) (s samples) {
	for i, tool := range tools {
		name := fmt.Sprint("tool", i)
		s.claudeTools = append(s.claudeTools, map[string]any{"name": name, "input_schema": tool.Schema})
		s.openAITools = append(s.openAITools, map[string]any{"type": "function", "function": map[string]any{"name": name, "parameters": tool.Schema}})
		for _, input := range tool.Valid {
			s.valid = append(s.valid, sampleCall{name, tool.Description, input})
		}
		for _, input := range tool.Invalid {
			s.invalid = append(s.invalid, sampleCall{name, tool.Description, input})
		}
	}
	return s
}

func TestSchemasOfRealLibrariesAreEnforced(t *testing.T) {
	for name, load := range map[string]func(*testing.T) []sampleTool{
		"old Zod":      func(t *testing.T) []sampleTool { return zodTools(t, "zod-old") },
		"new Zod":      func(t *testing.T) []sampleTool { return zodTools(t, "zod-new") },
		"old Pydantic": func(t *testing.T) []sampleTool { return pydanticTools(t, "pydantic-old") },
		"new Pydantic": func(t *testing.T) []sampleTool { return pydanticTools(t, "pydantic-new") },
		"resend-mcp":   resendTools,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tools := load(t)
			s := newSamples(tools)
			t.Logf("%d tools, %d valid calls and %d invalid ones", len(tools), len(s.valid), len(s.invalid))
			if len(s.valid) < 50 || len(s.invalid) < 50 {
				t.Fatal("there are too few calls")
			}
			t.Run("run", s.testRun)
			t.Run("OpenAI route", func(t *testing.T) {
				s.testGateway(t, "/v1/chat/completions", s.openAITools, "choices.0.message.tool_calls")
			})
			t.Run("Claude route", func(t *testing.T) {
				// This route passes tools on as the client wrote them.
				s := newSamples(slices.DeleteFunc(tools, func(tool sampleTool) bool { return tool.NeedsAdapting }))
				s.testGateway(t, "/v1/messages", s.claudeTools, `content.#(type=="tool_use")#`)
			})
			t.Run("audit", s.testAudit)
		})
	}
}

func zodTools(t *testing.T, module string) []sampleTool {
	return printedTools(t, testenv.RecentNode(t), "testdata/schemas/zod.cjs", testenv.SchemaLibraries(t, "node_modules/"+module))
}

func pydanticTools(t *testing.T, environment string) []sampleTool {
	return printedTools(t, testenv.SchemaLibraries(t, environment+"/bin/python"), "testdata/schemas/pydantic_types.py")
}

func printedTools(t *testing.T, program string, args ...string) (tools []sampleTool) {
	cmd := exec.Command(program, args...)
	cmd.Stderr = os.Stderr
	output, err := cmd.Output()
	if err == nil {
		err = json.Unmarshal(output, &tools)
	}
	if err != nil {
		t.Fatal(err)
	}
	return tools
}

// resendServer returns the command and environment of resend-mcp, whose backend is at url.
func resendServer(t *testing.T, url string) ([]string, map[string]string) {
	return []string{testenv.RecentNode(t), testenv.SchemaLibraries(t, "node_modules/resend-mcp/dist/index.js")},
		map[string]string{"RESEND_API_KEY": "re_dummy", "RESEND_BASE_URL": url, "RESEND_DASHBOARD_URL": url}
}

// resendTools gives each tool a valid input with all its properties, and spoils it in one property at a time.
func resendTools(t *testing.T) (tools []sampleTool) {
	command, env := resendServer(t, "http://127.0.0.1:9")
	client, err := mcptool.Connect(t.Context(), mcptool.Server{Name: "resend", Command: command, Env: env, Dir: t.TempDir(), OnSkip: func(why error) { t.Error(why) }})
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	for _, tool := range client.Tools() {
		valid := marshal(t, exampleOf(gjson.ParseBytes(tool.Schema)))
		sample := sampleTool{Description: tool.Name, Schema: tool.Schema, Valid: []json.RawMessage{valid}}
		for name, v := range gjson.ParseBytes(valid).ForEach {
			var spoiled string
			switch {
			case strings.Contains(v.Raw, exampleEmail):
				spoiled = strings.ReplaceAll(v.Raw, exampleEmail, "ann..lee@example.com")
			case len(sample.Invalid) == 0 && gjson.GetBytes(tool.Schema, "properties."+name.Str+".type").Str == "string":
				spoiled = "1"
			default:
				continue
			}
			invalid, _ := sjson.SetRawBytes(slices.Clone(valid), name.Str, []byte(spoiled))
			sample.Invalid = append(sample.Invalid, invalid)
		}
		tools = append(tools, sample)
	}
	return tools
}

const exampleEmail = "ann.lee@example.com"

// exampleOf knows as much of JSON Schema as resend-mcp uses.
func exampleOf(schema gjson.Result) any {
	if listed := schema.Get("[const,enum.0].0"); listed.Exists() {
		return listed.Value()
	}
	if branch := schema.Get("[anyOf.0,oneOf.0].0"); branch.Exists() {
		return exampleOf(branch)
	}
	switch schema.Get("type").Str {
	case "object":
		members := map[string]any{}
		for name, property := range schema.Get("properties").ForEach {
			members[name.Str] = exampleOf(property)
		}
		return members
	case "array":
		return slices.Repeat([]any{exampleOf(schema.Get("items"))}, max(1, int(schema.Get("minItems").Int())))
	case "integer", "number":
		return max(1, schema.Get("minimum").Int())
	case "boolean":
		return true
	}
	examples := map[string]string{"": "text", "email": exampleEmail, "uri": "https://example.com",
		"uuid": "123e4567-e89b-42d3-a456-426614174000", "date-time": "2027-01-31T09:30:00Z", "date": "2027-01-31"}
	return examples[schema.Get("format").Str]
}

func marshal(t *testing.T, v any) []byte {
	t.Helper()
	data, err := json.Marshal(v)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// A workspace runs the binary in a folder of its own, against a scripted API.
type workspace struct {
	*testing.T
	dir string
	api *toolgatetest.Server
}

func newWorkspace(t *testing.T) workspace { return workspace{t, t.TempDir(), toolgatetest.New(t)} }

func (w workspace) write(name string, content any) {
	if err := os.WriteFile(filepath.Join(w.dir, name), marshal(w.T, content), 0o600); err != nil {
		w.Fatal(err)
	}
}

func (w workspace) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(w.Context(), "toolgate", args...)
	cmd.Dir = w.dir
	cmd.Env = append(w.api.Env(), "PATH="+os.Getenv("PATH"), "HOME="+w.dir, "ANTHROPIC_CONFIG_DIR="+w.dir, "GORACE=atexit_sleep_ms=0")
	return cmd
}

func (w workspace) output(wantCode int, args ...string) string {
	w.Helper()
	var stderr bytes.Buffer
	cmd := w.command(args...)
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if cmd.ProcessState.ExitCode() != wantCode {
		w.Fatalf("%v: %v\n%.3000s", args, err, &stderr)
	}
	return string(output)
}

func replyWith(calls []sampleCall) (reply toolgatetest.Reply) {
	for _, c := range calls {
		reply = reply.Call(c.tool, string(c.input))
	}
	return reply
}

// expectResults checks that the model's latest request has, for each call, a result with this text.
func (w workspace) expectResults(calls []sampleCall, want string) {
	w.Helper()
	requests := w.api.Requests()
	results := requests[len(requests)-1].Results()
	if len(results) != len(calls) {
		w.Fatalf("%d calls have %d results", len(calls), len(results))
	}
	for i, c := range calls {
		if !strings.Contains(results[i].Text, want) {
			w.Errorf("%s, on %s: got %q", c.description, c.input, results[i].Text)
		}
	}
}

const refusedResult = "The call was refused"

func (s samples) testRun(t *testing.T) {
	w := newWorkspace(t)
	var entries []map[string]any
	for _, tool := range s.claudeTools {
		entries = append(entries, map[string]any{"name": tool["name"], "input_schema": tool["input_schema"], "effect": "read", "command": []string{"echo", "it ran"}})
	}
	w.write("toolgate.yaml", map[string]any{"tools": entries})
	for want, calls := range map[string][]sampleCall{"it ran": s.valid, refusedResult: s.invalid} {
		w.api.Add(replyWith(calls), toolgatetest.Text("Done."))
		w.output(0, "run", "Go.")
		w.expectResults(calls, want)
	}
}

// serve starts a gateway, and returns a function that posts to it.
func (w workspace) serve(args ...string) func(path string, body any) gjson.Result {
	key := strings.TrimSpace(w.output(0, "keys", "create", "test"))
	cmd := w.command(append([]string{"serve", "--listen", "127.0.0.1:0"}, args...)...)
	stdout, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		w.Fatal(err)
	}
	w.Cleanup(func() { cmd.Wait() }) // the end of the test's context has killed it
	line, _ := bufio.NewReader(stdout).ReadString('\n')
	url := strings.TrimSpace(strings.TrimPrefix(line, "listening on "))
	return func(path string, body any) gjson.Result {
		request, err := http.NewRequest(http.MethodPost, url+path, bytes.NewReader(marshal(w.T, body)))
		if err != nil {
			w.Fatal(err)
		}
		request.Header = http.Header{"Authorization": {"Bearer " + key}, "Content-Type": {"application/json"}, "Anthropic-Version": {"2023-06-01"}}
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			w.Fatal(err)
		}
		defer response.Body.Close()
		answer, _ := io.ReadAll(response.Body)
		if response.StatusCode != http.StatusOK {
			w.Fatalf("%s: %s %.3000s", path, response.Status, answer)
		}
		return gjson.ParseBytes(answer)
	}
}

// testGateway posts to a route whose answers have their calls at callsPath.
func (s samples) testGateway(t *testing.T, route string, tools any, callsPath string) {
	w := newWorkspace(t)
	post := w.serve()
	countCalls := func(prompt string) int {
		request := map[string]any{"model": toolgatetest.ModelName, "max_tokens": 16_000, "tools": tools,
			"messages": []any{map[string]any{"role": "user", "content": prompt}}}
		return len(post(route, request).Get(callsPath).Array())
	}
	w.api.Add(replyWith(s.valid))
	if delivered := countCalls("Make valid calls."); delivered != len(s.valid) {
		t.Errorf("%d of %d valid calls were delivered", delivered, len(s.valid))
	}
	w.api.Add(replyWith(s.invalid), toolgatetest.Text("Refused."))
	if delivered := countCalls("Make invalid calls."); delivered > 0 {
		t.Errorf("%d invalid calls were delivered", delivered)
	}
	w.expectResults(s.invalid, refusedResult)
}

func (s samples) testAudit(t *testing.T) {
	w := newWorkspace(t)
	calls := slices.Concat(s.valid, s.invalid)
	var blocks []any
	for i, c := range calls {
		blocks = append(blocks, map[string]any{"type": "tool_use", "id": fmt.Sprint("toolu_", i), "name": c.tool, "input": c.input})
	}
	w.write("tools.json", s.claudeTools)
	w.write("log.jsonl", map[string]any{"messages": []any{
		map[string]any{"role": "user", "content": "Go."}, map[string]any{"role": "assistant", "content": blocks}}})
	refused := map[int]string{}
	for line := range strings.Lines(w.output(3, "audit", "--json", "--tools", "tools.json", "log.jsonl")) {
		refused[int(gjson.Get(line, "call").Int())] = gjson.Get(line, "faults").Raw
	}
	for i, c := range calls {
		if isInvalid := i >= len(s.valid); (refused[i] != "") != isInvalid {
			t.Errorf("%s, on %s: the faults are %q", c.description, c.input, refused[i])
		}
	}
}

func TestOnlyValidMailReachesResend(t *testing.T) {
	t.Parallel()
	var sent atomic.Int32
	backend := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		sent.Add(1)
		io.WriteString(w, `{"id":"mail-1"}`)
	}))
	defer backend.Close()
	command, env := resendServer(t, backend.URL)
	w := newWorkspace(t)
	w.write("toolgate.yaml", map[string]any{"tools": []any{map[string]any{"mcp": map[string]any{"name": "resend", "command": command, "env": env}}}})
	const mail = `{"from":"shop@example.com","to":[%q],"subject":"Hello","text":"Hello."}`
	w.api.Add(toolgatetest.Call("send-email", fmt.Sprintf(mail, "ann..lee@example.com")).Call("send-email", fmt.Sprintf(mail, exampleEmail)), toolgatetest.Text("Done."))
	w.output(0, "run", "Go.")
	results := w.api.Requests()[1].Results()
	if !strings.Contains(results[0].Text, refusedResult) || !strings.Contains(results[1].Text, "mail-1") || sent.Load() != 1 {
		t.Errorf("%d requests reached the backend, and the results are %v", sent.Load(), results)
	}
}

func TestTheGatewayReadsMoneyWrittenAsStrings(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	const contracts = `
entity Order: total: Decimal
task get_order:
    outputs: order: Order
task refund:
    inputs: amount: Decimal
    constraints: any(amount <= r.output.total for r in results(get_order)) else "Too much."`
	if err := os.WriteFile(filepath.Join(w.dir, "refunds.ape"), []byte(contracts), 0o600); err != nil {
		t.Fatal(err)
	}
	post := w.serve("--contracts", "refunds.ape")
	w.api.Add(toolgatetest.Call("refund", `{"amount":"80.01"}`), toolgatetest.Call("refund", `{"amount":"80.00"}`))
	answer := post("/v1/messages", json.RawMessage(`{"model":"`+toolgatetest.ModelName+`","max_tokens":100,
		"tools":[{"name":"get_order","input_schema":{"type":"object"}},
			{"name":"refund","input_schema":{"type":"object","properties":{"amount":{"anyOf":[{"type":"number"},{"type":"string"}]}}}}],
		"messages":[{"role":"user","content":"Refund it."},
			{"role":"assistant","content":[{"type":"tool_use","id":"toolu_1","name":"get_order","input":{}}]},
			{"role":"user","content":[{"type":"tool_result","tool_use_id":"toolu_1","content":"{\"total\":\"80.00\"}"}]}]}`))
	w.expectResults([]sampleCall{{description: "refund"}}, "Too much.")
	if got := answer.Get("content.0.input.amount").Str; got != "80.00" {
		t.Errorf("got %s", answer.Raw)
	}
}
