package config_test

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/config"
	"github.com/toolgate/toolgate/internal/schema"
	"github.com/toolgate/toolgate/internal/testkit/testenv"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/spend"
)

func TestMain(m *testing.M) {
	testenv.ClearCredentials()
	m.Run()
}

// open loads a config in a new working folder. The further texts are names and contents of files.
func open(t *testing.T, text string, files ...string) (*config.Config, *config.Toolset, error) {
	t.Chdir(t.TempDir())
	for files = append(files, "c.yaml", text); len(files) > 0; files = files[2:] {
		os.WriteFile(files[0], []byte(files[1]), 0o600)
	}
	cfg, err := config.Load("c.yaml")
	if err != nil {
		return nil, nil, err
	}
	tools, err := cfg.OpenTools(t.Context())
	if err == nil {
		t.Cleanup(func() { tools.Close() })
		err = tools.Check()
	}
	return cfg, tools, err
}

func mustOpen(t *testing.T, text string, files ...string) (*config.Config, *config.Toolset) {
	t.Helper()
	cfg, tools, err := open(t, text, files...)
	if err != nil {
		t.Fatal(err)
	}
	return cfg, tools
}

const anyTool = "tools:\n  - name: t\n    input_schema: {type: object}\n    command: [cat]\n"

func TestAgentSettings(t *testing.T) {
	cfg, _ := mustOpen(t, `
model: claude-opus-4-6
fallback_models: claude-sonnet-4-6
system: Pay $${AMOUNT} or ${TOOLGATE_ABSENT:-nothing}.
max_tokens: 16_000
max_turns: 7
thinking: 2048
compaction: 60000
cache: false
betas: [one]
request: {metadata: {n: 9007199254740993, x: 0.10, half: .5, big: 1e400, day: 2027-01-31, s: "1"}}
server_tools: [{type: web_search_20250305, name: web_search}]
budget:
  - {run: 0.1, call: 0, tool_calls: 0, model_calls: 3, allowance: $1}
  - {name: team, month: 123456.123456789}
prices: {mine: {input: 0, output: 0.3}}
`)
	c := cfg.AgentConfig()
	got := []any{c.Model.Name(), c.Fallbacks[0].Name(), c.System, c.MaxTokens, c.MaxTurns, *c.Thinking, c.Compact, c.NoCache, c.Betas,
		fmt.Sprintf("%s", c.Fields["metadata"]), c.ServerTools[0].Name(), c.Budgets, c.Prices["mine"]}
	want := []any{"claude-opus-4-6", "claude-sonnet-4-6", "Pay ${AMOUNT} or nothing.", 16000, 7, toolgate.Thinking{Budget: 2048}, 60000, true, []string{"one"},
		`{"n":9007199254740993,"x":0.10,"half":0.5,"big":1e400,"day":"2027-01-31","s":"1"}`, "web_search",
		[]spend.Budget{{Run: 10 * spend.Cent, Call: spend.Nothing, ToolCalls: spend.Nothing, ModelCalls: 3, Allowance: spend.Dollar}, {Name: "team", Month: 123456_123456789}},
		spend.Price{Input: spend.Nothing, Output: 30 * spend.Cent}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestDefaultsYieldToATool(t *testing.T) {
	_, set := mustOpen(t, `
defaults: {timeout: 30s, repair: true, approve: true, price: 0.01, effect: idempotent, max_result: 1KiB}
tools:
  - &base {name: a, input_schema: {type: object}, command: cat}
  - {<<: *base, name: b, timeout: 1m, repair: false, approve: false, price: 0, effect: write, strict: true, parallel: true}
  - {ape: t.ape, name: two}
`, "t.ape", "task one:\n  steps: return 1\ntask two:\n  steps: return 2\n")
	var got []string
	for _, x := range set.Tools {
		got = append(got, fmt.Sprintln(x.Name, x.Timeout, x.Repair, x.Approval != nil, x.Price, x.Effect, x.MaxResult, x.Strict, x.Parallel))
	}
	want := []string{"a 30s true true 0.01 idempotent 1024 false false\n", "b 1m0s false false 0.00 write 1024 true true\n", "two 30s true true 0.01 read 1024 false false\n"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestEachFaultIsReportedOnceWithItsLine(t *testing.T) {
	t.Setenv("SHOP_TOKEN", "hunter2")
	bomb := "a0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := range 30 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 9))
	}
	for text, want := range map[string]string{
		"\nmax_token: 5":                            `2:1: unknown key "max_token" in the config; did you mean "max_tokens"?`,
		"budget: {run: }":                           "1:15: run has no value",
		"budget: {run: -1}":                         "negative",
		"budget: {run: 0,50}":                       `unknown key "50"`,
		"budget: 5":                                 "1:9: budget must be keys and values",
		"budget: {run: 1}\nbudget: {run: 9}":        `2:1: the key "budget" is already set on line 1`,
		"max_turns: 1.9":                            "not a whole number",
		"max_turns: 0":                              "1 or more",
		"max_turns: ${SHOP_TOKEN}":                  `"[redacted]" is not`,
		"system: Use ${SHOP_TOKEN}":                 "looks like a secret",
		"model: ${TOOLGATE_ABSENT}":                 "1:8: the environment variable TOOLGATE_ABSENT is not set",
		"system: Note: be kind":                     "1:13: invalid YAML",
		"model: a\n---\nmodel: b":                   "second YAML document",
		"tools:\n\t- name: t\n\t\tcommand: x":       "not tabs",
		"model:\u00a0a\nsystem: b":                  "no-break spaces",
		"- a":                                       "the config must be keys and values",
		"\nthinking: 10":                            "2:1: the thinking budget is 10",
		"\ncompaction: 10":                          "2:1: compaction",
		"request: {model: x}":                       `request field "model"`,
		"timezone: Mars/Olympus":                    "not a time zone",
		"prices: {m: {input: 1}}":                   "both an input and an output",
		"context: {zip: 01234}":                     "quote it",
		"contracts: [absent.ape]":                   "1:13: absent.ape: cannot be read",
		"context: &a {b: *a}":                       "refer to themselves",
		bomb:                                        "aliases expand too far",
		strings.Repeat("[", 1e5):                    "invalid YAML",
		strings.Repeat("#\n", 3<<20):                "limit of 4 MiB",
		"system: caf\xe9 noir":                      "UTF-8",
		"tools: [cat]":                              "a tool must be keys and values",
		"tools: [{name: t}]":                        "to say what it runs",
		"tools: [{command: [cat]}]":                 "needs a name",
		"tools: [{name: t, command: []}]":           "needs a program",
		"tools: [{name: t, comand: [cat]}]":         `did you mean "command"?`,
		"tools: [{name: t, command: cat -n}]":       "as in [cat, -n]",
		"tools: [{name: t, command: [cat]}]":        "needs an input_schema",
		anyTool + "    timeout: 30":                 "5:14: timeout: \"30\" is not a length of time",
		anyTool + "    effect: raed":                `did you mean "read"?`,
		anyTool + "    approve:":                    "approve has no value",
		anyTool + "    approve: ture":               "5:14: approve",
		anyTool + "    env: [TOOLGATE_ABSENT]":      "5:11: the environment variable",
		anyTool + anyTool[len("tools:\n"):]:         `5:5: there is already a tool named "t", from c.yaml:2:5`,
		strings.Replace(anyTool, "t\n", "a b\n", 1): "2:5: tool \"a b\": a name must be",
	} {
		_, _, err := open(t, text)
		if faults, _ := err.(config.Faults); len(faults) != 1 || !strings.Contains(err.Error(), want) || faults[0].File != "c.yaml" {
			t.Errorf("%.60q:\n got %.400v\nwant %s", text, err, want)
		}
	}
}

func TestApprovalConditions(t *testing.T) {
	const tool = `
tools:
  - name: pay
    command: [cat]
    input_schema: {type: object, required: [amount], properties: {amount: {type: number}, to: {type: string}, parts: {type: integer}}}
    approve: `
	for _, c := range []struct {
		condition, input string
		want             journal.Verdict
	}{
		{`amount > 100`, `{"amount":100}`, journal.Admitted},
		{`amount > 100`, `{"amount":100.000000000000000001}`, journal.Pending},
		{`amount > 100`, `{"amount":1e300}`, journal.Pending},
		{`amount > 100 or to != "us"`, `{"amount":1,"to":"us"}`, journal.Admitted},
		{`amount > 100 or to != "us"`, `{"amount":1}`, journal.Pending},
		{`amount / (parts ?? 1) > 100`, `{"amount":1,"parts":0}`, journal.Pending},
		{`{properties: {amount: {exclusiveMinimum: 100}}}`, `{"amount":100}`, journal.Admitted},
		{`{properties: {amount: {exclusiveMinimum: 100}}}`, `{"amount":101}`, journal.Pending},
	} {
		_, set := mustOpen(t, tool+c.condition)
		checker, _ := toolgate.NewChecker(set.Tools...)
		if got := checker.Check(toolgate.Call{Tool: "pay", Input: []byte(c.input)}, nil); got.Verdict != c.want {
			t.Errorf("%s on %s: got %v, want %s", c.condition, c.input, got, c.want)
		}
	}
	for _, condition := range []string{"amont > 100", "amount", "{required: [amont]}"} {
		if _, _, err := open(t, tool+condition); err == nil || !strings.HasPrefix(err.Error(), "c.yaml:6:14: approve") {
			t.Errorf("%s: got %v", condition, err)
		}
	}
}

func TestWhatCountsAsASecret(t *testing.T) {
	for assignment, want := range map[string]string{
		"DEBUG=1":                                     "1",
		"AUTH_ENABLED=true":                           "true",
		"STAGE=production":                            "production",
		"SHOP=api.shop.example":                       "api.shop.example",
		"TOKEN_URL=https://a.test/t":                  "https://a.test/t",
		"SHOP=db12345678.shop.example":                "db12345678.shop.example",
		"CUSTOMER_ID=cus4eC39HqLy":                    "cus4eC39HqLy",
		"VAULT_SECRET_ID=4eC39HqLy":                   "[redacted]",
		"SHOP_KEY=abcd":                               "[redacted]",
		"PGPASSWORD=correct horse":                    "[redacted]",
		"SHOP=sk_live_4eC39HqLyjWD":                   "[redacted]",
		"HEADER=Bearer abcdefgh":                      "Bearer [redacted]",
		"DB_URL=postgres://u:pw@h/d":                  "[redacted]",
		"HOOK_URL=https://a.test/services/T0AB12CD34": "[redacted]",
	} {
		name, value, _ := strings.Cut(assignment, "=")
		t.Setenv(name, value)
		cfg, set := mustOpen(t, anyTool+"    env:\n      X: ${"+name+"}")
		if got := cfg.Policy().Text(value); got != want || (len(set.Tools[0].Secrets) > 0) != (want != value) {
			t.Errorf("%s is shown as %q, want %q", assignment, got, want)
		}
	}
}

func TestContextTakesTheDeclaredTypes(t *testing.T) {
	cfg, _ := mustOpen(t, "contracts: t.ape\ncontext: {id: 17, limit: '2.50', other: [1], label: x, maybe: 1.10, unread: true, loose: '7'}\n"+anyTool,
		"t.ape", "context: id: String, limit: Decimal, vip: Boolean, maybe: String?, unread: String, loose: Any\ntask t:\n  constraints: context.id != '' and context.limit > 0 and context.vip\n")
	values, err := cfg.RunContext(nil, []string{"vip=true", "label=a=5"})
	if got, _ := json.Marshal(values); string(got) != `{"id":"17","label":"a=5","limit":2.50,"loose":"7","maybe":"1.10","other":[1],"unread":"true","vip":true}` {
		t.Errorf("got %s, %v", got, err)
	}
	if _, err := cfg.RunContext(nil, []string{"limit=high"}); err == nil {
		t.Error("a Decimal took a word")
	}
}

func TestALineOfTheWrongTypeShowsItsValue(t *testing.T) {
	cfg, _ := mustOpen(t, "contracts: c.ape\n", "c.ape", "context: limit: Decimal\ntask t:\n  constraints: context.limit > 0\n")
	_, err := cfg.LineContext(toolgate.Context{}, map[string]json.RawMessage{"limit": []byte(`"1,200"`)})
	if want := `expected Decimal, but it is "1,200"`; !strings.Contains(fmt.Sprint(err), want) {
		t.Errorf("got %v, want %s", err, want)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const clean = "system: |\n  Grüße\n  again\nbudget:\n  run: 0.50\ntools:\n  - name: t\n    input_schema: {type: object}\n    command: [cat]\n"
	utf16 := func(order unicode.Endianness) string {
		text, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(clean, "\n", "\r\n"))
		return text
	}
	for name, text := range map[string]string{"BOM": "\uFEFF" + clean, "CRLF": strings.ReplaceAll(clean, "\n", "\r\n"),
		"UTF-16LE": utf16(unicode.LittleEndian), "UTF-16BE": utf16(unicode.BigEndian), "tabs": "system: |\n\tGrüße\n\tagain\nbudget:\n\trun:\t0.50\ntools:\n\t- {name: t, input_schema: {type: object}, command: [cat]}\n"} {
		cfg, set, err := open(t, text)
		if err != nil || cfg.System != "Grüße\nagain\n" || cfg.Budgets()[0].Run != 50*spend.Cent || set.Tools[0].Name != "t" {
			t.Errorf("%s: got %+v, %v", name, cfg, err)
		}
	}
}

func TestTheSchemaForEditors(t *testing.T) {
	raw, err := config.Schema()
	compiled, compileErr := schema.Compile(raw)
	if err != nil || compileErr != nil {
		t.Fatal(err, compileErr)
	}
	for text, valid := range map[string]bool{
		`{"budget":{"run":0.5},"max_turns":"${N}","tools":[{"name":"t","command":["cat"],"timeout":"1s","approve":true,"env":["A"]}]}`: true,
		`{"budget":[{"name":"a","day":1}],"prices":{"m":{"input":1,"output":2}},"request":{"a":{}},"thinking":true}`:                   true,
		`{"budget":{"rnu":0.5}}`:      false,
		`{"defaults":{"effect":"x"}}`: false,
	} {
		if faults := compiled.Check([]byte(text), false).Faults; (len(faults) == 0) != valid {
			t.Errorf("%s: got %v", text, faults)
		}
	}
	type section struct {
		Properties map[string]struct{ Description string }
	}
	var root struct {
		Defs map[string]json.RawMessage `json:"$defs"`
	}
	if err := json.Unmarshal(raw, &root); err != nil {
		t.Fatal(err)
	}
	root.Defs["Config"] = raw
	for name, definition := range root.Defs {
		var s section
		if err := json.Unmarshal(definition, &s); err != nil && string(definition) != "true" {
			t.Errorf("%s: %v", name, err)
		}
		for key, property := range s.Properties {
			if property.Description == "" {
				t.Errorf("%s.%s has no doc tag", name, key)
			}
		}
	}
}

func TestAnyShapeGivesAConfigOrFaults(t *testing.T) {
	keys := strings.Fields("tools budget prices context request defaults server_tools contracts thinking name command env ape approve input_schema run long input <<")
	leaves := []string{"", "~", "0", "-1", "true", "cat", "''", "[]", "{}", "'${TOOLGATE_ABSENT}'", "&a x", "*a", "!!int x", "!!bool x", "!!null x", ".inf"}
	var value func(t *rapid.T, depth int) string
	value = func(t *rapid.T, depth int) string {
		shape := rapid.IntRange(0, 3).Draw(t, "shape")
		if depth > 0 && (shape == 0 || depth > 3) {
			return rapid.SampledFrom(leaves).Draw(t, "leaf")
		} else if depth > 0 && shape == 1 {
			return "[" + value(t, depth+1) + "]"
		}
		var members []string
		for _, key := range rapid.SliceOfN(rapid.SampledFrom(keys), 1, 3).Draw(t, "keys") {
			members = append(members, key+": "+value(t, depth+1))
		}
		return "{" + strings.Join(members, ", ") + "}"
	}
	t.Chdir(t.TempDir())
	rapid.Check(t, func(t *rapid.T) {
		os.WriteFile("c.yaml", []byte(value(t, 0)), 0o600)
		cfg, err := config.Load("c.yaml")
		if err == nil {
			_, err = cfg.OpenTools(t.Context())
		}
		if faults, _ := err.(config.Faults); err != nil && len(faults) == 0 {
			t.Fatalf("got %#v", err)
		}
	})
}
