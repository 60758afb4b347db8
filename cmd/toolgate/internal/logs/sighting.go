package logs

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/internal/toolname"
	"github.com/toolgate/toolgate/internal/wire/rawjson"
)

// A log may have calls in a member that no decoder reads, beside calls that were read. Often they are
// the same calls again. So what looks like a call there is noted as a sighting, and is reported only if
// its conversation turns out not to have that call.

// A sighting is an object that names a tool and has an input.
type sighting struct {
	id, name string
	input    uint64 // its hash, or 0 if any call of that tool will do
}

var (
	// Objects that are no calls also have the weak members, so it takes a strong one too, or other evidence.
	strongNameMembers  = []string{"tool", "tool_name", "toolName", "function", "function_name", "functionName"}
	weakNameMembers    = []string{"name", "action"}
	strongInputMembers = []string{"arguments", "args", "tool_input", "toolInput", "tool_args", "action_input"}
	weakInputMembers   = []string{"input", "inputs", "parameters", "params", "kwargs"}

	// notOfCalls matches the members that hold a request's settings, or the calls that a data set expects.
	notOfCalls = regexp.MustCompile(`(?i)^(tools|functions|system|context|info|tasks?)$|expect|reference|truth|gold|target|label|reward|criteria`)
)

// A spotter collects sightings.
type spotter struct {
	Options
	trustsWeak bool // the place is one where little else has a name and an input
	seen       []sighting
}

// sightings returns those in the members of an object, apart from the ones that were read.
func (o Options) sightings(in object, trustsWeak bool, wereRead ...string) []sighting {
	s := spotter{Options: o, trustsWeak: trustsWeak}
	s.searchMembers(in, 0, wereRead)
	return s.seen
}

func (s *spotter) searchMembers(o object, depth int, wereRead []string) {
	for _, m := range o {
		if slices.Contains(wereRead, string(m.name)) {
			continue
		}
		if value := unquoted(m.value); isFilled(value) && !notOfCalls.Match(m.name) {
			s.search(value, depth+1)
		}
	}
}

func (s *spotter) search(value rawjson.Value, depth int) {
	const deepest = 12
	if depth > deepest || !bytes.ContainsRune(value, '{') {
		return
	}
	for element := range value.Elements() {
		s.search(unquoted(element), depth+1)
	}
	o := objectOf(value)
	if o == nil || isServerPart(o.text("type")) || o.text("requestor") == "user" || o.get("providerExecuted").IsTrue() {
		return
	}
	id := o.text("call_id", "callId", "toolCallId", "tool_call_id", "tool_use_id", "id")
	if function := objectOf(o.get("function")); function != nil {
		o = function
	}
	if name, input := s.asCall(o); name != "" {
		s.seen = append(s.seen, sighting{id, strings.Clone(name), hashInput(input)})
		return
	}
	s.searchMembers(o, depth, nil)
}

// asCall returns no name if the object does not look like a call.
func (s *spotter) asCall(o object) (name string, input rawjson.Value) {
	name, input = o.get(strongNameMembers...).Text(), unquoted(o.get(strongInputMembers...))
	isLikely := s.trustsWeak || name != "" || input != nil || slices.Contains(callWords, plainWord(o.get("type").Bytes()))
	if name == "" {
		name = o.get(weakNameMembers...).Text()
	}
	if input == nil {
		input = unquoted(o.get(weakInputMembers...))
	}
	if s.trustsWeak { // a known tool's name will do under any member, with any object beside it
		for _, m := range o {
			if name == "" && m.value.IsString() && s.isTool(m.value.Text()) {
				name = m.value.Text()
			}
			if input == nil && m.value.IsObject() && slices.ContainsFunc(o, s.namesTool) {
				input = m.value
			}
		}
	}
	isSchema := input.Get("properties").IsObject() || input.Get("type").Text() == "object"
	if !input.IsObject() || isSchema || name != toolname.Valid(name) && !strings.Contains(name, ".") || !isLikely && !s.isTool(name) {
		return "", nil
	}
	return name, input
}

func (s *spotter) namesTool(m member) bool { return m.value.IsString() && s.isTool(m.value.Text()) }

func (o Options) isTool(name string) bool { return o.IsTool != nil && name != "" && o.IsTool(name) }

// readMessageMembers are those of a message that the decoders read.
var readMessageMembers = []string{"content", "parts", "contents", "blocks", "tool_calls", "toolCalls", "invalid_tool_calls", "function_call"}

// noteOtherCalls looks for calls in the rest of a model's message, whose items are the piece's from start on.
func (d *decoder) noteOtherCalls(p *piece, message object, start int) {
	items := p.items[start:]
	seen := d.sightings(message, true, readMessageMembers...)
	if slices.ContainsFunc(items, isCall) {
		p.sightings = append(p.sightings, seen...)
		return
	}
	for _, it := range items {
		if it.kind != textItem {
			continue
		}
		seen = append(seen, d.sightings(object{{value: it.data}}, false)...)
		// A model that has tools of its own may also write about calls, but then it marks them as code.
		p.hasUnreadMessage = p.hasUnreadMessage || holdsCallInText(it.data) && !bytes.ContainsRune(it.data, '`')
	}
	holdsCalls := func(m member) bool {
		return isContainer(m.value) && !slices.Contains(readMessageMembers, string(m.name)) && seemsToHoldCalls(object{m}.json())
	}
	p.hasUnreadMessage = p.hasUnreadMessage || len(seen) > 0 || slices.ContainsFunc(message, holdsCalls)
}

// whyIncomplete says why the pieces seem to have calls beside those of the assembler, or returns "".
func (a *assembler) whyIncomplete(pieces []*piece) string {
	var isRead map[sighting]bool
	for _, p := range pieces {
		if p.hasUnreadMessage {
			return fmt.Sprintf("a message of line %d seems to hold tool calls, in a form that cannot be read", p.line)
		}
		if len(p.sightings) > 0 && isRead == nil {
			isRead = a.asSightings()
		}
		for _, s := range p.sightings {
			if !isRead[sighting{id: s.id}] && !isRead[sighting{name: s.name, input: s.input}] {
				return fmt.Sprintf("line %d seems to hold a call to %.100q, in a form that cannot be read", p.line, s.name)
			}
		}
	}
	return ""
}

func (a *assembler) asSightings() map[sighting]bool {
	isRead := map[sighting]bool{}
	for _, e := range a.entries {
		if e.kind == callItem {
			isRead[sighting{id: e.id}] = e.id != ""
			isRead[sighting{name: e.name}] = true
			isRead[sighting{name: e.name, input: hashInput(e.data)}] = true
		}
	}
	return isRead
}
