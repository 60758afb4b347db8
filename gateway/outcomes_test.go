package gateway_test

import (
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/toolgate/toolgate/gateway"
	"github.com/toolgate/toolgate/journal"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

// TestFrameworks meets each framework's denial and its form for an exception. These are their other
// texts, and those of pydantic-ai. A leading ! sets the error flag, which only Claude's format has.
var reportedTexts = map[journal.Status][]string{
	journal.StatusNotRun: {
		"Not run: the manager said no.", "The tool call was denied.", "Tool not executed - a final result was already processed.",
		"Tool call limit exceeded. Do not call 'refund' again.", "An error occurred while parsing tool arguments. Please try again with valid JSON.",
		"!The user doesn't want to proceed with this tool use. The tool use was rejected", "!Permission to use mcp__shop__refund has been denied.",
		"!Permission for this tool use was denied. It requires approval", "![Tool call skipped: the turn paused before this call ran.]",
		"<tool_use_error>Error: No such tool available: refund</tool_use_error>",
	},
	journal.StatusUnknown: {
		"Tool 'refund' timed out after 5 seconds.", `{"type":"text","text":"Tool 'refund' timed out after 50ms."}`, "![Request interrupted by user for tool use]",
		"![Tool call interrupted: the session ended before this call's result was recorded, so its outcome is unknown.]",
	},
	journal.StatusFailed: {
		"No such card.\n\nFix the errors and try again.", "TypeError: fetch failed", "Tool execution failed. Error details are redacted.",
		`{"content":[{"type":"text","text":"Declined."}],"isError":true}`, "!Permission to use this card has expired.", "InputValidationError: at the bank",
	},
	journal.StatusOK: {"Refunded. Error: none", "PreToolUse: is the name of a hook.", "Tool 'hammer' was refunded.", `{"isError":false}`},
}

func TestAResultsTextSaysHowItsCallEnded(t *testing.T) {
	for _, name := range []string{"claude", "openai", "responses"} {
		r := newRig(t, func(c *gateway.Config) { c.Policy = gateway.Policy{} })
		for want, texts := range reportedTexts {
			for _, text := range texts {
				text, flagged := strings.CutPrefix(text, "!")
				if flagged && name != "claude" {
					continue
				}
				member := map[bool]string{true: `"is_error":true,`}[flagged]
				if got := r.chat(styles[name]).report(text, member); got != want {
					t.Errorf("%s: %q is taken for %s, not %s", name, text, got, want)
				}
			}
		}
	}
}

func TestAResultWhoseStatusIsFailedIsAFailure(t *testing.T) {
	r := newRig(t, func(c *gateway.Config) { c.Policy = gateway.Policy{} })
	if got := r.chat(plainClaude).report("Declined.", `"status":"failed",`); got != journal.StatusFailed {
		t.Errorf("it is taken for %s", got)
	}
}

func TestAResultIsJudgedWithoutClaudeCodesReminders(t *testing.T) {
	const reminder = "\n\n<system-reminder>\nToday is Monday.\n</system-reminder>"
	for result, want := range map[string]string{
		ownOrder + reminder: "Monday", ownOrder + " and more" + reminder: "withheld", strings.Replace(ownOrder, "c-17", "c-9", 1) + reminder: "No such order.",
	} {
		c := newRig(t).chat(plainClaude)
		c.api.Add(tt.Call("get_order", orderA), done)
		c.next()
		c.answer(result).next()
		contains(t, c.last().Results()[0].Text, want)
	}
}

// report answers a refund with the text, in a block that has the further member, and returns the status that is recorded.
func (c *chat) report(text, member string) journal.Status {
	c.api.Add(tt.Call("refund", refund30), done)
	c.next()
	c.answer(text)
	last := &c.messages[len(c.messages)-1]
	*last = strings.Replace(*last, `"tool_use_id"`, member+`"tool_use_id"`, 1)
	c.next()
	return journal.Status(gjson.Get(c.recorded(), "#.result.status|0").Str)
}
