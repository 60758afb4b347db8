package cli

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/toolgate/toolgate/cmd/toolgate/internal/batch"
	"github.com/toolgate/toolgate/internal/escape"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/spend"
)

// chooseOutput settles where the results go. With no file, they go to stdout.
func (s *submission) chooseOutput() error {
	if s.out == "-" {
		s.out, s.json = "", true
	}
	input, err := os.Stat(s.file)
	if s.file == "-" {
		input, err = s.stdin.file.Stat()
	} else if err == nil && input.Mode().IsRegular() && s.out == "" && !s.json {
		s.out = defaultOutput(s.file)
	}
	if output, outErr := os.Stat(s.out); err == nil && outErr == nil && os.SameFile(input, output) {
		return errors.New("the results would replace the prompts; name another file with --out")
	}
	switch strings.ToLower(filepath.Ext(s.out)) {
	case ".csv", ".jsonl", ".ndjson":
		return batch.CheckOutput(s.out)
	}
	if s.out != "" {
		return fmt.Errorf("--out %s: the name must end in .csv or .jsonl", s.out)
	}
	s.json = s.json || s.file != ""
	return nil
}

func defaultOutput(input string) string {
	if extension := strings.ToLower(filepath.Ext(input)); extension == ".csv" || extension == ".tsv" {
		return withoutExtension(input) + ".results.csv"
	}
	return withoutExtension(input) + ".results.jsonl"
}

// A lineReport is one line of the results.
type lineReport struct {
	Line   int    `json:"line"`
	ID     string `json:"id,omitempty"`
	Prompt string `json:"prompt"`
	runReport
}

func resultsAsJSON(items []batch.Item) []byte {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	for _, item := range items {
		encoder.Encode(lineReport{item.Number, item.ID, item.Prompt, newRunReport(&item.Stop, item.Unknown)}) // it came from JSON
	}
	return out.Bytes()
}

func resultsAsCSV(items []batch.Item) []byte {
	t := table{headings: []string{"line", "id", "prompt", "run", "stop", "text", "cost_usd", "detail", "pending", "outcome_unknown"}}
	for _, item := range items {
		report := newRunReport(&item.Stop, item.Unknown)
		t.rows = append(t.rows, []string{strconv.Itoa(item.Number), item.ID, item.Prompt, report.Run, string(report.Stop),
			report.Text, costCell(report.Cost), report.Detail, callList(report.Pending), callList(report.Unknown)})
	}
	return []byte("\ufeff" + escape.Text(t.csv())) // without the mark, Excel does not read it as UTF-8
}

func callList(calls []callReport) string {
	names := make([]string, len(calls))
	for i, call := range calls {
		names[i] = call.Tool + " " + call.ID
	}
	return strings.Join(names, "\n")
}

// report writes the results, whatever cut the batch short, and returns the exit code.
func (s *submission) report(b *batch.Batch, cutShort error) error {
	first := &b.Items[0]
	if s.json {
		s.stdout.Write(resultsAsJSON(b.Items)) // a failure is reported on exit
	} else if s.file == "" && first.Stop.Reason == journal.StopDone {
		s.stdout.text(first.Stop.Text)
	}
	code := s.summarise(b)
	if s.file == "" && first.Stop.Reason == journal.StopApproval {
		s.showHowToDecide(s.policy, first.Stop.Run, first.Stop.Pending)
	}
	if s.out != "" {
		encode := resultsAsJSON
		if strings.EqualFold(filepath.Ext(s.out), ".csv") {
			encode = resultsAsCSV
		}
		err := batch.WriteOutput(s.out, encode(b.Items))
		if err != nil {
			return fmt.Errorf("the results were not written, but the store has them, so submit the batch again: %w", err)
		}
		s.stderr.line(dim("Results: "), plain(s.out))
	}
	return cmp.Or(cutShort, exit(code))
}

// summarise says how many runs stopped for each reason, and what to do about it.
func (s *submission) summarise(b *batch.Batch) (code int) {
	var reasons []journal.StopReason
	var cost spend.Cost
	var earlier, inDoubt int
	groups := map[journal.StopReason][]*batch.Item{}
	for i := range b.Items {
		item := &b.Items[i]
		if groups[item.Stop.Reason] == nil {
			reasons = append(reasons, item.Stop.Reason)
		}
		groups[item.Stop.Reason], cost = append(groups[item.Stop.Reason], item), cost.Add(item.Stop.Cost)
		inDoubt += min(len(item.Unknown), 1)
		if item.EndedEarlier {
			earlier++
		}
	}
	s.stderr.line(bold("batch "+b.Name), plain(fmt.Sprintf(": %d of %d done, %v", len(groups[journal.StopDone]), len(b.Items), cost)))
	if earlier > 0 {
		s.stderr.line(dim(fmt.Sprintf("  %d had ended earlier; to run them anew, name another batch with --batch", earlier)))
	}
	// The lowest code is the gravest: a failure, then a limit, then a wait for approval.
	codes := []int{}
	for _, reason := range reasons {
		if reason == journal.StopDone {
			continue
		}
		first := groups[reason][0]
		s.stderr.line(yellow(fmt.Sprintf("  %d %s", len(groups[reason]), reason)), plain(fmt.Sprintf(", first on line %d", first.Number)),
			plain(strings.TrimSuffix(": "+excerpt(s.policy.Text(first.Stop.Detail), 400), ": ")))
		s.stderr.line(dim("    " + s.advice(reason, first.Stop.Run)))
		if reason != batch.Running || !s.detach {
			codes = append(codes, exitCodeOf(reason))
		}
	}
	if inDoubt > 0 {
		s.stderr.line(yellow("  outcome unknown: "), plain("a call may or may not have taken effect in "+count(inDoubt, "run")+"; see outcome_unknown in the results"))
	}
	if len(codes) == 0 {
		return exitDone
	}
	return slices.Min(codes)
}

func (s *submission) advice(reason journal.StopReason, run string) string {
	switch {
	case reason.Ended():
		return "To go on with one: " + s.commandLine("resume", run)
	case reason == journal.StopApproval:
		return `Decide their calls with "approve" or "deny", then submit the batch again.`
	case reason == journal.StopBudget:
		return "Raise the cap, with --budget or in the config, and submit the batch again."
	case reason == batch.Running && !s.local:
		return "They go on without this command. Submit the batch again for their results."
	}
	return "Submit the batch again to go on with them."
}
