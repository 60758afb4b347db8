package wire

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
)

// ParseReply reads a reply that was not streamed. Its blocks are slices of body. The error is an
// [*llm.Error]; with it comes whatever could be read, if anything.
func ParseReply(body []byte) (*llm.Reply, error) {
	object, err := rawjson.ParseObject(body)
	if err != nil {
		return nil, Malformed(fmt.Errorf("its body is %w", err))
	}
	if object.Get("error").IsObject() {
		return nil, StreamError(object)
	}
	reply := &llm.Reply{}
	content, err := readMessage(reply, object)
	for block := range content.Elements() {
		if block := sendableBlock(block); block != nil {
			reply.Content = append(reply.Content, block)
		}
	}
	if err == nil && reply.StopReason == "" {
		err = errors.New("it has no stop_reason")
	}
	if err != nil {
		return reply, Malformed(err)
	}
	noteNoModelCall(reply, false)
	return reply, nil
}

// noteNoModelCall marks the usage of a finished reply if its counts are rightly zero. That is so
// when running code made a call; such a reply may also come whole in a stream's first event.
func noteNoModelCall(reply *llm.Reply, cameWhole bool) {
	if reply.Usage != nil && reply.Usage.Tokens == (llm.Tokens{}) {
		reply.Usage.NoModelCall = cameWhole || slices.ContainsFunc(reply.Content, isCallByCode)
	}
}

func isCallByCode(block llm.Block) bool {
	caller := rawjson.Value(block).Get("caller").Get("type").Text()
	return block.Type() == "tool_use" && caller != "" && caller != "direct"
}

// readMessage copies the members of a message, or of its delta, that are not null. It returns the
// content unread.
func readMessage(reply *llm.Reply, message rawjson.Value) (content rawjson.Value, err error) {
	for name, value := range message.Members() {
		if value.IsNull() {
			continue
		}
		switch string(name) {
		case "id":
			reply.ID = value.Text()
		case "model":
			reply.Model = value.Text()
		case "content":
			content = value
		case "stop_reason":
			reply.StopReason = llm.StopReason(value.Text())
		case "stop_details":
			reply.StopDetails = json.RawMessage(bytes.Clone(value))
		case "container":
			reply.Container = json.RawMessage(bytes.Clone(value))
		case "usage":
			_, err = readUsage(reply, value)
		}
	}
	return content, err
}

// sendableBlock returns a whole block as a transcript can hold it, or nil if it cannot go back to the API.
func sendableBlock(block rawjson.Value) llm.Block {
	switch string(block.Get("type").Bytes()) {
	case "":
		return nil
	case "thinking":
		if len(block.Get("signature").Bytes()) == 0 {
			return nil
		}
	case "tool_use":
		input := block.Get("input")
		if safe := llm.SafeInput(input); !bytes.Equal(safe, input) {
			block = block.With(rawjson.Member{Name: "input", Value: safe})
		}
	}
	return llm.Block(block)
}

// readUsage overwrites the counts that are present, since each is a total so far, and reports
// whether the output was among them. Usage with no count, or a bad one, is unknown and not zero.
func readUsage(reply *llm.Reply, object rawjson.Value) (hasOutput bool, err error) {
	if reply.Usage == nil {
		reply.Usage = &llm.Usage{}
	}
	u, c := reply.Usage, counter{}
	for name, value := range object.Members() {
		if value.IsNull() {
			continue
		}
		switch string(name) {
		case "server_tool_use":
			c.read(&u.ServerToolUse.WebSearches, value.Get("web_search_requests"))
			c.read(&u.ServerToolUse.WebFetches, value.Get("web_fetch_requests"))
		case "output_tokens_details":
			u.OutputDetails.Thinking, _ = value.Get("thinking_tokens").Count()
		case "service_tier":
			u.ServiceTier = value.Text()
		case "speed":
			u.Speed = value.Text()
		case "inference_geo":
			u.InferenceGeo = value.Text()
		case "iterations":
			u.Iterations = c.iterations(value)
		default:
			hasOutput = hasOutput || string(name) == "output_tokens"
			c.tokens(&u.Tokens, name, value)
		}
	}
	if c.bad || c.found == 0 && u.Tokens == (llm.Tokens{}) {
		reply.Usage = nil
	}
	if c.bad {
		return false, errors.New("its usage has a count that is not a whole number")
	}
	return hasOutput, nil
}

type counter struct {
	found int
	bad   bool
}

func (c *counter) read(dst *int64, value rawjson.Value) {
	if value.IsNull() {
		return
	}
	n, ok := value.Count()
	*dst, c.found, c.bad = n, c.found+1, c.bad || !ok
}

func (c *counter) tokens(t *llm.Tokens, name []byte, value rawjson.Value) {
	switch string(name) {
	case "input_tokens":
		c.read(&t.Input, value)
	case "output_tokens":
		c.read(&t.Output, value)
	case "cache_read_input_tokens":
		c.read(&t.CacheRead, value)
	case "cache_creation_input_tokens":
		c.read(&t.CacheWrite, value)
	case "cache_creation":
		c.read(&t.CacheWriteSplit.FiveMinutes, value.Get("ephemeral_5m_input_tokens"))
		c.read(&t.CacheWriteSplit.OneHour, value.Get("ephemeral_1h_input_tokens"))
	}
}

func (c *counter) iterations(array rawjson.Value) []llm.Iteration {
	var all []llm.Iteration
	for object := range array.Elements() {
		it := llm.Iteration{Type: object.Get("type").Text(), Model: object.Get("model").Text()}
		for name, value := range object.Members() {
			c.tokens(&it.Tokens, name, value)
		}
		all = append(all, it)
	}
	return all
}

// Replay gives onChunk what a stream of that content would have given it.
func Replay(content llm.Content, onChunk func(llm.Chunk)) {
	for _, block := range content {
		chunk := llm.Chunk{}
		switch block.Type() {
		case "text":
			chunk.Text = block.Text()
		case "thinking":
			chunk.Thinking = rawjson.Value(block).Get("thinking").Text()
		}
		if chunk.Text != "" || chunk.Thinking != "" {
			onChunk(chunk)
		}
		onChunk(llm.Chunk{Block: block})
	}
}

// ParseCount reads the answer to a request to count tokens.
func ParseCount(body []byte) (int64, *llm.Error) {
	object, _ := rawjson.ParseObject(body)
	if n, ok := object.Get("input_tokens").Count(); ok {
		return n, nil
	}
	return 0, Malformed(errors.New("it has no input_tokens"))
}
