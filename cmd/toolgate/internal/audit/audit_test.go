package audit_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/ape"
	"github.com/toolgate/toolgate/cmd/toolgate/internal/audit"
	"github.com/toolgate/toolgate/cmd/toolgate/internal/logs"
	"github.com/toolgate/toolgate/internal/external"
	"github.com/toolgate/toolgate/internal/feedback"
	"github.com/toolgate/toolgate/internal/testkit/testenv"
)

func newAuditor(t testing.TB, contracts string, context toolgate.Context) *audit.Auditor {
	t.Helper()
	program, err := ape.Load(contracts)
	if err != nil {
		t.Fatal(err)
	}
	policy, err := external.NewPolicy(external.Settings{Contracts: program})
	if err != nil {
		t.Fatal(err)
	}
	return &audit.Auditor{Policy: policy, Context: context}
}

func shop(t testing.TB) *audit.Auditor {
	return newAuditor(t, "testdata/shop.ape", toolgate.Context{"customer": "c-17"})
}

func reports(t testing.TB, a *audit.Auditor, log io.Reader) iter.Seq[audit.Report] {
	return a.Audit(t.Context(), []logs.File{{Name: "log", Stream: log}})
}

// outcomes has, for each conversation, "ok", its refusals as "call:rule", or "!" and its line.
func outcomes(t *testing.T, a *audit.Auditor, log io.Reader) []string {
	return summarize(reports(t, a, log))
}

func summarize(reports iter.Seq[audit.Report]) (all []string) {
	for report := range reports {
		var words []string
		for _, refusal := range report.Findings {
			words = append(words, fmt.Sprintf("%d:%s", refusal.Call, append(refusal.Faults, toolgate.Fault{Rule: string(refusal.Verdict)})[0].Rule))
		}
		if report.Incomplete != "" && report.Err == nil {
			words = append(words, "in part")
		}
		if report.Err != nil {
			words = append(words, fmt.Sprint("!", report.Line))
		} else if words == nil {
			words = []string{"ok"}
		}
		all = append(all, strings.Join(words, " "))
	}
	return all
}

type step struct{ tool, input, result string }

var (
	lookup = step{"get_order", `{"id":"A"}`, `{"id":"A","customer":"c-17","total":40}`}
	refund = step{"refund", `{"id":"A","amount":30}`, `done [{"\`}
)

func claude(steps ...step) string {
	messages := []string{`{"role":"user","content":"Refund it."}`}
	for _, s := range steps {
		failed := strings.HasPrefix(s.result, "The call was refused") || s.result == "failed"
		messages = append(messages,
			fmt.Sprintf(`{"role":"assistant","content":[{"type":"tool_use","id":"t","name":%q,"input":%s}]}`, s.tool, s.input),
			fmt.Sprintf(`{"role":"user","content":[{"type":"tool_result","tool_use_id":"t","is_error":%t,"content":%q}]}`, failed, s.result))
	}
	return "[" + strings.Join(messages, ",") + "]"
}

func openAI(steps ...step) string {
	messages := []string{`{"role":"user","content":"Refund it."}`}
	for _, s := range steps {
		messages = append(messages,
			fmt.Sprintf(`{"role":"assistant","tool_calls":[{"id":"t","function":{"name":%q,"arguments":%q}}]}`, s.tool, s.input),
			fmt.Sprintf(`{"role":"tool","tool_call_id":"t","content":%q}`, s.result))
	}
	return `{"messages":[` + strings.Join(messages, ",") + "]}"
}

func pretty(text, indent string) string {
	var out bytes.Buffer
	json.Indent(&out, []byte(text), "", indent)
	return out.String()
}

func TestVerdicts(t *testing.T) {
	with := func(member, conversation string) string { return "{" + member + "," + conversation[1:] }
	const tools = `"tools":[{"type":"function","function":{"name":"note","parameters":{"type":"object","required":["text"]}}}]`
	for name, c := range map[string]struct{ log, want string }{
		"looked up":           {claude(lookup, refund), "ok"},
		"not looked up":       {openAI(refund), "0:lookup"},
		"refused calls count": {openAI(refund, lookup, refund), "0:lookup 2:once"},
		"but not if a gate stopped them": {
			claude(step{refund.tool, refund.input, feedback.Refused(nil)}, lookup, refund), "0:lookup"},
		"nor if they were denied or turned away": {openAI(lookup,
			step{refund.tool, refund.input, "Error: The call was denied approval and did not run. Reason: ask first"},
			step{refund.tool, refund.input, "Error: The call was not run, and nothing was changed: the breaker is open"},
			step{refund.tool, `{"id":"A","amount":99}`, "Error: " + feedback.Refused(nil)}, refund), "3:amount"},
		"failed lookup":      {claude(step{lookup.tool, lookup.input, "failed"}, refund), "1:lookup"},
		"invalid result":     {claude(step{lookup.tool, lookup.input, `{"id":"A"}`}, refund), "0:result 1:lookup"},
		"no contract":        {openAI(step{"note", `{broken`, "ok"}), "ok"},
		"broken arguments":   {openAI(lookup, step{"refund", `{"id":`, "ok"}), "1:json"},
		"own context":        {with(`"context":{"customer":"c-9"}`, openAI(lookup, refund)), "1:owner"},
		"own definitions":    {with(tools, openAI(step{"note", `{}`, "ok"}, step{"other", `{}`, "ok"}, refund)), "0:schema 2:lookup"},
		"not a conversation": {`{"role":"user","content":"hi"}`, "!1"},
		"call with no name":  {claude(lookup, step{"", refund.input, "ok"}), "!1"},
		"two forms":          {strings.TrimSuffix(claude(lookup), "]") + "," + openAI(refund, refund)[len(`{"messages":[`):len(openAI(refund, refund))-1], "2:once"},
	} {
		if got := outcomes(t, shop(t), strings.NewReader(c.log)); !slices.Equal(got, []string{c.want}) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestCallsOfOneTurnAreJudgedInOrder(t *testing.T) {
	tooMuch := step{refund.tool, `{"id":"A","amount":99}`, "Error: " + feedback.Refused(nil)}
	for want, turn := range map[string][]step{
		"ok":       {lookup, refund},
		"0:lookup": {refund, lookup},
		"2:once":   {lookup, refund, refund},
		"1:amount": {lookup, tooMuch, refund},
	} {
		var calls []string
		results := ""
		for i, s := range turn {
			calls = append(calls, fmt.Sprintf(`{"id":"t%d","function":{"name":%q,"arguments":%q}}`, i, s.tool, s.input))
			results += fmt.Sprintf(`,{"role":"tool","tool_call_id":"t%d","content":%q}`, i, s.result)
		}
		log := `[{"role":"assistant","tool_calls":[` + strings.Join(calls, ",") + "]}" + results + "]"
		if got := outcomes(t, shop(t), strings.NewReader(log)); !slices.Equal(got, []string{want}) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestTheErrorPatternAppliesToEitherForm(t *testing.T) {
	a := shop(t)
	a.Policy, _ = external.NewPolicy(external.Settings{Contracts: a.Policy.Program(), ErrorPattern: regexp.MustCompile("total")})
	got := outcomes(t, a, strings.NewReader(openAI(lookup, refund)+"\n"+claude(lookup, refund)))
	if want := []string{"1:lookup", "1:lookup"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestMissingContext(t *testing.T) {
	for report := range reports(t, newAuditor(t, "testdata/shop.ape", nil), strings.NewReader(claude(refund))) {
		if _, ok := errors.AsType[*audit.ContextError](report.Err); ok && strings.Contains(report.Err.Error(), "customer") {
			return
		}
	}
	t.Error("the missing field was not named")
}

func TestLayoutsAndEncodings(t *testing.T) {
	good, bad := openAI(lookup, refund), claude(refund)
	want := []string{"ok", "0:lookup", "ok"}
	list := "[" + good + "," + bad + "," + good + "]"
	for layout, text := range map[string]string{
		"lines":         good + "\n\n" + bad + " \n" + good,
		"joined files":  good + "\n\ufeff" + bad + "\n" + good + "\n",
		"list":          list,
		"list by line":  "[\n" + good + ",\n" + bad + ",\n" + good + "\n]\n",
		"pretty list":   pretty(list, "\t"),
		"flat list":     pretty(list, ""),
		"pretty, apart": pretty(good, "  ") + "\n" + pretty(bad, "  ") + "\n" + pretty(good, "  "),
	} {
		little, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
		big, _ := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(text)
		for encoding, log := range map[string]io.Reader{
			"plain": strings.NewReader(text), "trickled": iotest.OneByteReader(strings.NewReader(text)),
			"BOM and CRLF": strings.NewReader("\ufeff" + strings.ReplaceAll(text, "\n", "\r\n")),
			"UTF-16LE":     strings.NewReader(little), "UTF-16BE": strings.NewReader(big),
		} {
			if got := outcomes(t, shop(t), log); !slices.Equal(got, want) {
				t.Errorf("%s, %s: got %q", layout, encoding, got)
			}
		}
	}
}

func TestALineCutAnywhereKeepsItsPlace(t *testing.T) {
	a := shop(t)
	for _, form := range []func(...step) string{claude, openAI} {
		whole, next := form(lookup), form(refund)
		for cut := 2; cut < len(whole); cut++ {
			log := whole[:cut] + "\n" + next + "\nnot JSON\n" + whole[:cut] + "\n" + next + "\n"
			if got, want := outcomes(t, a, strings.NewReader(log)), []string{"!1", "0:lookup", "!3", "!4", "0:lookup"}; !slices.Equal(got, want) {
				t.Fatalf("cut to %s: got %q", whole[:cut], got)
			}
		}
	}
}

func TestBrokenDocuments(t *testing.T) {
	bad := claude(refund)
	spoiled := pretty("["+bad+","+claude(lookup)+","+bad+"]", "  ")
	for name, c := range map[string]struct {
		log  io.Reader
		want string
	}{
		"open list":   {strings.NewReader("[" + bad + ",\n" + bad), "0:lookup 0:lookup !2"},
		"bad element": {strings.NewReader("[" + bad + ",\n{\"messages\":[,]},\n" + bad + "]"), "0:lookup !2 0:lookup"},
		"lost quote":  {strings.NewReader(strings.Replace(spoiled, `"get_order"`, `"get_order`, 1)), "0:lookup !33 0:lookup"},
		"read error":  {io.MultiReader(strings.NewReader(bad+"\n"+bad), iotest.ErrReader(io.ErrClosedPipe)), "0:lookup !2"},
	} {
		if got := strings.Join(outcomes(t, shop(t), c.log), " "); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestALogThatIsNotLinesOfTextSaysWhy(t *testing.T) {
	lines := claude(lookup) + "\n" + claude(refund) + "\n"
	unmarked, _ := unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewEncoder().String(lines)
	for want, log := range map[string]string{
		"compressed": "\x1f\x8b\x08\x00\n\x96\n", "not UTF-8": unmarked, "carriage return": strings.ReplaceAll(lines, "\n", "\r"),
	} {
		all := slices.Collect(reports(t, shop(t), strings.NewReader(log)))
		if len(all) != 1 || !strings.Contains(fmt.Sprint(all[0].Err), want) {
			t.Errorf("got %+v, want one error with %q", all, want)
		}
	}
}

func TestOrderIsKept(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var log strings.Builder
	var want []string
	for range 600 {
		notes := random.IntN(4) * random.IntN(40)
		log.WriteString(openAI(append(slices.Repeat([]step{{"note", "{}", "ok"}}, notes), refund)...) + "\n")
		want = append(want, fmt.Sprint(notes, ":lookup"))
	}
	if diff := cmp.Diff(want, outcomes(t, shop(t), strings.NewReader(log.String()))); diff != "" {
		t.Error(diff)
	}
}

func TestDamageNeverPassesUnseen(t *testing.T) {
	random, a := rand.New(rand.NewPCG(3, 4)), shop(t)
	list := "[" + claude(lookup) + "," + openAI(lookup) + "]"
	for range 2000 {
		log := []byte([]string{list, pretty(list, " "), claude(lookup) + "\n" + openAI(lookup)}[random.IntN(3)])
		log[random.IntN(len(log))] = "\x00\x01"[random.IntN(2)]
		log[random.IntN(len(log))] = "[]{}\"\\\n,"[random.IntN(8)]
		if got := outcomes(t, a, bytes.NewReader(log)); bytes.ContainsAny(log, "\x00\x01") && !strings.Contains(strings.Join(got, ""), "!") {
			t.Fatalf("got %q for %q", got, log)
		}
	}
}

func airline(t testing.TB) (*audit.Auditor, []byte) {
	log, err := os.ReadFile(testenv.Data(t, "airline/conversations.jsonl"))
	if err != nil {
		t.Fatal(err)
	}
	return newAuditor(t, filepath.Join(testenv.Root(), "examples", "airline", "airline.ape"), toolgate.Context{"now": "2024-05-15T15:00:00"}), log
}

func TestAirline(t *testing.T) {
	a, log := airline(t)
	want, _ := os.ReadFile(testenv.Data(t, "airline/expected.tsv"))
	definitions, _ := os.ReadFile(testenv.Data(t, "airline/tools.json"))
	for range 2 { // without the definitions, then with them
		got, conversation, calls := "conversation\tcall\ttool\trules\n", 0, 0
		for report := range reports(t, a, bytes.NewReader(log)) {
			if report.Err != nil {
				t.Fatal(report.Err)
			}
			for _, refusal := range report.Findings {
				var rules []string
				for _, fault := range refusal.Faults {
					rules = append(rules, fault.Rule)
				}
				slices.Sort(rules)
				got += fmt.Sprintf("%d\t%d\t%s\t%s\n", conversation, refusal.Call, refusal.Tool, strings.Join(slices.Compact(rules), ","))
			}
			conversation, calls = conversation+1, calls+len(report.Steps)
		}
		if diff := cmp.Diff(string(want), got); diff != "" || calls != 577 {
			t.Errorf("%d calls, with %d definitions:\n%s", calls, len(a.Tools), diff)
		}
		if a.Tools, _ = logs.ParseTools(definitions); len(a.Tools) != 14 {
			t.Fatalf("%d definitions", len(a.Tools))
		}
	}
}

// The audit is linear if MB/s is the same at each size.
func BenchmarkAudit(b *testing.B) {
	a, log := airline(b)
	run := func(name string, a *audit.Auditor, log []byte) {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(log)))
			for b.Loop() {
				for report := range reports(b, a, bytes.NewReader(log)) {
					if report.Err != nil {
						b.Fatal(report.Err)
					}
				}
			}
		})
	}
	for _, times := range []int{2, 20} {
		run(fmt.Sprintf("conversations=%d", 100*times), a, bytes.Repeat(log, times))
	}
	for _, calls := range []int{900, 9000} {
		run(fmt.Sprintf("one/calls=%d", calls), shop(b), []byte(openAI(append(slices.Repeat([]step{lookup}, calls), refund)...)))
	}
}

func TestOnlyTheGatewayTakesAPlainContractForAWrite(t *testing.T) {
	newAuditor, failing := auditorOf(t, "task pay:\n    inputs: id: String"), step{"pay", `{"id":"A"}`, "Error: it timed out"}
	for asGateway, want := range map[bool]string{false: "ok", true: "1:pending"} {
		a := newAuditor()
		a.AsGateway = asGateway
		if got := outcomes(t, a, strings.NewReader(openAI(failing, failing))); !slices.Equal(got, []string{want}) {
			t.Errorf("as the gateway, %t: got %q", asGateway, got)
		}
	}
}
