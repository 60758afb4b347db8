package recall

import (
	"hash/maphash"
	"slices"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/review"
	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

// A resultKey stands for a result, its call and that call's place in the history.
type resultKey struct {
	owner, tool  string
	seq          int
	input, block uint64
}

// A decodedResult is a result and what contracts made of it. It holds no verdict: each request
// brings all of its conversation's results again, and each is checked again.
type decodedResult struct {
	llm.ToolResult
	entry journal.Entry
}

// replayResults returns the content with its invalid results replaced, or nil if it stays as it is.
func (r *Run) replayResults(past *review.Conversation, content llm.Content, withhold func(string, []toolgate.Fault) bool) (edited llm.Content) {
	for i, block := range content {
		if block.Type() != "tool_result" {
			continue
		}
		id := rawjson.Value(block).Get("tool_use_id").Bytes()
		entry := past.Awaiting(id)
		if entry == nil {
			continue
		}
		if faults := r.check(past, entry, block); len(faults) > 0 && withhold(entry.Tool, faults) {
			if edited == nil {
				edited = slices.Clone(content)
			}
			edited[i] = markedLike(llm.ToolResult{ID: string(id), Text: toolgate.InvalidResultText(faults), IsError: true}.Block(), block)
		}
	}
	return edited
}

func (r *Run) check(past *review.Conversation, entry *journal.Entry, block llm.Block) []toolgate.Fault {
	m := r.memory
	key := resultKey{r.request.Owner, entry.Tool, entry.Seq, maphash.Bytes(m.seed, entry.Input), maphash.Bytes(m.seed, block)}
	decoded, known := m.results.Get(key)
	if !known {
		decoded = &decodedResult{ToolResult: readResult(block)}
	}
	entry.CopyMemos(&decoded.entry)
	_, faults := past.Answered(decoded.ToolResult)
	if !known && decoded.Media == nil { // media are slices of the request
		decoded.entry.CopyMemos(entry)
		m.results.Put(key, decoded, 3*len(block)+entryOverhead)
	}
	return faults
}

// readResult reads the usual result, a string, in one pass.
func readResult(block llm.Block) (result llm.ToolResult) {
	var content rawjson.Value
	for name, value := range rawjson.Value(block).Members() {
		switch {
		case string(name) == "tool_use_id" && result.ID == "":
			result.ID = value.Text()
		case string(name) == "is_error":
			result.IsError = value.IsTrue()
		case string(name) == "content":
			content = value
		}
	}
	if content.IsArray() {
		result, _ = block.ToolResult()
	} else {
		result.Text = content.Text()
	}
	return result
}
