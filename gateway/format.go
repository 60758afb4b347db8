package gateway

import (
	"encoding/json"
	"net/http"
	"slices"

	"github.com/toolgate/toolgate/internal/outline"
	"github.com/toolgate/toolgate/internal/sse"
	"github.com/toolgate/toolgate/internal/upstream"
	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
)

// A wireFormat is one of the APIs that clients speak.
type wireFormat interface {
	// read returns a body as a request of the Messages API, and what will answer it.
	read(x *exchange, body []byte) (*request, responder, *failure)
	encodeError(f *failure) (status int, body []byte)
	// errorEvent returns the last event of a stream that fails, for a body from encodeError.
	errorEvent(body []byte) []byte
	framing() *framing
}

// framing is how a format marks the parts of a response that are not the answer.
type framing struct {
	requestIDHeader string
	ping            string // a whole event
}

// formatOf goes by the path or, for a path that both formats have, by the headers that only Claude's clients send.
func formatOf(r *http.Request) wireFormat {
	switch path := r.URL.Path; {
	case path == HookPath:
		return &hookFormat{request: r}
	case path == completionsPath:
		return openAIFormat{}
	case path == responsesPath:
		return &responsesFormat{}
	case path == messagesPath, path == countPath, r.Header.Get(upstream.VersionHeader) != "", r.Header.Get("X-Api-Key") != "":
		return claudeFormat{}
	}
	return openAIFormat{}
}

// A responder carries one request to the API, and its answer back, in the client's format.
type responder interface {
	// encode returns the body of the next attempt.
	encode(outgoing *transcript, maxTokens int) (upstream.Payload, *failure)
	// relay is given each event of an attempt's stream, once the assembler has taken it.
	relay(event sse.Event) error
	// chunk is given what the assembler makes of the events.
	chunk(llm.Chunk)
	// discard ends an attempt that the client is not to get the rest of.
	discard(reply *llm.Reply)
	// shown returns all that the client will have, if the answer ends in this content.
	shown(final llm.Content) llm.Content
	// deliver ends the answer.
	deliver(t *turn)
}

// A request is what a format read from a body.
type request struct {
	*llm.Request
	askedModel string // before any alias
	model      string
	stream     bool
	outlines   []outline.Outline // one for each message
	declared   []llm.Tool        // with the schemas to enforce
	resources  []string          // the ids of the containers and files that it names

	// translated says that the client speaks another format than the API. It sends no thinking back,
	// and nothing reaches it byte for byte.
	translated bool
	// withoutIDs says that the client takes one call at a time and is given no id for it, so the ids
	// in Messages are made up.
	withoutIDs bool
	// wantsJSON says that the answer's text must be one JSON value.
	wantsJSON bool

	// What tool_choice demands of a turn, where the API may not guarantee it.
	mustCall     bool
	mustCallTool string

	// For the Responses API.
	follows string           // the anchor of the latest stored response that the request names
	stored  *responseToStore // nil unless the answer is to be stored

	answeredBy *string // the model that a translated answer names
	cache      cachePlan
	sums       *checksums // see [request.checksums]

	changed []rawjson.Member // the members that we have set
	removed []string
}

func (r *request) field(name string) rawjson.Value { return rawjson.Value(r.Fields[name]) }

func (r *request) set(field string, value []byte) {
	if r.Fields == nil {
		r.Fields = map[string]json.RawMessage{}
	}
	r.Fields[field] = value
	r.noteChange(field, value)
}

func (r *request) remove(field string) {
	if r.Fields[field] != nil {
		delete(r.Fields, field)
		r.noteChange(field, nil)
	}
}

func (r *request) setTools(tools []llm.Tool) {
	r.Tools = tools
	r.noteChange("tools", llm.AppendArray(nil, tools))
}

func (r *request) setSystem(system llm.Content) {
	if len(system) > 0 {
		r.System = system
		r.noteChange("system", llm.AppendArray(nil, system))
	}
}

// noteChange keeps a member's new value, or nil if it is removed, for the body that the client wrote.
func (r *request) noteChange(name string, value []byte) {
	r.changed = slices.DeleteFunc(r.changed, func(m rawjson.Member) bool { return m.Name == name })
	if value == nil {
		r.removed = append(r.removed, name)
	} else {
		r.changed = append(r.changed, rawjson.Member{Name: name, Value: value})
	}
}

// holdsText reports whether a stream's text must wait with its calls. The words of a refused
// attempt would otherwise come before the JSON that the client asked for.
func (x *exchange) holdsText() bool {
	return x.request.wantsJSON && len(x.request.declared) > 0 && !x.settings.Policy.Observe
}

// changesNothing reports whether the client and the API must get each other's very bytes.
func (x *exchange) changesNothing() bool { return x.settings.Policy.Observe && !x.request.translated }

// encodeJSON is for values that hold only text, numbers and valid JSON, which cannot fail.
func encodeJSON(value any) []byte {
	data, _ := json.Marshal(value)
	return data
}
