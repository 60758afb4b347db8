package schema

import (
	"bytes"
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"

	"github.com/invopop/jsonschema"
)

func implements[I any](t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[I]())
}

func encodesItself(t reflect.Type) bool { return implements[json.Marshaler](t) }

func isText(t reflect.Type) bool {
	return implements[encoding.TextMarshaler](t) || implements[encoding.TextUnmarshaler](t)
}

// selfEncoded describes a json.Marshaler. Its zero value is the only evidence
// of its form, so it may be anything unless that evidence is clear.
func (d *deriver) selfEncoded(t reflect.Type) (*jsonschema.Schema, error) {
	sample := encodeZero(t)
	if t.Kind() == reflect.Struct && sample != nil {
		for f := range t.Fields() {
			if f.Anonymous && encodesItself(f.Type) && bytes.Equal(encodeZero(f.Type), sample) {
				return d.schema(f.Type) // the method is promoted, as in struct{ time.Time }
			}
		}
	}
	if isText(t) && bytes.HasPrefix(sample, []byte(`"`)) {
		return &jsonschema.Schema{Type: "string"}, nil
	}
	if t.Kind() != reflect.Struct {
		return &jsonschema.Schema{}, nil
	}
	fields := jsonFields(t)
	if holdsOnly(sample, fields) {
		return d.object(t)
	}
	if slices.ContainsFunc(fields, func(f field) bool { return f.Tag.Get("jsonschema") != "" }) {
		return nil, fmt.Errorf("%v encodes itself in another form than its fields, so their tags cannot apply; give it a JSONSchema method", t)
	}
	return &jsonschema.Schema{}, nil
}

// holdsOnly reports whether sample is an object made of these fields.
func holdsOnly(sample []byte, fields []field) bool {
	v, err := parse(sample, maxSchemaDepth)
	return err == nil && v.kind == kindObject && len(fields) > 0 && !slices.ContainsFunc(v.kids, func(m value) bool {
		return !slices.ContainsFunc(fields, func(f field) bool { return f.name == m.key })
	})
}

// encodeZero returns nil if the zero value cannot be encoded.
func encodeZero(t reflect.Type) (sample []byte) {
	defer func() { _ = recover() }()
	sample, _ = json.Marshal(reflect.New(t).Interface())
	return sample
}
