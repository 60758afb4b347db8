package timeline_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/toolgate/toolgate/internal/redact"
	"github.com/toolgate/toolgate/internal/timeline"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

func call(thread, id, tool string) []journal.Record {
	return []journal.Record{
		{Kind: journal.KindCall, Thread: thread, Call: &journal.Call{ID: id, Tool: tool, Input: []byte(`{"name":"Ann Lee"}`), Verdict: journal.Admitted}},
		{Kind: journal.KindResult, Thread: thread, Result: &journal.Result{ID: id, Tool: tool, Status: journal.StatusFailed,
			Block: llm.ToolResult{ID: id, Text: "no Ann Lee here", IsError: true}.Block()}},
	}
}

func reply(thread, id, tool string) journal.Record {
	use := llm.ToolUse{ID: id, Name: tool, Input: []byte(`{"name":"Ann Lee"}`)}
	return journal.Record{Kind: journal.KindReply, Thread: thread, Reply: &llm.Reply{Content: llm.Content{use.Block()}}}
}

// tangled has a read that was dropped with its reply, one that started early, and a second thread that reuses an id.
func tangled() []journal.Record {
	records := []journal.Record{
		{Kind: journal.KindStart, Start: &journal.Start{Run: "r", Context: journal.Context{"name": "Bob Ray", "n": json.Number("9007199254740993")}}},
		{Kind: journal.KindMessage, Content: llm.Content{llm.Text("Bob Ray asks for Ann Lee")}},
	}
	records = append(append(records, call("", "a", "void")...), journal.Record{Kind: journal.KindRetract})
	records = append(append(records, call("", "b", "early")...), reply("", "b", "early"), reply("clerk/1", "b", "inner"))
	records = append(records, call("clerk/1", "b", "inner")...)
	for i := range records {
		records[i].Seq = int64(i + 1)
	}
	return records
}

func TestStepsAndExportOfATangledRun(t *testing.T) {
	run, steps := timeline.Read(tangled()), ""
	for _, s := range run.Steps {
		steps += fmt.Sprintf("%s:%s ", s.Title(), s.Status())
	}
	if want := "user: void:dropped early:failed model: model: inner:failed "; steps != want {
		t.Errorf("got %q", steps)
	}
	var line bytes.Buffer
	if err := run.Export(&line); err != nil {
		t.Fatal(err)
	}
	if tools := gjson.Get(line.String(), "messages.#.content.0.name").Raw; tools != `["early","inner"]` {
		t.Errorf("exported %s", &line)
	}
}

func TestRedactionKeepsStructureAndTheOriginals(t *testing.T) {
	records := tangled()
	before, _ := json.Marshal(records)
	masked, err := json.Marshal(timeline.Redact(redact.NewPolicy(nil, []string{"name", "text", "id"}), records))
	after, _ := json.Marshal(records)
	if err != nil || !bytes.Equal(before, after) {
		t.Fatalf("the originals changed, or %v", err)
	}
	for text, want := range map[string]bool{"Ann": false, "Bob": false, `"name":"early"`: true, "no [redacted] here": true, "9007199254740993": true} {
		if strings.Contains(string(masked), text) != want {
			t.Errorf("%q: %s", text, masked)
		}
	}
}

func TestAWaitForAWorkerShowsOnlyWhileItLasts(t *testing.T) {
	paused := journal.Record{Kind: journal.KindStop, Stop: &journal.Stop{Reason: journal.StopPaused}}
	steps := timeline.Read([]journal.Record{paused, paused, reply("", "a", "look"), paused}).Steps
	if len(steps) != 2 || steps[0].Kind != timeline.Model || steps[1].Status() != "paused" {
		t.Errorf("got %+v", steps)
	}
}
