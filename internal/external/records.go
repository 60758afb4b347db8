package external

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

// This file has the records that every way in writes alike.

// Refuse replaces a verdict by a refusal.
func Refuse(verdict *journal.Call, rule, message string) {
	verdict.Verdict, verdict.Reason, verdict.Faults = journal.Refused, "", []journal.Fault{{Rule: rule, Message: message}}
}

// Ending returns a result in our own words, for a call that the model knows by that id.
func Ending(call *journal.Call, id string, status journal.Status, text string) *journal.Result {
	result := &journal.Result{ID: call.ID, Tool: call.Tool, Status: status, Delivered: call.External.Anchor != "",
		Block: llm.ToolResult{ID: id, Text: text, IsError: true}.Block()}
	if status == journal.StatusRefused {
		result.Faults = call.Faults
	}
	return result
}

// Storable returns a client's result as the journal may keep it.
func Storable(result journal.Result, keepsOutput bool) *journal.Result {
	if !keepsOutput || result.Output == result.Block.Text() {
		result.Output = ""
	}
	switch {
	case result.Status == journal.StatusInvalid: // the block is our own
	case keepsOutput:
		result.Block = bytes.Clone(result.Block) // or the record would keep the whole request in memory
	default:
		result.Block, result.Unkept = nil, result.Status == journal.StatusOK
	}
	return &result
}

// CompleteStop gives a stop its run's id, cost and pending calls. The summary is that of the run before
// the records that precede the stop, which the conversation has applied.
func (c *Conversation) CompleteStop(stop *journal.Stop, summary journal.Summary, records []journal.Record) {
	for i := range records {
		summary.Apply(&records[i])
	}
	stop.Run, stop.Cost = c.shared.Run, summary.Cost
	if summary.Pending > 0 {
		stop.Pending = c.State.Pending()
	}
}

// BriefingLookups is how many earlier calls an approver is shown.
const BriefingLookups = 8

// Shortened returns a briefing whose texts are of a length that a person can read.
func Shortened(briefing journal.Briefing) journal.Briefing {
	short := journal.Briefing{UserMessage: shortened(briefing.UserMessage), Remark: shortened(briefing.Remark)}
	for _, lookup := range briefing.Lookups {
		short.Lookups = append(short.Lookups, journal.Lookup{Tool: lookup.Tool, Input: shortened(lookup.Input), Output: shortened(lookup.Output)})
	}
	return short
}

func shortened(text string) string {
	const textBytes = 4 << 10
	if len(text) <= textBytes {
		return text
	}
	return fmt.Sprintf("%s… (%d more bytes)", strings.ToValidUTF8(text[:textBytes], ""), len(text)-textBytes)
}
