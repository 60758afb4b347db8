package spend

import (
	"bytes"
	"strings"

	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
)

// Text takes at most a token for each byte of its JSON. These bound the tokens that the API adds.
const (
	requestTokens     = 128  // framing, and the instructions for thinking
	messageTokens     = 8    // framing
	toolUseTokens     = 1000 // the system prompt that any tools bring
	builtinToolTokens = 3000 // the hidden definition of a tool that the API defines
	featureTokens     = 1000 // the instructions for an output format, citations or compaction
	imageTokens       = 6400 // Claude scales a larger image down
	priorTokens       = 256  // a change of tool_choice or thinking since the last reply
)

// A cacheUse is the dearest kind of cache write that a request can cause.
type cacheUse int

const (
	noCache cacheUse = iota
	cache5m
	cache1h
)

// A survey is what the blocks and tools of a request say about the cost of its prompt. It visits
// every member of an object instead of looking names up, so that a repeated name hides nothing.
type survey struct {
	tokens      int64
	references  int64 // to deferred tools, each of which the API replaces by a definition
	largestTool int64
	hasImage    bool
	cache       cacheUse
	uncounted   string // something that only the API can count
	unbounded   string // something that nobody can count beforehand
}

func (s *survey) addContent(content llm.Content) {
	for _, block := range content {
		s.tokens += int64(len(block))
		s.inspectBlock(bytes.TrimSpace(block), 0)
	}
}

// inspectBlock adds what a block, or a list of blocks, costs beyond its bytes.
func (s *survey) inspectBlock(block rawjson.Value, depth int) {
	const deepest = 12 // the API's own blocks nest half as far
	if depth > deepest {
		s.unbounded = "content nested too deeply to inspect"
		return
	}
	for element := range block.Elements() {
		s.inspectBlock(element, depth+1)
	}
	for name, value := range block.Members() {
		switch string(name) {
		case "content", "tool":
			s.inspectBlock(value, depth+1)
		case "type":
			if string(value.Bytes()) == "tool_reference" {
				s.references++
			}
		case "cache_control":
			s.inspectCacheControl(value)
		case "definition":
			s.tokens += toolUseTokens
			s.inspectTool(value)
		case "citations":
			if value.IsObject() && !allMembersAre(value, "enabled", "false") {
				s.tokens += featureTokens + int64(len(block)) // the API numbers every sentence
			}
		case "source":
			s.inspectSource(value, allMembersAre(block, "type", `"image"`))
			s.inspectBlock(value, depth+1)
		}
	}
}

// allMembersAre reports whether each of an object's members of that name has the given JSON.
func allMembersAre(object rawjson.Value, name, want string) bool {
	for key, value := range object.Members() {
		if string(key) == name && string(value) != want {
			return false
		}
	}
	return true
}

func (s *survey) inspectSource(source rawjson.Value, isImage bool) {
	for name, value := range source.Members() {
		switch string(name) {
		case "data":
			if isImage {
				s.tokens += imageTokens - int64(len(value))
				s.hasImage = true
			}
		case "type":
			s.addSourceType(value.Text(), isImage)
		}
	}
}

func (s *survey) addSourceType(kind string, isImage bool) {
	switch kind {
	case "text", "content":
	case "base64":
		if !isImage {
			s.uncounted = "a PDF"
		}
	default:
		s.unbounded = "media given by URL or file"
	}
}

func (s *survey) inspectCacheControl(control rawjson.Value) {
	if !control.IsObject() {
		return
	}
	s.cache = max(s.cache, cache5m)
	if !allMembersAre(control, "ttl", `"5m"`) {
		s.cache = cache1h
	}
}

func (s *survey) inspectTool(tool rawjson.Value) {
	s.largestTool = max(s.largestTool, int64(len(tool)))
	for name, value := range tool.Members() {
		switch string(name) {
		case "cache_control":
			s.inspectCacheControl(value)
		case "type":
			s.addToolType(value.Text())
		}
	}
}

// addToolType takes a type that it does not know for a server tool.
func (s *survey) addToolType(kind string) {
	switch {
	case llm.IsServerToolType(kind):
		s.tokens += builtinToolTokens
		s.unbounded = "the server tool " + kind
	case strings.Contains(kind, "_toolset"):
		s.uncounted = "the toolset " + kind
	case kind != "" && kind != "custom":
		s.tokens += builtinToolTokens
	}
}
