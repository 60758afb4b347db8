package external

import (
	"slices"
	"strings"

	"github.com/toolgate/toolgate/internal/origin"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

// This file is for a program that reports each message and result once, and never sends its
// conversation again. The records must therefore keep every text that can vouch for a value.

// OutputIsReadLater reports whether the verdict on a later call may depend on a tool's output.
func (p *Policy) OutputIsReadLater(tool string) bool {
	task := p.taskFor(tool)
	return p.readsResults || task != nil && task.ResultsAreRead()
}

// SaysNotRun reports whether an error is in a form that frameworks write for a call which did not run.
func (p *Policy) SaysNotRun(text string) bool {
	return p.statusOf(llm.ToolResult{Text: text, IsError: true}) == journal.StatusNotRun
}

// JudgeReport is [Conversation.JudgeResult] for a call that ran, or may have, and whose status is stated.
// Its text can turn a success into a failure, but cannot take the call back: an outsider may have written it.
func (c *Conversation) JudgeReport(call *journal.Call, status journal.Status, output llm.ToolResult) *journal.Result {
	if status == journal.StatusOK && c.policy.statusOf(output) == journal.StatusFailed {
		status = journal.StatusFailed
	}
	output.IsError = status != journal.StatusOK
	result := &journal.Result{ID: call.ID, Tool: call.Tool, Status: status, Block: output.Block(), Delivered: true}
	if status == journal.StatusOK {
		c.judgeOutput(call, output, result)
	}
	return result
}

// HearUser adds a message in the user's role to the history, and returns the records of its passages.
func (c *Conversation) HearUser(text string) (records []journal.Record) {
	for _, p := range passagesOfUser(llm.Content{llm.Text(text)}) {
		if p.Author != journal.ByUser {
			p.Author = journal.ByOutsider
		}
		records = append(records, c.hearOnce(p, p.Author == journal.ByUser))
	}
	return records
}

// HearOutsider adds text of unknown origin to the history, and returns its record.
func (c *Conversation) HearOutsider(text string) journal.Record {
	return c.hearOnce(textPassage(journal.ByOutsider, text), false)
}

// HearResult adds a result to the history, and returns its record. It returns none if no rule reads origin.
func (c *Conversation) HearResult(call *journal.Call, output llm.ToolResult, status journal.Status) []journal.Record {
	if !c.policy.ReadsOrigin() {
		return nil
	}
	p := journal.Passage{Author: journal.ByTool, Tool: call.Tool, Call: call.ID, Input: call.Input,
		Content: llm.Content{output.Block()}, Failed: status != journal.StatusOK}
	isTrusted := slices.ContainsFunc(c.policy.trusts, func(trust origin.Trust) bool { return trust.Lists(call.Tool) })
	return []journal.Record{c.hearOnce(p, isTrusted && !p.Failed)}
}

func (c *Conversation) hearOnce(p journal.Passage, mayVouch bool) journal.Record {
	p.Trace = &journal.Trace{Digest: c.digestOf(&p)}
	record := c.hear(p)
	if mayVouch {
		record.Passage.Content, record.Passage.Input = p.Content, p.Input
	}
	history := &c.State.History // it must have no more than the record, or a verdict could depend on the instance
	history.Restore(len(history.Passages())-1, *record.Passage)
	return record
}

// Unheard returns those of a user's latest messages that the history lacks. A program may give the
// latest alone or all of them, and gives the same ones with each call of a turn. In doubt a message
// counts as heard, since a rule may take a new one for the user's consent.
func (c *Conversation) Unheard(latest []string) []string {
	var heard, given []string
	for _, p := range c.State.History.Passages() {
		if p.Author == journal.ByUser {
			heard = append(heard, p.Content.Text())
		}
	}
	var places []int // in latest, of the messages in which the user wrote something
	for i, text := range latest {
		if passages := passagesOfUser(llm.Content{llm.Text(text)}); len(passages) > 0 && passages[0].Author == journal.ByUser {
			given, places = append(given, passages[0].Content.Text()), append(places, i)
		}
	}
	overlap := overlapOf(heard, given)
	if overlap == 0 {
		return latest
	}
	return latest[places[overlap-1]+1:]
}

// overlapOf returns the length of the longest beginning of given that begins or ends heard. A beginning
// of heard counts only if it is all of given, as in a request that was overtaken by a later one.
func overlapOf(heard, given []string) int {
	if len(given) <= len(heard) && slices.Equal(heard[:len(given)], given) {
		return len(given)
	}
	for n := min(len(heard), len(given)); n > 0; n-- {
		if slices.Equal(heard[len(heard)-n:], given[:n]) {
			return n
		}
	}
	return 0
}

// Briefing returns the latest user message and the latest calls, as far as the records keep their text.
func (c *Conversation) Briefing(records []journal.Record) (briefing journal.Briefing) {
	for _, p := range c.State.History.Passages() {
		if p.Author == journal.ByUser {
			briefing.UserMessage = p.Content.Text()
		}
	}
	for _, record := range slices.Backward(records) {
		result := record.Result
		if result == nil || !result.Delivered || len(briefing.Lookups) == BriefingLookups {
			continue
		}
		output := result.Text()
		if strings.TrimSpace(output) == "" {
			output = "(" + string(result.Status) + "; the output was not kept)"
		}
		lookup := journal.Lookup{Tool: result.Tool, Input: string(c.State.Direct(result.ID).Call.Input), Output: output}
		briefing.Lookups = slices.Insert(briefing.Lookups, 0, lookup)
	}
	return briefing
}
