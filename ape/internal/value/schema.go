package value

import (
	"math"
	"slices"
)

// A Keyword is a member that a constraint adds to a field's JSON Schema.
type Keyword struct {
	Name  string
	Value Value
}

// JSONType returns the JSON Schema type of t's values other than null, or "" for Any.
func (t *Type) JSONType() string {
	switch t.NotNull().Kind {
	case Boolean:
		return "boolean"
	case Integer:
		return "integer"
	case Float, Decimal:
		return "number"
	case String, Enum, Date, DateTime:
		return "string"
	case List:
		return "array"
	case Dict, Entity:
		return "object"
	}
	return ""
}

// Schema returns the JSON Schema of t.
func (t *Type) Schema() []byte {
	m := Meter{MaxSteps: math.MaxInt, MaxBytes: math.MaxInt, MaxDepth: math.MaxInt}
	return m.AppendJSON(nil, schemaOf(&Field{Type: t}))
}

// members builds a JSON object whose keys keep their order. The first of a name stays.
type members struct {
	Type
	values []Value
}

func (o *members) add(name string, v Value) {
	if o.AddName(name) {
		o.values = append(o.values, v)
	}
}

func (o *members) value() Value { return OfEntity(&o.Type, o.values) }

func schemaOf(f *Field) Value {
	var s members
	t, nullable := f.Type.NotNull(), f.Type.Kind == Optional
	if name := t.JSONType(); nullable {
		s.add("type", OfStrings([]string{name, "null"}))
	} else if name != "" {
		s.add("type", OfString(name))
	}
	if f.Description != "" {
		s.add("description", OfString(f.Description))
	}
	keywords := slices.Clone(f.Keywords)
	if t.Kind == Enum {
		keywords = append(keywords, Keyword{"enum", OfStrings(t.Names)})
	}
	for _, k := range keywords {
		if nullable && k.Name == "const" {
			k = Keyword{"enum", OfList([]Value{k.Value})}
		}
		if nullable && k.Name == "enum" {
			k.Value = OfList(append(slices.Clone(k.Value.Items()), Value{}))
		}
		s.add(k.Name, k.Value)
	}
	s.addParts(t)
	if f.HasDefault {
		s.add("default", f.Default)
	}
	return s.value()
}

func (o *members) addParts(t *Type) {
	switch {
	case t.Kind == Date:
		o.add("format", OfString("date"))
	case t.Kind == DateTime:
		o.add("format", OfString("date-time"))
	case t.Kind == List:
		o.add("items", schemaOf(&Field{Type: t.Elem}))
	case t.Kind == Dict && t.Elem.Kind != Any:
		o.add("additionalProperties", schemaOf(&Field{Type: t.Elem}))
	case t.Kind == Entity:
		var properties members
		var required []string
		for _, f := range t.Fields {
			if properties.add(f.Name, schemaOf(f)); f.Required {
				required = append(required, f.Name)
			}
		}
		o.add("properties", properties.value())
		o.add("required", OfStrings(required))
		o.add("additionalProperties", OfBool(false))
	}
}

// OfStrings returns a List of strings.
func OfStrings(texts []string) Value {
	items := make([]Value, len(texts))
	for i, text := range texts {
		items[i] = OfString(text)
	}
	return OfList(items)
}
