package wire

import (
	"slices"
	"strings"

	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
)

// A block is a content block in the course of its stream.
type block struct {
	kind       string
	start      rawjson.Value // as content_block_start gave it
	part       part          // what pieces holds
	pieces     Pieces
	hasInput   bool // a delta of input was not empty
	signature  []byte
	citations  []rawjson.Value
	compaction rawjson.Value // the last compaction_delta
	ended      bool
}

func (b *block) isCall() bool { return strings.HasSuffix(b.kind, "tool_use") }

// begin prepares for the first delta of p, and reports whether the block can take it.
func (b *block) begin(p part) bool {
	if b.part != "" || b.isCall() && p != inputPart || (b.kind == "text" || b.kind == "thinking") && b.kind != string(p) {
		return false
	}
	if b.part = p; p != inputPart {
		b.pieces.Add(b.start.Get(string(p)))
	}
	return true
}

// finish returns the block with its deltas applied, or nil if it cannot go back to the API.
func (b *block) finish(replyEnded bool) llm.Block {
	var space [4]rawjson.Member
	changes := space[:0]
	set := func(name string, value []byte) { changes = append(changes, rawjson.Member{Name: name, Value: value}) }

	switch {
	case b.isCall() || b.part == inputPart:
		set("input", b.input())
	case b.part != "":
		text := b.pieces.Text()
		set(string(b.part), rawjson.Quote(make([]byte, 0, len(text)+len(text)/16+2), "", text))
	}
	if b.kind == "thinking" {
		signature := slices.Concat(b.start.Get("signature").Bytes(), b.signature)
		if len(signature) == 0 || !b.ended && !replyEnded {
			return nil
		}
		set("signature", rawjson.Quote(nil, "", signature))
	}
	if b.citations != nil {
		set("citations", llm.AppendArray(nil, append(slices.Collect(b.start.Get("citations").Elements()), b.citations...)))
	}
	for _, name := range [...]string{"content", "encrypted_content"} {
		if value := b.compaction.Get(name); !value.IsNull() {
			set(name, value)
		}
	}
	if len(changes) == 0 {
		return llm.Block(b.start)
	}
	return llm.Block(b.start.With(changes...))
}

func (b *block) input() []byte {
	// The {} that a call opens with is a placeholder; any other input there is the real one.
	if given := b.start.Get("input"); !b.hasInput && !given.IsNull() && !isEmptyObject(given) {
		return llm.SafeInput(given)
	}
	return b.pieces.Input(b.ended)
}

func isEmptyObject(v rawjson.Value) bool {
	for range v.Members() {
		return false
	}
	return v.IsObject()
}
