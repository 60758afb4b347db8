package compile

import (
	"github.com/toolgate/toolgate/ape/internal/syntax"
	"github.com/toolgate/toolgate/ape/internal/value"
	"github.com/toolgate/toolgate/internal/feedback"
	"github.com/toolgate/toolgate/internal/pattern"
)

// A FaultKind says at which stage a call failed.
type FaultKind uint8

// The stages, in order.
const (
	Malformed FaultKind = iota
	WrongType
	Precondition
	Postcondition
	Runtime
	Limit
)

// A Fault is one reason why a call failed.
type Fault struct {
	Kind                FaultKind
	Rule, Path, Message string
	Pos                 syntax.Pos
	// Asks is the source of the constraint, if it asks a person and does not refuse.
	Asks string
}

// A refusal is what evaluation panics with when it already has its faults.
type refusal []Fault

func refuse(faults []Fault) {
	if len(faults) > 0 {
		panic(refusal(faults))
	}
}

// A machine is the state of one call. Machines are pooled, so a call allocates only its values.
type machine struct {
	value.Meter
	vars   []value.Value // the current frame
	at     syntax.Pos    // where a failure would be reported
	result value.Value

	stack   []value.Value
	top     int
	scratch []value.Value // the elements of the lists that are being built
	context []value.Value
	answers []answer
	// unreadTool names the tools of the latest query that had a result which cannot be read.
	unreadTool string
	output     []byte // the result that is being decoded; values keep no part of it

	program *Program
	env     Env
	decoder value.Decoder
	matcher pattern.Matcher
}

func (p *Program) machine(env *Env) *machine {
	m, _ := p.machines.Get().(*machine)
	if m == nil {
		m = &machine{program: p}
	}
	m.Meter = value.Meter{MaxSteps: p.settings.Steps, MaxBytes: p.settings.Allocation, MaxDepth: p.settings.Depth}
	m.top, m.at, m.unreadTool = 0, 0, ""
	if env != nil {
		m.env = *env
	}
	return m
}

func (m *machine) release() {
	m.env, m.scratch, m.answers = Env{}, m.scratch[:0], m.answers[:0]
	m.program.machines.Put(m)
}

// push returns a new frame. Older frames stay in the array that they were cut from.
func (m *machine) push(slots int) []value.Value {
	if m.top += slots; m.top > len(m.stack) {
		m.stack = make([]value.Value, 2*m.top)
	}
	return m.stack[m.top-slots : m.top]
}

// protect runs code and returns the faults that ended it.
func (m *machine) protect(run func()) (faults []Fault) {
	finished := false
	defer func() {
		if !finished {
			faults = m.faultsOf(recover())
		}
	}()
	run()
	finished = true
	return nil
}

func (m *machine) faultsOf(recovered any) []Fault {
	switch r := recovered.(type) {
	case refusal:
		return r
	case *value.Failure:
		if r.Unread {
			return []Fault{{Kind: Runtime, Message: feedback.ResultUnread(m.unreadTool), Pos: m.at}}
		}
		if r.Limit {
			return []Fault{{Kind: Limit, Message: r.Message, Pos: m.at}}
		}
		return []Fault{{Kind: Runtime, Message: r.Message, Pos: m.at}}
	}
	panic(recovered)
}

// invoke runs a routine, with its constraints, for another.
func (m *machine) invoke(r *routine) value.Value {
	m.refuseNested(m.check(m.due(r, r.pre), Precondition, false), r)
	result := m.perform(r)
	m.refuseNested(m.check(m.due(r, r.post), Postcondition, false), r)
	return result
}

// due returns the rules that have yet to run; see [Env.Checked].
func (m *machine) due(r *routine, rules []*rule) []*rule {
	if m.env.Checked && r.history {
		return nil
	}
	return rules
}

func (m *machine) refuseNested(faults []Fault, r *routine) {
	for i := range faults {
		faults[i].Path, faults[i].Message = "", r.decl.Name.Text+": "+faults[i].Message
	}
	refuse(faults)
}

// perform runs a routine's steps in the current frame.
func (m *machine) perform(r *routine) value.Value {
	returned := r.body(m)
	outputs := m.vars[len(r.inputs.Fields):][:len(r.outputs.Fields)]
	switch {
	case len(outputs) == 1:
		return outputs[0]
	case len(outputs) > 1:
		fields := m.Make(len(outputs))
		copy(fields, outputs)
		return value.OfEntity(r.outputs, fields)
	case returned:
		return m.result
	}
	return value.Value{}
}

// build returns an entity that has passed its constraints.
func (m *machine) build(t *value.Type, fields []value.Value) value.Value {
	if t.Constrained {
		m.refuseNested(m.checkEntity(t, fields, Runtime, false), m.program.entities[t])
	}
	return value.OfEntity(t, fields)
}
