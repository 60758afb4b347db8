package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/invopop/jsonschema"
	"github.com/tidwall/gjson"
	"go.yaml.in/yaml/v4"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/ape"
	"github.com/toolgate/toolgate/internal/schema"
)

// An Approval says which calls wait for a decision: all, none, those whose input makes an APE
// expression true, or those whose input matches a JSON Schema.
type Approval struct {
	always     bool
	expression string
	match      *schema.Schema
	required   []gjson.Result // by match
	at         Position
}

func (a *Approval) decode(d *decoder, n *yaml.Node, key string) {
	a.at = d.at(n)
	if n.Kind == yaml.MappingNode {
		raw := json.RawMessage(d.appendJSON(nil, n))
		var err error
		if a.match, err = schema.Compile(raw); err != nil {
			d.faultf(n, "%s: %v", key, err)
		}
		a.required = gjson.GetBytes(raw, "required").Array()
		return
	}
	d.scalar(n, key, func(text string) error {
		var isSwitch bool
		if a.always, isSwitch = parseBool(text); !isSwitch {
			a.expression = strings.TrimSpace(text)
		}
		if !isSwitch && a.expression == "" {
			return errors.New("it is empty; write true, false or a condition")
		}
		return nil
	})
}

// JSONSchema describes the value for editors.
func (Approval) JSONSchema() *jsonschema.Schema { return anyType("boolean", "string", "object") }

func (a *Approval) apply(set *Toolset, tool *toolgate.Tool) error {
	switch {
	case a == nil, tool.Schema == nil && !a.always: // having no schema is reported elsewhere
	case a.always:
		toolgate.NeedsApproval()(tool)
	case a.match != nil:
		return a.applySchema(tool)
	case a.expression != "":
		return a.applyExpression(set, tool)
	default:
		tool.Approval = nil
	}
	return nil
}

func (a *Approval) applySchema(tool *toolgate.Tool) error {
	// With a misspelt field the condition would never hold, and every call would run unasked.
	if fields := gjson.GetBytes(tool.Schema, "properties").Map(); len(fields) > 0 {
		for _, name := range a.required {
			if !fields[name.Str].Exists() {
				return Faults{a.at.faultf("approve: the tool %q has no input %q", tool.Name, name.Str)}
			}
		}
	}
	tool.ApprovalCondition = ""
	tool.Approval = func(call *toolgate.Call) bool {
		result := a.match.Check(call.Input, false)
		return len(result.Faults) == 0 || result.Undecided
	}
	return nil
}

// applyExpression compiles the expression's opposite as a contract. A call that breaks it waits,
// and so does one that it cannot be evaluated for.
func (a *Approval) applyExpression(set *Toolset, tool *toolgate.Tool) error {
	// A property that is a number or a string is most often money, as Pydantic describes a Decimal.
	program, err := a.compile(set, inputsNamedIn(a.expression, tool.Schema, "Decimal"))
	if err != nil {
		program, err = a.compile(set, inputsNamedIn(a.expression, tool.Schema, "Any"))
	}
	if failure, ok := errors.AsType[*ape.CompileError](err); ok {
		first := failure.Diagnostics[0]
		return Faults{a.at.faultf("approve, for the tool %q: %s", tool.Name, strings.TrimSuffix(first.Message+"; "+first.Hint, "; "))}
	} else if err != nil {
		return err
	}
	attached, _ := program.Attach(toolgate.Tool{Name: "approve", Schema: tool.Schema})
	check := attached[0].Checks[0]
	tool.Approval = func(call *toolgate.Call) bool { return len(check.Before(call, nil)) > 0 }
	tool.ApprovalCondition = a.expression
	return nil
}

func (a *Approval) compile(set *Toolset, inputs []string) (*ape.Program, error) {
	source := "task approve:\n"
	if len(inputs) > 0 {
		source += "  inputs: " + strings.Join(inputs, ", ") + "\n"
	}
	source += "  constraints: not (" + a.expression + "\n  )\n"
	return ape.Options{Timezone: set.config.location()}.Compile("approve", source)
}

func isNumberOrString(property gjson.Result) bool {
	types := property.Get("[type,anyOf.#.type,oneOf.#.type]|@flatten").Array()
	allows := func(name string) bool {
		return slices.ContainsFunc(types, func(t gjson.Result) bool { return t.Str == name })
	}
	return allows("number") && allows("string")
}

// inputsNamedIn declares, in APE, those of a schema's properties that an expression mentions.
// A property that may be a number or a string gets the type numberOrString.
func inputsNamedIn(expression string, inputSchema json.RawMessage, numberOrString string) (inputs []string) {
	mentioned := strings.FieldsFunc(expression, func(r rune) bool { return r != '_' && !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	required := gjson.GetBytes(inputSchema, "required").Array()
	for name, property := range gjson.GetBytes(inputSchema, "properties").ForEach {
		if !slices.Contains(mentioned, name.Str) {
			continue
		}
		kind, known := map[string]string{"string": "String", "integer": "Integer", "number": "Decimal", "boolean": "Boolean", "array": "List"}[property.Get("type").Str]
		if !known {
			kind = "Any"
		}
		if isNumberOrString(property) {
			kind = numberOrString
		}
		if property.Get("nullable").Bool() || !slices.ContainsFunc(required, func(r gjson.Result) bool { return r.Str == name.Str }) {
			kind += "?"
		}
		inputs = append(inputs, fmt.Sprintf("%s: %s", name.Str, kind))
	}
	return inputs
}
