package gateway

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgate/toolgate/internal/outline"
	"github.com/toolgate/toolgate/internal/sse"
	"github.com/toolgate/toolgate/internal/upstream"
	"github.com/toolgate/toolgate/internal/wire"
	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
)

// claudeFormat is the Messages API.
type claudeFormat struct{}

var claudeFraming = framing{requestIDHeader: "Request-Id", ping: "event: ping\ndata: {\"type\":\"ping\"}\n\n"}

func (claudeFormat) framing() *framing { return &claudeFraming }

func (claudeFormat) errorEvent(body []byte) []byte { return sse.Append(nil, "error", body) }

func (claudeFormat) encodeError(f *failure) (status int, body []byte) {
	status = cmp.Or(f.Status, http.StatusBadGateway)
	if f.Status == 0 && f.Type == "overloaded_error" {
		status = 529
	}
	if f.verbatim != nil {
		return status, f.verbatim
	}
	described, details := map[string]any{"type": cmp.Or(f.Type, wire.ErrorType(status)), "message": f.Message}, map[string]string{"error_code": f.Code}
	for name, value := range f.members {
		described[name], details[name] = value, value
	}
	if f.Code != "" {
		described["details"] = details
	}
	return status, encodeJSON(struct {
		Type      string         `json:"type"`
		Error     map[string]any `json:"error"`
		RequestID string         `json:"request_id,omitempty"`
	}{"error", described, f.RequestID})
}

func (claudeFormat) read(x *exchange, body []byte) (*request, responder, *failure) {
	parsed, err := wire.ParseRequest(body)
	if err != nil {
		return nil, nil, invalid(err)
	}
	object := rawjson.Value(bytes.TrimSpace(body))
	r := &request{Request: &parsed.Request, askedModel: parsed.Model, model: x.settings.resolve(parsed.Model), stream: parsed.Stream, outlines: parsed.Outlines}
	switch {
	case parsed.Model == "":
		return nil, nil, invalid(errors.New("model: Field required"))
	case !r.field("thread").IsNull(): // this code makes the official SDK send the whole history
		return nil, nil, refusal(http.StatusBadRequest, "thread_unsupported_request",
			"a request on a server-side thread cannot be checked or metered: send the whole history")
	case len(r.Messages) == 0:
		return nil, nil, invalid(errors.New("messages: at least one message is required"))
	case r.MaxTokens == 0 && x.conn.request.URL.Path != countPath && object.Get("max_tokens") == nil: // it would leave the cost without a bound
		return nil, nil, invalid(errors.New("max_tokens: Field required"))
	}
	if err := r.inspect(); err != nil {
		return nil, nil, invalid(err)
	}
	delete(r.Fields, "thread")
	r.declared = declaredIn(r.Request)
	r.wantsJSON = r.field("output_config").Get("format").IsObject() || r.field("output_format").IsObject()
	return r, &claudeResponder{x: x, body: object, members: parsed.Members, maxTokens: r.MaxTokens}, nil
}

// inspect finds the containers and files that the request names. It also refuses a repeated name
// wherever the API, by reading the other value, could do more than we checked: in a setting, in a
// change of tools, or in a block with an object inside, which is how media and files are given.
func (r *request) inspect() error {
	repeatsAName := func(value []byte) bool { return !jsontext.Value(value).IsValid(jsontext.AllowInvalidUTF8(true)) }
	for name, value := range r.Fields {
		if repeatsAName(value) {
			return fmt.Errorf("%.100s: a name appears twice in one object", name)
		}
	}
	container := r.field("container")
	if id := cmp.Or(container.Text(), container.Get("id").Text()); id != "" {
		r.resources = append(r.resources, id)
	}
	for i, message := range r.Messages {
		if message.Role != llm.System && r.outlines[i].Plain {
			continue
		}
		for _, block := range message.Content {
			if message.Role != llm.System && outline.Of(block).Plain {
				continue
			}
			if repeatsAName(block) {
				return fmt.Errorf("messages: message %d: a name appears twice in one object", i)
			}
			r.resources = appendFileIDs(r.resources, rawjson.Value(block), maxBlockDepth)
		}
	}
	return nil
}

// declaredIn adds to a request's tools those that its system messages bring, and leaves out those that they remove.
func declaredIn(request *llm.Request) []llm.Tool {
	tools, removed := slices.Clip(request.Tools), map[string]bool{}
	for _, message := range request.Messages {
		if message.Role != llm.System {
			continue
		}
		for _, block := range message.Content {
			tool := rawjson.Value(block).Get("tool")
			switch definition := tool.Get("definition"); {
			case block.Type() == "tool_addition" && definition.IsObject():
				tools = append(tools, llm.Tool(definition))
				delete(removed, llm.Tool(definition).Name())
			case tool.Get("type").Text() == "tool_reference":
				removed[tool.Get("name").Text()] = block.Type() == "tool_removal"
			}
		}
	}
	if len(removed) == 0 {
		return tools
	}
	return slices.DeleteFunc(slices.Clone(tools), func(tool llm.Tool) bool { return removed[tool.Name()] })
}

// A claudeResponder passes on the very bytes that it was given, in both directions, unless something
// has to change. What it does not know therefore survives.
type claudeResponder struct {
	x         *exchange
	body      rawjson.Value
	members   []rawjson.Member // of the body
	maxTokens int              // as the body has it
	stream    claudeStream
}

func (c *claudeResponder) encode(outgoing *transcript, maxTokens int) (upstream.Payload, *failure) {
	r := c.x.request
	changes := slices.Clip(r.changed)
	change := func(name string, value []byte) { changes = append(changes, rawjson.Member{Name: name, Value: value}) }
	if r.model != r.askedModel {
		change("model", encodeJSON(r.model))
	}
	if maxTokens != c.maxTokens {
		change("max_tokens", encodeJSON(maxTokens))
	}
	if outgoing.origins != nil {
		change("messages", c.encodeMessages(outgoing))
	}
	var body upstream.Payload = upstream.Bytes(c.body)
	if len(changes)+len(r.removed) > 0 {
		body = upstream.Object(edited(c.members, r.removed, changes))
	}
	if body.Len() > wire.MaxRequestBytes {
		return nil, tooLarge()
	}
	return body, nil
}

// edited returns a copy of members without those that are removed, and with the changes in place or at the end.
func edited(members []rawjson.Member, removed []string, changes []rawjson.Member) []rawjson.Member {
	members = slices.DeleteFunc(slices.Clone(members), func(m rawjson.Member) bool { return slices.Contains(removed, m.Name) })
	for _, change := range changes {
		if i := indexOfMember(members, change.Name); i >= 0 {
			members[i] = change
		} else {
			members = append(members, change)
		}
	}
	return members
}

func indexOfMember(members []rawjson.Member, name string) int {
	return slices.IndexFunc(members, func(m rawjson.Member) bool { return m.Name == name })
}

func (c *claudeResponder) encodeMessages(outgoing *transcript) []byte {
	array := rawjson.Value(c.members[indexOfMember(c.members, "messages")].Value)
	sent := slices.Collect(array.Elements())
	all := make([]rawjson.Value, len(outgoing.messages))
	for i, message := range outgoing.messages {
		from := outgoing.origins[i]
		if from.index < 0 {
			all[i] = encodeJSON(llm.Message{Role: message.Role})
		} else {
			all[i] = sent[from.index]
		}
		if from.index < 0 || from.edited {
			all[i] = all[i].With(rawjson.Member{Name: "content", Value: llm.AppendArray(nil, message.Content)})
		}
	}
	return llm.AppendArray(make([]byte, 0, len(array)+4096), all)
}

func (c *claudeResponder) chunk(llm.Chunk) {}

func (c *claudeResponder) shown(final llm.Content) llm.Content {
	return append(slices.Clip(c.stream.earlier), final...)
}

// deliver gives a plain answer the content of the last attempt alone.
func (c *claudeResponder) deliver(t *turn) {
	reply, edited := c.x.answer(t)
	totals := c.x.totalsMember(t)
	if c.x.request.stream {
		c.deliverStream(reply, totals, edited || !t.live)
		return
	}
	body := t.body
	if !t.live {
		body = messageOf(reply)
	}
	if edited || totals != nil {
		message := rawjson.Value(bytes.TrimSpace(body))
		body = message.With(
			rawjson.Member{Name: "content", Value: llm.AppendArray(nil, reply.Content)},
			rawjson.Member{Name: "stop_reason", Value: encodeJSON(reply.StopReason)},
			rawjson.Member{Name: "usage", Value: withTotals(message.Get("usage"), totals)},
		)
	}
	c.x.conn.send(http.StatusOK, body)
}

// messageOf returns a stored reply in the API's form.
func messageOf(reply *llm.Reply) rawjson.Value {
	return encodeJSON(struct {
		Type string `json:"type"`
		Role string `json:"role"`
		*llm.Reply
		StopSequence *string `json:"stop_sequence"`
	}{Type: "message", Role: "assistant", Reply: reply})
}

// withTotals adds the result of [exchange.totalsMember] to a usage.
func withTotals(usage rawjson.Value, totals []byte) rawjson.Value {
	if !usage.IsObject() {
		usage = rawjson.Value(`{"input_tokens":0,"output_tokens":0}`)
	}
	if totals == nil {
		return usage
	}
	return usage.With(rawjson.Member{Name: "toolgate", Value: totals})
}
