package config_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/tidwall/gjson"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/config"
	"github.com/toolgate/toolgate/internal/testkit/testenv"
	"github.com/toolgate/toolgate/toolgatetest"
)

const shopAPI = `openapi: 3.1.0
paths:
  /orders/{id}:
    parameters: [{name: id, in: path, required: true, schema: {type: string}}]
    get: {operationId: getOrder, summary: Look up an order.}
    post:
      operationId: orders/refund
      summary: Refund an order.
      requestBody: {required: true, content: {application/json: {schema: {type: object, required: [amount], properties: {amount: {type: number}}}}}}
    put: {operationId: upload, requestBody: {required: true, content: {application/octet-stream: {}}}}
`

// load writes files, each a path and its text, in a new working folder, and loads a config there.
func load(t *testing.T, text string, files ...string) (*config.Config, error) {
	t.Chdir(t.TempDir())
	for files = append(files, "c.yaml", text); len(files) > 0; files = files[2:] {
		os.MkdirAll(filepath.Dir(files[0]), 0o700)
		os.WriteFile(files[0], []byte(files[1]), 0o600)
	}
	return config.Load("c.yaml")
}

func wantText(t *testing.T, got any, want string) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(got), want) {
		t.Errorf("got %v, want %q", got, want)
	}
}

const shopEntry = `
contracts: [shop.ape]
tools:
  - openapi: shop.yaml
    base_url: ${SHOP}/v1
    headers: {Authorization: "Bearer ${SHOP_TOKEN}"}
    idempotency_header: Idempotency-Key
    tools:
      orders/refund: {rate: 1/h, approve: amount > 50}
`

var shopFiles = []string{"shop.yaml", shopAPI, "shop.ape", "task orders_refund:\n  inputs: id: String, amount: Decimal\n  constraints: amount < 100\n"}

func TestOpenAPITools(t *testing.T) {
	echoShop(t)
	t.Setenv("SHOP_TOKEN", "dummy{braced}token")
	_, tools := mustOpen(t, shopEntry, shopFiles...)
	expectCalls(t, tools,
		"getOrder", `{"id":"A 1"}`, `GET /v1/orders/A%201  auth="Bearer [redacted]"`,
		"orders_refund", `{"id":"7","amount":100}`, "refused",
		"orders_refund", `{"id":"7","amount":19.99}`, `POST /v1/orders/7 {"amount":19.99} auth="Bearer [redacted]" key=32`,
		"orders_refund", `{"id":"7","amount":1}`, "rate limit")
	wantText(t, tools.Skipped(), `"upload"`)
}

func TestOperationsAreJudgedWithoutTheirAddressOrKey(t *testing.T) {
	cfg, err := load(t, shopEntry, shopFiles...)
	if err != nil {
		t.Fatal(err)
	}
	settings, err := cfg.ClientSettings()
	if err != nil || len(settings.Tools) != 2 {
		t.Fatal(settings.Tools, err)
	}
	read, refund := toolgate.Tool{}.With(settings.Tools[0].Options...), toolgate.Tool{}.With(settings.Tools[1].Options...)
	if read.Effect != toolgate.Read || read.Approval != nil || settings.Tools[1].Rate == nil || !refund.Approval(&toolgate.Call{Input: json.RawMessage(`{"amount":51}`)}) {
		t.Errorf("%+v\n%+v", read, refund)
	}
	if _, partial, err := cfg.Checker([]string{"getOrder"}); err != nil || partial != nil {
		t.Error(partial, err)
	}
	os.Remove("shop.yaml")
	_, err = cfg.ClientSettings()
	wantText(t, err, "shop.yaml")
}

func TestDeferredToolsGetAToolSearch(t *testing.T) {
	const entry = "tools: [{openapi: shop.yaml, base_url: 'https://shop.example', defer_loading: true, tools: {getOrder: {defer_loading: false, allowed_callers: [direct, code_execution_20260120]}}}]\n"
	const code = "{type: code_execution_20260120, name: code_execution}"
	for serverTools, want := range map[string]string{
		code: "tool_search_tool_bm25",
		code + ", {type: tool_search_tool_regex_20251119, name: tool_search_tool_regex}": "tool_search_tool_regex",
	} {
		cfg, tools := mustOpen(t, entry+"server_tools: ["+serverTools+"]", shopFiles...)
		api := toolgatetest.New(t, toolgatetest.Text("Done."))
		settings := cfg.AgentConfig()
		settings.Model = api.Model()
		agent, err := tools.NewAgent(settings)
		if err == nil {
			_, err = agent.Run(t.Context(), "Hello.")
		}
		if err != nil {
			t.Fatal(err)
		}
		sent := gjson.GetBytes(api.Requests()[0].Field("tools"), "#.[name,defer_loading,allowed_callers]").Raw
		wantText(t, sent, `[["getOrder",["direct","code_execution_20260120"]],["orders_refund",true],["code_execution"],["`+want+`"]]`)
	}
}

func TestFaultsInImportsAndOffers(t *testing.T) {
	const api = "tools: [{openapi: shop.yaml, base_url: 'https://shop.example', "
	for text, want := range map[string]string{
		api + "tools: {getOrdr: {approve: true}}}]":             `did you mean "getOrder"?`,
		api + "tools: {orders/refund: , orders_refund: }}]":     "which are one operation",
		api + "exclude: [nothing]}]":                            "matches none of its operations",
		api + "include: 'up*'}]":                                "its body is application/octet-stream",
		api + "include: []}]":                                   "include lists nothing",
		api + "name: shop}]":                                    "names its own tools",
		api + "inputs: {}}]":                                    "inputs belongs to an entry with mcp_servers",
		api + "allowed_callers: []}]":                           "lists nobody",
		api + "allowed_callers: [code]}]":                       "the choices are direct, code_execution_",
		api + "allowed_callers: [code_execution_20260120]}]":    "must include code execution",
		"tools: [{openapi: shop.yaml}]":                         "set a base URL",
		"tools: [{name: t, http: {url: x}, headers: {a: b}}]":   "indent it under http",
		"tools: [{name: t, allowed_callers: [direct]}]":         "this one has nothing to run",
		"tools: [{mcp_servers: absent.json}]":                   "absent.json: cannot be read",
		"tools: [{mcp_servers: shop.yaml}]":                     "invalid JSON on line 1",
		"tools: [{mcp_servers: h.json, servers: {flies: {}}}]":  `no server named "flies"`,
		"tools: [{mcp_servers: h.json, exclude: files}]":        "disabled or excluded",
		"agents: [{name: a}]\ntools: [{agent: a, timeout: 1s}]": "an agent takes no timeout",
	} {
		_, _, err := open(t, text, "shop.yaml", shopAPI, "h.json", `{"mcpServers":{"files":{"command":"x"}}}`)
		wantText(t, err, want)
	}
}

func TestHostFiles(t *testing.T) {
	t.Setenv("FROM_SHELL", "shell")
	t.Setenv("HOME", "/home/someone")
	for _, test := range []struct {
		path, text, options string
		want, secrets       []string
	}{{
		path: ".mcp.json",
		text: `{"mcpServers": {"a": {"type": "stdio", "command": "npx", "args": ["${FROM_SHELL}", "${ABSENT:-else}", "--api-key", "dummy-1"], "env": {}},
			"b": {"type": "http", "url": "https://b.example/${FROM_SHELL}", "headers": {"X-Api-Key": "dummy-2"}}}}`,
		want:    []string{"a [npx shell else --api-key dummy-1] []  map[]", "b [] [] https://b.example/shell map[X-Api-Key:dummy-2]"},
		secrets: []string{"dummy-1", "dummy-2"},
	}, {
		path: "claude_desktop_config.json",
		text: "\ufeff" + `{"globalShortcut": "", "mcpServers": {"a": {"command": "npx", "args": ["mcp-remote", "Authorization:${HEADER}", "postgres://u:dummy-3@db/x"],
			"env": {"HEADER": "Bearer dummy-token"}}, "off": {"command": "x", "disabled": true}}}`,
		want:    []string{"a [npx mcp-remote Authorization:${HEADER} postgres://u:dummy-3@db/x] [HEADER=Bearer dummy-token]  map[]"},
		secrets: []string{"dummy-token", "dummy-3"},
	}, {
		path: "app/.cursor/mcp.json",
		text: `{"mcpServers": {"a": {"command": "npx -y tool ${workspaceFolderBasename} ${userHome}${/}x", "env": {"A": "${env:FROM_SHELL}", "PORT": 80, "B": null}}}}`,
		want: []string{"a [npx -y tool app /home/someone/x] [A=shell PORT=80]  map[]"},
	}, {
		path: "app/.vscode/mcp.json",
		text: `{ // for the team
			"inputs": [{"type": "promptString", "id": "it", "password": true}, {"type": "pickString", "id": "zone", "default": "eu"},],
			"servers": {"a": {"command": "node", "args": ["${input:zone}", "${input:it}"], "envFile": "${workspaceFolder}/.env", "env": {"C": "own"}}, /* no more */ },}`,
		options: ", inputs: {it: dummy-4}",
		want:    []string{`a [node eu dummy-4] [A=x$Y#z B=say "hi" C=own D= E_TOKEN=dummy #5]  map[]`},
		secrets: []string{"dummy-4", "dummy #5"},
	}, {
		path: "settings.json",
		text: `{"editor.tabSize": 2, "mcp": {"servers": {"a": {"type": "sse", "url": "https://a.example"}, "b": {"command": "x"}}}}`, options: ", include: a",
		want: []string{"a [] [] https://a.example map[]"},
	}, {
		path: ".claude.json",
		text: `{"mcpServers": {"a": {"command": "user"}, "b": {"command": "b"}}, "projects": {"/elsewhere": {"mcpServers": {"c": {"command": "c"}}},
			".": {"mcpServers": {"a": {"command": "local"}}, "disabledMcpServers": ["b"]}}}`,
		want: []string{"a [local] []  map[]"},
	}} {
		env := "# keys\r\nA=x$Y#z # note\r\nexport B=\"say \\\"hi\\\"\"\r\nC=file\rD= # none\r\nE_TOKEN='dummy #5'\r\n"
		cfg, err := load(t, "tools: [{mcp_servers: "+test.path+test.options+"}]", test.path, test.text, "app/.env", env)
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		for _, entry := range cfg.Tools {
			got = append(got, fmt.Sprintf("%s %v %v %s %v", entry.MCP.Name, entry.MCP.Command, entry.MCP.Env, entry.MCP.URL, entry.MCP.Headers))
		}
		if diff := cmp.Diff(test.want, got); diff != "" {
			t.Errorf("%s: %s", test.path, diff)
		}
		for _, secret := range test.secrets {
			if !slices.Contains(cfg.AgentConfig().Secrets, secret) {
				t.Errorf("%s: %q is not masked", test.path, secret)
			}
		}
	}
}

func TestAServerThatCannotBeStartedAsItsHostWouldIsAFault(t *testing.T) {
	for server, want := range map[string]string{
		`{"command": "x", "args": ["${input:key}"]}`:   `inputs: {key: "${SOME_VARIABLE}"}`,
		`{"command": "x", "args": ["${ABSENT}"]}`:      "ABSENT is not set",
		`{"command": "${config:python.path}"}`:         "only its host knows ${config:python.path}",
		`{"command": "x", "sandboxEnabled": true}`:     "no sandbox",
		`{"command": "x", "args": "-y"}`:               "args must be a list",
		`{"command": "x", "envFile": "c.yaml"}`:        "c.yaml:1: a line must be NAME=value",
		`{"command": "x", "tools": []}`:                "tools lists no tool",
		`{"url": "https://a.example", "oauth": {}}`:    "OAuth",
		`{"type": "ws", "url": "wss://a.example/mcp"}`: `its type is "ws"`,
		`7`: "either a command or a url",
	} {
		_, _, err := open(t, "tools: [{mcp_servers: h.json}]", "h.json", `{"servers": {"s": `+server+`}}`)
		wantText(t, err, `c.yaml:1:10: h.json: the server "s": `)
		wantText(t, err, want)
	}
}

func TestAHostsServersRestrictAClientsTools(t *testing.T) {
	cfg, err := load(t, "tools: [{mcp_servers: h.json, servers: {my files: {rate: 1/s, tools: {write: {approve: true}}}}}]",
		"h.json", `{"servers": {"my files": {"command": "${ABSENT}"}}}`)
	if err != nil {
		t.Fatal(err)
	}
	settings, err := cfg.ClientSettings()
	var got []string
	for _, tool := range settings.Tools {
		got = append(got, fmt.Sprint(tool.Name, " ", tool.Rate != nil, toolgate.Tool{}.With(tool.Options...).Approval != nil))
	}
	slices.Sort(got)
	wantText(t, fmt.Sprint(got, err), "[mcp__my_files__* true false write true true] <nil>")
}

func TestARunFindsAndCallsOneOfGitHubsDeferredOperations(t *testing.T) {
	description := filepath.Join(testenv.Variable(t, "TOOLGATE_TEST_OPENAPI"), "api.github.com.json")
	echoShop(t)
	cfg, tools := mustOpen(t, fmt.Sprintf("budget: {run: 10, allowance: 1}\ntools: [{openapi: %q, base_url: '${SHOP}', defer_loading: true}]", description))
	api := toolgatetest.New(t,
		toolgatetest.Block(`{"type":"server_tool_use","id":"srvtoolu_1","name":"tool_search_tool_bm25","input":{"query":"open an issue"}}`).
			Block(`{"type":"tool_search_tool_result","tool_use_id":"srvtoolu_1","content":{"type":"tool_search_tool_search_result","tool_references":[{"type":"tool_reference","tool_name":"issues_create"}]}}`).
			Call("issues_create", `{"owner":"o","repo":"r","title":"T"}`),
		toolgatetest.Text("Done."))
	settings := cfg.AgentConfig()
	settings.Model = api.Model()
	agent, err := tools.NewAgent(settings)
	if err == nil {
		_, err = agent.Run(t.Context(), "Open an issue.")
	}
	if err != nil {
		t.Fatal(err)
	}
	wantText(t, api.Requests()[1].Results()[0].Text, `POST /repos/o/r/issues {"title":"T"}`)
}
