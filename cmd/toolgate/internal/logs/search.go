package logs

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
)

// searchDepth is how far inside a record its messages may be.
const searchDepth = 4

// replyMembers are the names under which logs put what a model answered to a request.
var replyMembers = []string{"response", "response_body", "responseBody", "response_obj", "output", "outputs", "completion", "reply", "result"}

// conversationIDMembers are the names under which logs put the id of a conversation.
var conversationIDMembers = []string{"conversation_id", "session_id", "thread_id", "conversationId", "sessionId", "threadId"}

// historyMembers are the names of arrays that are taken for conversations even when they are empty.
var historyMembers = []string{"traj", "trajectory", "history"}

// found is an array of messages in a record.
type found struct {
	path     string
	messages rawjson.Value
	holders  []object // the objects around it, innermost first
}

// isMessages reports whether a value is an array of messages. LangChain wraps one in a second array.
func isMessages(value rawjson.Value) bool {
	first := firstElement(value)
	if first.IsArray() && len(first) == len(bytes.TrimSpace(value[1:len(value)-1])) {
		first = firstElement(first)
	}
	o := objectOf(first)
	return isMessage(o) && !isSessionLine(o)
}

// search reads the conversation in an object, and reports whether there is one.
func (d *decoder) search(o object, record rawjson.Value) bool {
	all := findMessages(o, nil, "")
	if len(all) > 1 {
		all = keepIfAny(all, func(f found) bool { return f.messages.IsString() || isFilled(f.messages) })
	}
	if len(all) > 1 { // a reply is not a conversation of its own
		all = keepIfAny(all, func(f found) bool { return !f.isReply() })
	}
	if len(all) > 1 {
		all = keepIfAny(all, func(f found) bool { return seemsToHoldCalls(f.messages) })
	}
	switch {
	case len(all) == 0:
		return false
	case len(all) > 1 && seemsToHoldCalls(all[1].messages):
		d.fail(fmt.Errorf("both %.100q and %.100q hold a conversation; name one with --member", all[0].path, all[1].path))
	default:
		d.readFound(all[0], record)
	}
	return true
}

func keepIfAny(all []found, wanted func(found) bool) []found {
	if !slices.ContainsFunc(all, wanted) {
		return all[:1]
	}
	return slices.DeleteFunc(all, func(f found) bool { return !wanted(f) })
}

func (f found) isReply() bool {
	return slices.ContainsFunc(strings.Split(f.path, "."), func(name string) bool { return slices.Contains(replyMembers, name) })
}

func findMessages(o object, outer []object, prefix string) (all []found) {
	holders := append([]object{o}, outer...)
	if messages := unquoted(o.get("messages")); messages.IsArray() {
		return []found{{prefix + "messages", messages, holders}}
	}
	for _, m := range o {
		value, path := unquoted(m.value), prefix+string(m.name)
		switch {
		case isMessages(value), string(m.name) == "input" && value.IsString() && o.has("model"),
			value.IsArray() && !isFilled(value) && slices.Contains(historyMembers, string(m.name)):
			all = append(all, found{path, value, holders})
		case value.IsObject() && len(holders) < searchDepth:
			all = append(all, findMessages(objectOf(value), holders, path+".")...)
		}
	}
	return all
}

// readMember reads the messages that the options name.
func (d *decoder) readMember(record rawjson.Value) {
	f := found{path: d.Member, messages: record}
	for name := range strings.SplitSeq(d.Member, ".") {
		f.holders = slices.Insert(f.holders, 0, objectOf(f.messages))
		f.messages = unquoted(f.holders[0].get(name))
	}
	switch {
	case isMessages(f.messages), f.messages.IsArray() && !isFilled(f.messages):
		d.readFound(f, f.messages)
	case f.messages == nil:
		d.fail(fmt.Errorf("it has no member %.100q", d.Member))
	case !d.read(f.messages, 0) && !d.readLists(object{{[]byte(d.Member), f.messages}}, 0):
		d.fail(fmt.Errorf("%.100q is %w", d.Member, errNoConversation))
	}
}

func (d *decoder) readFound(f found, record rawjson.Value) {
	if len(f.holders) > 0 && f.holders[0].text("object") == "list" {
		f.messages = oldestFirst(f.messages)
	}
	p := d.newPiece(conversationSoFar)
	d.addRequest(p, f)
	if !f.isReply() {
		for _, holder := range f.holders {
			if reply := unquoted(holder.get(replyMembers...)); reply != nil && p.replyAt == len(p.items) {
				d.addReply(p, reply)
				p.noteUnreadReply(reply, false)
			}
		}
	}
	p.isRequest = p.isRequest || p.replyAt < len(p.items)
	p.noteUnread(record)
	if d.Member == "" { // otherwise the user has said what to read
		wereRead := strings.Split(f.path, ".")
		if slices.ContainsFunc(p.items[p.replyAt:], isCall) || p.repliesWithAll {
			wereRead = append(wereRead, replyMembers...)
		}
		for _, holder := range f.holders {
			p.sightings = append(p.sightings, d.sightings(holder, false, wereRead...)...)
		}
	}
	d.keep(p)
}

// oldestFirst takes a page of items, which OpenAI's API lists newest first unless it is asked otherwise.
// A result that comes before its call shows that order.
func oldestFirst(page rawjson.Value) rawjson.Value {
	items, answered := slices.Collect(page.Elements()), map[string]bool{}
	for _, item := range items {
		id, isResult := item.Get("call_id").Text(), item.Get("output") != nil
		if id != "" && !isResult && answered[id] {
			slices.Reverse(items)
			return arrayOf(items)
		} else if id != "" && !isResult {
			break
		}
		answered[id] = isResult
	}
	return page
}

// addRequest adds messages to a piece, with what the objects around them say of them.
func (d *decoder) addRequest(p *piece, f found) {
	for _, holder := range slices.Backward(f.holders) {
		if context := holder.get("context"); context.IsObject() { // logs use the name for other things too
			p.context = context
		}
		p.label = cmp.Or(p.label, holder.text(conversationIDMembers...))
		if at := d.TimeOf(holder.get(timeMembers...)); p.at.IsZero() {
			p.at = at
		}
	}
	if now := d.TimeOf(p.context.Get("now")); !now.IsZero() {
		p.at = now
	}
	if len(f.holders) > 0 {
		d.addSettings(p, f.holders[0])
	}
	for _, outer := range f.holders[min(1, len(f.holders)):] {
		if p.tools == nil {
			p.tools, _ = readTools(unquoted(outer.get("tools"))) // out here, the name may mean something else
		}
	}
	if f.messages.IsString() {
		p.addText(llm.User, f.messages)
	} else {
		d.addMessages(p, f.messages)
	}
	p.replyAt = len(p.items)
}

// addSettings reads the members of a request's body other than its messages.
func (d *decoder) addSettings(p *piece, body object) {
	p.addTools("tools", body.get("tools"))
	p.addTools("functions", body.get("functions"))
	p.addSystem(body.get("system"))
	if body.has("input") {
		p.addSystem(body.get("instructions"))
		p.previousResponse = body.text("previous_response_id")
		if conversation := cmp.Or(body.text("conversation"), body.get("conversation").Get("id").Text()); conversation != "" {
			p.session, p.form = conversation, addition
		} else if p.previousResponse != "" {
			p.form = addition
		}
	}
	p.namesModel = body.has("model")
	p.isRequest = p.isRequest || body.has("max_tokens", "max_completion_tokens", "max_output_tokens", "stream") ||
		p.namesModel && body.has("tools", "functions", "input")
}

// addReply adds what a model answered, in any of the wrappings that APIs and frameworks give it.
func (d *decoder) addReply(p *piece, reply rawjson.Value) {
	p.replyAt = len(p.items)
	for range searchDepth {
		o := objectOf(reply)
		if o.text("object") == "response" {
			p.addResponseMembers(o)
		}
		if p.endedAt.IsZero() {
			p.endedAt = d.TimeOf(o.get("created_at", "created"))
		}
		switch {
		case isMessage(o), isMessages(reply), isReplyPart(objectOf(firstElement(reply))):
			d.addReplyMessages(p, reply)
			return
		case reply.IsArray(): // choices, of which clients take the first
			reply = firstElement(reply)
		case o.has("tool_calls", "toolCalls"):
			d.addReplyMessages(p, reply.With(rawjson.Member{Name: "role", Value: quote(llm.Assistant)}))
			return
		default:
			reply = unquoted(o.get("choices", "generations", "message", "messages", "output", "body", "json", "data", "content"))
		}
	}
}

// addReplyMessages allows for a reply that repeats its request, as the state of a graph does.
func (d *decoder) addReplyMessages(p *piece, reply rawjson.Value) {
	start := len(p.items)
	if isReplyPart(objectOf(firstElement(reply))) {
		reply = rawjson.Value(`{"role":"assistant"}`).With(rawjson.Member{Name: "content", Value: reply})
	}
	d.addMessages(p, reply)
	if start > 0 && slices.ContainsFunc(p.items[start:], p.items[start-1].isSameCall) { // it was logged after the reply was appended
		p.items, p.repliesWithAll = p.items[:start], true
		return
	}
	isSpoken := func(it *item) bool { return it.role != llm.System }
	asked, answered := slices.IndexFunc(p.items[:start], isSpoken), slices.IndexFunc(p.items[start:], isSpoken)
	if asked >= 0 && answered >= 0 && p.items[start+answered].role == llm.User && p.items[start+answered].kind == textItem {
		p.items = slices.Delete(p.items, asked, start+answered)
		p.replyAt, p.repliesWithAll = len(p.items), true
	}
}
