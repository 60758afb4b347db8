package gateway

import (
	"bytes"

	"github.com/toolgate/toolgate/internal/sse"
	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
)

// maxHeld bounds the events that are kept as they came. Past it, they are made anew from the reply.
const maxHeld = 4 << 20

// claudeStream is the state of a streamed answer on the Claude route. An attempt's events pass at once
// until its first call begins, and wait from there on. Later attempts continue the same message.
type claudeStream struct {
	started bool        // the client has had a message_start
	blocks  int         // how many blocks it has been given
	earlier llm.Content // those that came from attempts which were not delivered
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

func (c *claudeResponder) relay(event sse.Event) error {
	s := &c.stream
	data := rawjson.Value(bytes.TrimSpace(event.Data))
	kind := data.Get("type").Bytes() // as the assembler has it
	if kind == nil {
		kind = event.Name
	}
	switch string(kind) {
	case "ping": // it keeps its place, since we send our own while events wait
	case "message_start":
		return c.relayStart(event, data.Get("message"))
	case "content_block_start":
		if !s.holding && c.mustWait(llm.Block(data.Get("content_block"))) {
			s.holding = true
			c.x.conn.startPings()
		}
		if !s.holding {
			s.blocks++
		}
		fallthrough
	case "content_block_delta", "content_block_stop":
		if !s.holding && string(kind) == "content_block_stop" && data.Get("incomplete").IsTrue() {
			s.blocks-- // the block is dropped, and the next one takes its index
		}
		if !s.holding && s.offset > 0 {
			index, _ := data.Get("index").Count()
			data = data.With(rawjson.Member{Name: "index", Value: rawjson.Int(nil, "", index+int64(s.offset))})
			return c.x.conn.stream(sse.Append(nil, string(kind), data))
		}
	case "message_delta": // the end waits until the cost and the calls are recorded
		s.holding, s.delta = true, bytes.Clone(data)
	case "message_stop":
		s.holding = true
	default:
		if s.holding && len(s.unknown) < maxHeld {
			s.unknown = append(s.unknown, event.Raw...)
		}
	}
	return c.pass(event)
}

func (c *claudeResponder) mustWait(block llm.Block) bool {
	return isCall(block) && !c.x.settings.Policy.Observe || block.Type() == "text" && c.x.holdsText()
}

func (c *claudeResponder) pass(event sse.Event) error {
	s := &c.stream
	if !s.holding {
		return c.x.conn.stream(event.Raw)
	}
	s.remake = s.remake || len(s.held) > maxHeld
	if !s.remake {
		s.held = append(s.held, event.Raw...)
	}
	return nil
}

// relayStart holds a first event that has content already, as it does for a call made from code.
func (c *claudeResponder) relayStart(event sse.Event, message rawjson.Value) error {
	s := &c.stream
	for range message.Get("content").Elements() {
		s.holding, s.opening = true, bytes.Clone(message)
		c.x.conn.startPings()
		return c.pass(event)
	}
	if s.started {
		return nil
	}
	s.started = true
	return c.pass(event)
}

// unsent returns the part of an attempt's content that the client has not been given.
func (s *claudeStream) unsent(content llm.Content) llm.Content {
	return content[min(s.blocks-s.offset, len(content)):]
}

func (c *claudeResponder) discard(reply *llm.Reply) {
	s := &c.stream
	s.earlier = append(s.earlier, reply.Content[:len(reply.Content)-len(s.unsent(reply.Content))]...)
	s.attemptEvents = attemptEvents{offset: s.blocks, remake: true}
}

func (c *claudeResponder) deliverStream(reply *llm.Reply, totals []byte, edited bool) {
	s := &c.stream
	if !edited && !s.remake && totals == nil {
		c.x.conn.stream(s.held)
		return
	}
	var out []byte
	add := func(kind string, members ...rawjson.Member) {
		out = sse.Append(out, kind, rawjson.Value(encodeJSON(map[string]string{"type": kind})).With(members...))
	}
	if !s.started {
		message := rawjson.Value(s.opening)
		if message == nil {
			message = messageOf(reply)
		}
		message = message.With(rawjson.Member{Name: "content", Value: []byte("[]")}, rawjson.Member{Name: "stop_reason", Value: []byte("null")})
		add("message_start", rawjson.Member{Name: "message", Value: message})
	}
	for i, block := range s.unsent(reply.Content) {
		index := rawjson.Member{Name: "index", Value: encodeJSON(s.blocks + i)}
		start, deltas := splitBlock(block)
		add("content_block_start", index, rawjson.Member{Name: "content_block", Value: start})
		for _, delta := range deltas {
			add("content_block_delta", index, rawjson.Member{Name: "delta", Value: delta})
		}
		add("content_block_stop", index)
	}
	out = append(out, s.unknown...)
	out = sse.Append(out, "message_delta", s.lastDelta(reply, totals))
	add("message_stop")
	c.x.conn.stream(out)
}

// lastDelta returns the data of the closing message_delta. It has the whole usage of the delivered
// attempt, because the client's message_start may have been that of another.
func (s *claudeStream) lastDelta(reply *llm.Reply, totals []byte) rawjson.Value {
	event := rawjson.Value(s.delta)
	if event == nil {
		event = encodeJSON(map[string]any{"type": "message_delta", "delta": map[string]any{"stop_sequence": nil, "container": reply.Container}})
	}
	delta := event.Get("delta")
	if !delta.IsObject() {
		delta = rawjson.Value("{}")
	}
	return event.With(
		rawjson.Member{Name: "delta", Value: delta.With(rawjson.Member{Name: "stop_reason", Value: encodeJSON(reply.StopReason)})},
		rawjson.Member{Name: "usage", Value: withTotals(encodeJSON(reply.Usage), totals)},
	)
}

// splitBlock returns a whole block as it starts, and its deltas. What the API sends in deltas goes in
// one delta, since clients look for it only there.
func splitBlock(block llm.Block) (start rawjson.Value, deltas []rawjson.Value) {
	start = rawjson.Value(block)
	move := func(member, empty, kind, deltaMember string, value []byte) {
		start = start.With(rawjson.Member{Name: member, Value: []byte(empty)})
		delta := rawjson.Value(encodeJSON(map[string]string{"type": kind}))
		deltas = append(deltas, delta.With(rawjson.Member{Name: deltaMember, Value: value}))
	}
	switch block.Type() {
	case "text":
		move("text", `""`, "text_delta", "text", start.Get("text"))
	case "thinking":
		move("thinking", `""`, "thinking_delta", "thinking", start.Get("thinking"))
		move("signature", `""`, "signature_delta", "signature", start.Get("signature"))
	case "tool_use", "server_tool_use", "mcp_tool_use":
		move("input", "{}", "input_json_delta", "partial_json", rawjson.Quote(nil, "", start.Get("input")))
	}
	return start, deltas
}
