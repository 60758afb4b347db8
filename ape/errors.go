package ape

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/ape/internal/compile"
)

// The classes of [Error], in the order in which a call is checked. Test for them with errors.Is.
var (
	ErrUnknownTask = errors.New("unknown task")
	ErrInvalidJSON = errors.New("invalid JSON")     // malformed, too large or too deep
	ErrType        = errors.New("wrong type")       // also a missing or unknown field
	ErrExecution   = errors.New("execution failed") // see [Error.Kind]
)

// A Kind says what went wrong in an [ErrExecution].
type Kind string

// The kinds.
const (
	Precondition  Kind = "precondition"
	Postcondition Kind = "postcondition"
	Runtime       Kind = "runtime"
	Limit         Kind = "limit"
)

// An Error is a failed call.
type Error struct {
	Task   string
	Class  error // ErrUnknownTask, ErrInvalidJSON, ErrType or ErrExecution
	Kind   Kind  // empty unless Class is ErrExecution
	Faults []Fault
}

// A Fault is one reason why a call failed. Its Rule is the constraint's label or, without one,
// "json", "schema" or the error's kind.
type Fault struct {
	toolgate.Fault
	Position Position // zero if the fault is not that of a place in the source
}

// Error leaves out positions, so that it can be shown to a model.
func (e *Error) Error() string {
	what := e.Class.Error()
	if e.Kind == Precondition || e.Kind == Postcondition {
		what = string(e.Kind) + " failed"
	}
	reasons := make([]string, len(e.Faults))
	for i, f := range e.Faults {
		reasons[i] = f.String()
	}
	return fmt.Sprintf("%.128s: %s: %s", e.Task, what, strings.Join(reasons, "; "))
}

// Unwrap returns the class.
func (e *Error) Unwrap() error { return e.Class }

var stages = [...]string{
	compile.Malformed: "json", compile.WrongType: "schema", compile.Precondition: string(Precondition),
	compile.Postcondition: string(Postcondition), compile.Runtime: string(Runtime), compile.Limit: string(Limit),
}

func gateFaults(faults []compile.Fault) []toolgate.Fault {
	var list []toolgate.Fault
	for _, f := range faults {
		list = append(list, toolgate.Fault{Rule: cmp.Or(f.Rule, stages[f.Kind]), Path: f.Path, Message: f.Message, Ask: f.Asks != "", Source: f.Asks})
	}
	return list
}

// failure returns nil if there are no faults.
func (t *Task) failure(faults []compile.Fault) error {
	if len(faults) == 0 {
		return nil
	}
	e := &Error{Task: t.Name()}
	switch kind := faults[0].Kind; kind {
	case compile.Malformed:
		e.Class = ErrInvalidJSON
	case compile.WrongType:
		e.Class = ErrType
	default:
		e.Class, e.Kind = ErrExecution, Kind(stages[kind])
	}
	for i, f := range gateFaults(faults) {
		e.Faults = append(e.Faults, Fault{f, t.program.position(faults[i].Pos)})
	}
	return e
}
