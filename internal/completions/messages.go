// Package completions translates between OpenAI's Chat Completions format and package llm, in
// both directions: for the audit, which reads logs; for the gateway, which answers OpenAI's
// clients; and for package openai, which calls such a server.
package completions

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/toolgate/toolgate/internal/wire"
	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
)

var errNoMessages = errors.New("messages: must be an array")

// A decoder gives one message for each that it reads. A tool's or a function's answer is a user message
// with a tool_result block. Calls get unique ids, and each result has the id of the latest call that it can answer.
type decoder struct {
	lists     llm.Content // room for the messages' lists of blocks
	calls     []toolCall  // room for a message's calls
	ids       callIDs
	assistant string // the first name that an assistant message had
}

// A message holds the members of one message, unread.
type message struct {
	role, name, content, refusal, legacyCall, callID, responses rawjson.Value

	calls    []toolCall // valid until the decoder reads another message
	badCalls bool       // tool_calls is not an array
}

// A toolCall holds the members of one of a message's tool_calls.
type toolCall struct {
	id, custom rawjson.Value
	isFunction bool
	function   function
}

type function struct{ name, arguments rawjson.Value }

func (d *decoder) readMessage(c *rawjson.Cursor) (m message) {
	for name := range c.Members() {
		switch string(name) {
		case "role":
			m.role = c.Value()
		case "name":
			m.name = c.Value()
		case "content":
			m.content = c.Value()
		case "refusal":
			m.refusal = c.Value()
		case "tool_calls":
			m.calls, m.badCalls = d.readCalls(c)
		case "function_call":
			m.legacyCall = c.Value()
		case "tool_call_id":
			m.callID = c.Value()
		case "tool_responses":
			m.responses = c.Value()
		}
	}
	return m
}

func (d *decoder) readCalls(c *rawjson.Cursor) (calls []toolCall, bad bool) {
	if !c.AtArray() {
		return nil, !c.Value().IsNull()
	}
	d.calls = d.calls[:0]
	for range c.Elements() {
		var call toolCall
		for name := range c.Members() {
			switch string(name) {
			case "id":
				call.id = c.Value()
			case "custom":
				call.custom = c.Value()
			case "function":
				call.isFunction = c.AtObject()
				call.function = readFunction(c)
			}
		}
		d.calls = append(d.calls, call)
	}
	return d.calls, false
}

func readFunction(c *rawjson.Cursor) (f function) {
	for name := range c.Members() {
		switch string(name) {
		case "name":
			f.name = c.Value()
		case "arguments":
			f.arguments = c.Value()
		}
	}
	return f
}

// messages reads to the end of the array, even after a fault.
func (d *decoder) messages(c *rawjson.Cursor) (all []llm.Message, err error) {
	if !c.AtArray() {
		return nil, errNoMessages
	}
	all, leading := wire.RoomForMessages(c), true
	d.ids = newCallIDs(cap(all) / 3)
	for i := range c.Elements() {
		if err != nil {
			continue
		}
		m, fault := d.message(d.readMessage(c), leading)
		all = append(all, m)
		leading = leading && m.Role == llm.System
		if fault != nil {
			all, err = nil, fmt.Errorf("messages[%d]: %w", i, fault)
		}
	}
	return all, err
}

// newList returns an empty list with room for the blocks of a usual message.
func (d *decoder) newList() (list llm.Content) {
	const usual = 2
	if len(d.lists) < usual {
		d.lists = make(llm.Content, 32*usual)
	}
	list, d.lists = d.lists[:0:usual], d.lists[usual:]
	return list
}

func (d *decoder) message(m message, leading bool) (llm.Message, error) {
	role := m.role.Bytes()
	if string(role) == "tool" || string(role) == "function" {
		results, err := d.results(m)
		return llm.Message{Role: llm.User, Content: results}, err
	}
	if m.content.IsNull() {
		m.content = m.refusal
	}
	content, err := d.content(m.content, string(role) == "user")
	if err != nil {
		return llm.Message{}, err
	}
	name := m.name.Text()
	switch {
	case string(role) == "assistant", len(m.calls) > 0, m.legacyCall.IsObject():
		// A label on the model's own words would teach it to write one, so only other speakers get it.
		d.assistant = cmp.Or(d.assistant, name)
		if name != d.assistant {
			content = label(name, content)
		}
		content, err = d.appendCalls(content, m)
		return llm.Message{Role: llm.Assistant, Content: content}, err
	case string(role) == "user":
		return llm.Message{Role: llm.User, Content: label(name, content)}, nil
	case string(role) != "system" && string(role) != "developer":
		return llm.Message{}, fmt.Errorf("the role must be system, developer, user, assistant, tool or function, not %.40q", role)
	case leading:
		return llm.Message{Role: llm.System, Content: label(name, content)}, nil
	case name != "":
		return llm.Message{Role: llm.System, Content: label("System ("+name+")", content)}, nil
	}
	return llm.Message{Role: llm.System, Content: label("System", content)}, nil
}

func (d *decoder) appendCalls(content llm.Content, m message) (llm.Content, error) {
	if m.badCalls {
		return nil, errors.New("tool_calls must be an array")
	}
	d.ids.turn++
	for _, call := range m.calls {
		switch id := idText(call.id); {
		case call.isFunction:
			content = append(content, d.call(id, call.function))
		case call.custom.IsObject():
			content = append(content, d.customCall(id, call.custom.Get("name"), call.custom.Get("input")))
		default:
			return nil, errors.New("each of tool_calls must have a function, or be a call to a custom tool")
		}
	}
	if m.legacyCall.IsObject() {
		content = append(content, d.call("", readFunction(rawjson.NewCursor(m.legacyCall))))
	}
	return content, nil
}

func (d *decoder) call(id string, f function) llm.Block {
	return d.toolUse(id, f.name, arguments(f.arguments))
}

func (d *decoder) customCall(id string, name, input rawjson.Value) llm.Block {
	return d.toolUse(id, name, encode(object{customProperty: input.Text()}))
}

func (d *decoder) toolUse(id string, givenName rawjson.Value, input []byte) llm.Block {
	name := cmp.Or(givenName.Text(), "unnamed")
	return llm.ToolUse{ID: d.ids.call(id, name), Name: name, Input: input}.Block()
}

// arguments returns a call's input, which is JSON in a string, or in some logs the JSON itself.
func arguments(value rawjson.Value) []byte {
	if value.IsString() || value.IsNull() {
		return value.Bytes()
	}
	return value
}

// idText also accepts an id that is a number.
func idText(id rawjson.Value) string {
	if id.IsString() || id.IsNull() {
		return id.Text()
	}
	return string(id)
}

func (d *decoder) results(m message) (llm.Content, error) {
	if !m.responses.IsArray() {
		result, err := d.result(m)
		return append(d.newList(), result), err
	}
	var all llm.Content // AutoGen's history holds a turn's results in one message
	responses := rawjson.NewCursor(m.responses)
	for range responses.Elements() {
		result, err := d.result(d.readMessage(responses))
		if err != nil {
			return nil, err
		}
		all = append(all, result)
	}
	return all, nil
}

func (d *decoder) result(m message) (llm.Block, error) {
	id := d.ids.result(idText(m.callID), m.name.Text())
	b := rawjson.Quote(make([]byte, 0, len(id)+len(m.content)+64), `{"type":"tool_result","tool_use_id":`, id)
	switch {
	case m.content.IsNull(), m.content.IsString() && isBlank(m.content):
	case m.content.IsString():
		b = append(append(b, `,"content":`...), m.content...)
	case isParts(m.content):
		blocks, err := d.content(m.content, true)
		if err != nil {
			return nil, err
		}
		if len(blocks) > 0 {
			b = llm.AppendArray(append(b, `,"content":`...), blocks)
		}
	default: // a value that the program logged without making it text
		b = rawjson.Quote(b, `,"content":`, m.content)
	}
	return append(b, '}'), nil
}
