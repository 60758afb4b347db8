package draft_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/ape"
	"github.com/toolgate/toolgate/cmd/toolgate/internal/audit"
	"github.com/toolgate/toolgate/cmd/toolgate/internal/draft"
	"github.com/toolgate/toolgate/cmd/toolgate/internal/logs"
	"github.com/toolgate/toolgate/internal/external"
	"github.com/toolgate/toolgate/internal/testkit/testenv"
)

func reports(t *testing.T, contracts, log string) (all []audit.Report) {
	t.Helper()
	program, err := ape.Compile("draft.ape", contracts)
	if err != nil {
		t.Fatalf("%v\n%s", err, contracts)
	}
	policy, err := external.NewPolicy(external.Settings{Contracts: program})
	if err != nil {
		t.Fatal(err)
	}
	for report := range (&audit.Auditor{Policy: policy}).Audit(t.Context(), []logs.File{{Stream: strings.NewReader(log)}}) {
		if report.Err != nil {
			t.Fatal(report.Err)
		}
		all = append(all, report)
	}
	return all
}

// checkedDraft asserts what a draft promises: with every candidate in force, it finds no fault in its log.
func checkedDraft(t *testing.T, log string) string {
	t.Helper()
	d := draft.New()
	for _, report := range reports(t, "", log) {
		d.Add(report.Steps)
	}
	source, err := d.Source()
	if err != nil {
		t.Fatalf("%v\n%.3000s", err, log)
	}
	for _, report := range reports(t, regexp.MustCompile(`(?m)^( +)# - `).ReplaceAllString(source, "$1- "), log) {
		for _, finding := range report.Findings {
			if !report.Steps[finding.Call].IsMalformed {
				t.Fatalf("line %d: %+v\n%s\n%.3000s", report.Line, finding, source, log)
			}
		}
	}
	return source
}

// conversation takes a tool, its input and its result for each call.
func conversation(calls ...string) string {
	var messages []string
	for ; len(calls) > 0; calls = calls[3:] {
		result, _ := json.Marshal(calls[2])
		messages = append(messages, fmt.Sprintf(`{"role":"assistant","content":[{"type":"tool_use","id":"a","name":%q,"input":%s}]}`, calls[0], calls[1]),
			fmt.Sprintf(`{"role":"tool","tool_call_id":"a","content":%s}`, result))
	}
	return "[" + strings.Join(messages, ",") + "]\n"
}

func TestTypesAndCandidates(t *testing.T) {
	var log string
	for i, reason := range []string{"late", "broken", "late", "other", "broken", "late"} {
		log += conversation(
			"mcp__shop__list-orders", `{"since":"2026-01-02"}`, fmt.Sprintf(`{"orders":[{"id":"A%d","note":null},{"id":"B","note":"x"}]}`, i),
			"refund", fmt.Sprintf(`{"order_id":"A%d","amount":%d.5,"reason":%q}`, i, i+1, reason), "Done.")
	}
	source := checkedDraft(t, log)
	for _, want := range []string{
		"task list_orders:", "since: Date", "orders: List<Order>", "note: String?", "amount: Decimal", "outputs: result: String",
		"# - @order-id-known any(v.id == order_id for r in results(list_orders) for v in r.output.orders)",
		"# - @order-id-once not any(c.input.order_id == order_id for c in calls(refund))",
		`# - @reason-values reason in ["broken", "late", "other"]`,
		"# - @amount-range 1.5 <= amount <= 6.5",
	} {
		if !strings.Contains(source, want) {
			t.Errorf("it lacks %s:\n%s", want, source)
		}
	}
	unknown := conversation("refund", `{"order_id":"Z","amount":1,"reason":"late"}`, "Done.")
	if source := checkedDraft(t, log+unknown); strings.Contains(source, "order-id-known") {
		t.Errorf("a candidate did not hold in every call:\n%s", source)
	}
}

func TestAnyLogGivesADraftThatHolds(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 8))
	pick := func(words ...string) string { return words[random.IntN(len(words))] }
	names := strings.Fields(`id id id Id user_id r c v result string date list input context tool null true not if in for else let note inputs a-b año _ 1 k_123 a\nb`)
	scalars := []string{`"A"`, `"A"`, `"B"`, `1`, `2`, `-2.5`, `1e3`, `1e400`, `12345678901234567890`, `null`, `true`, `""`, `"{x}\n\u2028\u001b#"`, `"2026-01-02"`, `"2026-01-02T03:04:05Z"`}
	var value func(r *rand.Rand, depth int) string
	object := func(r *rand.Rand, depth int) string {
		var members []string
		used := map[string]bool{}
		for range 1 + r.IntN(3) {
			name := names[r.IntN(len(names))]
			if member := `"` + name + `":` + value(r, depth+1); !used[name] && random.IntN(8) > 0 {
				members, used[name] = append(members, member), true
			}
		}
		return "{" + strings.Join(members, ",") + "}"
	}
	// Each tool's values follow a seed of its own, so that they mostly have one shape.
	value = func(r *rand.Rand, depth int) string {
		kind, scalar := r.IntN(4+depth), scalars[r.IntN(1+r.IntN(len(scalars)))]
		switch {
		case kind == 0:
			scalar = "[" + value(r, depth+1) + "]"
		case kind == 1:
			scalar = object(r, depth)
		}
		if random.IntN(12) == 0 {
			return pick(scalars...)
		}
		return scalar
	}
	for round := range uint64(400) {
		tools := []string{"get", pick("put", "if", "calls", "a.b", "Get", "mcp__a__get", "mcp__a__b-c", "task"), "post"}
		var log string
		for range 1 + random.IntN(3) {
			var calls []string
			for i, tool := range tools {
				r := rand.New(rand.NewPCG(round, uint64(i)))
				calls = append(calls, tool, object(r, 0), pick(value(rand.New(rand.NewPCG(round, 9)), -2), object(rand.New(rand.NewPCG(round, 9)), 0)))
			}
			log += conversation(calls...)
		}
		checkedDraft(t, log)
	}
}

func TestRealLogsGiveDraftsThatHold(t *testing.T) {
	for _, name := range []string{"airline/conversations", "assistant/banking", "assistant/travel", "assistant/workspace"} {
		log, err := os.ReadFile(testenv.Data(t, name+".jsonl"))
		if err != nil {
			t.Fatal(err)
		}
		if source := checkedDraft(t, string(log)); !strings.Contains(source, "-known any(") {
			t.Errorf("%s: no value was traced to a result", name)
		}
	}
}
