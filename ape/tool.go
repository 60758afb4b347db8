package ape

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/ape/internal/compile"
	"github.com/toolgate/toolgate/ape/internal/value"
	"github.com/toolgate/toolgate/journal"
)

// Tools returns each task that has steps as a tool whose effect is [toolgate.Read], with the
// program's rules that apply to it.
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
	return t.program.bindRules(toolgate.Tool{Name: t.Name(), Description: t.Description(), Schema: schema,
		Effect: toolgate.Read, Checks: []toolgate.Check{t.CheckBeside(schema)}, Handler: t.handle})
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
//
// The outputs are read from a result's structured content if it has any. Otherwise they are read from
// its text, which is parsed as JSON unless the output is a String. Several outputs are the members of
// one object.
func (t *Task) Check() toolgate.Check { return t.check(compile.UnknownSchema) }

func (t *Task) check(passed compile.InputSchema) toolgate.Check {
	check := toolgate.Check{History: t.compiled.ReadsHistory(), Indexes: t.compiled.Indexes()}
	check.Origin = check.History && t.program.ReadsOrigin()
	check.Before = func(call *toolgate.Call, history *toolgate.History) []toolgate.Fault {
		return t.before(call, history, passed)
	}
	if t.IsContract() && t.compiled.Output != nil {
		check.After = t.after
	}
	return check
}

// CheckBeside is [Task.Check] for a tool with the given schema, which may be nil. Once the types fit, the
// task's own schema only restates preconditions, so they report its faults: all of them, by label and message.
func (t *Task) CheckBeside(schema json.RawMessage) toolgate.Check {
	if schema == nil {
		return t.Check()
	}
	check := t.check(compile.ToolSchema)
	check.Explain = func(call *toolgate.Call, history *toolgate.History) []toolgate.Fault {
		in, faults := t.compiled.Parse(call.Input, compile.OwnSchema)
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

func (t *Task) before(call *toolgate.Call, history *toolgate.History, passed compile.InputSchema) []toolgate.Fault {
	in, faults := t.compiled.ParseCall(call.Tool, call.Input, passed)
	env := t.program.env(&Env{call.Context, call.Now, history}, 0)
	switch {
	case faults != nil:
	case !t.IsContract() && t.compiled.ReadsHistory():
		// A handler cannot see the history, so every constraint has to run now. Steps have no effects.
		faults = checkBothWays(env, func() []compile.Fault {
			_, faults := t.compiled.Run(&in, env)
			return faults
		})
	default:
		faults = checkBothWays(env, func() []compile.Fault { return t.compiled.Check(&in, env) })
	}
	return gateFaults(faults)
}

func (t *Task) after(call *toolgate.Call, output toolgate.Output, history *toolgate.History) []toolgate.Fault {
	in, faults := t.compiled.Parse(call.Input, compile.ToolSchema)
	if faults != nil {
		return gateFaults(faults)
	}
	entry, text := entryOf(call, history), output.Value()
	env := t.program.env(&Env{call.Context, call.Now, history}, entry.Seq)
	var v value.Value
	faults = checkBothWays(env, func() (faults []compile.Fault) {
		v, faults = t.compiled.CheckOutput(&in, text, env)
		return faults
	})
	if faults == nil && t.compiled.ResultsAreRead {
		journal.Memo(entry, checkedKey{t.compiled}, func() *checked { return &checked{text, t.compiled.EntryOf(entry, &in, v)} })
	}
	return gateFaults(faults)
}
