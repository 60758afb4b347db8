package compile

import (
	"encoding/json"
	"fmt"

	"github.com/toolgate/toolgate/ape/internal/value"
)

func (m *machine) loadContext(fields []*ContextField) {
	if m.context == nil {
		m.context = make([]value.Value, len(m.program.Context))
	}
	var faults []Fault
	for _, f := range fields {
		var problem string
		if m.context[f.slot], problem = m.contextValue(f.Field); problem != "" {
			faults = append(faults, Fault{Kind: Precondition, Rule: "context", Message: "context." + f.Name + problem, Pos: m.at})
		}
	}
	refuse(faults)
}

func (m *machine) contextValue(f *value.Field) (v value.Value, problem string) {
	given, ok := m.env.Context[f.Name]
	kind := f.Type.NotNull().Kind
	if !ok && f.Name == "now" && !m.env.Now.IsZero() {
		now := m.env.Now.In(m.program.settings.Zone)
		if kind == value.Date {
			return value.OfDate(now), ""
		}
		if given, ok = now, true; kind == value.DateTime {
			return value.OfTime(now), ""
		}
	}
	if !ok && f.Required {
		return v, " is missing, and only the host can supply it"
	} else if !ok {
		return f.Default, ""
	}
	if text, isText := given.(string); isText && kind == value.String {
		return value.OfString(text), ""
	}
	data, err := json.Marshal(given)
	if err != nil {
		return v, " cannot be written as JSON"
	}
	return m.decodeContext(f, data)
}

func (m *machine) decodeContext(f *value.Field, data []byte) (v value.Value, problem string) {
	v, err := m.decoder.Decode(data, f.Type, m.lenient())
	if err != nil {
		return v, ": expected " + f.Type.String()
	}
	if len(m.decoder.Mismatches) > 0 {
		return v, within(m.decoder.Mismatches[0])
	}
	if faults := m.checkDecoded(m.decoder.Entities, Precondition, false); faults != nil {
		return v, within(value.Mismatch{Path: faults[0].Path, Message: faults[0].Message})
	}
	return v, ""
}

// CheckContext reports what is wrong with JSON as the value of a context field.
func (p *Program) CheckContext(f *ContextField, data []byte) error {
	m := p.machine(nil)
	defer m.release()
	var problem string
	if faults := m.protect(func() { _, problem = m.decodeContext(f.Field, data) }); faults != nil {
		problem = ": " + faults[0].Message
	}
	if problem != "" {
		return fmt.Errorf("context.%s%s", f.Name, problem)
	}
	return nil
}

// Context returns the fields of the context that the task reads.
func (t *Task) Context() []*ContextField { return t.routine.context }
