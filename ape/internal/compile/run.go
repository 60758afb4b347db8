package compile

import (
	"bytes"
	"fmt"
	"strings"
	"time"

	"github.com/toolgate/toolgate/ape/internal/value"
	"github.com/toolgate/toolgate/internal/origin"
	"github.com/toolgate/toolgate/journal"
)

// An Env is what constraints can read besides the call itself.
type Env struct {
	Context map[string]any
	Now     time.Time // context.now, unless Context has one
	History History
	Origin  *origin.View // set if the program reads origin
	// Checked says that the call has just run with its history, which is no longer at hand, and
	// passed. The constraints of tasks that read history are then not run again, nor are those that
	// ask a person.
	Checked bool
}

// An Input is a call's input that has the right types.
type Input struct {
	fields   []value.Value
	entities []value.Located

	// For a "rule on" block; see [Task.ParseCall].
	whole value.Value
	tool  string
}

// An InputSchema says which schema an input has passed, and so how strictly it is read.
type InputSchema int

const (
	// OwnSchema is the task's. It allows only the fields that the task lists.
	OwnSchema InputSchema = iota
	// UnknownSchema lets the fields that the task does not list pass.
	UnknownSchema
	// ToolSchema also lets a Decimal be a string, since the tool's schema has allowed one there.
	ToolSchema
)

// Parse decodes an input.
func (t *Task) Parse(data []byte, passed InputSchema) (Input, []Fault) {
	m := t.program.machine(nil)
	defer m.release()
	in := Input{fields: make([]value.Value, len(t.Input.Fields))}
	if faults := m.decodeInput(t, data, passed, in.fields); faults != nil {
		return Input{}, faults
	}
	in.entities = m.decoder.Entities
	return in, nil
}

// FillDefaults returns the input with the absent fields that have defaults written in.
func (t *Task) FillDefaults(data []byte) []byte {
	m := t.program.machine(nil)
	defer m.release()
	if m.decodeInput(t, data, ToolSchema, m.push(len(t.Input.Fields))); m.decoder.Defaults == nil || len(data) == 0 {
		return data
	}
	var filled []byte
	done := 0
	if m.protect(func() {
		for _, d := range m.decoder.Defaults {
			filled, done = bytes.TrimSpace(append(filled, data[done:d.Offset]...)), d.Offset
			if filled[len(filled)-1] != '{' {
				filled = append(filled, ',')
			}
			m.Alloc(len(d.Field.Name))
			filled = m.AppendJSON(append(value.AppendQuoted(filled, d.Field.Name), ':'), d.Field.Default)
		}
	}) != nil {
		return []byte("null") // too large; the gate refuses this, so no tool runs without its defaults
	}
	return append(filled, data[done:]...)
}

func orEmpty(input []byte) []byte {
	if len(input) == 0 {
		return []byte("{}")
	}
	return input
}

func (m *machine) decodeInput(t *Task, data []byte, passed InputSchema, fields []value.Value) []Fault {
	settings := &t.program.settings
	if len(data) > settings.InputBytes {
		return []Fault{{Kind: Malformed, Message: fmt.Sprintf("the input is %d bytes, over the limit of %d", len(data), settings.InputBytes)}}
	}
	how := value.Reading{MaxDepth: settings.Depth, Open: passed != OwnSchema, QuotedDecimals: passed == ToolSchema}
	if err := m.decoder.DecodeFields(orEmpty(data), t.Input, how, fields); err != nil {
		return []Fault{{Kind: Malformed, Message: err.Error()}}
	}
	return m.mismatches()
}

// mismatches returns the places where the input that was just decoded does not fit its type.
func (m *machine) mismatches() (faults []Fault) {
	for _, mismatch := range m.decoder.Mismatches {
		faults = append(faults, Fault{Kind: WrongType, Path: mismatch.Path, Message: mismatch.Message})
	}
	return faults
}

// lenient is how results, the context and earlier inputs are read.
func (m *machine) lenient() value.Reading {
	return value.Reading{MaxDepth: m.MaxDepth, Open: true, AnyCase: true, QuotedDecimals: true, Zone: m.program.settings.Zone}
}

func (m *machine) enter(t *Task, in *Input) {
	if m.vars = in.fields; t.routine.slots > len(in.fields) { // nothing writes to the slot of an input
		m.vars = m.push(t.routine.slots)
		copy(m.vars, in.fields)
	}
	if t.Shared != nil {
		t.Shared.setVariables(m.vars, in)
	}
	m.at = t.Pos
	if len(t.routine.context) > 0 {
		m.loadContext(t.routine.context)
	}
}

// admit runs the preconditions.
func (m *machine) admit(t *Task, in *Input) []Fault {
	m.enter(t, in)
	if in.entities == nil {
		return m.check(m.due(t.routine, t.routine.pre), Precondition, true)
	}
	faults := m.checkDecoded(in.entities, Precondition, true)
	return append(faults, m.check(m.due(t.routine, t.routine.pre), Precondition, true)...)
}

// Check runs the task's preconditions.
func (t *Task) Check(in *Input, env *Env) (faults []Fault) {
	m := t.program.machine(env)
	if stopped := m.protect(func() { faults = m.admit(t, in) }); stopped != nil {
		faults = stopped
	}
	m.release()
	return faults
}

// Run runs a task that has steps, with all its constraints, and returns the result as JSON.
func (t *Task) Run(in *Input, env *Env) (result []byte, faults []Fault) {
	m := t.program.machine(env)
	stopped := m.protect(func() {
		faults = m.admit(t, in)
		if Refuses(faults) {
			return
		}
		// A rule that only asks does not stop the steps, since a later refusal would win over it.
		v := m.perform(t.routine)
		refuse(m.check(m.due(t.routine, t.routine.post), Postcondition, true))
		if faults == nil {
			result = m.AppendJSON(make([]byte, 0, 24), v)
		}
	})
	m.release()
	if stopped != nil {
		return nil, stopped
	}
	return result, faults
}

// CheckOutput runs the task's postconditions on the result of a tool, which it returns decoded.
// The task must declare its outputs.
func (t *Task) CheckOutput(in *Input, output string, env *Env) (v value.Value, faults []Fault) {
	m := t.program.machine(env)
	defer m.release()
	faults = m.protect(func() {
		m.enter(t, in)
		v = m.readOutput(t, output)
		outputs := m.vars[len(in.fields):]
		if outputs[0] = v; t.Output == t.routine.outputs {
			copy(outputs, v.Values())
		}
		refuse(m.check(t.routine.recheck, Postcondition, true))
	})
	return v, faults
}

// readOutput decodes a tool's result. Text is taken as it is where the type is one of text.
func (m *machine) readOutput(t *Task, output string) value.Value {
	typ := t.outputOrAny()
	if typ.NotNull().Kind == value.String && (typ.Kind != value.Optional || output != "null") {
		return value.OfString(output)
	}
	m.output = append(m.output[:0], output...)
	v, err := m.decoder.Decode(m.output, typ, m.lenient())
	if err != nil && typ.Kind == value.Any {
		return value.OfString(output)
	}
	if err != nil && typ.JSONType() == "string" {
		v, err = m.decoder.Decode(value.AppendQuoted(nil, strings.TrimSpace(output)), typ, m.lenient())
	}
	if err != nil {
		refuse([]Fault{{Kind: Postcondition, Rule: journal.RuleResultForm, Message: fmt.Sprintf("the result is not the JSON of a %s", typ), Pos: t.Pos}})
	}
	var faults []Fault
	for _, mismatch := range m.decoder.Mismatches {
		faults = append(faults, Fault{Kind: Postcondition, Rule: journal.RuleResultForm, Message: "the result" + within(mismatch), Pos: t.Pos})
	}
	refuse(faults)
	faults = m.checkDecoded(m.decoder.Entities, Postcondition, false)
	for i, f := range faults {
		faults[i].Path, faults[i].Message = "", "the result"+within(value.Mismatch{Path: f.Path, Message: f.Message})
	}
	refuse(faults)
	return v
}

func within(mismatch value.Mismatch) string {
	if mismatch.Path == "" {
		return ": " + mismatch.Message
	}
	return ", at " + mismatch.Path + ": " + mismatch.Message
}
