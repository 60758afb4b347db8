package ape

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/ape/internal/compile"
	"github.com/toolgate/toolgate/ape/internal/syntax"
	"github.com/toolgate/toolgate/ape/internal/value"
	"github.com/toolgate/toolgate/journal"
)

// Tools returns each task that has steps as a tool whose effect is [toolgate.Read].
func (p *Program) Tools() []toolgate.Tool {
	var tools []toolgate.Tool
	for _, t := range p.tasks {
		if !t.IsContract() {
			tools = append(tools, t.tool())
		}
	}
	return tools
}

// Tool returns one task as a tool. It is an error if the task is a contract.
func (p *Program) Tool(name string) (toolgate.Tool, error) {
	t, err := p.Task(name)
	if err != nil {
		return toolgate.Tool{}, err
	}
	if t.IsContract() {
		return toolgate.Tool{}, fmt.Errorf("%s: %s has no steps; give it some, or bind it as a contract to a tool", t.Position(), name)
	}
	return t.tool(), nil
}

func (t *Task) tool() toolgate.Tool {
	schema := t.Schema()
	return toolgate.Tool{Name: t.Name(), Description: t.Description(), Schema: schema,
		Effect: toolgate.Read, Checks: []toolgate.Check{t.checkBeside(schema)}, Handler: t.handle}
}

func (t *Task) handle(_ context.Context, call *toolgate.Call) (toolgate.Output, error) {
	in, err := t.Parse(call.Input)
	if err != nil {
		return toolgate.Output{}, err
	}
	result, faults := t.compiled.Run(&in.parsed, &compile.Env{Context: call.Context, Now: call.Now, Checked: true})
	if faults != nil {
		return toolgate.Output{}, t.failure(faults)
	}
	text := string(result)
	if result[0] == '"' {
		err = json.Unmarshal(result, &text)
	}
	return toolgate.Output{Text: text}, err
}

// Check returns the task's types and constraints as a check for the gate. It reads only the
// fields that the task lists, so it suits a tool whose schema is another's or unknown.
func (t *Task) Check() toolgate.Check {
	check := toolgate.Check{Before: t.before, History: t.compiled.ReadsHistory()}
	if t.IsContract() && t.compiled.Output != nil {
		check.After = t.after
	}
	return check
}

// checkBeside is the check for a tool with the given schema. Once the types fit, the task's own
// schema only restates preconditions, so they report its faults: all of them, by label and message.
func (t *Task) checkBeside(schema json.RawMessage) toolgate.Check {
	check := t.Check()
	check.Explain = func(call *toolgate.Call, history *toolgate.History) []toolgate.Fault {
		in, faults := t.compiled.Parse(call.Input, false)
		if faults != nil || !sameJSON(schema, t.Schema()) {
			return nil
		}
		return gateFaults(t.compiled.Check(&in, t.program.env(&Env{call.Context, call.Now, history}, 0)))
	}
	return check
}

func sameJSON(a, b json.RawMessage) bool {
	var x, y any
	return json.Unmarshal(a, &x) == nil && json.Unmarshal(b, &y) == nil && reflect.DeepEqual(x, y)
}

func (t *Task) before(call *toolgate.Call, history *toolgate.History) []toolgate.Fault {
	in, faults := t.compiled.Parse(call.Input, true)
	env := t.program.env(&Env{call.Context, call.Now, history}, 0)
	switch {
	case faults != nil:
	case !t.IsContract() && t.compiled.ReadsHistory():
		// A handler cannot see the history, so every constraint has to run now. Steps have no effects.
		_, faults = t.compiled.Run(&in, env)
	default:
		faults = t.compiled.Check(&in, env)
	}
	return gateFaults(faults)
}

func (t *Task) after(call *toolgate.Call, output toolgate.Output, history *toolgate.History) []toolgate.Fault {
	in, faults := t.compiled.Parse(call.Input, true)
	if faults != nil {
		return gateFaults(faults)
	}
	entry, text := entryOf(call, history), output.Value()
	v, faults := t.compiled.CheckOutput(&in, text, t.program.env(&Env{call.Context, call.Now, history}, entry.Seq))
	if faults == nil && t.compiled.ResultsAreRead {
		journal.Memo(entry, checkedKey{t.compiled}, func() *checked { return &checked{text, t.compiled.EntryOf(entry.Seq, &in, v)} })
	}
	return gateFaults(faults)
}

// Bind returns the tools with the program's contracts attached by name. A contract adds its rules
// to its tool's description, and supplies the description and the schema if the tool has none.
// The error lists each contract that matches no tool or disagrees with its tool's schema.
func (p *Program) Bind(tools ...toolgate.Tool) ([]toolgate.Tool, error) {
	bound := slices.Clone(tools)
	names := make([]string, len(tools))
	var errs []error
	for i, tool := range tools {
		names[i] = tool.Name
		if t := p.byName[tool.Name]; t != nil && t.IsContract() {
			errs = append(errs, t.Agrees(tool.Schema))
			bound[i] = t.bind(tool)
		}
	}
	for _, t := range p.unmatched(tools) {
		message := fmt.Sprintf("%s: the contract %s matches no tool", t.Position(), t.Name())
		if hint := syntax.DidYouMean(t.Name(), names); hint != "" {
			message += "; " + hint
		}
		errs = append(errs, errors.New(message))
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	return bound, nil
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
	tool.Checks = append(slices.Clip(tool.Checks), t.checkBeside(tool.Schema))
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
// audit. It adds each task's [Task.Check] to the tool of its name and changes nothing else, so a
// tool needs only a name. It also returns the contracts that match no tool. It is cheap enough
// to call for each request; [Task.Agrees] compares schemas, if that is wanted.
func (p *Program) Attach(tools ...toolgate.Tool) (attached []toolgate.Tool, unmatched []*Task) {
	attached = slices.Clone(tools)
	for i, tool := range tools {
		if t := p.byName[tool.Name]; t != nil {
			attached[i].Checks = append(slices.Clip(tool.Checks), t.checkBeside(tool.Schema))
		}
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

// Checked returns a tool for each task that has only its name and its [Task.Check]. They cannot
// run, but a [toolgate.Checker] can judge calls with them, as in a test of the contracts.
func (p *Program) Checked() []toolgate.Tool {
	tools := make([]toolgate.Tool, len(p.tasks))
	for i, t := range p.tasks {
		tools[i] = toolgate.Tool{Name: t.Name(), Checks: []toolgate.Check{t.Check()}}
	}
	return tools
}
