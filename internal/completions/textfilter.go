package completions

import (
	"encoding/json"
	"strings"
)

// textRules are what a client asked of the answer's text, and Claude's API does not do itself.
type textRules struct {
	blankStops []string // stop sequences of white space, which the API refuses
	jsonOnly   bool     // the text must be JSON, with no fence or prose around it
	jsonArray  bool     // that JSON is an array
}

// A textFilter applies textRules to an answer that arrives in pieces. What it passes on is the
// same however the answer is split.
type textFilter struct {
	rules   textRules
	held    string // text that may turn out to start a stop sequence
	stopped bool   // a stop sequence has been met
	json    jsonExtractor
}

func newTextFilter(rules textRules) *textFilter {
	return &textFilter{rules: rules, json: jsonExtractor{arrays: rules.jsonArray}}
}

// write returns the text that can be passed on now.
func (f *textFilter) write(piece string) string {
	piece = f.beforeStop(piece)
	if f.rules.jsonOnly {
		return f.json.write(piece)
	}
	return piece
}

// flush returns the text that was held back. Text that leads up to calls is no answer, so no JSON is sought in it.
func (f *textFilter) flush(beforeCalls bool) string {
	rest := f.held
	f.held = ""
	if f.rules.jsonOnly {
		rest = f.json.write(rest)
		rest += f.json.flush(beforeCalls)
	}
	return rest
}

func (f *textFilter) beforeStop(piece string) string {
	if f.stopped {
		return ""
	}
	if len(f.rules.blankStops) == 0 {
		return piece
	}
	text := f.held + piece
	f.held = ""
	// The sequence that ends first wins, as it would if the model had stopped there.
	for end := range len(text) + 1 {
		for _, stop := range f.rules.blankStops {
			if strings.HasSuffix(text[:end], stop) {
				f.stopped = true
				return text[:end-len(stop)]
			}
		}
	}
	for _, stop := range f.rules.blankStops {
		for n := len(f.held) + 1; n < len(stop); n++ {
			if strings.HasSuffix(text, stop[:n]) {
				f.held = stop[:n]
			}
		}
	}
	return text[:len(text)-len(f.held)]
}

// A jsonExtractor takes the JSON out of an answer. JSON that opens the answer, in a code fence or
// not, is passed on as it arrives. An answer that opens with prose is held until it ends.
type jsonExtractor struct {
	arrays  bool // an array may open the answer
	state   extractorState
	held    strings.Builder
	nesting nesting
}

type extractorState int

const (
	atStart     extractorState = iota
	inFenceLine                // among the backticks and the language's name
	inJSON
	afterJSON
	inProse
)

func (e *jsonExtractor) write(piece string) string {
	var out []byte
	for _, c := range []byte(piece) {
		if e.state == atStart || e.state == inFenceLine {
			e.state = e.stateAt(c)
		}
		switch e.state {
		case afterJSON:
		case inJSON:
			out = append(out, c)
			e.nesting.read(c)
			if e.nesting.depth == 0 {
				e.state = afterJSON
			}
		default:
			e.held.WriteByte(c)
		}
	}
	return string(out)
}

// stateAt returns the state for a byte that comes before any JSON or prose.
func (e *jsonExtractor) stateAt(c byte) extractorState {
	fenced := e.state == inFenceLine
	switch {
	case c == '{', c == '[' && e.arrays:
		return inJSON
	case c == '`':
		return inFenceLine
	case c == '\n':
		return atStart
	case c == ' ', c == '\t', c == '\r', fenced && isIDRune(rune(c)):
		return e.state
	}
	return inProse
}

// flush returns the JSON in the held text, or the text itself if it has none or is wanted whole.
func (e *jsonExtractor) flush(whole bool) string {
	text, state := e.held.String(), e.state
	*e = jsonExtractor{arrays: e.arrays}
	switch {
	case state == inJSON || state == afterJSON:
		return ""
	case whole:
		return text
	}
	return findJSON(text, e.arrays)
}

// findJSON returns the first code fence that holds JSON, or else the longest object in the prose, or else text.
func findJSON(text string, arrays bool) string {
	for i, part := range strings.Split(text, "```") {
		_, body, _ := strings.Cut(part, "\n")
		if i%2 == 1 && json.Valid([]byte(body)) {
			return strings.TrimSpace(body)
		}
	}
	var longest string
	var n nesting
	start := 0
	for i, c := range []byte(text) {
		if n.depth == 0 && c != '{' && (c != '[' || !arrays) {
			continue
		}
		if n.depth == 0 {
			start = i
		}
		n.read(c)
		if found := text[start : i+1]; n.depth == 0 && len(found) > len(longest) && json.Valid([]byte(found)) {
			longest = found
		}
	}
	if longest == "" {
		return text
	}
	return longest
}

// A nesting counts the open brackets of JSON that is read a byte at a time.
type nesting struct {
	depth             int
	inString, escaped bool
}

func (n *nesting) read(c byte) {
	switch {
	case n.escaped:
		n.escaped = false
	case c == '"':
		n.inString = !n.inString
	case n.inString:
		n.escaped = c == '\\'
	case c == '{' || c == '[':
		n.depth++
	case c == '}' || c == ']':
		n.depth--
	}
}
