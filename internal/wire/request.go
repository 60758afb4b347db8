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

	"github.com/toolgate/toolgate/internal/outline"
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
	// Outlines has one for each message.
	Outlines []outline.Outline
}

// ParseRequest reads a request's body. The blocks, tools and fields are slices of it. A name that
// is repeated in the body or in a message is refused, since the API might read the other value.
// Members of a message other than role and content are not kept.
func ParseRequest(body []byte) (*Request, error) {
	r := &Request{}
	if _, err := EachMember(body, rawjson.Parse, r.read); err != nil {
		return nil, err
	}
	return r, nil
}

// EachMember parses a request's body and visits its members. It refuses a name that is repeated.
func EachMember(body []byte, parse func([]byte) (rawjson.Value, error), visit func(name string, value *rawjson.Cursor) error) (rawjson.Value, error) {
	object, err := parse(body)
	if err != nil {
		return nil, fmt.Errorf("the request body is %w", err)
	}
	if !object.IsObject() {
		return nil, errors.New("the request body is not a JSON object")
	}
	c, seen := rawjson.NewCursor(object), map[string]bool{}
	for key := range c.Members() {
		name := string(key)
		if seen[name] {
			return nil, fmt.Errorf("%.100s: appears twice in the request body", name)
		}
		seen[name] = true
		if err := visit(name, c); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	return object, nil
}

func (r *Request) read(name string, c *rawjson.Cursor) (err error) {
	value := c.Span(func() { err = r.readMember(name, c) })
	r.Members = append(r.Members, rawjson.Member{Name: name, Value: value})
	return err
}

func (r *Request) readMember(name string, c *rawjson.Cursor) (err error) {
	switch name {
	case "system":
		r.System, _, err = appendContent(nil, c)
	case "tools":
		r.Tools, _, err = appendObjects[llm.Tool](nil, c)
	case "messages":
		err = r.readMessages(c)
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

func (r *Request) readMessages(c *rawjson.Cursor) error {
	if !c.AtArray() {
		return errors.New("must be an array")
	}
	r.Messages = RoomForMessages(c)
	r.Outlines = make([]outline.Outline, 0, cap(r.Messages))
	// The messages' lists of blocks are parts of one list, which saves an allocation for each.
	blocks := make(llm.Content, 0, cap(r.Messages)*3/2)
	for i := range c.Elements() {
		start := len(blocks)
		role, content, err := readTurn(c, &blocks)
		if err != nil {
			return fmt.Errorf("message %d: %w", i, err)
		}
		m := llm.Message{Role: role}
		if len(blocks) > start {
			m.Content = slices.Clip(blocks[start:])
		}
		r.Messages = append(r.Messages, m)
		r.Outlines = append(r.Outlines, outline.OfRole(role).Then(content))
	}
	return nil
}

// RoomForMessages returns an empty list that will mostly hold the messages at a cursor without growing.
func RoomForMessages(c *rawjson.Cursor) []llm.Message {
	const usualBytes, most = 512, 1024
	return make([]llm.Message, 0, min(c.Left()/usualBytes+2, most))
}

// readTurn returns a message's role and the outline of its content, which it appends to blocks.
func readTurn(c *rawjson.Cursor, blocks *llm.Content) (_ llm.Role, content outline.Outline, err error) {
	var role rawjson.Value
	hasContent := false
	for name := range c.Members() {
		switch {
		case string(name) == "role" && role == nil:
			role = c.Value()
		case string(name) == "content" && !hasContent:
			hasContent = true
			*blocks, content, err = appendContent(*blocks, c)
			if err != nil {
				return "", content, fmt.Errorf("content %w", err)
			}
		case string(name) == "role", string(name) == "content":
			return "", content, fmt.Errorf("%s appears twice", name)
		}
	}
	switch {
	case string(role) == `"user"`:
		return llm.User, content, nil
	case string(role) == `"assistant"`:
		return llm.Assistant, content, nil
	case role.IsString():
		return llm.Role(role.Text()), content, nil
	}
	return "", content, errors.New("must be an object with a role")
}

// appendContent also returns the outline of what it appends.
func appendContent(content llm.Content, c *rawjson.Cursor) (llm.Content, outline.Outline, error) {
	if c.AtString() {
		text := c.Value()
		return append(content, TextBlock(text)), outline.OfText(text), nil
	}
	return appendObjects(content, c)
}

// TextBlock returns a text block for a JSON string, which it does not decode.
func TextBlock(text rawjson.Value) llm.Block {
	return slices.Concat(llm.Block(`{"type":"text","text":`), llm.Block(text), llm.Block("}"))
}

var errNotObjects = errors.New("must be an array of objects")

func appendObjects[T ~[]byte](items []T, c *rawjson.Cursor) ([]T, outline.Outline, error) {
	all := outline.Outline{Plain: true}
	if !c.AtArray() {
		if !c.Value().IsNull() {
			return nil, all, errNotObjects
		}
		return items, all, nil
	}
	for range c.Elements() {
		if !c.AtObject() {
			return nil, all, errNotObjects
		}
		item := c.Span(func() { all = all.Then(outline.Read(c)) })
		items = append(items, T(item))
	}
	return items, all, nil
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
