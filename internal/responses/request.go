package responses

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/internal/claudemodel"
	"github.com/toolgate/toolgate/internal/completions"
	"github.com/toolgate/toolgate/internal/wire"
	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
)

// A Request is a request for a response, translated for Claude.
type Request struct {
	*completions.Request

	// Stores says that the client lets the response be kept, for its later requests to name.
	Stores bool
	// Follows is the anchor of the latest stored response that the request names, if any.
	Follows string

	body    rawjson.Value
	members members
	secret  string // in the ids of the response and its items
}

// members is a request's body by name, without its input and the members that are null.
type members map[string]rawjson.Value

// ParseRequest translates a request's body, as [completions.ParseRequest] does. It reads the responses
// and items that the request names from the archive. The error is the archive's, a [*NotStoredError],
// or else describes a fault of the request.
func ParseRequest(body []byte, archive Archive) (*Request, error) {
	body, m, items, err := readBody(body)
	if err = cmp.Or(err, m.check()); err != nil {
		return nil, err
	}
	stored := storedReader{archive: archive, room: wire.MaxRequestBytes - len(body)}
	whole, err := stored.expand(m["previous_response_id"].Text(), items)
	if err != nil {
		return nil, err
	}
	messages, err := toMessages(whole)
	if faulty, ok := errors.AsType[*itemError](err); ok {
		faulty.index -= len(whole) - len(items)
	}
	if err != nil {
		return nil, err
	}
	if instructions := m["instructions"]; !llm.IsBlank(instructions.Text()) {
		messages = slices.Insert(messages, 0, llm.Message{Role: llm.System, Content: llm.Content{wire.TextBlock(instructions)}})
	}
	translated, err := completions.NewRequest(m.forChat(), messages)
	if err != nil {
		return nil, withOwnName(err)
	}
	return &Request{Request: translated, Stores: string(m["store"]) != "false", Follows: stored.latest, body: body, members: m, secret: rand.Text()}, nil
}

// readBody also returns the body, mended, because the API refuses bad Unicode.
func readBody(body []byte) (mended rawjson.Value, m members, items []item, err error) {
	m = members{}
	var itemsErr error
	mended, err = wire.EachMember(body, rawjson.ParseMended, func(name string, c *rawjson.Cursor) error {
		if name == "input" && (c.AtArray() || c.AtString()) {
			items, itemsErr = readItems(c)
		} else if value := c.Value(); !value.IsNull() {
			m[name] = value
		}
		return nil
	})
	return mended, m, items, cmp.Or(err, itemsErr)
}

// check refuses what this API has beyond Chat Completions, where the answer would be wrong without it.
func (m members) check() error {
	switch {
	case m["input"] != nil:
		return errNoInput
	case m["background"].IsTrue():
		return errors.New("background: not supported; stream the response instead")
	case m["conversation"] != nil:
		return errors.New("conversation: not supported; send the whole conversation as the input, or use previous_response_id")
	case m["prompt"] != nil:
		return errors.New("prompt: templates are kept by OpenAI; send the text as instructions")
	case m.includes("message.output_text.logprobs"):
		return errors.New("include: Claude does not give logprobs")
	}
	for _, name := range []string{"instructions", "previous_response_id"} {
		if m[name] != nil && !m[name].IsString() {
			return fmt.Errorf("%s: must be a string", name)
		}
	}
	for _, name := range []string{"reasoning", "text"} {
		if m[name] != nil && !m[name].IsObject() {
			return fmt.Errorf("%s: must be an object", name)
		}
	}
	for i, tool := range slices.Collect(m["tools"].Elements()) {
		if err := checkToolType(tool.Get("type").Text()); err != nil {
			return fmt.Errorf("tools[%d]: %w", i, err)
		}
	}
	return nil
}

func checkToolType(kind string) error {
	switch {
	case kind == "function", kind == "custom", kind == "":
		return nil
	case strings.HasPrefix(kind, "web_search"), kind == "code_interpreter", kind == "mcp":
		return fmt.Errorf("%.40q is a tool that OpenAI runs; offer it as a function, or use Claude's own on /v1/messages", kind)
	}
	return fmt.Errorf("a tool of the type %.40q has no counterpart in Claude; offer it as a function", kind)
}

func (m members) includes(what string) bool {
	for value := range m["include"].Elements() {
		if value.Text() == what {
			return true
		}
	}
	return false
}

// wantsSummary reports whether the client is to be shown the model's thinking.
func (m members) wantsSummary() bool { return m["reasoning"].Get("summary").IsString() }

// forChat adds the members that a chat completion has under other names, and returns m.
func (m members) forChat() members {
	set := func(name string, value rawjson.Value) {
		if !value.IsNull() {
			m[name] = value
		}
	}
	set("max_completion_tokens", m["max_output_tokens"])
	set("verbosity", m["text"].Get("verbosity"))
	if format := m["text"].Get("format"); format.IsObject() {
		set("response_format", format.With(rawjson.Member{Name: "json_schema", Value: format}))
	} else {
		set("response_format", format)
	}
	if m.wantsSummary() && m["reasoning"].Get("effort").IsNull() {
		set("reasoning_effort", rawjson.Value(`"medium"`)) // OpenAI's default
	}
	return m
}

var ownNames = map[string]string{
	"messages": "input", "max_completion_tokens": "max_output_tokens", "verbosity": "text.verbosity",
	"response_format": "text.format", "reasoning_effort": "reasoning.effort",
}

// withOwnName makes an error about a renamed member name it as the client did.
func withOwnName(err error) error {
	if name, fault, _ := strings.Cut(err.Error(), ":"); ownNames[name] != "" {
		return errors.New(ownNames[name] + ":" + fault)
	}
	return err
}

// AskForSummary has the model give the text of its thinking, if the client wants it, since newer models
// leave that out. Call it after [completions.Request.UseModel].
func (r *Request) AskForSummary() {
	thinking := rawjson.Value(r.Fields["thinking"])
	if r.members.wantsSummary() && thinking.Get("type").Text() == claudemodel.ThinkingAdaptive && thinking.Get("display") == nil {
		r.Fields["thinking"] = []byte(thinking.With(rawjson.Member{Name: "display", Value: []byte(`"summarized"`)}))
	}
}
