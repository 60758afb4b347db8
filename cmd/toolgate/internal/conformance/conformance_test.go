//go:build unix

package conformance_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/toolgate/toolgate/internal/testkit/storetest"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

// A door is a way into toolgate that records runs.
type door struct {
	// open starts what the door needs, and returns a function that sends one conversation as a new run.
	open func(p *project) (send func(conversation))
	// fromClient says that a client runs a turn's calls, after all have been judged.
	fromClient bool
	// skip reports the conversations that the door cannot express. It may be nil.
	skip func(conversation) bool
}

func TestEveryDoorGivesTheSameVerdicts(t *testing.T) {
	doors := maps.Clone(ownDoors)
	maps.Copy(doors, gatewayDoors())
	maps.Copy(doors, callsDoors)
	for name, d := range doors {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newProject(t)
			send, runs := d.open(p), storetest.Open(t, p.location).Journal()
			for _, c := range conversations {
				if d.skip != nil && d.skip(c) {
					continue
				}
				send(c)
				if got, want := outcomesOfLatestRun(t, runs), c.outcomes(d.fromClient); !slices.Equal(got, want) {
					t.Errorf("%s: the outcomes are %q, want %q", c.name, got, want)
				}
				if got, want := p.takeRuns(), c.runs(d.fromClient); !slices.Equal(got, want) {
					t.Errorf("%s: the shop got %q, want %q", c.name, got, want)
				}
			}
			checkReplay(p)
		})
	}
}

// checkReplay expects no change under the same rules, and then exactly those that a looser rule makes.
func checkReplay(p *project) {
	if changes := p.toolgate(succeeds, "replay", "--json"); changes != "" {
		p.t.Errorf("a replay under the same rules found:\n%s", changes)
	}
	p.replace("shop.ape", "amount <= o.total", "amount <= o.total + 1")
	var amounts []string
	for change := range strings.Lines(p.toolgate([]int{3}, "replay", "--json")) {
		amounts = append(amounts, gjson.Get(change, "[input.amount,was,now]").Raw)
	}
	slices.Sort(amounts)
	if want := []string{`[80.01,"refused","admitted"]`, `[80.5,"refused","admitted"]`}; !slices.Equal(amounts, want) {
		p.t.Errorf("a replay under a looser rule found %q, want %q", amounts, want)
	}
}

func outcomesOfLatestRun(t *testing.T, runs journal.Store) (outcomes []string) {
	page, err := runs.List(t.Context(), journal.Filter{Limit: 1})
	ok(t, err)
	records, err := runs.Read(t.Context(), page[0].Run, page[0].Owner, 0)
	ok(t, err)
	place := map[string]int{}
	for _, record := range records {
		switch {
		case record.Call != nil:
			place[record.Call.ID] = len(outcomes)
			outcomes = append(outcomes, outcome(string(record.Call.Ruling()), record.Call.Faults))
		case record.Result != nil && record.Result.Status == journal.StatusInvalid:
			outcomes[place[record.Result.ID]] = outcome("withheld", record.Result.Faults)
		}
	}
	return outcomes
}

func outcome(verdict string, faults []journal.Fault) string {
	words := []string{verdict}
	for _, fault := range faults {
		words = append(words, fault.Rule)
	}
	return strings.Join(slices.Compact(words), " ")
}

func TestAuditPredictsTheVerdicts(t *testing.T) {
	for _, fromClient := range []bool{false, true} {
		t.Run(fmt.Sprint("gateway=", fromClient), func(t *testing.T) {
			t.Parallel()
			p := newProject(t)
			var log []byte
			got := make([][]string, len(conversations))
			for i, c := range conversations {
				log = append(append(log, c.asLogLine(fromClient)...), '\n')
				got[i] = slices.Repeat([]string{"admitted"}, len(c.outcomes(fromClient)))
			}
			ok(t, os.WriteFile(filepath.Join(p.dir, "log.jsonl"), log, 0o600))
			for line := range strings.Lines(p.toolgate([]int{3}, "audit", "log.jsonl", "--json", fmt.Sprint("--gateway=", fromClient))) {
				var finding struct {
					Conversation, Call int
					Verdict            string
					Faults             []journal.Fault
				}
				ok(t, json.Unmarshal([]byte(line), &finding))
				got[finding.Conversation][finding.Call] = outcome(finding.Verdict, finding.Faults)
			}
			for i, c := range conversations {
				// A log may have calls to tools whose definitions it lacks, so audit takes any tool to exist.
				want := c.outcomes(fromClient)
				if want[0] == "refused unknown-tool" {
					want[0] = "admitted"
				}
				if !slices.Equal(got[i], want) {
					t.Errorf("%s: the outcomes are %q, want %q", c.name, got[i], want)
				}
			}
		})
	}
}

// asLogLine returns the conversation as a client would have logged it, had only the right calls run.
func (c conversation) asLogLine(fromClient bool) []byte {
	messages := []llm.Message{{Role: llm.User, Content: llm.Content{llm.Text(c.name)}}}
	outcomes := c.outcomes(fromClient)
	for i, turn := range c.turns {
		var calls, results llm.Content
		for j, call := range turn {
			use := call.use(i, j)
			result := llm.ToolResult{ID: use.ID, Text: "Not run: it was refused.", IsError: true}
			if mayRun(outcomes[j]) {
				result.Text, result.IsError = shop(call.tool, call.input)
			}
			calls, results = append(calls, use.Block()), append(results, result.Block())
		}
		outcomes = outcomes[len(turn):]
		messages = append(messages, llm.Message{Role: llm.Assistant, Content: calls}, llm.Message{Role: llm.User, Content: results})
	}
	line, _ := json.Marshal(map[string]any{"messages": messages})
	return line
}

func (c call) use(turn, index int) llm.ToolUse {
	return llm.ToolUse{ID: fmt.Sprintf("call_%d_%d", turn, index), Name: c.tool, Input: []byte(c.input)}
}
