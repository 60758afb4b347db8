// Package wire is the Messages API's format, and the handling of one HTTP attempt that every
// model shares. The Claude model, the SDK middleware and the gateway all go through it.
package wire

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"

	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
)

// MaxRequestBytes is the size of the largest body that the API accepts.
const MaxRequestBytes = 32 << 20

// A Request is the body of a request for a message.
type Request struct {
	Model  string
	Stream bool
	llm.Request
}

// ParseRequest reads a request's body. The blocks, tools and fields are slices of it. A name that
// is repeated in the body or in a message is refused, since the API might read the other value.
// Members of a message other than role and content are not kept.
func ParseRequest(body []byte) (*Request, error) {
	r := &Request{}
	if err := EachMember(body, r.set); err != nil {
		return nil, err
	}
	return r, nil
}

// EachMember visits the members of a request's body, and refuses a name that is repeated.
func EachMember(body []byte, visit func(name string, value rawjson.Value) error) error {
	object, err := rawjson.ParseObject(body)
	if err != nil {
		return fmt.Errorf("the request body is %w", err)
	}
	seen := map[string]bool{}
	for key, value := range object.Members() {
		name := string(key)
		if seen[name] {
			return fmt.Errorf("%.100s: appears twice in the request body", name)
		}
		seen[name] = true
		if err := visit(name, value); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

func (r *Request) set(name string, value rawjson.Value) (err error) {
	switch name {
	case "model":
		if r.Model = value.Text(); !value.IsString() {
			return errors.New("must be a string")
		}
	case "stream":
		if r.Stream = value.IsTrue(); !r.Stream && !value.IsNull() && string(value) != "false" {
			return errors.New("must be true or false")
		}
	case "max_tokens":
		n, ok := value.Count()
		if !ok || n > math.MaxInt32 {
			return fmt.Errorf("must be an integer from 0 to %d", math.MaxInt32)
		}
		r.MaxTokens = int(n)
	case "system":
		r.System, err = parseContent(value)
	case "tools":
		r.Tools, err = objects[llm.Tool](value)
	case "messages":
		r.Messages, err = ParseMessages(value)
	default:
		if r.Fields == nil {
			r.Fields = map[string]json.RawMessage{}
		}
		r.Fields[name] = json.RawMessage(value)
	}
	return err
}

// ParseMessages reads an array of messages. The blocks are slices of it.
func ParseMessages(array rawjson.Value) ([]llm.Message, error) {
	if !array.IsArray() {
		return nil, errors.New("must be an array")
	}
	var messages []llm.Message
	for object := range array.Elements() {
		m, err := parseMessage(object)
		if err != nil {
			return nil, fmt.Errorf("message %d: %w", len(messages), err)
		}
		messages = append(messages, m)
	}
	return messages, nil
}

func parseMessage(object rawjson.Value) (llm.Message, error) {
	var role, content rawjson.Value
	for name, value := range object.Members() {
		switch {
		case string(name) == "role" && role == nil:
			role = value
		case string(name) == "content" && content == nil:
			content = value
		case string(name) == "role", string(name) == "content":
			return llm.Message{}, fmt.Errorf("%s appears twice", name)
		}
	}
	if !role.IsString() {
		return llm.Message{}, errors.New("must be an object with a role")
	}
	blocks, err := parseContent(content)
	if err != nil {
		return llm.Message{}, fmt.Errorf("content %w", err)
	}
	return llm.Message{Role: llm.Role(role.Text()), Content: blocks}, nil
}

func parseContent(value rawjson.Value) (llm.Content, error) {
	if value.IsString() {
		return llm.Content{TextBlock(value)}, nil
	}
	return objects[llm.Block](value)
}

// TextBlock returns a text block for a JSON string, which it does not decode.
func TextBlock(text rawjson.Value) llm.Block {
	return slices.Concat[llm.Block]([]byte(`{"type":"text","text":`), []byte(text), []byte("}"))
}

func objects[T ~[]byte](array rawjson.Value) ([]T, error) {
	valid := array.IsArray() || array.IsNull()
	var items []T
	for item := range array.Elements() {
		items, valid = append(items, T(item)), valid && item.IsObject()
	}
	if !valid {
		return nil, errors.New("must be an array of objects")
	}
	return items, nil
}

// EncodeRequest returns the body of a request for a message. Equal requests give equal bytes.
// The error is an [*llm.Error].
func EncodeRequest(model string, stream bool, req *llm.Request) ([]byte, error) {
	var space [128]byte
	head := rawjson.Int(rawjson.Quote(space[:0], `{"model":`, model), `,"max_tokens":`, int64(req.MaxTokens))
	if stream {
		head = append(head, `,"stream":true`...)
	}
	return encode(head, req, func(string) bool { return true })
}

// EncodeCount returns the body of a request to count tokens, which refuses the fields that only
// concern the reply.
func EncodeCount(model string, req *llm.Request) ([]byte, error) {
	return encode(rawjson.Quote(nil, `{"model":`, model), req, func(field string) bool {
		switch field {
		case "cache_control", "compaction", "context_management", "mcp_servers", "output_config", "output_format",
			"speed", "thinking", "tool_choice":
			return true
		}
		return false
	})
}

func encode(head []byte, req *llm.Request, wanted func(field string) bool) ([]byte, error) {
	var space [8]string
	names := space[:0]
	for name, value := range req.Fields {
		if err := CheckField(name, value); err != nil {
			return nil, err
		}
		if wanted(name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	// The same steps run twice: to measure, then to fill a buffer of just that size.
	var w writer
	w.request(head, names, req)
	if w.size > MaxRequestBytes {
		return nil, TooLarge(w.size)
	}
	w.buf = make([]byte, 0, w.size)
	w.request(head, names, req)
	return w.buf, nil
}

// CheckField refuses an extra field of a request that is not JSON, or that would replace a member
// which budgets rely on.
func CheckField(name string, value json.RawMessage) error {
	switch name {
	case "model", "stream", "max_tokens", "system", "tools", "messages":
		return Invalid(fmt.Errorf("%q cannot be set as an extra field of a request", name))
	}
	if _, err := rawjson.Parse(value); err != nil {
		return Invalid(fmt.Errorf("the request's field %q is %w", name, err))
	}
	return nil
}

// TooLarge returns the API's answer to a body of that size.
func TooLarge(size int) *llm.Error {
	return &llm.Error{
		Status: http.StatusRequestEntityTooLarge, Type: "request_too_large", Unbilled: true,
		Message: fmt.Sprintf("the request is %d bytes, over the limit of 32 MB, and was not sent", size),
		Advice:  "send fewer or smaller images and documents, or start a new conversation",
	}
}

// A writer only counts bytes until it is given a buffer.
type writer struct {
	buf  []byte
	size int
}

func put[T ~string | ~[]byte](w *writer, piece T) {
	if w.size += len(piece); w.buf != nil {
		w.buf = append(w.buf, piece...)
	}
}

func putArray[T ~[]byte](w *writer, prefix string, items []T) {
	put(w, prefix)
	put(w, "[")
	for i, item := range items {
		if i > 0 {
			put(w, ",")
		}
		put(w, item)
	}
	put(w, "]")
}

func (w *writer) quote(prefix, text string) {
	var space [64]byte
	put(w, rawjson.Quote(space[:0], prefix, text))
}

func (w *writer) request(head []byte, fields []string, req *llm.Request) {
	put(w, head)
	for _, name := range fields {
		w.quote(",", name)
		put(w, ":")
		put(w, req.Fields[name])
	}
	if len(req.System) > 0 {
		putArray(w, `,"system":`, req.System)
	}
	if len(req.Tools) > 0 {
		putArray(w, `,"tools":`, req.Tools)
	}
	put(w, `,"messages":[`)
	for i, m := range req.Messages {
		if i > 0 {
			put(w, ",")
		}
		switch m.Role {
		case llm.User:
			put(w, `{"role":"user"`)
		case llm.Assistant:
			put(w, `{"role":"assistant"`)
		default:
			w.quote(`{"role":`, string(m.Role))
		}
		putArray(w, `,"content":`, m.Content)
		put(w, "}")
	}
	put(w, "]}")
}
