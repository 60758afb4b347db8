package config

import (
	"cmp"
	"context"
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/toolgate/toolgate"
)

// A Tool is one entry of the tools list. It has one of the keys of [kinds], or else it states
// settings for a tool that a client runs.
type Tool struct {
	source

	Name        string `yaml:"name" doc:"What the model calls the tool. With ape, it picks one task of the file. With nothing to run, it names a tool that a client of the gateway runs."`
	Description string `yaml:"description" secrets:"refuse" doc:"What the model is told about the tool. A contract may supply it."`
	InputSchema Object `yaml:"input_schema" secrets:"refuse" doc:"The JSON Schema that the input must pass. A contract may supply it."`

	APE     Path     `yaml:"ape" doc:"An APE file. Each of its tasks that has steps becomes a tool."`
	Command []string `yaml:"command" doc:"A program and its arguments, run with no shell in this file's folder. It reads the input as JSON and prints the result."`
	Env     Env      `yaml:"env" doc:"The command's whole environment, apart from PATH: a list such as [HOME, LANG=C], or names and values."`

	Builtin string `yaml:"builtin" jsonschema:"example=web_search,example=run_code" doc:"A tool that comes with toolgate: web_search or run_code."`
	Code
	Agent      string `yaml:"agent" doc:"An agent of the agents list, to be handed tasks."`
	AgentsOnly bool   `yaml:"agents_only" doc:"true offers the tool only to the agents that list it, and not to the config's own."`

	HTTP   *HTTP   `yaml:"http" doc:"An HTTP request, made of the call's arguments."`
	MCP    *MCP    `yaml:"mcp" doc:"An MCP server. Each of its tools becomes a tool."`
	Search *Search `yaml:"search" doc:"Options for builtin: web_search."`

	OpenAPI Path `yaml:"openapi" doc:"An OpenAPI 3.0 or 3.1 description. Each of its operations becomes a tool."`
	API
	MCPServers Path `yaml:"mcp_servers" doc:"The file in which Claude Code, Claude Desktop, Cursor or VS Code lists its MCP servers."`
	Host
	Include []string `yaml:"include" doc:"The only operations of openapi, or servers of mcp_servers, to use. * matches any text."`
	Exclude []string `yaml:"exclude" doc:"Operations of openapi, or servers of mcp_servers, to leave out."`

	Settings

	unset Faults // missing variables, which matter only once the tool is wanted
}

// A kind is one way to make tools of an entry.
type kind struct {
	key string
	// single means that the entry is one tool, and must name it.
	single bool
	// costly means that build starts a process, opens a connection or reads a large file, so it is put off until needed.
	costly bool
	// build returns the tools with their handlers. The entry's name, description, schema and
	// settings are applied afterwards. Whatever must be closed goes to [Toolset.onClose].
	build func(ctx context.Context, set *Toolset, entry *Tool) ([]toolgate.Tool, error)
}

func kinds() []kind {
	return []kind{
		{key: "ape", build: buildAPE},
		{key: "command", single: true, build: buildCommand},
		{key: "builtin", single: true, build: buildBuiltin},
		{key: "agent", single: true, build: buildAgent},
		{key: "http", single: true, build: buildHTTP},
		{key: "mcp", costly: true, build: buildMCP},
		{key: "openapi", costly: true, build: buildOpenAPI},
		{key: "mcp_servers", costly: true}, // Load replaces it with entries of mcp
	}
}

func kindKeys() (keys []string) {
	for _, k := range kinds() {
		keys = append(keys, k.key)
	}
	return keys
}

func (t *Tool) kind() kind {
	for _, k := range kinds() {
		if t.has(k.key) {
			return k
		}
	}
	return kind{}
}

func (t *Tool) decode(d *decoder, n *yaml.Node, _ string) {
	outer := d.unset
	d.unset = &t.unset
	d.section(n, reflect.ValueOf(t).Elem(), "a tool")
	d.unset = outer
}

func (t *Tool) validate() (faults Faults) {
	own := t.kind()
	t.Name = cmp.Or(t.Name, t.Builtin, t.Agent)
	for _, k := range kinds() {
		if t.has(k.key) && k.key != own.key {
			faults = append(faults, t.at(k.key).faultf("a tool cannot have both %s and %s; start the next tool with a dash", own.key, k.key))
		}
	}
	switch {
	case t.runsElsewhere():
		return t.validateClientTool()
	case own.key == "":
		return Faults{t.start.faultf("a tool needs one of these keys, to say what it runs: %s", strings.Join(kindKeys(), ", "))}
	case own.single && !t.has("name") && own.key != "agent" && own.key != "builtin":
		faults = append(faults, t.start.faultf("a tool with %s needs a name", own.key))
	case !own.single && !t.has("name") && (t.has("description") || t.has("input_schema")):
		faults = append(faults, t.start.faultf("description and input_schema belong to one tool: say which with name"))
	}
	if own.key == "ape" && t.has("input_schema") {
		faults = append(faults, t.at("input_schema").faultf("a task's schema comes from its inputs"))
	}
	return slices.Concat(faults, t.validateCommand(), t.validateCode(), t.validateRemote(), t.validateImports())
}

// describe gives a tool what its entry says about it.
func (t *Tool) describe(tool *toolgate.Tool) {
	tool.Name, tool.Description = cmp.Or(tool.Name, t.Name), cmp.Or(t.Description, tool.Description)
	if t.InputSchema != nil {
		tool.Schema = json.RawMessage(t.InputSchema)
	}
}

func (t *Tool) validateRemote() Faults {
	switch {
	case t.has("search") && t.Builtin != webSearch:
		return Faults{t.at("search").faultf("search belongs to a tool with builtin: %s", webSearch)}
	case t.Builtin == webSearch && t.has("input_schema"):
		return Faults{t.at("input_schema").faultf("a built-in tool has its own schema")}
	case t.has("mcp") && t.has("name"):
		return Faults{t.at("name").faultf("a server names its own tools; put its name inside mcp, and choose tools with include")}
	}
	return nil
}
