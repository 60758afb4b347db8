package schema

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/big"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/invopop/jsonschema"
)

var derived sync.Map // reflect.Type to json.RawMessage

// For returns the schema of what a Go type encodes to and decodes from with
// encoding/json, narrowed by its invopop/jsonschema tags. Objects are closed. A
// field is required unless it has omitempty or omitzero, or if its tag says so.
func For(t reflect.Type) (json.RawMessage, error) {
	raw, ok := derived.Load(t)
	if !ok {
		fresh, err := derive(t)
		if err != nil {
			return nil, fmt.Errorf("no schema for %v: %w", t, err)
		}
		raw, _ = derived.LoadOrStore(t, fresh)
	}
	return bytes.Clone(raw.(json.RawMessage)), nil
}

// A deriver walks types itself, because invopop/jsonschema departs from
// encoding/json on embedding, marshalers and null. Tags are left to that library.
type deriver struct {
	root      reflect.Type
	open      map[reflect.Type]bool   // being derived
	recursive map[reflect.Type]string // their names in defs
	taken     map[string]bool
	defs      jsonschema.Definitions
	finishes  []func() // run last, since tags only work on a schema of a plain type
}

func derive(t reflect.Type) (raw json.RawMessage, err error) {
	if t == nil {
		return nil, errors.New("the type is nil")
	}
	defer func() {
		if r := recover(); r != nil { // from a method of the type
			err = fmt.Errorf("%v", r)
		}
	}()
	for t.Kind() == reflect.Pointer && t.Name() == "" {
		t = t.Elem()
	}
	d := deriver{root: t, open: map[reflect.Type]bool{}, recursive: map[reflect.Type]string{}, taken: map[string]bool{}, defs: jsonschema.Definitions{}}
	s, err := d.schema(t)
	if err != nil {
		return nil, err
	}
	for _, finish := range d.finishes {
		finish()
	}
	if len(d.defs) > 0 {
		s.Definitions = d.defs
	}
	return json.Marshal(s)
}

// schema derives a type in place, or under $defs if it contains itself.
func (d *deriver) schema(t reflect.Type) (*jsonschema.Schema, error) {
	if t.Name() == "" && t != d.root {
		return d.define(t)
	}
	if d.open[t] && t == d.root {
		return &jsonschema.Schema{Ref: "#"}, nil
	}
	if d.open[t] && d.recursive[t] == "" {
		name, _, _ := strings.Cut(t.Name(), "[")
		d.recursive[t] = newAlias(name, d.taken)
		d.taken[fold(d.recursive[t])] = true
	}
	if d.recursive[t] == "" {
		d.open[t] = true
		s, err := d.define(t)
		if d.open[t] = false; err != nil || d.recursive[t] == "" {
			return s, err
		}
		d.defs[d.recursive[t]] = s
	}
	return &jsonschema.Schema{Ref: "#/$defs/" + d.recursive[t]}, nil
}

// define honours the methods by which a type tells invopop/jsonschema its schema.
func (d *deriver) define(t reflect.Type) (*jsonschema.Schema, error) {
	if alias, ok := as[interface{ JSONSchemaAlias() any }](t); ok {
		return d.schema(reflect.TypeOf(alias.JSONSchemaAlias()))
	}
	if custom, ok := as[interface{ JSONSchema() *jsonschema.Schema }](t); ok {
		return editableCopy(custom.JSONSchema()), nil
	}
	s, err := d.encoded(t)
	if extender, ok := as[interface{ JSONSchemaExtend(*jsonschema.Schema) }](t); ok && err == nil {
		extender.JSONSchemaExtend(s)
	}
	return s, err
}

// as returns a pointer to a new t, if that has the methods of I.
func as[I any](t reflect.Type) (I, bool) {
	i, ok := reflect.New(t).Interface().(I)
	return i, ok
}

// editableCopy copies as much of a schema as tags can change.
func editableCopy(s *jsonschema.Schema) *jsonschema.Schema {
	if s == nil || s == jsonschema.TrueSchema {
		return &jsonschema.Schema{}
	}
	c := *s
	c.Enum, c.Examples, c.OneOf, c.AnyOf = slices.Clip(c.Enum), slices.Clip(c.Examples), slices.Clip(c.OneOf), slices.Clip(c.AnyOf)
	if c.Extras = maps.Clone(c.Extras); c.Items != nil {
		c.Items = editableCopy(c.Items)
	}
	return &c
}

// encoded describes a type by how encoding/json treats it.
func (d *deriver) encoded(t reflect.Type) (*jsonschema.Schema, error) {
	switch t {
	case reflect.TypeFor[time.Time]():
		return &jsonschema.Schema{Type: "string", Format: "date-time"}, nil
	case reflect.TypeFor[time.Duration]():
		s := &jsonschema.Schema{Type: "integer"}
		d.later(func() { s.Description = strings.TrimSpace(s.Description + " (in nanoseconds)") })
		return s, nil
	case reflect.TypeFor[json.Number]():
		return &jsonschema.Schema{Type: "number"}, nil
	case reflect.TypeFor[big.Int]():
		return &jsonschema.Schema{Type: "integer"}, nil
	}
	switch {
	case encodesItself(t):
		return d.selfEncoded(t)
	case isText(t):
		return &jsonschema.Schema{Type: "string"}, nil
	}
	return d.structural(t)
}

func (d *deriver) later(finish func()) { d.finishes = append(d.finishes, finish) }

func (d *deriver) structural(t reflect.Type) (*jsonschema.Schema, error) {
	switch zero := reflect.Zero(t); {
	case zero.CanInt() || zero.CanUint():
		s := &jsonschema.Schema{Type: "integer"}
		d.later(func() { boundInteger(s, t.Bits(), zero.CanInt()) })
		return s, nil
	case zero.CanFloat():
		return &jsonschema.Schema{Type: "number"}, nil
	}
	switch t.Kind() {
	case reflect.Bool:
		return &jsonschema.Schema{Type: "boolean"}, nil
	case reflect.String:
		return &jsonschema.Schema{Type: "string"}, nil
	case reflect.Pointer:
		s, err := d.schema(t.Elem())
		d.later(func() { allowNull(s) })
		return s, err
	case reflect.Slice, reflect.Array:
		return d.list(t)
	case reflect.Map:
		return d.dictionary(t)
	case reflect.Struct:
		return d.object(t)
	case reflect.Interface:
		if t.NumMethod() == 0 {
			return &jsonschema.Schema{}, nil
		}
	}
	return nil, fmt.Errorf("JSON cannot be decoded into %v", t)
}

// integerRange gives the least and the greatest integer of a size.
func integerRange(bits int, signed bool) (least, most string) {
	if signed {
		return strconv.FormatInt(-1<<(bits-1), 10), strconv.FormatInt(1<<(bits-1)-1, 10)
	}
	return "0", strconv.FormatUint(1<<bits-1, 10)
}

// boundInteger adds the type's range where tags are not narrower. The limits
// of 64 bits would only be noise to a model, and Decode enforces them.
func boundInteger(s *jsonschema.Schema, bits int, signed bool) {
	if s.Type != "integer" || len(s.Enum) > 0 {
		return
	}
	least, most := integerRange(bits, signed)
	if (bits < 64 || !signed) && (s.Minimum == "" || toDecimal(string(s.Minimum)).compare(toDecimal(least)) < 0) {
		s.Minimum = json.Number(least)
	}
	if bits < 64 && (s.Maximum == "" || toDecimal(string(s.Maximum)).compare(toDecimal(most)) > 0) {
		s.Maximum = json.Number(most)
	}
}

func allowNull(s *jsonschema.Schema) {
	inner := *s
	inner.Description = ""
	null := &jsonschema.Schema{Type: "null"}
	if reflect.ValueOf(inner).IsZero() || len(s.AnyOf) == 2 && reflect.DeepEqual(s.AnyOf[1], null) {
		return
	}
	*s = jsonschema.Schema{Description: s.Description, AnyOf: []*jsonschema.Schema{&inner, null}}
}

func (d *deriver) list(t reflect.Type) (*jsonschema.Schema, error) {
	if isBytes(t) {
		return &jsonschema.Schema{Type: "string", ContentEncoding: "base64"}, nil
	}
	items, err := d.schema(t.Elem())
	s := &jsonschema.Schema{Type: "array", Items: items}
	if t.Kind() == reflect.Array {
		s.MinItems, s.MaxItems = new(uint64(t.Len())), new(uint64(t.Len()))
	}
	return s, err
}

func isBytes(t reflect.Type) bool {
	return t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8 && !encodesItself(t.Elem()) && !isText(t.Elem())
}

// Each integer has one spelling, so that two keys of a map cannot be the same number.
const (
	signedPattern   = "^(0|-?[1-9][0-9]*)$"
	unsignedPattern = "^(0|[1-9][0-9]*)$"
)

func (d *deriver) dictionary(t reflect.Type) (*jsonschema.Schema, error) {
	values, err := d.schema(t.Elem())
	s := &jsonschema.Schema{Type: "object", AdditionalProperties: values}
	switch key := reflect.Zero(t.Key()); {
	case key.Kind() == reflect.String || isText(t.Key()):
	case key.CanInt():
		s.PropertyNames = &jsonschema.Schema{Pattern: signedPattern}
	case key.CanUint():
		s.PropertyNames = &jsonschema.Schema{Pattern: unsignedPattern}
	default:
		err = cmp.Or(err, fmt.Errorf("%v cannot be the key of a JSON object", t.Key()))
	}
	return s, err
}

func (d *deriver) object(t reflect.Type) (*jsonschema.Schema, error) {
	s := &jsonschema.Schema{Type: "object", Properties: jsonschema.NewProperties(), AdditionalProperties: jsonschema.FalseSchema}
	for _, f := range jsonFields(t) {
		if tags := splitTag(f.Tag.Get("jsonschema")); !slices.Contains(tags, "-") {
			if err := d.property(s, f, tags); err != nil {
				return nil, fmt.Errorf("field %s: %w", f.Name, err)
			}
		}
	}
	return s, nil
}

func (d *deriver) property(parent *jsonschema.Schema, f field, tags []string) error {
	if f.unsettable {
		return errors.New("encoding/json cannot set it through an embedded pointer to an unexported struct; export the struct or embed it by value")
	}
	t, omitted := f.Type, f.has("omitempty") || f.has("omitzero")
	nullable := slices.Contains(tags, "nullable")
	if t.Kind() == reflect.Pointer && t.Name() == "" {
		t, nullable = t.Elem(), nullable || !omitted
	}
	if aliases, ok := as[interface{ JSONSchemaProperty(string) any }](f.owner); ok {
		t = cmp.Or(reflect.TypeOf(aliases.JSONSchemaProperty(f.name)), t)
	}
	s, err := d.schema(t)
	if err != nil {
		return err
	}
	if pattern := quotedPattern(t); pattern != "" && f.has("string") {
		s = &jsonschema.Schema{Type: "string", Pattern: pattern}
	}
	if err := applyTags(s, parent, f, tags); err != nil {
		return err
	}
	if docs, ok := as[interface{ GetFieldDocString(string) string }](f.owner); ok {
		s.Description = cmp.Or(docs.GetFieldDocString(f.Name), s.Description)
	}
	if nullable {
		d.later(func() { allowNull(s) })
	}
	parent.Properties.Set(f.name, s)
	if !omitted && !f.viaPointer || slices.Contains(tags, "required") {
		parent.Required = append(parent.Required, f.name)
	}
	return nil
}

// quotedPattern describes a value under the ",string" option, or is "" if that does not apply to t.
func quotedPattern(t reflect.Type) string {
	switch zero := reflect.Zero(t); {
	case encodesItself(t) || isText(t):
		return ""
	case zero.CanInt():
		return signedPattern
	case zero.CanUint():
		return unsignedPattern
	case zero.CanFloat() || t == reflect.TypeFor[json.Number]():
		return `^-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?$`
	case t.Kind() == reflect.Bool:
		return "^(true|false)$"
	case t.Kind() == reflect.String:
		return `^".*"$`
	}
	return ""
}
