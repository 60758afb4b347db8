// Package responses translates between OpenAI's Responses API and package llm: for the gateway, which
// answers its clients, and for the audit, which reads their logs.
//
// The API differs from Chat Completions more in spelling than in meaning. So a request's members are
// renamed and its items are made into messages, and package completions does the rest. What is new is
// that a request may name earlier responses and items in place of repeating them: see stored.go.
package responses

import (
	"errors"
	"fmt"

	"github.com/toolgate/toolgate/internal/completions"
	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
)

// The types of item that are translated.
const (
	messageItem        = "message"
	reasoningItem      = "reasoning"
	referenceItem      = "item_reference"
	functionCallItem   = "function_call"
	functionOutputItem = "function_call_output"
	customCallItem     = "custom_tool_call"
	customOutputItem   = "custom_tool_call_output"

	skippedItem = "skipped" // ours, for one that is to be left out and still be counted
)

// An item holds the members of one item, unread.
type item struct {
	kind             string
	id, callID, name rawjson.Value
	role             rawjson.Value
	content          rawjson.Value // a message's content, a call's input or a result's output
}

// readItems reads an array of items, or a string, which is one message of the user's.
func readItems(c *rawjson.Cursor) ([]item, error) {
	if c.AtString() {
		return []item{{kind: messageItem, role: rawjson.Value(`"user"`), content: c.Value()}}, nil
	}
	if !c.AtArray() {
		return nil, errNoInput
	}
	const usualBytes, most = 400, 1024
	items := make([]item, 0, min(c.Left()/usualBytes+2, most))
	var err error
	for i := range c.Elements() {
		if err != nil {
			continue
		}
		next := readItem(c)
		if next.kind == "" {
			err = fmt.Errorf("input[%d]: must be an object with a type or a role", i)
		}
		items = append(items, next)
	}
	return items, err
}

var errNoInput = errors.New("input: must be a string or an array of items")

func readItem(c *rawjson.Cursor) (it item) {
	for name := range c.Members() {
		switch value := c.Value(); string(name) {
		case "type":
			it.kind = value.Text()
		case "id":
			it.id = value
		case "call_id":
			it.callID = value
		case "name":
			it.name = value
		case "role":
			it.role = value
		case "content", "arguments", "input", "output":
			if !value.IsNull() {
				it.content = value
			}
		}
	}
	switch {
	case it.kind != "":
	case it.role != nil:
		it.kind = messageItem
	case it.id != nil:
		it.kind = referenceItem
	}
	return it
}

func toMessages(items []item) ([]llm.Message, error) {
	builder := completions.NewBuilder(len(items))
	for i, it := range items {
		var err error
		switch it.kind {
		case messageItem:
			err = builder.AddMessage(it.role, it.content)
		case functionCallItem:
			builder.AddCall(it.callID, it.name, it.content)
		case customCallItem:
			builder.AddCustomCall(it.callID, it.name, it.content)
		case functionOutputItem, customOutputItem:
			err = builder.AddResult(it.callID, it.content)
		case reasoningItem: // Claude takes only its own signed thinking, which the gateway puts back itself
		case skippedItem:
		default:
			err = errors.New("it has no counterpart in Claude")
		}
		if err != nil {
			return nil, &itemError{index: i, kind: it.kind, err: err}
		}
	}
	return builder.Messages(), nil
}

type itemError struct {
	index int
	kind  string
	err   error
}

func (e *itemError) Error() string {
	return fmt.Sprintf("input[%d], of type %.40q: %v", e.index, e.kind, e.err)
}
