package compile

import (
	"github.com/toolgate/toolgate/ape/internal/value"
)

// cast checks that v, whose type was not fully known, is a t, and gives it t's form.
func (m *machine) cast(v value.Value, t *value.Type) value.Value {
	m.Step(1)
	kind := v.Kind()
	if t.Kind == value.Any || t.Kind == value.Optional && kind == value.Null {
		return v
	}
	switch t = t.NotNull(); {
	case kind.IsNumber() && t.Kind.IsNumber() && (kind != value.Float || t.Kind != value.Decimal):
		return value.Convert(v, t.Kind)
	case kind == value.String && t.Kind == value.Enum:
		m.Scan(len(v.Str()))
		if _, ok := t.Index(v.Str()); ok {
			return v
		}
	case kind == value.String && (t.Kind == value.Date || t.Kind == value.DateTime):
		m.Scan(len(v.Str()))
		if parsed, ok := value.ParseTime(t.Kind, v.Str(), m.program.settings.Zone); ok {
			return parsed
		}
	case kind == value.List && t.Kind == value.List:
		return value.OfList(m.castEach(v.Items(), t.Elem))
	case v.IsObject() && t.Kind == value.Dict:
		v = m.asDict(v)
		return value.OfDict(v.Keys(), m.castEach(v.Values(), t.Elem))
	case v.IsObject() && t.Kind == value.Entity:
		return m.castEntity(v, t)
	case kind == t.Kind:
		return v
	}
	value.Failf("expected %s, found another value of kind %s", t, kind)
	return v
}

func (m *machine) castEach(items []value.Value, t *value.Type) []value.Value {
	if t.Kind == value.Any {
		return items
	}
	cast := m.Make(len(items))
	for i, item := range items {
		cast[i] = m.cast(item, t)
	}
	return cast
}

func (m *machine) asDict(v value.Value) value.Value {
	if v.Kind() == value.Dict {
		return v
	}
	return m.merge(v)
}

// merge returns a Dict of the members of dicts or entities. The last of a name stays.
func (m *machine) merge(objects ...value.Value) value.Value {
	members := map[string]value.Value{}
	for _, o := range objects {
		m.Alloc(len(o.Keys()) * 2 * value.Size)
		for i, key := range o.Keys() {
			members[key] = o.Values()[i]
		}
	}
	return value.OfMap(members)
}

// castEntity leaves out the members that t does not list, as reading a tool's result does.
func (m *machine) castEntity(v value.Value, t *value.Type) value.Value {
	fields := m.Make(len(t.Fields))
	for i, f := range t.Fields {
		member, found := v.Get(f.Name)
		switch {
		case found:
			fields[i] = m.cast(member, f.Type)
		case f.Required:
			value.Failf("expected %s, found a value without %s", t, f.Name)
		default:
			fields[i] = f.Default
		}
	}
	return m.build(t, fields)
}
