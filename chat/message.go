package chat

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/toolgate/toolgate/llm"
)

// A Message is what one agent said to another. Do not modify one.
type Message struct {
	From string `json:"from"`
	// To is empty in a group. It is From for the calls that an agent runs by itself, and their
	// results, which nobody else hears.
	To      string        `json:"to,omitempty"`
	Source  Source        `json:"source"`
	Text    string        `json:"text,omitempty"`
	Calls   []llm.ToolUse `json:"calls,omitempty"`
	Results []ToolResult  `json:"results,omitempty"`
	Depth   int           `json:"depth,omitempty"` // how deeply its conversation is nested
}

// A Source says where a message came from.
type Source string

// The sources.
const (
	FromOpener Source = "opener"
	FromModel  Source = "model"
	FromHuman  Source = "human"
	FromTools  Source = "tools"
	FromCode   Source = "code"
	FromNested Source = "nested"
	FromHost   Source = "host" // Agent.Reply or Agent.DefaultReply
)

// A ToolResult answers one call of the message before.
type ToolResult struct {
	ID      string `json:"id"`
	Tool    string `json:"tool"`
	Text    string `json:"text"`
	IsError bool   `json:"is_error,omitempty"`
}

// A passage is text that may be passed from one conversation to another.
type passage struct {
	text    string
	written string // the text less what a tool or a script printed; only its code may run
}

func written(text string) passage { return passage{text, text} }

// then returns p, a separator and next.
func (p passage) then(separator string, next passage) passage {
	return passage{p.text + separator + next.text, p.written + separator + next.written}
}

const terminate = "TERMINATE"

// EndsInTerminate reports whether a message's last word is TERMINATE. What a tool or a script
// printed does not count, and neither does a message whose calls are still to run.
func EndsInTerminate(m Message) bool {
	_, found := cutTerminate(m.Text)
	return found && len(m.Calls) == 0 && m.Source != FromCode
}

// cutTerminate allows for the full stop and the emphasis that models put around the word.
func cutTerminate(text string) (string, bool) {
	rest, found := strings.CutSuffix(strings.TrimRight(text, " \t\r\n.!*`"), terminate)
	if !found || strings.TrimRightFunc(rest, func(r rune) bool { return unicode.IsLetter(r) || r == '_' }) != rest {
		return text, false
	}
	return strings.TrimSpace(strings.TrimRight(rest, "*`")), true
}

// String returns the message's text, calls and results, for reading.
func (m Message) String() string {
	var lines []string
	if !llm.IsBlank(m.Text) {
		lines = append(lines, m.Text)
	}
	for _, call := range m.Calls {
		lines = append(lines, fmt.Sprintf("[call %s] %s", call.Name, call.Input))
	}
	for _, result := range m.Results {
		kind := "result of"
		if result.IsError {
			kind = "error from"
		}
		lines = append(lines, fmt.Sprintf("[%s %s] %s", kind, result.Tool, result.Text))
	}
	return strings.Join(lines, "\n")
}

func (m Message) isEmpty() bool { return llm.IsBlank(m.Text) && len(m.Calls)+len(m.Results) == 0 }

func (m Message) isPrivate() bool { return m.From == m.To }
