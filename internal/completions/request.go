package completions

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"

	"github.com/toolgate/toolgate/internal/schema"
	"github.com/toolgate/toolgate/internal/wire"
	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
)

// DefaultMaxTokens limits a reply when the request does not, since Claude needs a limit.
const DefaultMaxTokens = 8192

// A Request is a request for a chat completion, translated for Claude.
type Request struct {
	llm.Request

	Model        string // as the client named it
	Stream       bool
	IncludeUsage bool // the stream ends with a chunk of usage
	Legacy       bool // the client gave functions, not tools, and expects a function_call

	// Declared has the tools with the client's own schemas, which are the ones to enforce. Tools
	// differs where the API would refuse a schema; [schema.Schema.Check] maps an input back.
	Declared []llm.Tool
}

// members is a request's body by name, without its messages and the members that are null.
type members map[string]rawjson.Value

// ParseRequest translates a request's body. The blocks are built in room, as far as it goes.
// Sampling parameters are dropped, since the API refuses them. The error describes a fault of the
// request, for the client.
func ParseRequest(body []byte, room rawjson.Room) (*Request, error) {
	r, err := parseRequest(body, room)
	if err != nil {
		if mended := rawjson.Mend(body); mended != nil { // the API refuses bad Unicode
			return parseRequest(mended, room)
		}
	}
	return r, err
}

func parseRequest(body []byte, room rawjson.Room) (*Request, error) {
	m := members{}
	var messages []llm.Message
	messagesErr := errNoMessages
	err := wire.EachMember(rawjson.NewStrictCursor(body), func(name string, c *rawjson.Cursor) error {
		if name == "messages" {
			messages, messagesErr = (&decoder{room: room}).messages(c)
		} else if value := c.Value(); !value.IsNull() {
			m[name] = value
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	r := &Request{Model: m["model"].Text(), Stream: m["stream"].IsTrue()}
	r.Fields, r.IncludeUsage = map[string]json.RawMessage{}, m["stream_options"].Get("include_usage").IsTrue()
	if r.Model == "" {
		return nil, errors.New("model: must be the name of a model")
	}
	setMessages := func(members) error { return cmp.Or(messagesErr, r.setMessages(messages)) }
	for _, step := range []func(members) error{refuseUnsupported, setMessages, r.readLimits, r.readTools, r.readChoice, r.readFormat} {
		if err := step(m); err != nil {
			return nil, err
		}
	}
	return r, nil
}

// refuseUnsupported names what would leave the client without part of the answer that it asks for.
func refuseUnsupported(m members) error {
	switch {
	case m["n"] != nil && string(m["n"]) != "1":
		return errors.New("n: only 1 is supported")
	case m["logprobs"].IsTrue():
		return errors.New("logprobs: Claude does not give them")
	case m["audio"] != nil:
		return errors.New("audio: Claude answers in text only")
	case m["web_search_options"] != nil:
		return errors.New("web_search_options: not supported; offer search as a tool")
	}
	return nil
}

func (r *Request) setMessages(messages []llm.Message) error {
	if len(messages) == 0 {
		return errors.New("messages: must not be empty")
	}
	r.System, r.Messages = arrange(messages)
	return nil
}

func (r *Request) readLimits(m members) error {
	budget, _ := m["thinking"].Get("budget_tokens").Count()
	r.MaxTokens = DefaultMaxTokens + int(min(budget, 1<<20))
	for _, name := range []string{"max_tokens", "max_completion_tokens"} {
		if n, _ := m[name].Count(); n > 0 && n <= math.MaxInt32 {
			r.MaxTokens = int(n)
		} else if m[name] != nil {
			return fmt.Errorf("%s: must be a positive integer", name)
		}
	}
	// Claude's own settings, which OpenAI's clients can send as extra members.
	for _, name := range []string{"thinking", "output_config"} {
		if m[name].IsObject() {
			r.Fields[name] = json.RawMessage(m[name])
		}
	}
	var stops []rawjson.Value
	if !isBlank(m["stop"]) {
		stops = append(stops, m["stop"])
	}
	for stop := range m["stop"].Elements() {
		if !isBlank(stop) { // the API refuses a sequence of white space
			stops = append(stops, stop)
		}
	}
	if stops != nil {
		r.Fields["stop_sequences"] = llm.AppendArray(nil, stops)
	}
	return nil
}

func (r *Request) readFormat(m members) error {
	format := m["response_format"]
	instruction := "Answer with one JSON object and nothing else: no prose and no code fence."
	switch kind := format.Get("type").Text(); {
	case format == nil, kind == "text":
		return nil
	case kind == "json_schema":
		original := format.Get("json_schema").Get("schema")
		if original.IsNull() {
			break
		}
		compiled, err := schema.Compile(json.RawMessage(original))
		if err != nil {
			return fmt.Errorf("response_format: %w", err)
		}
		// The model is shown the whole schema, since only part of one can be enforced.
		instruction += " It must match this JSON Schema: " + string(original)
		if enforced, ok := enforceable(compiled); ok && !hasRefusedName(original) {
			config := rawjson.Value(r.Fields["output_config"])
			r.Fields["output_config"] = json.RawMessage(config.With(rawjson.Member{
				Name: "format", Value: fmt.Appendf(nil, `{"type":"json_schema","schema":%s}`, enforced),
			}))
		}
	case kind != "json_object":
		return fmt.Errorf("response_format: the type must be text, json_object or json_schema, not %.40q", cmp.Or(kind, string(format)))
	}
	r.System = append(r.System, llm.Text(instruction))
	return nil
}

// enforceable returns a schema as structured outputs take it. One that lists no properties would
// be closed to allow only {}, so it is not used.
func enforceable(compiled *schema.Schema) (json.RawMessage, bool) {
	strict, err := compiled.ForAPI(true)
	return strict, err == nil && len(rawjson.Value(strict).Get("properties")) > len("{}")
}
