package logs

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"

	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
)

// addTools adds the definitions that a record has under a name.
func (p *piece) addTools(name string, list rawjson.Value) {
	if list == nil {
		return
	}
	tools, err := readTools(unquoted(list))
	if err != nil {
		p.err = cmp.Or(p.err, fmt.Errorf("%s: %w", name, err))
	}
	p.tools = append(p.tools, tools...)
}

func isToolDefinition(value rawjson.Value) bool {
	o := objectOf(value)
	return o.text("type") == "function" && o.has("function") || o.has("name") && o.has("input_schema")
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
		tool = unquoted(tool)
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
		switch schema := unquoted(tool.Get(member)); {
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
	return llm.Tool(bytes.Clone(tool)), nil
}
