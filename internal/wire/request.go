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
