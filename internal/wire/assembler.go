package wire

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/toolgate/toolgate/internal/sse"
	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
)

// MaxReplyBytes bounds the memory that one reply can take.
const MaxReplyBytes = 64 << 20

// An Assembler builds a reply from the events of its stream. The zero value is ready to use.
type Assembler struct {
	// OnChunk, if set, is called from Feed. Blocks come in order, so those that it has been
	// given are always the start of the reply's content.
	OnChunk func(llm.Chunk)

	reply      llm.Reply
	blocks     []*block
	emitted    int // blocks[:emitted] have ended, are in reply.Content, and are nil here
	size       int
	started    bool
	cameWhole  bool // the first event had a stop reason
	finalUsage bool
	done       bool
}

// Feed takes the next event, and keeps no reference to it. An error, which is an [*llm.Error],
// means that the stream has failed: the API said so, or broke its own format.
func (a *Assembler) Feed(event sse.Event) error {
	if a.done || len(event.Data) == 0 {
		return nil
	}
	var err error
	if index, p, piece, ok := usualDelta(event.Data); ok {
		err = a.extend(index, p, piece)
	} else {
		err = a.feed(event)
	}
	if err == nil && a.size > MaxReplyBytes {
		return ReplyTooLarge()
	}
	if _, reported := err.(*llm.Error); err == nil || reported {
		return err
	}
	return Malformed(err)
}

// Done reports whether the stream's last event has come.
func (a *Assembler) Done() bool { return a.done }

// Reply returns the reply so far, or nil before its first event. The error is that of a stream
// that ends here, and nil once the reply is whole.
func (a *Assembler) Reply() (*llm.Reply, error) {
	if !a.started {
		return nil, EndedEarly()
	}
	reply := a.reply
	reply.Content = slices.Clip(reply.Content)
	for _, b := range a.blocks[a.emitted:] {
		if whole := b.finish(a.done); whole != nil {
			reply.Content = append(reply.Content, whole)
		}
	}
	if reply.StopReason != "" && !a.finalUsage {
		reply.Usage = nil // the first event's counts would pass for the whole bill
	}
	if !a.done || reply.StopReason == "" {
		return &reply, EndedEarly()
	}
	noteNoModelCall(&reply, a.cameWhole)
	return &reply, nil
}

// feed is the general parser.
func (a *Assembler) feed(event sse.Event) error {
	object, err := rawjson.ParseObject(event.Data)
	if err != nil {
		if name := event.Name; len(name) == 0 || string(name) == "error" ||
			bytes.HasPrefix(name, []byte("message_")) || bytes.HasPrefix(name, []byte("content_block_")) {
			return fmt.Errorf("an event is %w", err)
		}
		return nil
	}
	kind := object.Get("type").Bytes()
	if kind == nil {
		kind = event.Name
	}
	switch string(kind) {
	case "message_start":
		return a.start(object.Get("message"))
	case "content_block_start":
		return a.open(indexOf(object), object.Get("content_block"))
	case "content_block_delta":
		return a.delta(indexOf(object), object.Get("delta"))
	case "content_block_stop":
		if object.Get("incomplete").IsTrue() {
			return a.discard(indexOf(object))
		}
		return a.close(indexOf(object))
	case "message_delta":
		return a.update(object)
	case "message_stop":
		a.done = true
	case "error":
		e := StreamError(object)
		e.Unbilled = !a.started && (e.Type == "overloaded_error" || e.Type == "rate_limit_error") // it was turned away
		return e
	}
	return nil
}

func indexOf(event rawjson.Value) int {
	if n, ok := event.Get("index").Count(); ok && n < MaxReplyBytes {
		return int(n)
	}
	return -1
}

func (a *Assembler) start(message rawjson.Value) error {
	if a.started {
		return errors.New("it started twice")
	}
	a.started = true
	content, err := readMessage(&a.reply, message)
	// A call made from the API's code execution can come whole in the first event.
	a.cameWhole = a.reply.StopReason != ""
	a.finalUsage = a.cameWhole
	for whole := range content.Elements() {
		if index := len(a.blocks); err == nil {
			err = errors.Join(a.open(index, whole), a.close(index))
		}
	}
	return err
}

func (a *Assembler) update(event rawjson.Value) error {
	if !a.started {
		return errors.New("it has no message_start")
	}
	if _, err := readMessage(&a.reply, event.Get("delta")); err != nil {
		return err
	}
	hasOutput, err := readUsage(&a.reply, event.Get("usage"))
	a.finalUsage = a.finalUsage || hasOutput && a.reply.StopReason != ""
	return err
}

func (a *Assembler) open(index int, start rawjson.Value) error {
	kind := start.Get("type").Text()
	if !a.started || index != len(a.blocks) || kind == "" {
		return fmt.Errorf("block %d starts out of order or has no type", index)
	}
	if kind == "fallback" {
		if model := start.Get("to").Get("model").Text(); model != "" {
			a.reply.Model = model
		}
	}
	const overhead = 256
	a.size += len(start) + overhead
	a.blocks = append(a.blocks, newBlock(kind, start))
	if kind == "text" && a.OnChunk != nil {
		if text := start.Get("text").Text(); text != "" {
			a.OnChunk(llm.Chunk{Text: text})
		}
	}
	return nil
}

func (a *Assembler) openBlock(index int) (*block, error) {
	if index < a.emitted || index >= len(a.blocks) || a.blocks[index].ended {
		return nil, fmt.Errorf("block %d is not open", index)
	}
	return a.blocks[index], nil
}

func (a *Assembler) delta(index int, delta rawjson.Value) error {
	kind := delta.Get("type").Bytes()
	switch string(kind) {
	case "text_delta":
		return a.extend(index, textPart, delta.Get("text"))
	case "thinking_delta":
		return a.extend(index, thinkingPart, delta.Get("thinking"))
	case "input_json_delta":
		return a.extend(index, inputPart, delta.Get("partial_json"))
	}
	b, err := a.openBlock(index)
	if err != nil {
		return err
	}
	a.size += len(delta)
	switch string(kind) {
	case "signature_delta":
		b.signature = append(b.signature, delta.Get("signature").Bytes()...)
	case "citations_delta":
		if citation := delta.Get("citation"); citation.IsObject() {
			b.citations = append(b.citations, bytes.Clone(citation))
		}
	case "compaction_delta":
		b.compaction = bytes.Clone(delta)
	}
	return nil
}

func (a *Assembler) extend(index int, p part, piece rawjson.Value) error {
	b, err := a.openBlock(index)
	if err != nil {
		return err
	}
	if !piece.IsString() || b.part != p && !b.begin(p) {
		return fmt.Errorf("block %d has a delta that does not fit it", index)
	}
	before := b.pieces.Len()
	if p == inputPart {
		b.pieces.AddInput(piece)
		b.hasInput = b.hasInput || len(piece) > len(`""`)
	} else if text := b.pieces.Add(piece); len(text) > 0 && a.OnChunk != nil {
		if p == textPart {
			a.OnChunk(llm.Chunk{Text: string(text)})
		} else {
			a.OnChunk(llm.Chunk{Thinking: string(text)})
		}
	}
	a.size += b.pieces.Len() - before
	return nil
}

// discard removes the last block, which the API has cut off and leaves out of the reply. The next
// block, if any, takes its index.
func (a *Assembler) discard(index int) error {
	if _, err := a.openBlock(index); err != nil {
		return err
	}
	if index != len(a.blocks)-1 {
		return fmt.Errorf("block %d is incomplete and is not the last", index)
	}
	a.blocks = a.blocks[:index]
	return nil
}

func (a *Assembler) close(index int) error {
	b, err := a.openBlock(index)
	if err != nil {
		return err
	}
	b.ended = true
	for a.emitted < len(a.blocks) && a.blocks[a.emitted].ended {
		b := a.blocks[a.emitted]
		whole := b.finish(false)
		a.blocks[a.emitted] = nil
		a.emitted++
		b.release()
		if whole == nil {
			continue
		}
		a.reply.Content = append(a.reply.Content, whole)
		if a.OnChunk != nil {
			a.OnChunk(llm.Chunk{Block: whole})
		}
	}
	return nil
}
