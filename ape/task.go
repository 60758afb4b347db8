package ape

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/ape/internal/compile"
	"github.com/toolgate/toolgate/ape/internal/syntax"
	"github.com/toolgate/toolgate/ape/internal/value"
	"github.com/toolgate/toolgate/llm"
)

// A Task is a tool that APE computes or, if it has no steps, a contract on another tool.
type Task struct {
	compiled *compile.Task
	program  *Program
}

// Name returns the task's name, which is that of its tool.
func (t *Task) Name() string { return t.compiled.Name }

// Position returns where the task is declared.
func (t *Task) Position() Position { return t.program.position(t.compiled.Pos) }

// IsContract reports whether the task has no steps.
func (t *Task) IsContract() bool { return t.compiled.Contract }

// IsCounted reports whether any of the program's rules reads the task's earlier calls.
func (t *Task) IsCounted() bool { return t.compiled.CallsAreRead }

// ResultsAreRead reports whether some constraint reads the task's earlier results.
func (t *Task) ResultsAreRead() bool { return t.compiled.ResultsAreRead }

// HasPreconditions reports whether any of the task's constraints is checked before a call runs.
func (t *Task) HasPreconditions() bool { return t.compiled.HasPreconditions() }

// Schema returns the JSON Schema of the task's input.
func (t *Task) Schema() json.RawMessage { return t.compiled.Input.Schema() }

// Description returns what the model is told: the task's description, preconditions and notes.
func (t *Task) Description() string { return t.describe(t.compiled.Description, nil) }

func (t *Task) describe(description string, fields []string) string {
	return strings.TrimSpace(description + section("Inputs:", fields) +
		section("Rules, checked before each call:", t.compiled.Rules) + section("Notes:", t.compiled.Notes))
}

func section(title string, items []string) string {
	if len(items) == 0 {
		return ""
	}
	return "\n\n" + title + "\n- " + strings.Join(items, "\n- ")
}

// Definition returns the task as a tool definition of Claude's Messages API.
func (t *Task) Definition() llm.Tool { return llm.NewTool(t.Name(), t.Description(), t.Schema(), nil) }

// OpenAIDefinition returns the task as a tool definition of OpenAI's Chat Completions API.
func (t *Task) OpenAIDefinition() json.RawMessage {
	function := llm.NewTool(t.Name(), t.Description(), nil, map[string]json.RawMessage{"parameters": t.Schema()})
	return fmt.Appendf(nil, `{"type":"function","function":%s}`, []byte(function))
}

// Execute checks an input's types and the preconditions, runs the steps, checks the postconditions
// and returns the result as JSON. The error is an [*Error]. There is no context and no history;
// to give them, use [Task.Parse].
//
// There is nobody to ask, so a precondition that ends in "else ask" fails like any other.
func (t *Task) Execute(input json.RawMessage) (json.RawMessage, error) {
	in, err := t.Parse(input)
	if err != nil {
		return nil, err
	}
	return in.Execute(Env{})
}

// Parse checks that an input is JSON of the right types. The error is an [*Error].
func (t *Task) Parse(input json.RawMessage) (Input, error) {
	parsed, faults := t.compiled.Parse(input, compile.OwnSchema)
	if faults != nil {
		return Input{}, t.failure(faults)
	}
	return Input{t, parsed}, nil
}

// An Input is a call that [Task.Parse] has accepted. It can be used any number of times.
type Input struct {
	task   *Task
	parsed compile.Input
}

// An Env is what constraints can read besides the call.
type Env struct {
	Context toolgate.Context
	Now     time.Time // context.now, unless Context has one
	History *toolgate.History
}

// Check runs the preconditions. The error is an [*Error].
func (in Input) Check(env Env) error {
	compiledEnv := in.task.program.env(&env, 0)
	return in.task.failure(checkBothWays(compiledEnv, func() []compile.Fault { return in.task.compiled.Check(&in.parsed, compiledEnv) }))
}

// Execute runs the task's constraints and steps. The error is an [*Error].
func (in Input) Execute(env Env) (json.RawMessage, error) {
	t := in.task
	if t.IsContract() {
		return nil, t.failure([]compile.Fault{{Kind: compile.Runtime, Message: "a contract has no steps to run; bind it to a tool", Pos: t.compiled.Pos}})
	}
	var result json.RawMessage
	compiledEnv := t.program.env(&env, 0)
	faults := checkBothWays(compiledEnv, func() (faults []compile.Fault) {
		result, faults = t.compiled.Run(&in.parsed, compiledEnv)
		return faults
	})
	if faults != nil {
		return nil, t.failure(faults)
	}
	return result, nil
}

// A Field is an input of a task made by [Define].
type Field struct {
	Name        string
	Type        string // as in APE, such as "Integer", "float" or "List<String>?"
	Description string
}

// Define returns a contract with the given inputs, for its definition or to check inputs against.
func Define(name, description string, inputs ...Field) (*Task, error) {
	if !syntax.IsName(name) {
		return nil, fmt.Errorf("ape: %q is not a task's name", name)
	}
	source := fmt.Sprintf("task %s:\n  description: %s\n  inputs:\n", name, value.AppendQuoted(nil, description))
	typeOnly := regexp.MustCompile(`^[\w<>?, ]+$`)
	for _, f := range inputs {
		if !syntax.IsName(f.Name) || !typeOnly.MatchString(f.Type) {
			return nil, fmt.Errorf("ape: %q and %q are not a field's name and type", f.Name, f.Type)
		}
		source += fmt.Sprintf("    %s: %s %s\n", f.Name, f.Type, value.AppendQuoted(nil, f.Description))
	}
	p, err := Compile(name, source)
	if err != nil {
		return nil, err
	}
	return p.Task(name)
}

// NamesIn returns the names that an expression reads and does not bind itself, apart from context.
// They are the inputs that a task must declare for the expression to compile.
func NamesIn(expression string) (names []string) {
	const depth = 100
	file := syntax.Parse(new(syntax.Sources), "", "task t:\n  constraints: ("+expression+"\n  )\n", depth)
	var visit func(e *syntax.Expr, bound []string)
	visit = func(e *syntax.Expr, bound []string) {
		if e.Kind == syntax.Ident && !slices.Contains(bound, e.Text) && !slices.Contains(names, e.Text) {
			names = append(names, e.Text)
		}
		for _, name := range slices.Concat(e.Vars...) {
			bound = append(slices.Clip(bound), name.Text)
		}
		for _, arg := range e.Args {
			visit(arg, bound)
		}
	}
	for _, task := range file.Tasks {
		for _, constraint := range task.Constraints {
			if constraint.Expr != nil {
				visit(constraint.Expr, []string{"context"})
			}
		}
	}
	return names
}

// ReadsContext reports whether the task reads that field of the context.
func (t *Task) ReadsContext(field string) bool {
	return slices.ContainsFunc(t.compiled.Context(), func(f *compile.ContextField) bool { return f.Name == field })
}
