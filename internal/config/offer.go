package config

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/invopop/jsonschema"
	"github.com/tidwall/gjson"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/claudemodel"
	"github.com/toolgate/toolgate/llm"
)

// Offering are the settings that say how a tool is offered to the model.
type Offering struct {
	DeferLoading   *bool    `yaml:"defer_loading" doc:"Keeps the tool out of the model's context until the model finds it with the API's tool search."`
	AllowedCallers []Caller `yaml:"allowed_callers" doc:"Who may call the tool: direct, for the model itself, and a version of code execution, for the code that it runs."`
}

func (o Offering) apply(tool *toolgate.Tool) error {
	fields := map[string]json.RawMessage{}
	maps.Copy(fields, tool.Fields)
	if o.DeferLoading != nil && *o.DeferLoading {
		fields["defer_loading"] = json.RawMessage("true")
	}
	if o.AllowedCallers != nil && len(o.AllowedCallers) == 0 {
		return fmt.Errorf("allowed_callers lists nobody, so nothing could call the tool %q", tool.Name)
	}
	if o.AllowedCallers != nil {
		fields["allowed_callers"], _ = json.Marshal(o.AllowedCallers) // strings cannot fail
	}
	if len(fields) > 0 {
		tool.Fields = fields
	}
	return nil
}

// A Caller is one of [claudemodel.Callers].
type Caller string

// UnmarshalText refuses any other word.
func (c *Caller) UnmarshalText(text []byte) error {
	if !slices.Contains(claudemodel.Callers, string(text)) {
		return fmt.Errorf("%q is not a caller; the choices are %s", text, strings.Join(claudemodel.Callers, ", "))
	}
	*c = Caller(text)
	return nil
}

// JSONSchema describes the value for editors.
func (Caller) JSONSchema() *jsonschema.Schema {
	described := &jsonschema.Schema{}
	for _, caller := range claudemodel.Callers {
		described.Enum = append(described.Enum, caller)
	}
	return described
}

const toolSearch = `{"type":"tool_search_tool_bm25_20251119","name":"tool_search_tool_bm25"}`

// offer gives an agent its tools and, if any is deferred, a tool search, without which the model could not find it.
func offer(agent *toolgate.Config, tools []toolgate.Tool) {
	agent.Tools = tools
	defers := slices.ContainsFunc(tools, func(t toolgate.Tool) bool { return t.Fields["defer_loading"] != nil })
	searches := slices.ContainsFunc(agent.ServerTools, func(t llm.Tool) bool {
		return strings.HasPrefix(gjson.GetBytes(t, "type").Str, "tool_search_tool_")
	})
	if defers && !searches {
		agent.ServerTools = append(slices.Clip(agent.ServerTools), llm.Tool(toolSearch))
	}
}
