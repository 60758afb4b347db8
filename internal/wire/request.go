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
	// Members has every member of the body as it was written, in order.
	Members []rawjson.Member
}

// ParseRequest reads a request's body. The blocks, tools and fields are slices of it. A name that
// is repeated in the body or in a message is refused, since the API might read the other value.
// Members of a message other than role and content are not kept.
func ParseRequest(body []byte) (*Request, error) {
	r, c := &Request{}, rawjson.NewCursor(body)
	if err := EachMember(c, r.read); err != nil {
		return nil, err
	}
	return r, nil
}

// EachMember visits the members of a request's body, and refuses a name that is repeated.
func EachMember(c *rawjson.Cursor, visit func(name string, value *rawjson.Cursor) error) error {
	err := visitMembers(c, visit)
	if invalid := c.End(); invalid != nil {
		return fmt.Errorf("the request body is %w", invalid)
	}
	return err
}

func visitMembers(c *rawjson.Cursor, visit func(name string, value *rawjson.Cursor) error) error {
	if !c.AtObject() {
		return errors.New("the request body is not a JSON object")
	}
	seen := map[string]bool{}
	for key := range c.Members() {
		name := string(key)
		if seen[name] {
			return fmt.Errorf("%.100s: appears twice in the request body", name)
		}
		seen[name] = true
		if err := visit(name, c); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

func (r *Request) read(name string, c *rawjson.Cursor) (err error) {
	value := c.Span(func() { err = r.readMember(name, c) })
	r.Members = append(r.Members, rawjson.Member{Name: name, Value: value})
	return err
}

func (r *Request) readMember(name string, c *rawjson.Cursor) (err error) {
	switch name {
	case "system":
		r.System, err = appendContent(nil, c)
	case "tools":
		r.Tools, err = appendObjects[llm.Tool](nil, c)
	case "messages":
		r.Messages, err = readMessages(c)
	default:
		err = r.set(name, c.Value())
	}
	return err
}

func (r *Request) set(name string, value rawjson.Value) error {
	switch name {
	case "model":
		r.Model = value.Text()
		if !value.IsString() {
			return errors.New("must be a string")
		}
	case "stream":
		r.Stream = value.IsTrue()
		if !r.Stream && !value.IsNull() && string(value) != "false" {
			return errors.New("must be true or false")
		}
	case "max_tokens":
		n, ok := value.Count()
		if !ok || n > math.MaxInt32 {
			return fmt.Errorf("must be an integer from 0 to %d", math.MaxInt32)
		}
		r.MaxTokens = int(n)
	default:
		if r.Fields == nil {
			r.Fields = map[string]json.RawMessage{}
		}
		r.Fields[name] = json.RawMessage(value)
	}
	return nil
}

func readMessages(c *rawjson.Cursor) ([]llm.Message, error) {
	if !c.AtArray() {
		return nil, errors.New("must be an array")
	}
	messages := RoomForMessages(c)
	// The messages' lists of blocks are parts of one list, which saves an allocation for each.
	blocks := make(llm.Content, 0, cap(messages))
	for i := range c.Elements() {
		start := len(blocks)
		role, err := readTurn(c, &blocks)
		if err != nil {
			return nil, fmt.Errorf("message %d: %w", i, err)
		}
		m := llm.Message{Role: role}
		if len(blocks) > start {
			m.Content = slices.Clip(blocks[start:])
		}
		messages = append(messages, m)
	}
	return messages, nil
}

// RoomForMessages returns an empty list that will mostly hold the messages at a cursor without growing.
func RoomForMessages(c *rawjson.Cursor) []llm.Message {
	const usualBytes, most = 512, 1024
	return make([]llm.Message, 0, min(c.Left()/usualBytes+2, most))
}

// readTurn returns a message's role, and appends its content to blocks.
func readTurn(c *rawjson.Cursor, blocks *llm.Content) (_ llm.Role, err error) {
	var role rawjson.Value
	hasContent := false
	for name := range c.Members() {
		switch {
		case string(name) == "role" && role == nil:
			role = c.Value()
		case string(name) == "content" && !hasContent:
			hasContent = true
			*blocks, err = appendContent(*blocks, c)
			if err != nil {
				return "", fmt.Errorf("content %w", err)
			}
		case string(name) == "role", string(name) == "content":
			return "", fmt.Errorf("%s appears twice", name)
		}
	}
	switch {
	case string(role) == `"user"`:
		return llm.User, nil
	case string(role) == `"assistant"`:
		return llm.Assistant, nil
	case role.IsString():
		return llm.Role(role.Text()), nil
	}
	return "", errors.New("must be an object with a role")
}

func appendContent(content llm.Content, c *rawjson.Cursor) (llm.Content, error) {
	if c.AtString() {
		return append(content, TextBlock(c.Value())), nil
	}
	return appendObjects(content, c)
}

// TextBlock returns a text block for a JSON string, which it does not decode.
func TextBlock(text rawjson.Value) llm.Block {
	return slices.Concat(llm.Block(`{"type":"text","text":`), llm.Block(text), llm.Block("}"))
}

func appendObjects[T ~[]byte](items []T, c *rawjson.Cursor) ([]T, error) {
	valid := true
	if c.AtArray() {
		for range c.Elements() {
			item := c.Value()
			items, valid = append(items, T(item)), valid && item.IsObject()
		}
	} else {
		valid = c.Value().IsNull()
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
