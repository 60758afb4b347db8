package gateway

import (
	"bytes"
	"slices"

	"github.com/toolgate/toolgate/internal/sse"
	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
)

// maxHeld bounds the events that are kept as they came. Past it, they are made anew from the reply.
const maxHeld = 4 << 20

// events is the state of a streamed answer on the Claude route. An attempt's events pass at once
// until its first call begins, and wait from there on. Later attempts continue the same message.
type events struct {
	started bool        // the client has had a message_start
	blocks  int         // how many blocks it has been given
	earlier llm.Content // those that came from refused attempts
	attemptEvents
}

type attemptEvents struct {
	offset  int    // the client's index of this attempt's first block
	holding bool   // events are waiting
	held    []byte // all of them, as they came
	remake  bool   // they cannot be passed on as they came
	unknown []byte // those of kinds that we cannot make anew
	delta   []byte // the data of the last message_delta
	opening []byte // the message of a message_start that already had content
}

func (f *claudeFormat) relay(event sse.Event) error {
	data := rawjson.Value(bytes.TrimSpace(event.Data))
	kind := data.Get("type").Bytes() // as the assembler has it
	if kind == nil {
		kind = event.Name
	}
	switch string(kind) {
	case "ping": // it keeps its place, since we send our own while events wait
	case "message_start":
		return f.relayStart(event, data.Get("message"))
	case "content_block_start":
		if !f.holding && !f.policy.Observe && isCall(llm.Block(data.Get("content_block"))) {
			f.holding = true
			f.client.keepAlive()
		}
		if !f.holding {
			f.blocks++
		}
		fallthrough
	case "content_block_delta", "content_block_stop":
		if !f.holding && f.offset > 0 {
			index, _ := data.Get("index").Count()
			data = data.With(rawjson.Member{Name: "index", Value: rawjson.Int(nil, "", index+int64(f.offset))})
			return f.client.stream(sse.Append(nil, string(kind), data))
		}
	case "message_delta": // the end waits until the cost and the calls are recorded
		f.holding, f.delta = true, bytes.Clone(data)
	case "message_stop":
		f.holding = true
	default:
		if f.holding && len(f.unknown) < maxHeld {
			f.unknown = append(f.unknown, event.Raw...)
		}
	}
	return f.pass(event)
}

func (f *claudeFormat) pass(event sse.Event) error {
	if !f.holding {
		return f.client.stream(event.Raw)
	}
	if f.remake = f.remake || len(f.held) > maxHeld || f.reasks > 0; !f.remake {
		f.held = append(f.held, event.Raw...)
	}
	return nil
}

// relayStart holds a first event that has content already, as it does for a call made from code.
func (f *claudeFormat) relayStart(event sse.Event, message rawjson.Value) error {
	for range message.Get("content").Elements() {
		f.holding, f.opening = true, bytes.Clone(message)
		f.client.keepAlive()
		return f.pass(event)
	}
	if f.started {
		return nil
	}
	f.started = true
	return f.pass(event)
}

// unsent returns the part of an attempt's content that the client has not been given.
func (f *claudeFormat) unsent(content llm.Content) llm.Content {
	return content[min(f.blocks-f.offset, len(content)):]
}

func (f *claudeFormat) discard(reply *llm.Reply) {
	f.earlier = append(f.earlier, reply.Content[:len(reply.Content)-len(f.unsent(reply.Content))]...)
	f.attemptEvents = attemptEvents{offset: f.blocks}
}

func (f *claudeFormat) deliverStream(reply *llm.Reply, edited bool) {
	if !edited && !f.remake {
		f.client.stream(f.held)
		return
	}
	var out []byte
	if !f.started {
		message := rawjson.Value(f.opening).With(rawjson.Member{Name: "content", Value: []byte("[]")})
		out = sse.Append(out, "message_start", slices.Concat([]byte(`{"type":"message_start","message":`), message, []byte("}")))
	}
	for i, block := range f.unsent(reply.Content) {
		out = appendBlock(out, f.blocks+i, block)
	}
	if f.delta == nil {
		f.delta = append(rawjson.Quote(nil, `{"type":"message_delta","usage":{"output_tokens":0},"delta":{"stop_reason":`, string(reply.StopReason)), "}}"...)
	}
	out = sse.Append(append(out, f.unknown...), "message_delta", f.withUsage(f.delta))
	f.client.stream(sse.Append(out, "message_stop", []byte(`{"type":"message_stop"}`)))
}

// appendBlock adds the events of a whole block. What the API sends in deltas goes in one delta,
// since clients look for it only there.
func appendBlock(out []byte, index int, block llm.Block) []byte {
	start := rawjson.Value(block)
	var deltas [][]byte
	move := func(member, empty, delta string, value []byte) {
		start = start.With(rawjson.Member{Name: member, Value: []byte(empty)})
		deltas = append(deltas, slices.Concat([]byte(delta), value, []byte("}")))
	}
	switch block.Type() {
	case "text":
		move("text", `""`, `{"type":"text_delta","text":`, start.Get("text"))
	case "thinking":
		move("thinking", `""`, `{"type":"thinking_delta","thinking":`, start.Get("thinking"))
		move("signature", `""`, `{"type":"signature_delta","signature":`, start.Get("signature"))
	case "tool_use", "server_tool_use", "mcp_tool_use":
		move("input", "{}", `{"type":"input_json_delta","partial_json":`, rawjson.Quote(nil, "", start.Get("input")))
	}
	add := func(kind, member string, value []byte) {
		data := rawjson.Int(rawjson.Quote(nil, `{"type":`, kind), `,"index":`, int64(index))
		out = sse.Append(out, kind, append(append(append(data, member...), value...), '}'))
	}
	add("content_block_start", `,"content_block":`, start)
	for _, delta := range deltas {
		add("content_block_delta", `,"delta":`, delta)
	}
	add("content_block_stop", "", nil)
	return out
}
