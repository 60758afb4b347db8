package completions

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/toolgate/toolgate/internal/sse"
	"github.com/toolgate/toolgate/internal/wire"
	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
)

// An Assembler builds a reply from the chunks of a completion. It is a [wire.Stream].
type Assembler struct {
	// OnChunk, if set, is given text and reasoning. The format does not mark where a block ends.
	OnChunk func(llm.Chunk)
	// History is the conversation so far, whose call ids the reply must not repeat.
	History []llm.Message
	// Model and Tools are those of the request. The model is the one that gets its reasoning back.
	Model string
	Tools []llm.Tool

	id, finish string
	text       wire.Pieces
	refused    bool
	reasoning  reasoningBuilder
	calls      []*streamedCall
	byIndex    map[string]*streamedCall
	usage      *llm.Usage
	tier       string
	size       int
	done       bool
}

type streamedCall struct {
	id, name     string
	arguments    wire.Pieces
	extraContent json.RawMessage
}

// Feed takes the next event. An error means that the stream has failed.
func (a *Assembler) Feed(event sse.Event) error {
	data := bytes.TrimSpace(event.Data)
	a.done = a.done || string(data) == "[DONE]"
	if a.done || len(data) == 0 {
		return nil
	}
	if name := string(event.Name); name != "" && name != "message" && name != "error" && data[0] != '{' {
		return nil // a keep-alive
	}
	return a.read(data, false)
}

// Parse reads a completion that was not streamed.
func (a *Assembler) Parse(body []byte) (*llm.Reply, error) {
	a.OnChunk = nil
	if err := a.read(body, true); err != nil {
		return nil, err
	}
	if a.finish == "" {
		return nil, wire.Malformed(errors.New("it has no finish_reason"))
	}
	return a.Reply()
}

// Done reports whether the stream's last event has come.
func (a *Assembler) Done() bool { return a.done }

func (a *Assembler) read(data []byte, whole bool) error {
	object, err := rawjson.ParseObject(data)
	if err != nil {
		return wire.Malformed(fmt.Errorf("it is %w", err))
	}
	var usage rawjson.Value
	for name, value := range object.Members() {
		switch {
		case value.IsNull():
		case string(name) == "error":
			return wire.StreamError(object)
		case string(name) == "id" && a.id == "":
			a.id = value.Text()
		case string(name) == "service_tier":
			a.tier = serviceTier(value.Text())
		case string(name) == "usage":
			usage = value
		case string(name) == "choices":
			for choice := range value.Elements() {
				a.choice(choice, whole)
				break
			}
		}
	}
	// Counts from before the end are running totals, which would pass for the whole bill.
	if usage != nil && a.finish != "" {
		a.usage = cmp.Or(readUsage(usage), a.usage)
	}
	if a.usage != nil {
		a.usage.ServiceTier = a.tier
	}
	if a.size+a.text.Len()+a.reasoning.size > wire.MaxReplyBytes {
		return wire.ReplyTooLarge()
	}
	return nil
}

func (a *Assembler) choice(choice rawjson.Value, whole bool) {
	for name, value := range choice.Members() {
		switch {
		case string(name) == "finish_reason":
			a.finish = cmp.Or(value.Text(), a.finish)
		case string(name) == "delta" && !whole, string(name) == "message" && whole:
			a.delta(value, whole)
		}
	}
}

func (a *Assembler) delta(delta rawjson.Value, whole bool) {
	var thinking string
	for name, value := range delta.Members() {
		a.reasoning.add(string(name), value)
		switch string(name) {
		case "content":
			a.addText(value)
			for part := range value.Elements() {
				a.addText(part.Get("text"))
			}
		case "refusal":
			a.refused = a.addText(value) || a.refused
		case "reasoning", "reasoning_content": // some servers send the same text under both
			thinking = cmp.Or(thinking, value.Text())
		case "function_call":
			if value.IsObject() {
				a.addCall("", "", value, whole)
			}
		case "tool_calls":
			for call := range value.Elements() {
				c := a.addCall(string(call.Get("index")), idText(call.Get("id")), call.Get("function"), whole)
				if extra := call.Get("extra_content"); extra.IsObject() {
					c.extraContent = bytes.Clone(extra)
					a.size += len(extra)
				}
			}
		}
	}
	if thinking != "" && a.OnChunk != nil {
		a.OnChunk(llm.Chunk{Thinking: thinking})
	}
}

func (a *Assembler) addText(piece rawjson.Value) bool {
	text := a.text.Add(piece)
	if len(text) > 0 && a.OnChunk != nil {
		a.OnChunk(llm.Chunk{Text: string(text)})
	}
	return len(text) > 0
}

func (a *Assembler) addCall(index, id string, function rawjson.Value, whole bool) *streamedCall {
	c, name := a.byIndex[index], function.Get("name").Text()
	// Some servers give every call the same index, or none: a name with a new id starts another.
	if c == nil || whole || name != "" && c.name != "" && (id != "" && id != c.id || name != c.name) {
		c = new(streamedCall)
		if a.byIndex == nil {
			a.byIndex = map[string]*streamedCall{}
		}
		a.calls, a.byIndex[index] = append(a.calls, c), c
		const overhead = 256
		a.size += overhead + len(index)
	}
	a.size -= c.arguments.Len() + len(c.id) + len(c.name)
	c.id, c.name = cmp.Or(c.id, id), cmp.Or(c.name, name)
	piece := function.Get("arguments")
	if !piece.IsNull() && !piece.IsString() {
		piece = rawjson.Quote(nil, "", piece)
	}
	c.arguments.AddInput(piece)
	a.size += c.arguments.Len() + len(c.id) + len(c.name)
	return c
}

// Reply returns the reply so far, with an error unless it is whole. Its Model is left empty:
// servers answer with a dated or internal name, and prices go by the name that was asked for.
func (a *Assembler) Reply() (*llm.Reply, error) {
	reply := &llm.Reply{ID: a.id, StopReason: a.stopReason(), Usage: a.usage}
	if text := a.text.Text(); len(text) > 0 {
		reply.Content = llm.Content{llm.Text(string(text))}
	}
	callExtras := map[string]json.RawMessage{}
	if len(a.calls) > 0 {
		taken := usedIDs(a.History)
		for _, c := range a.calls {
			id := c.id
			if !isValidID(id, 40) || taken[id] { // OpenAI refuses a longer one
				id = "call_" + rand.Text()
			}
			taken[id] = true
			if c.extraContent != nil {
				callExtras[id] = c.extraContent
			}
			use := llm.ToolUse{ID: id, Name: cmp.Or(fullName(c.name, a.Tools), "unnamed"), Input: c.arguments.Input(reply.StopReason == llm.StopToolUse)}
			reply.Content = append(reply.Content, use.Block())
		}
	}
	// Reasoning alone is not kept: without it the message would be empty for any other model.
	if block := a.reasoning.block(a.Model, callExtras); block != nil && (len(a.calls) > 0 || !llm.IsBlank(reply.Content.Text())) {
		reply.Content = append(llm.Content{block}, reply.Content...)
	}
	if reply.StopReason == "" {
		return reply, wire.EndedEarly()
	}
	return reply, nil
}

func (a *Assembler) stopReason() llm.StopReason {
	switch a.finish {
	case "", "error":
		return ""
	case "length":
		return llm.StopMaxTokens
	case "content_filter":
		return llm.StopRefusal
	case "stop", "eos", "tool_calls", "function_call":
		if a.refused {
			return llm.StopRefusal
		} else if len(a.calls) > 0 { // a forced call ends with "stop"
			return llm.StopToolUse
		}
		return llm.StopEndTurn
	}
	return llm.StopReason(a.finish)
}

func usedIDs(history []llm.Message) map[string]bool {
	ids := map[string]bool{}
	for _, m := range history {
		for _, b := range m.Content {
			if m.Role == llm.Assistant && b.Type() == "tool_use" {
				ids[rawjson.Value(b).Get("id").Text()] = true
			}
		}
	}
	return ids
}
