package completions

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/toolgate/toolgate/internal/claudemodel"
	"github.com/toolgate/toolgate/internal/wire"
	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
)

// A Request is a request for a chat completion, translated for Claude.
type Request struct {
	llm.Request

	Model  string // as the client named it, until [Request.UseModel] replaces it
	Stream bool
	Legacy bool // the client gave functions, not tools, and expects a function_call

	// Declared has the tools with the client's own schemas, which are the ones to enforce. Tools
	// differs where the API would refuse a schema; [schema.Schema.Check] maps an input back.
	Declared []llm.Tool

	// Totals, if set, is added to the answer's usage as its member "toolgate".
	Totals []byte

	includeUsage bool            // the stream ends with a chunk of usage
	customTools  map[string]bool // the names of the tools whose input is one text
	tuning       tuning
	textRules    textRules
}

// members is a request's body by name, without its messages and the members that are null.
type members map[string]rawjson.Value

// ParseRequest translates a request's body, for the model that it names. The error describes a
// fault of the request, for the client.
//
// A member is translated if Claude has a counterpart, and refused if the answer would be wrong
// without it. The rest are left out: seed, the penalties, prediction, store, metadata, and members
// that are not OpenAI's.
func ParseRequest(body []byte) (*Request, error) {
	m := members{}
	var messages []llm.Message
	messagesErr := errNoMessages
	// The body is mended because the API refuses bad Unicode.
	_, err := wire.EachMember(body, rawjson.ParseMended, func(name string, c *rawjson.Cursor) error {
		if name == "messages" {
			messages, messagesErr = (&decoder{}).messages(c)
			return nil
		}
		value := c.Value()
		if !value.IsNull() {
			m[name] = value
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return newRequest(m, messages, messagesErr)
}

// NewRequest translates a request of another format, whose reader has given its members the names and
// forms of a chat completion's, left out those that are null, and made its messages with a [Builder].
func NewRequest(members map[string]rawjson.Value, messages []llm.Message) (*Request, error) {
	return newRequest(members, messages, nil)
}

func newRequest(m members, messages []llm.Message, messagesErr error) (*Request, error) {
	r := &Request{Model: m["model"].Text(), Stream: m["stream"].IsTrue()}
	r.Fields, r.includeUsage = map[string]json.RawMessage{}, m["stream_options"].Get("include_usage").IsTrue()
	if r.Model == "" {
		return nil, errors.New("model: must be the name of a model")
	}
	setMessages := func(members) error { return cmp.Or(messagesErr, r.setMessages(messages)) }
	steps := []func(members) error{
		refuseUnsupported, setMessages, r.readTuning, r.readStops, r.readRouting, r.readTools, r.readChoice, r.readVerbosity, r.readFormat,
	}
	for _, step := range steps {
		if err := step(m); err != nil {
			return nil, err
		}
	}
	if claudemodel.Served(r.Model) {
		r.tune(r.Model)
	} else {
		r.tune("") // the name is likely to be an alias, so the rules of the newest model are the safest
	}
	return r, nil
}

// refuseUnsupported names what would leave the client without part of the answer that it asks for.
func refuseUnsupported(m members) error {
	topLogprobs, _ := m["top_logprobs"].Count()
	isNotText := func(modality rawjson.Value) bool { return modality.Text() != "text" }
	switch {
	case m["n"] != nil && string(m["n"]) != "1":
		return errors.New("n: only 1 is supported")
	case m["logprobs"].IsTrue(), topLogprobs > 0:
		return errors.New("logprobs: Claude does not give them")
	case hasMembers(m["logit_bias"]):
		return errors.New("logit_bias: Claude cannot favour or ban tokens")
	case m["audio"] != nil:
		return errors.New("audio: Claude answers in text only")
	case slices.ContainsFunc(slices.Collect(m["modalities"].Elements()), isNotText):
		return errors.New("modalities: Claude answers in text only")
	case m["moderation"] != nil:
		return errors.New("moderation: Claude gives no moderation results")
	case m["web_search_options"] != nil:
		return errors.New("web_search_options: not supported; offer search as a tool, or use Claude's web search on /v1/messages")
	}
	for _, name := range []string{"container", "context_management", "fallbacks", "mcp_servers"} {
		if m[name] != nil {
			return fmt.Errorf("%s: an answer in this format has no place for what it returns; use /v1/messages", name)
		}
	}
	return nil
}

func hasMembers(object rawjson.Value) bool {
	for range object.Members() {
		return true
	}
	return false
}

func (r *Request) setMessages(messages []llm.Message) error {
	if len(messages) == 0 {
		return errors.New("messages: must not be empty")
	}
	r.System, r.Messages = arrange(messages)
	return nil
}

func readMaxTokens(m members) (limit int, err error) {
	for _, name := range []string{"max_tokens", "max_completion_tokens"} {
		if n, _ := m[name].Count(); n > 0 && n <= math.MaxInt32 {
			limit = int(n)
		} else if m[name] != nil {
			return 0, fmt.Errorf("%s: must be a positive integer", name)
		}
	}
	return limit, nil
}

func (r *Request) readStops(m members) error {
	const maxBlankStops, maxBlankStopBytes = 16, 64 // they are searched for in every piece of the answer
	stops := slices.Collect(m["stop"].Elements())
	if m["stop"] != nil && !m["stop"].IsArray() {
		stops = append(stops, m["stop"])
	}
	var sequences []string
	for _, stop := range stops {
		switch text := stop.Text(); {
		case !stop.IsString():
			return errors.New("stop: must be a string or an array of strings")
		case text == "":
		case !llm.IsBlank(text):
			sequences = append(sequences, text)
		case len(text) > maxBlankStopBytes || len(r.textRules.blankStops) == maxBlankStops:
			return fmt.Errorf("stop: at most %d sequences may be white space, of %d bytes each", maxBlankStops, maxBlankStopBytes)
		default:
			r.textRules.blankStops = append(r.textRules.blankStops, text)
		}
	}
	if sequences != nil {
		r.Fields["stop_sequences"] = encode(sequences)
	}
	return nil
}

// readRouting reads the members that say for whom, where and at what price a request runs.
func (r *Request) readRouting(m members) error {
	if user := cmp.Or(m["safety_identifier"].Text(), m["user"].Text()); user != "" {
		if !isValidID(user, 128) { // the API wants an opaque id, not an address or a name
			sum := sha256.Sum256([]byte(user))
			user = hex.EncodeToString(sum[:])
		}
		r.Fields["metadata"] = encode(object{"user_id": user})
	}
	switch m["service_tier"].Text() {
	case "default", "flex", "standard_only": // the others are Claude's default, which uses any priority capacity
		r.Fields["service_tier"] = encode("standard_only")
	}
	switch {
	case m["prompt_cache_retention"].Text() == "24h":
		r.Fields["cache_control"] = encode(object{"type": "ephemeral", "ttl": "1h"}) // Claude's longest
	case m["prompt_cache_retention"] != nil, m["prompt_cache_key"] != nil, m["prompt_cache_options"] != nil:
		r.Fields["cache_control"] = encode(object{"type": "ephemeral"})
	}
	// Claude's own settings, which OpenAI's clients can send as extra members.
	for _, name := range []string{"cache_control", "inference_geo", "speed"} {
		if m[name] != nil {
			r.Fields[name] = json.RawMessage(m[name])
		}
	}
	return nil
}

func (r *Request) readVerbosity(m members) error {
	switch level := m["verbosity"].Text(); {
	case m["verbosity"] == nil, level == "medium":
	case level == "low":
		r.System = append(r.System, llm.Text("Keep your answers short."))
	case level == "high":
		r.System = append(r.System, llm.Text("Give thorough, detailed answers."))
	default:
		return errors.New("verbosity: must be low, medium or high")
	}
	return nil
}

// An object is JSON to be encoded.
type object = map[string]any

// encode is for strings, numbers and JSON that has been parsed, none of which can fail.
func encode(value any) json.RawMessage {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value)
	return bytes.TrimSpace(out.Bytes())
}
