package ape

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/ape/internal/value"
)

// Bind returns the tools with the program's contracts attached by name. A contract adds its rules
// to its tool's description, and supplies the description and the schema if the tool has none.
// Each [Rule] is added to the tools that it applies to. The error lists each contract and pattern that
// matches no tool, and each contract and rule that disagrees with a tool's schema.
//
// A contract's defaults are filled into the input that the handler gets. A Decimal agrees with a string
// in the tool's schema, and then refuses text that is not a number. Each tool that a rule applies to
// must have the rule's inputs, apart from the optional ones.
func (p *Program) Bind(tools ...toolgate.Tool) ([]toolgate.Tool, error) {
	bound := slices.Clone(tools)
	var errs []error
	for i, tool := range tools {
		if t := p.byName[tool.Name]; t != nil && t.IsContract() {
			errs = append(errs, t.Agrees(tool.Schema))
			bound[i] = t.bind(tool)
		}
		bound[i] = p.bindRules(bound[i])
	}
	errs = append(errs, p.CheckRules(bound...))
	for _, t := range p.unmatched(tools) {
		errs = append(errs, fmt.Errorf("%s: the contract %s matches no tool%s", t.Position(), t.Name(), didYouMean(t.Name(), namesOf(tools))))
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	return bound, nil
}

func namesOf(tools []toolgate.Tool) []string {
	names := make([]string, len(tools))
	for i, tool := range tools {
		names[i] = tool.Name
	}
	return names
}

func (t *Task) bind(tool toolgate.Tool) toolgate.Tool {
	var fields []string
	for _, f := range t.compiled.Input.Fields {
		if tool.Schema != nil && f.Description != "" {
			fields = append(fields, f.Name+": "+f.Description)
		}
	}
	if tool.Schema == nil {
		tool.Schema = t.Schema()
	}
	tool.Description = t.describe(cmp.Or(tool.Description, t.compiled.Description), fields)
	tool.Checks = append(slices.Clip(tool.Checks), t.CheckBeside(tool.Schema))
	if own := tool.Defaults; hasDefaults(t.compiled.Input) {
		tool.Defaults = func(input json.RawMessage) json.RawMessage {
			if own != nil {
				input = own(input)
			}
			return t.compiled.FillDefaults(input)
		}
	}
	return tool
}

func hasDefaults(t *value.Type) bool {
	if t.Elem != nil {
		return hasDefaults(t.Elem)
	}
	return slices.ContainsFunc(t.Fields, func(f *value.Field) bool { return f.HasDefault || hasDefaults(f.Type) })
}

// Attach is [Program.Bind] for tools that someone else defines and runs, as in a gateway or an
// audit. It adds the checks of each tool's task and of the rules that apply to it, and changes nothing
// else, so a tool needs only a name. It also returns the contracts that match no tool. It is cheap
// enough to call for each request; [Task.Agrees] compares schemas, if that is wanted.
func (p *Program) Attach(tools ...toolgate.Tool) (attached []toolgate.Tool, unmatched []*Task) {
	attached = slices.Clone(tools)
	for i, tool := range tools {
		if t := p.byName[tool.Name]; t != nil {
			attached[i].Checks = append(slices.Clip(tool.Checks), t.CheckBeside(tool.Schema))
		}
		attached[i].Checks = append(slices.Clip(attached[i].Checks), p.RuleChecks(tool)...)
	}
	return attached, p.unmatched(tools)
}

func (p *Program) unmatched(tools []toolgate.Tool) []*Task {
	names := make(map[string]bool, len(tools))
	for _, tool := range tools {
		names[tool.Name] = true
	}
	return slices.DeleteFunc(p.Tasks(), func(t *Task) bool { return !t.IsContract() || names[t.Name()] })
}

// Checked returns a tool for each task, and for each of the other names, that has only its name and
// its checks. They cannot run, but a [toolgate.Checker] can judge calls with them, as in a test of
// the contracts.
func (p *Program) Checked(others ...string) []toolgate.Tool {
	var tools []toolgate.Tool
	for _, t := range p.tasks {
		tools = append(tools, toolgate.Tool{Name: t.Name()})
	}
	for _, name := range others {
		if p.byName[name] == nil {
			tools = append(tools, toolgate.Tool{Name: name})
		}
	}
	tools, _ = p.Attach(tools...)
	return tools
}
