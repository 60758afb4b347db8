package toolgatetest

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"image"
	_ "image/gif" // the formats that the API takes, apart from WebP
	_ "image/jpeg"
	_ "image/png"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/internal/claudemodel"
)

// A turn is a run of messages with one role, which the API reads as one.
type turn struct {
	path   string
	role   string
	blocks []placedBlock
}

type placedBlock struct {
	path   string
	fields object
}

func (t turn) last() object {
	if len(t.blocks) == 0 {
		return nil
	}
	return t.blocks[len(t.blocks)-1].fields
}

func (c *checker) checkMessages() {
	messages := as[[]any](c.body["messages"])
	if len(messages) == 0 || len(messages) > maxMessages {
		c.refuse("messages", "must be a list of at least 1 and at most %d messages", maxMessages)
		return
	}
	c.history = newHistory(c.body)
	var turns []turn
	for i, item := range messages {
		next := c.checkMessage(fmt.Sprintf("messages.%d", i), as[object](item), i == len(messages)-1)
		if n := len(turns); n > 0 && turns[n-1].role == next.role {
			turns[n-1].blocks = append(turns[n-1].blocks, next.blocks...)
		} else {
			turns = append(turns, next)
		}
	}
	c.checkSystemTurns(turns)
	c.checkPairing(turns)
	c.checkAnswersToCode(turns)
	c.checkPrefill(turns[len(turns)-1])
}

func (c *checker) checkMessage(path string, message object, final bool) turn {
	t := turn{path: path, role: as[string](message["role"])}
	if t.role != "user" && t.role != "assistant" && t.role != "system" {
		c.refuse(path+".role", "Input should be 'user', 'assistant' or 'system'")
	}
	for name := range message {
		if name != "role" && name != "content" && t.role != "system" {
			c.refuse(path+"."+name, "Extra inputs are not permitted")
		}
	}
	blocks := blocksOf(message["content"])
	onlySettings := t.role == "system" && len(as[object](message["output_config"])) > 0
	if len(blocks) == 0 && !onlySettings && !(final && t.role == "assistant") {
		c.refuse(path, "all messages must have non-empty content except for the optional final assistant message")
	}
	c.checkDeclined(path, blocks)
	for i, item := range blocks {
		b := placedBlock{fmt.Sprintf("%s.content.%d", path, i), as[object](item)}
		c.checkBlock(b.path, t.role, b.fields)
		c.history.add(t.role, b.fields)
		t.blocks = append(t.blocks, b)
	}
	return t
}

func (c *checker) checkBlock(path, role string, block object) {
	kind := kindOf(block)
	only := func(want string) {
		if role != want {
			c.refuse(path, "`%s` blocks can only be in `%s` messages", kind, want)
		}
	}
	at := path + "." + kind
	switch kind {
	case "":
		c.refuse(path+".type", "Field required")
	case "text":
		if strings.TrimSpace(as[string](block["text"])) == "" {
			c.refuse(at, "text content blocks must be non-empty and contain non-whitespace text")
		}
		if c.newVersion && role == "user" && len(as[[]any](block["citations"])) > 0 {
			c.refuse(at+".citations", "not permitted on user text in API version %s", claudemodel.NewVersion)
		}
	case "thinking", "redacted_thinking":
		only("assistant")
		if kind == "thinking" && !is[string](block["thinking"]) {
			c.refuse(at+".thinking", "Field required")
		}
		if block["cache_control"] != nil {
			c.refuse(at+".cache_control", "Extra inputs are not permitted")
		}
		c.checkSignature(path, block)
	case "tool_use":
		only("assistant")
		c.checkCall(at, block)
	case "tool_result":
		only("user")
		c.checkResult(at, block)
	case "tool_reference":
		c.checkReference(at, block)
	case "tool_search_tool_result":
		for _, reference := range as[[]any](as[object](block["content"])["tool_references"]) {
			c.checkReference(at, as[object](reference))
		}
	case "document":
		if c.newVersion {
			only("user")
		}
		c.checkMedia(at+".source", kind, as[object](block["source"]))
	case "image":
		c.checkMedia(at+".source", kind, as[object](block["source"]))
	}
	c.noteMarker(at, block)
}

func (c *checker) checkCall(path string, call object) {
	if !isName(as[string](call["id"]), math.MaxInt, "_-") {
		c.refuse(path+".id", "String should match pattern '^[a-zA-Z0-9_-]+$'")
	}
	if as[string](call["name"]) == "" {
		c.refuse(path+".name", "Field required")
	}
	if !is[object](call["input"]) {
		c.refuse(path+".input", "Input should be a valid dictionary")
	}
}

func (c *checker) checkResult(path string, result object) {
	content := result["content"]
	if content != nil && !is[string](content) && !is[[]any](content) {
		c.refuse(path+".content", "Input should be a string or a list")
	}
	if result["is_error"] == true && (content == "" || len(blocksOf(content)) == 0) {
		c.refuse(path, "content cannot be empty if `is_error` is true")
	}
	for i, item := range as[[]any](content) {
		c.checkBlock(fmt.Sprintf("%s.content.%d", path, i), "user", as[object](item))
	}
}

func (c *checker) checkMedia(path, kind string, source object) {
	switch kindOf(source) {
	case "":
		c.refuse(path+".type", "Field required")
	case "url", "file":
		c.media++
	case "base64":
		text, mediaType := as[string](source["data"]), as[string](source["media_type"])
		c.media++
		c.mediaBytes += len(text)
		allowed := []string{"image/jpeg", "image/png", "image/gif", "image/webp"}
		if kind == "document" {
			allowed = []string{"application/pdf"}
		}
		if !slices.Contains(allowed, mediaType) {
			c.refuse(path+".base64.media_type", "Input should be one of %s", strings.Join(allowed, ", "))
		} else if fault := mediaFault(mediaType, text); fault != "" {
			c.refuse(path+".base64.data", "%s", fault)
		}
	}
}

// mediaFault decodes an image whole. Of WebP and PDF it reads only the header.
func mediaFault(mediaType, text string) string {
	const maxSide = 8000
	data, err := base64.StdEncoding.DecodeString(text)
	if err != nil {
		return "invalid base64 data"
	}
	switch mediaType {
	case "application/pdf":
		if !bytes.HasPrefix(data, []byte("%PDF-")) {
			return "The PDF specified was not valid"
		}
	case "image/webp":
		if len(data) < 20 || string(data[:4]) != "RIFF" || string(data[8:12]) != "WEBP" {
			return "Could not process image"
		}
	default:
		config, format, err := image.DecodeConfig(bytes.NewReader(data))
		if err == nil && "image/"+format != mediaType {
			return "Image does not match the provided media type " + mediaType
		}
		if max(config.Width, config.Height) > maxSide {
			return fmt.Sprintf("At least one of the image dimensions exceeds the maximum of %d pixels", maxSide)
		}
		if _, _, err := image.Decode(bytes.NewReader(data)); err != nil {
			return "Could not process image"
		}
	}
	return ""
}

func isServerCall(block object) bool   { return strings.HasSuffix(kindOf(block), "_tool_use") }
func isServerResult(block object) bool { return strings.HasSuffix(kindOf(block), "_tool_result") }

func (c *checker) checkSystemTurns(turns []turn) {
	for i, t := range turns {
		switch {
		case t.role != "system":
		case !c.model.SystemMessages:
			c.refuse(t.path, "role 'system' is not supported on this model")
		case i == 0:
			c.refuse(t.path, "a system message cannot be first: use the top-level `system` parameter")
		case turns[i-1].role != "user" && !isServerResult(turns[i-1].last()):
			c.refuse(t.path, "a system message must follow a user turn or the result of a server tool")
		case i+1 < len(turns) && turns[i+1].role != "assistant":
			c.refuse(t.path, "a system message must be last or precede an assistant turn")
		}
	}
}

func (c *checker) checkPairing(turns []turn) {
	var previous turn
	for _, t := range append(turns, turn{}) { // the empty turn answers nothing
		c.checkAnswers(previous, t)
		ids := map[string]bool{} // recorded traffic shows the API taking an id again in a later turn
		for _, b := range t.blocks {
			if id := as[string](b.fields["id"]); kindOf(b.fields) == "tool_use" {
				if ids[id] {
					c.refuse(b.path, "`tool_use` ids must be unique, and %s is repeated", id)
				}
				ids[id] = true
			}
		}
		previous = t
	}
}

// checkAnswers checks that a turn answers the calls of the one before it, and no others.
func (c *checker) checkAnswers(previous, t turn) {
	calls, pending := map[string]bool{}, map[string]bool{}
	for _, b := range previous.blocks {
		switch {
		case kindOf(b.fields) == "tool_use":
			calls[as[string](b.fields["id"])] = true
		case isServerCall(b.fields):
			pending[as[string](b.fields["id"])] = true
		case isServerResult(b.fields):
			delete(pending, as[string](b.fields["tool_use_id"]))
		}
	}
	pastResults := false
	for _, b := range t.blocks {
		switch id := as[string](b.fields["tool_use_id"]); {
		case kindOf(b.fields) != "tool_result":
			pastResults = true
			if len(pending) > 0 {
				c.refuse(b.path, "a server tool is still pending (%s), so this turn may hold only `tool_result` blocks", listed(pending))
			}
		case !calls[id]:
			c.refuse(b.path, "unexpected `tool_use_id` found in `tool_result` blocks: %s. "+
				"Each `tool_use` block in the previous message takes a single `tool_result` block", id)
		case pastResults:
			c.refuse(b.path, "`tool_result` blocks must come before any other content")
		default:
			delete(calls, id)
		}
	}
	if len(calls) > 0 {
		c.refuse(previous.path, "`tool_use` ids were found without `tool_result` blocks immediately after: %s", listed(calls))
	}
}

func listed(ids map[string]bool) string { return strings.Join(slices.Sorted(maps.Keys(ids)), ", ") }

func (c *checker) checkPrefill(final turn) {
	if final.role != "assistant" || c.model.Prefill {
		return
	}
	last := final.last()
	_, paused := c.server.paused.Load(digestOf(withoutMarkers(last)))
	if !paused && !isServerCall(last) && !isServerResult(last) && kindOf(last) != "compaction" {
		c.refuse(final.path, "This model does not support assistant message prefill. The conversation must end with a user message")
	}
}
