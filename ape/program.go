package ape

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/ape/internal/compile"
	"github.com/toolgate/toolgate/ape/internal/syntax"
	"github.com/toolgate/toolgate/ape/internal/value"
	"github.com/toolgate/toolgate/internal/origin"
	"github.com/toolgate/toolgate/internal/schema"
	"github.com/toolgate/toolgate/journal"
)

// A Program is a set of compiled tasks. It is safe for concurrent use.
type Program struct {
	compiled   *compile.Program
	sources    *syntax.Sources
	paths      []string
	tasks      []*Task
	rules      []*Rule
	byName     map[string]*Task
	maxHistory int
	trusted    []string
	trust      origin.Trust
}

// Tasks returns the tasks of the files that were loaded, and the contracts of those that they import.
func (p *Program) Tasks() []*Task { return slices.Clone(p.tasks) }

// Paths returns where [Load] read a file or looked for an import. Whoever can write to one of these
// paths can change the program.
func (p *Program) Paths() []string { return slices.Clone(p.paths) }

// Task returns the task of that name, or an [ErrUnknownTask].
func (p *Program) Task(name string) (*Task, error) {
	if t := p.byName[name]; t != nil {
		return t, nil
	}
	message := "no task has this name" + didYouMean(name, slices.Sorted(maps.Keys(p.byName)))
	return nil, &Error{Task: name, Class: ErrUnknownTask, Faults: []Fault{{Fault: toolgate.Fault{Rule: journal.RuleUnknownTool, Message: message}}}}
}

// Execute runs the named task; see [Task.Execute].
func (p *Program) Execute(task string, input json.RawMessage) (json.RawMessage, error) {
	t, err := p.Task(task)
	if err != nil {
		return nil, err
	}
	return t.Execute(input)
}

// Warnings returns what compiles but is probably not meant.
func (p *Program) Warnings() []Diagnostic { return p.diagnostics(p.compiled.Warnings) }

// Notes returns the program's notes, which the model is told and nothing enforces.
func (p *Program) Notes() []Diagnostic { return p.diagnostics(p.compiled.Notes) }

// ParseContext turns text, as from a command line, into the value of a context field. Strings,
// enums, dates and times are written bare, and other types as JSON. A key that the program does
// not declare keeps its text.
func (p *Program) ParseContext(key, text string) (any, error) {
	var parsed any = text
	for _, f := range p.compiled.Context {
		if f.Name != key {
			continue
		}
		data := []byte(text)
		if f.Type.JSONType() == "string" || f.Type.Kind == value.Any && !json.Valid(data) {
			data = value.AppendQuoted(nil, text)
		}
		if err := p.compiled.CheckContext(f, data); err != nil {
			return nil, err
		}
		if faults := schema.Decode(data, &parsed); faults != nil {
			return nil, fmt.Errorf("context.%s: %s", key, faults[0].Message)
		}
	}
	return parsed, nil
}

// TypesContext reports whether the program gives a context field a type other than Any.
func (p *Program) TypesContext(key string) bool {
	return slices.ContainsFunc(p.compiled.Context, func(f *compile.ContextField) bool { return f.Name == key && f.Type.JSONType() != "" })
}

// MissingContext returns the names of the required context fields that some task reads and that
// values lacks. Calls of those tasks would all be refused, except that a live run supplies "now".
func (p *Program) MissingContext(values toolgate.Context) []string {
	missing := map[string]bool{}
	for _, t := range p.tasksAndRules() {
		for _, f := range t.compiled.Context() {
			if _, given := values[f.Name]; !given && f.Required {
				missing[f.Name] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(missing))
}
