package logs

import (
	"bytes"
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
)

// A span is what OpenTelemetry and Langfuse both record of an operation, apart from its input and output.
type span struct {
	trace, session, id, parent string
	start, end                 time.Time
	form                       form // of a model's call: spanEvent if it is only an event of the span
	failed                     bool
	calledTools                bool // by its own account, whatever its output shows
	system, tools              rawjson.Value
}

func (d *decoder) newSpanPiece(form form, s span) *piece {
	p := d.newPiece(form)
	p.trace, p.session, p.id, p.parent = s.trace, s.session, s.id, s.parent
	if form == toolRun { // nothing else could join it to others
		p.trace = cmp.Or(p.trace, d.file.Name)
	}
	p.at, p.endedAt, p.isRequest = s.start, s.end, true
	return p
}

// readModelCall reads a span's input and output, which hold whatever the instrumentation saw: messages,
// the body of a request or of a response, or plain text.
func (d *decoder) readModelCall(s span, input, output rawjson.Value) {
	p := d.newSpanPiece(s.form, s)
	input, output = unquoted(input), unquoted(output)
	p.tools, _ = readTools(unquoted(s.tools)) // instrumentations also record mere names and descriptions
	p.addSystem(unquoted(s.system))
	switch o := objectOf(input); {
	case isMessages(input), isMessage(o):
		d.addMessages(p, input)
	case isCutShort(input), isCutShort(output):
		p.err = errors.New("the messages of a span are cut short; raise the limit on the length of attributes")
	case input.IsString() && !holdsCallInText(input):
		p.addText(llm.User, input)
	default:
		if all := findMessages(o, nil, ""); len(all) > 0 {
			d.addRequest(p, all[0])
		} else {
			p.addSystem(o.get("system"))
			p.addText(llm.User, o.get("prompt", "input"))
		}
	}
	d.addReply(p, output)
	p.noteUnread(input)
	p.noteUnread(output)
	p.noteUnreadReply(output, s.calledTools)
	if !slices.ContainsFunc(p.items[p.replyAt:], isCall) && !p.repliesWithAll {
		p.sightings = append(p.sightings, d.sightings(object{{value: output}}, false)...)
	}
	if s.calledTools && !p.hasCalls() {
		p.unread = cmp.Or(p.unread, noContent)
	}
	d.keep(p)
}

// readOtherSpan notes the calls in a span that is not known to be a model's or a tool's.
func (d *decoder) readOtherSpan(s span, content object) {
	if slices.ContainsFunc(content, func(m member) bool { return seemsToHoldCalls(m.value) }) {
		p := d.newSpanPiece(conversationSoFar, s)
		p.unread = unknownCalls
		for _, s := range d.sightings(content, false) { // it may have a history that reaches back before its trace
			if s = (sighting{name: s.name}); !slices.Contains(p.sightings, s) {
				p.sightings = append(p.sightings, s)
			}
		}
		d.keep(p)
	}
}

// isCutShort recognises a string that begins as an array of messages and is not JSON.
func isCutShort(value rawjson.Value) bool {
	return bytes.HasPrefix(value, []byte(`"[{\"`)) && bytes.Contains(value, []byte(`\"role\"`))
}

func (d *decoder) readToolRun(s span, id, name string, input, output rawjson.Value) {
	if p := d.newToolRun(s, id, name, input, output); p != nil {
		d.keep(p)
	}
}

// newToolRun returns nil for a span with no name.
func (d *decoder) newToolRun(s span, id, name string, input, output rawjson.Value) *piece {
	p := d.newSpanPiece(toolRun, s)
	input = toolInput(unquoted(input))
	if call := objectOf(input); call.text("type") == "tool_call" { // LangChain passes the whole call
		id, input = cmp.Or(id, call.text("id")), call.get("args")
	}
	result := objectOf(unquoted(output))
	if fields, role := langChainMessage(result); role == "tool" {
		id, output = cmp.Or(id, fields.text("tool_call_id")), fields.get("content")
		s.failed = s.failed || fields.text("status") == "error"
	} else if content := result.get("content"); len(result) <= 3 && resultBlock(firstElement(content)) != nil { // MCP
		output, s.failed = content, s.failed || result.get("isError", "is_error").IsTrue()
	} else if inner, err := rawjson.Parse(output.Bytes()); err == nil && inner.IsString() { // a text, encoded as JSON
		output = inner
	}
	if name = strings.TrimPrefix(name, "execute_tool "); name == "" {
		return nil
	}
	p.items = []*item{{kind: callItem, role: llm.Assistant, isFirst: true, id: id, name: name, data: input}}
	if !input.IsObject() {
		p.items[0].data, p.unread = nil, noContent
	}
	if output != nil || s.failed {
		p.addResult(id, name, output, s.failed)
	}
	return p
}

// toolInput takes a tool's input out of the arguments of the Python function that was traced.
func toolInput(input rawjson.Value) rawjson.Value {
	if o := objectOf(input); len(o) == 2 && o.get("args").IsArray() && o.get("kwargs").IsObject() {
		if isFilled(o.get("args")) {
			return firstElement(o.get("args"))
		}
		return o.get("kwargs")
	}
	return input
}
