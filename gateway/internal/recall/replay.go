package recall

import (
	"bytes"
	"hash/maphash"
	"iter"
	"slices"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/feedback"
	"github.com/toolgate/toolgate/internal/review"
	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
)

// A step is a call or a result, in the order in which contracts are to see them.
type step struct {
	call        llm.ToolUse
	result      llm.Block
	message, at int    // where the result is in the request
	digest      uint64 // of this step, all before it, and all else that verdicts on results depend on
}

// A replay is a history as far as some step. The conversation's next request goes on from it, and
// so checks only the results that are new. One request at a time has it.
type replay struct {
	invalid []invalidResult
	digest  uint64
	size    int
}

type invalidResult struct {
	step     int
	id, tool string
	faults   []toolgate.Fault
}

// Replay gives past the request's calls and results, and in their places the admitted calls that
// the client has left out. A result that breaks its contract is replaced in m if withhold agrees.
// It must come before [Run.Restore].
func (r *Run) Replay(past *review.Conversation, m *Messages, withhold func(tool string, faults []toolgate.Fault) bool) {
	steps, later := r.steps(0)
	done, taken := new(replay), 0
	for i, s := range steps[taken:] {
		done.digest, done.size = s.digest, done.size+s.size()
		if s.result == nil {
			s.call.Input = bytes.Clone(s.call.Input) // it outlives the request
			past.Called(s.call)
		} else if result, wanted := readResult(past, s.result); wanted {
			if tool, faults := past.Answered(result); len(faults) > 0 {
				done.invalid = append(done.invalid, invalidResult{taken + i, result.ID, tool, faults})
			}
		}
	}
	for _, invalid := range done.invalid {
		if s := steps[invalid.step]; withhold(invalid.tool, invalid.faults) {
			withheld := llm.ToolResult{ID: invalid.id, Text: feedback.Withheld(invalid.faults), IsError: true}
			m.replace(s.message, s.at, markedLike(withheld.Block(), s.result))
		}
	}
	for call := range omitted(later) {
		past.Called(call)
	}
}

// worthKeeping is the size below which a history is built again about as quickly as it is copied.
const worthKeeping = 8 << 10

// size is about what a step takes in a history, where a result is also kept decoded.
func (s *step) size() int {
	const overhead = 256
	return len(s.call.ID) + len(s.call.Name) + len(s.call.Input) + 2*len(s.result) + overhead
}

// takeReplay returns the longest replay that is kept of the first steps, and how many it has.
func (m *Memory) takeReplay(steps []step) (*replay, int) {
	for i, s := range slices.Backward(steps) {
		if kept, ok := m.replays.Take(s.digest); ok {
			return kept, i + 1
		}
	}
	return new(replay), 0
}

// Close leaves the request's history for the next. The request must have finished with it.
func (r *Run) Close() {
	if r.replay != nil {
		r.memory.replays.Put(r.replay.digest, r.replay, r.replay.size)
	}
}

// steps takes a call as it was admitted, whatever the client now says of it. It also returns the
// records that come after all of the request's.
func (r *Run) steps(digest uint64) (steps []step, later []*record) {
	steps = make([]step, 0, len(r.request.Messages))
	add := func(s step) {
		seed := r.memory.seed
		digest = maphash.Comparable(seed, [...]uint64{digest, maphash.String(seed, s.call.ID), maphash.String(seed, s.call.Name),
			maphash.Bytes(seed, s.call.Input), maphash.Bytes(seed, s.result)})
		s.digest = digest
		steps = append(steps, s)
	}
	turns, next := r.turns, 0
	for i, message := range r.request.Messages {
		if message.Role != llm.Assistant {
			for at, block := range message.Content {
				if block.Type() == "tool_result" {
					add(step{result: block, message: i, at: at})
				}
			}
			continue
		}
		for _, p := range turns[0].parts {
			if p.call == nil {
				continue
			}
			if rec := p.record; rec != nil {
				for call := range omitted(r.records.all[min(next, rec.place):rec.place]) {
					add(step{call: call})
				}
				next = max(next, rec.place+1)
			}
			add(step{call: p.admitted()})
		}
		turns = turns[1:]
	}
	return steps, r.records.all[next:]
}

func (p part) admitted() llm.ToolUse {
	if p.record == nil || !p.record.isCall() {
		return readCall(p.call)
	}
	return llm.ToolUse{ID: idOf(p.call), Name: p.record.call.Name, Input: p.record.call.Input}
}

// omitted yields the calls of those records that the request does not have.
func omitted(records []*record) iter.Seq[llm.ToolUse] {
	return func(yield func(llm.ToolUse) bool) {
		for _, rec := range records {
			if !rec.seen && rec.isCall() && !yield(rec.call) {
				return
			}
		}
	}
}

// readResult decodes a result if contracts have a use for it. The usual one, a string, is read in one pass.
func readResult(past *review.Conversation, block llm.Block) (result llm.ToolResult, wanted bool) {
	var content rawjson.Value
	for name, value := range rawjson.Value(block).Members() {
		switch string(name) {
		case "tool_use_id":
			if result.ID = value.Text(); !past.Reads(result.ID) {
				return result, false
			}
		case "is_error":
			result.IsError = value.IsTrue()
		case "content":
			content = value
		}
	}
	if content.IsArray() {
		return block.ToolResult()
	}
	result.Text = content.Text()
	return result, true
}
