package external

import (
	"bytes"
	"cmp"
	"reflect"
	"slices"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

// A client sends its whole conversation with each request, and [Conversation.Load] judges all of its
// results again. That is most of the work of a long request, and nearly always finds what it found
// the last time. So a run keeps its conversation from one request to the next. It is used only if
// Load would be certain to rebuild the same one:
//
//   - The policy and the context are the same, and no verdict on a result depends on the time.
//   - Nothing has been appended to the run since.
//   - The request has the same calls and results as the last, and then the calls that were delivered
//     in answer to that one.
//
// One request takes the conversation, so it is never shared. Any other request loads its own.

// A keptConversation is the fold of a run's first records, with the steps that it was loaded from.
type keptConversation struct {
	conversation *Conversation
	length       int64 // of the run
	steps        []keptStep
	size         int
}

type keptStep struct {
	anchor   string
	recorded *journal.Call // nil if the call came from elsewhere
	tool     string
	imported *journal.Call // such a call as it is in the history, if it is

	isRead  bool // some rule may read the result; otherwise the rest are not set
	outcome *journal.Result
	result  llm.Block // as the client sent it
}

// Keep leaves a conversation with the run for its next request. The conversation must have been loaded
// from these steps and this run alone, and must have all of the run's first length records. The caller
// must not use it again.
func (r *Run) Keep(c *Conversation, steps []Step, length int64) {
	if c.policy.ReadsOrigin() || c.policy.resultVerdictsVary {
		return
	}
	kept := &keptConversation{conversation: c, length: length, steps: c.continued}
	for _, step := range steps[len(kept.steps):] {
		if call := cmp.Or(step.Recorded, step.imported); call != nil && c.State.Direct(call.ID).Result == nil {
			return
		}
		kept.steps = append(kept.steps, c.detach(step))
	}
	const emptyBytes, stepBytes = 2 << 10, 1 << 10
	const copies = 3 // a result is held as it was sent, as text, and decoded
	kept.size = emptyBytes
	for _, step := range kept.steps {
		kept.size += stepBytes + copies*len(step.result)
		if step.imported != nil {
			kept.size += copies * len(step.imported.Input)
		}
	}
	c.BeginRequest(nil, c.shared) // so that the request is not kept in memory

	r.mu.Lock()
	defer r.mu.Unlock()
	if r.log.Length == length {
		r.kept = kept
		r.updateCache()
	}
}

// detach copies what a step needs of its request, which the conversation would otherwise keep in memory.
func (c *Conversation) detach(step Step) keptStep {
	kept := keptStep{anchor: step.Anchor, recorded: step.Recorded, tool: step.Use.Name, imported: step.imported}
	switch {
	case step.imported != nil, step.Recorded != nil && c.policy.readsResultsOf(step.Recorded.Tool):
		kept.isRead, kept.outcome, kept.result = true, step.Outcome, bytes.Clone(step.Result)
		if step.Outcome != nil && step.Outcome.Status != journal.StatusInvalid {
			step.Outcome.Block = kept.result
		}
	case step.Outcome != nil:
		step.Outcome.Block, step.Outcome.Output = nil, ""
	}
	return kept
}

// Continue is [Policy.Begin] and [Conversation.Load] for a request that goes on from the run's last one.
// It returns nil for any other request. It takes the run's lock, so a plan of [Run.Update] must not call it.
func (r *Run) Continue(p *Policy, definitions []llm.Tool, shared toolgate.Call, log journal.Log, steps []Step) *Conversation {
	r.mu.Lock()
	kept := r.kept
	r.kept = nil
	isCurrent := kept != nil && kept.length == log.Length && r.log.Summary.Started.Equal(log.Summary.Started)
	r.mu.Unlock()
	if !isCurrent {
		return nil
	}
	c, old := kept.conversation, len(kept.steps)
	delivered := c.State.Unfinished()
	if c.policy != p || !reflect.DeepEqual(c.shared.Context, shared.Context) || len(steps) != old+len(delivered) ||
		!slices.EqualFunc(steps[:old], kept.steps, isUnchanged) || !slices.EqualFunc(steps[old:], delivered, isDeliveredAs) {
		return nil
	}
	c.BeginRequest(definitions, shared)
	c.continued = kept.steps
	for i, step := range kept.steps {
		steps[i].Recorded, steps[i].Outcome, steps[i].IsNews = step.recorded, step.outcome, false
		steps[i].imported = step.imported
	}
	l := loader{Conversation: c, steps: steps, stepOf: map[string]int{}, next: old}
	for i, slot := range delivered {
		l.pair(old+i, slot.Call)
	}
	l.finishBefore(len(steps))
	return c
}

func isUnchanged(step Step, kept keptStep) bool {
	switch {
	case step.Anchor != kept.anchor:
		return false
	case kept.recorded == nil && step.Use.Name != kept.tool: // only the client says what such a call was
		return false
	case kept.imported != nil && !bytes.Equal(step.Use.Input, kept.imported.Input):
		return false
	case !kept.isRead, bytes.Equal(step.Result, kept.result):
		return true
	}
	// Clients move a cache marker from one result to the next.
	return step.Result != nil && kept.result != nil && reflect.DeepEqual(ReadResult(step.Result), ReadResult(kept.result))
}

func isDeliveredAs(step Step, slot *journal.Slot) bool {
	return slot.Started() && slot.Call.External.Anchor == step.Anchor
}
