// Package compile checks APE trees and, in the same pass, turns them into Go closures.
// Variables are slots in a frame and operators are chosen by type, so little is left to decide
// when a task runs.
package compile

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/toolgate/toolgate/ape/internal/syntax"
	"github.com/toolgate/toolgate/ape/internal/value"
	"github.com/toolgate/toolgate/internal/pattern"
	"github.com/toolgate/toolgate/journal"
)

// Settings are the host's choices.
type Settings struct {
	Zone                                 *time.Location
	Depth, InputBytes, Steps, Allocation int
	OnFailure                            func(Fault) // may be nil; it is told of each constraint that does not hold
}

// A Module is a parsed file and the modules that it imports.
type Module struct {
	File    *syntax.File
	Imports map[string]*Module // by the name that the file uses
	Math    bool               // it imports the built-in math

	types    map[string]*namedType
	routines map[string]*routine
	context  map[string]*ContextField
}

// A Program is a set of compiled modules. It is safe for concurrent use.
type Program struct {
	Tasks    []*Task
	Context  []*ContextField
	Warnings []syntax.Problem
	Notes    []syntax.Problem
	// ReadsOrigin says that some rule asks where a value came from, or may read the turn of a call.
	ReadsOrigin bool

	Constraints []Constraint // all that can fail
	SharedRules []*Task      // the "rule on" blocks

	settings Settings
	entities map[*value.Type]*routine // the constraints of each
	machines sync.Pool
}

// A ContextField is a value that the host supplies.
type ContextField struct {
	*value.Field
	slot int
}

// A Task is a compiled task or contract.
type Task struct {
	Name, Description string
	Pos               syntax.Pos
	Module            *Module
	Input             *value.Type // an entity
	Output            *value.Type // nil if a contract declares none
	Rules, Notes      []string    // what the model is told
	Contract          bool
	ResultsAreRead    bool    // some constraint asks the history for them
	CallsAreRead      bool    // the same for its calls
	Shared            *Shared // nil unless it is a "rule on" block

	program *Program
	routine *routine
	entry   *value.Type // of its calls in the history
}

// ReadsHistory reports whether the task's constraints use calls or results.
func (t *Task) ReadsHistory() bool { return t.routine.history }

// HasPreconditions reports whether any constraint is checked before a call runs.
func (t *Task) HasPreconditions() bool { return len(t.routine.pre) > 0 }

type routineKind uint8

const (
	fnRoutine routineKind = iota
	taskRoutine
	entityRoutine
)

type progress uint8

const (
	waiting progress = iota
	underway
	done
)

// A routine is a fn, a task or an entity's constraints. Its frame starts with its inputs, and
// its outputs follow them.
type routine struct {
	kind     routineKind
	decl     *syntax.Decl
	module   *Module
	progress progress
	task     *Task

	inputs, outputs *value.Type
	result          *value.Type
	parts           []*value.Type // of a result that can be unpacked
	slots           int
	pre, post       []*rule
	recheck         []*rule // post, after the lets of pre that it reads
	body            step

	depth   int // of the deepest chain of calls from here
	history bool
	indexes []*journal.Index // that all_calls reads
	context []*ContextField

	originReads int // how many of its expressions read origin, directly or through a call
}

type compiler struct {
	*Program
	sources       *syntax.Sources
	library, math map[string]*builtin
	named         map[*value.Type]*namedType
	queries       map[queryKey]*value.Type
	allCallsOf    map[*value.Type]*allCalls // by the types of its entries and their inputs
	routines      []*routine
	defaults      []pendingDefault
	patterns      pattern.Budget
	active        int // how many types or routines are being compiled, one for the sake of another
}

// Compile checks modules, whose errors it records in sources. The program must not run if there are any.
func Compile(sources *syntax.Sources, modules []*Module, settings Settings) *Program {
	p := &Program{settings: settings, entities: map[*value.Type]*routine{}}
	c := &compiler{Program: p, sources: sources, patterns: maxPatternSize, named: map[*value.Type]*namedType{}, queries: map[queryKey]*value.Type{}}
	c.allCallsOf = map[*value.Type]*allCalls{}
	c.library = library()
	c.math = mathLibrary(c.library)
	for _, m := range modules {
		c.declareTypes(m)
	}
	for _, m := range modules {
		c.declareRest(m)
	}
	c.evaluateDefaults()
	for _, r := range c.routines {
		c.compileRoutine(r)
	}
	c.settleKeptFields()
	return p
}

func (c *compiler) errorf(pos syntax.Pos, hint, format string, args ...any) {
	c.sources.Errorf(pos, hint, format, args...)
}

func (c *compiler) warnf(pos syntax.Pos, hint, format string, args ...any) {
	c.Warnings = append(c.Warnings, syntax.Problem{Pos: pos, Message: fmt.Sprintf(format, args...), Hint: hint})
}

// unknown reports a name that is not among the candidates, which it lists only if there is room
// for the error.
func (c *compiler) unknown(name syntax.Name, what string, candidates func() []string) {
	if !c.sources.Full() {
		c.errorf(name.Pos, syntax.DidYouMean(name.Text, candidates()), "unknown %s %s", what, name.Text)
	}
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

// split returns the module that a possibly qualified name is in, and its name there.
func (m *Module) split(path string) (*Module, string) {
	if prefix, name, qualified := strings.Cut(path, "."); qualified && m.Imports[prefix] != nil {
		return m.Imports[prefix], name
	}
	return m, path
}

func (m *Module) findRoutine(path string) *routine {
	in, name := m.split(path)
	return in.routines[name]
}

func (m *Module) findType(path string) *namedType {
	in, name := m.split(path)
	return in.types[name]
}

// visible lists the names that the module can use, out of those that pick finds in each module.
func visible[V any](m *Module, pick func(*Module) map[string]V) []string {
	names := sortedKeys(pick(m))
	for _, prefix := range sortedKeys(m.Imports) {
		for _, name := range sortedKeys(pick(m.Imports[prefix])) {
			names = append(names, prefix+"."+name)
		}
	}
	return names
}

func (m *Module) routineNames() []string {
	return visible(m, func(m *Module) map[string]*routine { return m.routines })
}

func (m *Module) typeNames() []string {
	return visible(m, func(m *Module) map[string]*namedType { return m.types })
}
