package audit

import (
	"bytes"
	"errors"
	"fmt"
	"maps"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/completions"
	"github.com/toolgate/toolgate/internal/external"
	"github.com/toolgate/toolgate/internal/wire"
	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
)

type conversation struct {
	system   llm.Content
	messages []llm.Message
	tools    []llm.Tool
	context  toolgate.Context
}

func (a *Auditor) audit(text []byte, report *Report) error {
	c, err := a.read(text)
	if err != nil {
		return err
	}
	return a.judge(c, report)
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
		case "system":
			c.system = readSystem(member)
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

// readSystem ignores what is not a system prompt, since logs use the name for other things too.
func readSystem(value rawjson.Value) (system llm.Content) {
	if system.UnmarshalJSON(value) != nil {
		return nil
	}
	return system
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
	own, err := external.ParseContext(object)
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
	switch {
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

// ParseTools reads tool definitions in Claude's, OpenAI's or MCP's form: an array, an object with
// "tools", or an MCP server's whole answer to tools/list.
func ParseTools(text []byte) ([]llm.Tool, error) {
	list, err := rawjson.Parse(text)
	if err != nil {
		return nil, err
	}
	if result := list.Get("result"); result.IsObject() {
		list = result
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
		definition, err := readTool(tool)
		if err != nil {
			return nil, fmt.Errorf("tool %d: %w", len(tools), err)
		}
		tools = append(tools, definition)
	}
	return tools, nil
}

// schemaMembers are the names under which programs give a tool's input schema.
var schemaMembers = []string{"input_schema", "parameters", "inputSchema", "parameters_json_schema", "params_json_schema", "args_schema"}

// readTool refuses a definition whose schema it would otherwise pass over.
func readTool(tool rawjson.Value) (llm.Tool, error) {
	name := tool.Get("name").Text()
	for _, member := range schemaMembers {
		switch schema := tool.Get(member); {
		case schema.IsNull():
		case !schema.IsObject() || name == "":
			return nil, fmt.Errorf("a tool with %s needs a name, and a JSON Schema there", member)
		default:
			return llm.NewTool(name, "", []byte(schema), nil), nil
		}
	}
	for member, value := range tool.Members() {
		if value.Get("properties").IsObject() && !bytes.Contains(bytes.ToLower(member), []byte("output")) {
			return nil, fmt.Errorf("%.100q looks like the schema of %.100q; call it input_schema", member, name)
		}
	}
	return llm.Tool(tool), nil
}
