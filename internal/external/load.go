package external

import (
	"slices"
	"strconv"

	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

// A run has two witnesses. The journal has every call that was delivered, also those that the client
// has since trimmed or edited, but it may lack their results. The client's messages have results,
// and may have calls that were made elsewhere. Load folds both into one state:
//
//   - A call that the journal has is taken as it was recorded, whatever the client now says of it.
//   - A result is judged as the client has it now. If the client no longer has it, the journal's
//     record stands, and a rule that needs an output which was not kept does not pass.
//   - A call that only the client has is imported: it is in the history, but is never recorded.

// Load brings a new conversation up to date with a run's records and the steps of a client's
// messages. It sets each step's Recorded, Outcome and IsNews. With byContent, a step whose anchor is
// unknown may be matched by its tool and input, which suits a client that is given no call ids.
func (c *Conversation) Load(records []journal.Record, steps []Step, byContent bool) {
	l := loader{Conversation: c, steps: steps, stepOf: make(map[string]int, len(steps))}
	l.match(records, byContent)
	for i := range records {
		l.apply(&records[i])
	}
	l.finishBefore(len(steps))
	for _, i := range l.outOfOrder {
		l.finish(i)
	}
}

type loader struct {
	*Conversation
	steps      []Step
	stepOf     map[string]int // by the id of the recorded call
	next       int            // the first step that has not been finished
	outOfOrder []int          // steps that the client has in another order than the journal
}

// match pairs steps with delivered calls. It works from the end, because clients trim the beginning.
func (l *loader) match(records []journal.Record, byContent bool) {
	last := make(map[string]int, len(l.steps)) // by anchor, counted from 1
	before := make([]int, len(l.steps))        // the same for the step before with that anchor
	for i := range l.steps {
		step := &l.steps[i]
		step.Recorded, step.Outcome, step.IsNews, step.imported = nil, nil, false, nil
		before[i], last[step.Anchor] = last[step.Anchor], i+1
	}
	var unmatched []*journal.Call
	for i := len(records) - 1; i >= 0; i-- {
		call := records[i].Call
		if call == nil || call.External == nil || call.External.Anchor == "" {
			continue
		}
		if at := last[call.External.Anchor]; at > 0 {
			last[call.External.Anchor] = before[at-1]
			l.pair(at-1, call)
		} else if byContent {
			unmatched = append(unmatched, call)
		}
	}
	for _, call := range unmatched {
		slot := journal.Slot{Use: llm.ToolUse{Name: call.Tool, Input: call.Input}}
		for i, step := range slices.Backward(l.steps) {
			if step.Recorded == nil && slot.Is(step.Use) {
				l.pair(i, call)
				break
			}
		}
	}
	for i := range records {
		if result := records[i].Result; result != nil {
			if at, ok := l.stepOf[result.ID]; ok {
				l.steps[at].IsNews = false
			}
		}
	}
}

func (l *loader) pair(at int, call *journal.Call) {
	l.steps[at].Recorded, l.steps[at].IsNews, l.stepOf[call.ID] = call, l.steps[at].Result != nil, at
}

func (l *loader) apply(record *journal.Record) {
	switch record.Kind {
	case journal.KindCall:
		if at, ok := l.stepOf[record.Call.ID]; ok && l.steps[at].Recorded == record.Call {
			l.finishBefore(at)
		}
	case journal.KindResult:
		if at, ok := l.stepOf[record.Result.ID]; ok && l.steps[at].Result != nil {
			l.Apply(journal.Record{Kind: journal.KindResult, Result: l.judgeAgain(&l.steps[at], record.Result)})
			return
		}
	}
	l.Apply(*record)
}

// judgeAgain returns the result that stands for a call whose result was reported before. A client
// cannot take back a call by editing its result.
func (l *loader) judgeAgain(step *Step, recorded *journal.Result) *journal.Result {
	if !l.policy.readsResultsOf(step.Recorded.Tool) {
		return recorded
	}
	step.Outcome = l.JudgeResult(step.Recorded, step.Result)
	switch {
	case step.Outcome == nil, step.Outcome.Unkept, step.Outcome.Status == journal.StatusNotRun, recorded.Status == journal.StatusNotRun:
		return recorded
	}
	return step.Outcome
}

func (l *loader) finishBefore(end int) {
	for ; l.next < end; l.next++ {
		if step := &l.steps[l.next]; step.IsNews && l.State.Direct(step.Recorded.ID) == nil {
			l.outOfOrder = append(l.outOfOrder, l.next)
		} else {
			l.finish(l.next)
		}
	}
}

// finish applies what the journal does not have of a step.
func (l *loader) finish(at int) {
	step := &l.steps[at]
	call := step.Recorded
	switch {
	case call == nil && l.policy.readsResultsOf(step.Use.Name):
		// The input is copied because the conversation may outlive the request.
		call = &journal.Call{ID: "imported " + strconv.Itoa(at), Tool: step.Use.Name, Input: slices.Clone(step.Use.Input),
			Effect: l.tool(step.Use.Name).effect, Verdict: journal.Admitted, Direct: true}
		l.Apply(journal.Record{Kind: journal.KindCall, Call: call})
		l.State.Direct(call.ID).Entry().ClientID = step.Use.ID
		l.imported++
		step.imported = call
	case !step.IsNews:
		return
	}
	if step.Result != nil {
		step.Outcome = l.JudgeResult(call, step.Result)
	}
	if step.Outcome == nil {
		step.IsNews = false
		return
	}
	l.Apply(journal.Record{Kind: journal.KindResult, Result: step.Outcome})
}
