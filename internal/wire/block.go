package wire

import (
	"slices"
	"strings"
	"sync"

	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
)

// A block is a content block in the course of its stream.
type block struct {
	kind       string
	start      rawjson.Value // as content_block_start gave it
	part       part          // what pieces holds
	pieces     Pieces
	quoted     []byte // room for pieces as a JSON string
	hasInput   bool   // a delta of input was not empty
	signature  []byte
	citations  []rawjson.Value
	compaction rawjson.Value // the last compaction_delta
	ended      bool
}

// Most blocks are small, and their buffers would otherwise be most of what a reply allocates.
var spareBlocks = sync.Pool{New: func() any { return new(block) }}

func newBlock(kind string, start rawjson.Value) *block {
	b := spareBlocks.Get().(*block)
	b.kind, b.start = kind, append(b.start, start...)
	return b
}

// release lets another block use b's buffers. What finish returned shares none of them.
func (b *block) release() {
	const small = 4 << 10
	if cap(b.start)+cap(b.pieces.text)+cap(b.quoted) <= small {
		*b = block{start: b.start[:0], pieces: Pieces{text: b.pieces.text[:0]}, quoted: b.quoted[:0]}
		spareBlocks.Put(b)
	}
}

func (b *block) isCall() bool { return strings.HasSuffix(b.kind, "tool_use") }

// begin prepares for the first delta of p, and reports whether the block can take it.
func (b *block) begin(p part) bool {
	if b.part != "" || b.isCall() && p != inputPart || (b.kind == "text" || b.kind == "thinking") && b.kind != string(p) {
		return false
	}
	b.part = p
	if p != inputPart {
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
		b.quoted = rawjson.Quote(slices.Grow(b.quoted[:0], len(text)+len(text)/16+2), "", text)
		set(string(b.part), b.quoted)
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
		return llm.Block(slices.Clone(b.start))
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
