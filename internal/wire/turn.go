package wire

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
)

// WellFormed returns a reply in a form that can be journalled and sent back, whoever wrote the Model.
func WellFormed(reply llm.Reply) (*llm.Reply, error) {
	for _, member := range [...][]byte{reply.StopDetails, reply.Container} {
		if len(member) > 0 && !json.Valid(member) {
			return nil, errors.New("its StopDetails or Container is not valid JSON")
		}
	}
	content := make(llm.Content, 0, len(reply.Content))
	for i, given := range reply.Content {
		block, err := wellFormedBlock(given)
		if err != nil {
			return nil, fmt.Errorf("block %d %w", i+1, err)
		}
		if !IsBlankText(block) {
			content = append(content, block)
		}
	}
	reply.Content = content
	return &reply, nil
}

func wellFormedBlock(block llm.Block) (llm.Block, error) {
	// Repeated keys pass: in a call's input they are the gate's to refuse.
	object := rawjson.Value(bytes.TrimSpace(block))
	sound := object.IsObject() && jsontext.Value(block).IsValid(jsontext.AllowDuplicateNames(true))
	if !sound {
		if _, err := rawjson.ParseObject(block); err != nil {
			return nil, fmt.Errorf("is %w", err)
		}
	}
	switch kind := block.Type(); {
	case kind == "":
		return nil, errors.New(`has no "type"`)
	case kind == "tool_result":
		return nil, errors.New("is a tool_result, which only the loop may add")
	case kind == "tool_use" && (!sound || len(object.Get("name").Bytes()) == 0 || !object.Get("input").IsObject()):
		use, _ := block.ToolUse() // a bad input is not mended, but becomes one that the gate refuses
		use.Name = cmp.Or(use.Name, "unnamed")
		return use.Block(), nil
	case !sound:
		return rawjson.Mend(block), nil
	}
	return block, nil
}

// IsBlankText reports whether a block is text that the API would refuse for holding nothing.
func IsBlankText(b llm.Block) bool { return b.Type() == "text" && llm.IsBlank(b.Text()) }

// DistinctIDs refuses a turn whose results could not be told apart.
func DistinctIDs(uses []llm.ToolUse) error {
	seen := make(map[string]bool, len(uses))
	for _, use := range uses {
		if use.ID == "" || seen[use.ID] {
			return &llm.Error{Message: fmt.Sprintf("the reply's tool calls do not have distinct ids (%q)", use.ID), Retryable: true}
		}
		seen[use.ID] = true
	}
	return nil
}
