package toolgatetest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"unicode/utf8"

	"github.com/toolgate/toolgate/llm"
)

// A response is a reply made ready for one request.
type response struct {
	status   int
	streamed bool
	events   []event // if not streamed, the two halves of the body
	usage    *llm.Usage
}

type event struct {
	kind  string
	bytes []byte
}

func newEvent(kind string, data []byte) event {
	return event{kind, fmt.Appendf(nil, "event: %s\ndata: %s\n\n", kind, data)}
}

func plainResponse(status int, body []byte) *response {
	half := len(body) / 2
	return &response{status: status, events: []event{{bytes: body[:half]}, {bytes: body[half:]}}}
}

func (res *response) contentType() string {
	if res.streamed {
		return "text/event-stream; charset=utf-8"
	}
	return "application/json"
}

// A message is an assistant's message that can be written in either form.
type message struct {
	fields object // all but content
	blocks []outBlock
}

type outBlock struct {
	fields   object
	input    *string // of a call of any kind
	unclosed bool
}

func newOutBlock(p part) outBlock {
	fields, _ := decodeObject(p.block)
	b := outBlock{fields, p.input, p.unclosed}
	if b.input == nil && fields["input"] != nil && strings.HasSuffix(kindOf(fields), "tool_use") {
		var call struct{ Input json.RawMessage } // keeps the order of the keys
		json.Unmarshal(p.block, &call)
		b.input = new(string(call.Input))
	}
	return b
}

func (s *Server) render(reply Reply, c *checker, requestID string) (*response, error) {
	switch {
	case reply.failure != nil:
		return plainResponse(reply.failure.status, reply.failure.body(requestID)), nil
	case reply.recorded != nil:
		return s.replay(reply, c.req)
	}
	return s.respondWith(s.compose(reply, c), c.req.Stream, reply.delivery)
}

func (s *Server) respondWith(m message, streamed bool, d delivery) (*response, error) {
	res := &response{status: http.StatusOK, streamed: true}
	if streamed {
		res.events = m.events(cmp.Or(max(d.deltaSize, 0), 16))
	} else {
		res = plainResponse(http.StatusOK, m.json())
	}
	if m.fields["stop_reason"] == string(llm.StopPauseTurn) && len(m.blocks) > 0 {
		s.paused.Store(digestOf(m.blocks[len(m.blocks)-1].fields), true)
	}
	err := json.Unmarshal(encode(m.fields["usage"]), &res.usage)
	if res.usage != nil {
		m.removeFreeRefusals(res.usage)
	}
	return res, err
}

// compose gives a scripted reply its ids, signatures, stop reason and usage.
func (s *Server) compose(reply Reply, c *checker) message {
	if c.req.MaxTokens == 0 { // such a request only warms the cache
		reply.parts, reply.stop = nil, llm.StopMaxTokens
	}
	var m message
	stop, size := llm.StopEndTurn, 0
	earlierThinking := c.history.thinking
	for _, p := range reply.parts {
		b := newOutBlock(p)
		if kindOf(b.fields) == "tool_use" {
			stop = llm.StopToolUse
			b.fields["id"] = cmp.Or(as[string](b.fields["id"]), s.newID("toolu"))
		}
		if kindOf(b.fields) == "fallback" { // the thinking of a model that declined is not sent back
			c.history.thinking = earlierThinking
		}
		if p.unsigned {
			b.fields[signatureField(b.fields)] = c.history.sign(b.fields, s.newID("sig"))
		}
		c.history.add("assistant", b.fields)
		m.blocks = append(m.blocks, b)
		if size += len(p.block); p.input != nil {
			size += len(*p.input)
		}
	}
	usage := llm.Usage{Tokens: llm.Tokens{Input: c.req.InputTokens, Output: tokensIn(size)}}
	if m.isFromCode() {
		usage = llm.Usage{}
	}
	if reply.usage != nil {
		usage = *reply.usage
	}
	usage.Output = min(usage.Output, c.req.MaxTokens)
	wireUsage, _ := decodeObject(encode(usage))
	m.fields = object{
		"id": s.newID("msg"), "type": "message", "role": "assistant", "model": c.req.Model,
		"stop_reason": string(cmp.Or(reply.stop, stop)), "stop_sequence": nil, "usage": wireUsage,
	}
	maps.Copy(m.fields, reply.fields)
	return m
}

// isFromCode reports whether the message holds only calls that running code made. The API calls no
// model for such a message, and streams it whole in the first event.
func (m message) isFromCode() bool {
	for _, b := range m.blocks {
		caller := kindOf(as[object](b.fields["caller"]))
		if kindOf(b.fields) != "tool_use" || caller == "" || caller == "direct" {
			return false
		}
	}
	return len(m.blocks) > 0
}

func (m message) json() []byte {
	content := []object{}
	for _, b := range m.blocks {
		fields := b.fields
		if b.input != nil {
			fields = changed(fields, object{"input": object{}})
			if _, ok := decodeObject([]byte(*b.input)); ok {
				fields["input"] = json.RawMessage(*b.input)
			}
		}
		content = append(content, fields)
	}
	return encode(changed(m.fields, object{"content": content}))
}

func (m message) events(deltaSize int) []event {
	var events []event
	emit := func(kind string, fields object) {
		fields["type"] = kind
		events = append(events, newEvent(kind, encode(fields)))
	}

	if m.isFromCode() {
		emit("message_start", object{"message": json.RawMessage(m.json())})
		emit("message_stop", object{})
		return events
	}

	start, end := changed(m.fields, object{"content": []any{}}), object{}
	for _, name := range []string{"stop_reason", "stop_sequence", "stop_details", "container"} {
		if value, ok := start[name]; ok {
			start[name], end[name] = nil, value
		}
	}
	firstUsage, lastUsage := splitUsage(as[object](m.fields["usage"]))
	start["usage"] = firstUsage

	emit("message_start", object{"message": start})
	for i, b := range m.blocks {
		opening, deltas := b.stream(deltaSize)
		emit("content_block_start", object{"index": i, "content_block": opening})
		if i == 0 {
			emit("ping", object{})
		}
		for _, delta := range deltas {
			emit("content_block_delta", object{"index": i, "delta": delta})
		}
		if !b.unclosed {
			emit("content_block_stop", object{"index": i})
		}
	}
	emit("message_delta", object{"delta": end, "usage": lastUsage})
	emit("message_stop", object{})
	return events
}

// stream returns the block as it opens, and the deltas that complete it.
func (b outBlock) stream(deltaSize int) (opening object, deltas []object) {
	opening = maps.Clone(b.fields)
	spell := func(kind, name, text string) {
		for text != "" {
			n := min(deltaSize, len(text))
			for n < len(text) && !utf8.RuneStart(text[n]) {
				n++
			}
			deltas = append(deltas, object{"type": kind, name: text[:n]})
			text = text[n:]
		}
	}
	switch kind := kindOf(b.fields); {
	case b.input != nil:
		opening["input"] = object{}
		deltas = append(deltas, object{"type": "input_json_delta", "partial_json": ""})
		spell("input_json_delta", "partial_json", *b.input)
	case kind == "text":
		opening["text"] = ""
		for _, citation := range as[[]any](b.fields["citations"]) {
			opening["citations"] = []any{}
			deltas = append(deltas, object{"type": "citations_delta", "citation": citation})
		}
		spell("text_delta", "text", as[string](b.fields["text"]))
	case kind == "thinking":
		opening["thinking"], opening["signature"] = "", ""
		spell("thinking_delta", "thinking", as[string](b.fields["thinking"]))
		deltas = append(deltas, object{"type": "signature_delta", "signature": as[string](b.fields["signature"])})
	case kind == "compaction":
		opening = object{"type": kind, "content": nil}
		deltas = append(deltas, changed(b.fields, object{"type": "compaction_delta"}))
	}
	return opening, deltas
}
