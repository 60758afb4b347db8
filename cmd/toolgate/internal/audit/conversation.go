package audit

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/completions"
	"github.com/toolgate/toolgate/internal/feedback"
	"github.com/toolgate/toolgate/internal/review"
	"github.com/toolgate/toolgate/internal/wire"
	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

type conversation struct {
	messages []llm.Message
	openAI   bool
	tools    []llm.Tool
	context  toolgate.Context
}

func (a *Auditor) audit(text []byte, report *Report) error {
	c, err := a.read(text)
	if err != nil {
		return err
	}
	steps := c.steps()
	if i := slices.IndexFunc(steps, func(s step) bool { return s.use.Name == "" }); i >= 0 {
		return fmt.Errorf("call %d names no tool", i)
	}
	rules := a.Binder.Bind(c.tools)
	if rules.Err != nil {
		return rules.Err
	}
	if err := a.Binder.CheckContext(c.context); err != nil {
		return &ContextError{err}
	}
	past := rules.Begin(toolgate.Call{Context: c.context})
	if c.openAI {
		past.ErrorPattern = a.ErrorPattern
	}
	for _, step := range steps {
		report.judge(past, step.use)
		report.Covered = report.Covered || a.Binder.Covers(step.use.Name)
		if step.answered {
			report.answer(past, step.result)
		}
	}
	return nil
}

// A step is a call and its result.
type step struct {
	use      llm.ToolUse
	result   llm.ToolResult
	answered bool
}

// steps pairs each result with the latest call of its id. A log lists a turn's calls before any of
// their results, but the gate makes a call that reads history wait for those before it.
func (c *conversation) steps() (steps []step) {
	latest := map[string]int{}
	for _, message := range c.messages {
		for _, block := range message.Content {
			if use, ok := block.ToolUse(); ok {
				latest[use.ID], steps = len(steps), append(steps, step{use: use})
			} else if result, ok := block.ToolResult(); ok {
				if i, open := latest[result.ID]; open {
					steps[i].result, steps[i].answered = result, true
					delete(latest, result.ID)
				}
			}
		}
	}
	return steps
}

// A ContextError says that a conversation lacks context that the contracts read.
type ContextError struct{ error }

// judge enters a refused call in the history too, since it did happen.
func (r *Report) judge(past *review.Conversation, use llm.ToolUse) {
	verdict := past.CheckLogged(use)
	if use.Input = verdict.Input; verdict.Verdict == journal.Refused {
		r.Refusals = append(r.Refusals, Refusal{Call: r.Calls, Tool: use.Name, Faults: verdict.Faults})
	}
	past.Called(use)
	r.Calls++
}

func (r *Report) answer(past *review.Conversation, result llm.ToolResult) {
	if past.Failed(result) && feedback.SaysNoEffect(strings.TrimPrefix(result.Text, "Error: ")) {
		past.Withdraw(result.ID) // the log is of a run that had a gate
	} else if _, faults := past.Answered(result); len(faults) > 0 {
		r.Withheld++
	}
}

func (a *Auditor) read(text []byte) (*conversation, error) {
	value, err := rawjson.Parse(text)
	if err != nil && endsLinesInCR(text) {
		return nil, errors.New("its lines end in a carriage return alone; save the log with LF or CRLF line ends")
	} else if err != nil {
		return nil, err
	}
	c, messages := &conversation{context: a.Context}, value
	for name, member := range value.Members() {
		switch string(name) {
		case "messages":
			messages = member
		case "tools", "functions":
			err = c.addTools(member)
		case "context":
			err = c.addContext(member)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	if !messages.IsArray() {
		return nil, errors.New(`not a conversation, which is an array of messages or an object with "messages"`)
	}
	if c.tools == nil {
		c.tools = a.Tools
	}
	return c, c.readMessages(messages)
}

func endsLinesInCR(text []byte) bool {
	text = bytes.TrimSpace(text)
	return bytes.ContainsRune(text, '\r') && !bytes.ContainsRune(text, '\n')
}

func (c *conversation) addTools(list rawjson.Value) error {
	if list.IsNull() {
		return nil
	}
	tools, err := readTools(list)
	c.tools = append(c.tools, tools...)
	return err
}

// addContext ignores what is not an object, since logs use the name for other things too.
func (c *conversation) addContext(object rawjson.Value) error {
	if !object.IsObject() {
		return nil
	}
	own, err := review.ParseContext(object)
	merged := toolgate.Context{}
	maps.Copy(merged, c.context)
	maps.Copy(merged, own)
	c.context = merged
	return err
}

func (c *conversation) readMessages(array rawjson.Value) (err error) {
	var claude, openAI bool
	if bytes.Contains(array, []byte(`_use"`)) {
		claude, openAI = callForms(array)
	}
	switch c.openAI = !claude; {
	case claude && openAI:
		return errors.New("it mixes tool calls in Claude's form and in OpenAI's")
	case claude:
		c.messages, err = wire.ParseMessages(array)
	default:
		c.messages, err = completions.DecodeMessages(array)
	}
	return err
}

// callForms reports which formats the calls and results are in. Some programs log each call in
// both, and those count as OpenAI's.
func callForms(messages rawjson.Value) (claude, openAI bool) {
	for message := range messages.Elements() {
		var content rawjson.Value
		theirs := false
		for name, value := range message.Members() {
			switch string(name) {
			case "content":
				content = value
			case "role":
				theirs = theirs || string(value) == `"tool"` || string(value) == `"function"`
			case "tool_calls", "function_call":
				theirs = theirs || len(value) > len("null")
			}
		}
		openAI = openAI || theirs
		if !theirs && !claude {
			for block := range content.Elements() {
				claude = claude || llm.Block(block).Type() == "tool_use"
			}
		}
	}
	return claude, openAI
}

// ParseTools reads tool definitions in Claude's or OpenAI's form: an array, or an object with "tools".
func ParseTools(text []byte) ([]llm.Tool, error) {
	list, err := rawjson.Parse(text)
	if err != nil {
		return nil, err
	}
	if list.IsObject() {
		list = list.Get("tools")
	}
	return readTools(list)
}

func readTools(list rawjson.Value) (tools []llm.Tool, err error) {
	if !list.IsArray() {
		return nil, errors.New("must be an array of tool definitions")
	}
	for tool := range list.Elements() {
		if function := tool.Get("function"); function != nil {
			tool = function
		}
		if parameters := tool.Get("parameters"); parameters.IsObject() {
			tool = rawjson.Value(llm.NewTool(tool.Get("name").Text(), "", []byte(parameters), nil))
		}
		tools = append(tools, llm.Tool(tool))
	}
	return tools, nil
}
