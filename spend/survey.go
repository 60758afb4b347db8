package spend

import (
	"bytes"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
	"github.com/tidwall/gjson"
)

// Text takes at most a token for each byte of its JSON. These bound the tokens that the API adds.
const (
	requestTokens     = 128  // framing, and the instructions for thinking
	messageTokens     = 8    // framing
	toolUseTokens     = 1000 // the system prompt that any tools bring
	builtinToolTokens = 3000 // the hidden definition of a tool that the API defines
	featureTokens     = 1000 // the instructions for an output format, citations or compaction
	imageTokens       = 6400 // the API scales a larger image down
	priorTokens       = 256  // a change of tool_choice or thinking since the last reply
)

// A cacheUse is the dearest kind of cache write that a request can cause.
type cacheUse int

const (
	noCache cacheUse = iota
	cache5m
	cache1h
)

// A survey is what part of a request says about the cost of its prompt.
type survey struct {
	tokens     int64
	references int64 // to deferred tools, each of which the API replaces by a definition
	cache      cacheUse
	uncounted  string // something that only the API can count
	unbounded  string // something that nobody can count beforehand
}

func (s *survey) addContent(content llm.Content) {
	for _, block := range content {
		s.tokens += int64(len(block))
		if isMarked(block) {
			s.inspect(gjson.ParseBytes(block), 0)
		}
	}
}

// isMarked looks for a piece of everything that makes a block more than its bytes, and for the
// escapes that could hide one. Each of those is an object within the block, which few blocks have.
func isMarked(block []byte) bool {
	has := func(mark string) bool { return bytes.Contains(block, []byte(mark)) }
	return rawjson.NestsAnObject(block) &&
		(has(`_reference"`) || has(`_control"`) || has(`_addition"`) || has(`source"`) || rawjson.EscapesALetter(block))
}

// inspect looks at every member rather than looking names up, so a repeated key hides nothing.
func (s *survey) inspect(block gjson.Result, depth int) {
	const deepest = 12 // the API's own blocks nest half as far
	if depth > deepest {
		s.unbounded = "content nested too deeply to inspect"
		return
	}
	if block.Type != gjson.JSON {
		return
	}
	block.ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case "", "content", "tool": // the elements of an array have no key
			s.inspect(value, depth+1)
		case "type":
			if value.Str == "tool_reference" {
				s.references++
			}
		case "cache_control":
			s.addCacheControl(value)
		case "definition":
			s.tokens += toolUseTokens
			s.addTool(value)
		case "citations":
			if value.Get("enabled").Bool() {
				s.tokens += featureTokens + int64(len(block.Raw)) // the API numbers every sentence
			}
		case "source":
			s.addSource(value, block.Get("type").Str == "image")
			s.inspect(value, depth+1)
		}
		return true
	})
}

func (s *survey) addSource(source gjson.Result, image bool) {
	if !source.IsObject() {
		return
	}
	source.ForEach(func(key, value gjson.Result) bool {
		switch {
		case key.Str == "data" && image:
			s.tokens += imageTokens - int64(len(value.Raw))
		case key.Str != "type" || value.Str == "text" || value.Str == "content":
		case value.Str != "base64":
			s.unbounded = "media given by URL or file"
		case !image:
			s.uncounted = "a PDF"
		}
		return true
	})
}

func (s *survey) addCacheControl(control gjson.Result) {
	if !control.IsObject() {
		return
	}
	s.cache = max(s.cache, cache5m)
	control.ForEach(func(key, value gjson.Result) bool {
		if key.Str == "ttl" && value.Str != "5m" {
			s.cache = cache1h
		}
		return true
	})
}

func (s *survey) addTool(tool gjson.Result) {
	tool.ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case "cache_control":
			s.addCacheControl(value)
		case "type":
			s.addToolType(value.Str)
		}
		return true
	})
}

// addToolType takes a type that it does not know for a server tool.
func (s *survey) addToolType(kind string) {
	switch strings.TrimRight(kind, "_0123456789") {
	case "", "custom":
	case "bash", "text_editor", "computer", "memory":
		s.tokens += builtinToolTokens
	case "computer_toolset", "browser_toolset":
		s.uncounted = "the toolset " + kind
	default:
		s.tokens += builtinToolTokens
		s.unbounded = "the server tool " + kind
	}
}

// A toolSurvey is the survey of a list of tools, which is the same from one request to the next.
type toolSurvey struct {
	survey
	tools   []llm.Tool
	largest int64
}

var noTools toolSurvey

func (m *Meter) surveyTools(tools []llm.Tool) *toolSurvey {
	if len(tools) == 0 {
		return &noTools
	}
	slot := &m.toolSurveys[(len(tools)+len(tools[0]))%len(m.toolSurveys)]
	if last := slot.Load(); last != nil && slices.EqualFunc(last.tools, tools, func(a, b llm.Tool) bool { return bytes.Equal(a, b) }) {
		return last
	}
	s := &toolSurvey{survey: survey{tokens: toolUseTokens}}
	for _, tool := range tools {
		s.tools = append(s.tools, bytes.Clone(tool))
		s.tokens += int64(len(tool))
		s.largest = max(s.largest, int64(len(tool)))
		s.addTool(gjson.ParseBytes(tool))
	}
	slot.Store(s)
	return s
}
