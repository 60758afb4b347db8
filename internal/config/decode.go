package config

import (
	"encoding"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"

	"go.yaml.in/yaml/v4"
)

// A decoder fills structs from YAML nodes. Unlike the library's, it goes on after a fault, keeps
// positions, reads numbers from their text and words its messages for the file's author.
type decoder struct {
	file    string
	faults  Faults
	secrets []string

	secretVariables []string // the names of those that secrets came from

	isData bool // the file is not a config, so ${NAME} in it is only text

	public bool    // the value being decoded reaches the model or the journal
	unset  *Faults // where missing variables are noted, if they need not be faults yet
}

// A nodeDecoder is a value with a form of its own. The key names it in messages.
type nodeDecoder interface {
	decode(d *decoder, n *yaml.Node, key string)
}

// A validator is a section with rules across its keys. It is called once the section is decoded.
type validator interface{ validate() Faults }

func (d *decoder) at(n *yaml.Node) Position { return Position{d.file, n.Line, n.Column} }

func (d *decoder) faultf(n *yaml.Node, format string, args ...any) {
	d.faults = append(d.faults, d.at(n).faultf(format, args...))
}

func (d *decoder) decode(n *yaml.Node, v reflect.Value, key string) {
	n = dealias(n)
	if v.Kind() == reflect.Pointer {
		v.Set(reflect.New(v.Type().Elem()))
		v = v.Elem()
	}
	switch target := v.Addr().Interface().(type) {
	case nodeDecoder:
		target.decode(d, n, key)
	case encoding.TextUnmarshaler:
		d.scalar(n, key, func(text string) error { return target.UnmarshalText([]byte(text)) })
	default:
		d.decodeKind(n, v, key)
	}
}

func (d *decoder) decodeKind(n *yaml.Node, v reflect.Value, key string) {
	switch v.Kind() {
	case reflect.Struct:
		d.section(n, v, key)
	case reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		for _, m := range d.mapping(n, key) {
			value := reflect.New(v.Type().Elem()).Elem()
			d.decode(m.value, value, m.key.Value)
			v.SetMapIndex(reflect.ValueOf(m.key.Value).Convert(v.Type().Key()), value)
		}
	case reflect.Slice:
		if isNull(n) {
			return
		}
		list := items(n)
		v.Set(reflect.MakeSlice(v.Type(), len(list), len(list)))
		for i, item := range list {
			d.decode(item, v.Index(i), key)
		}
	default:
		d.scalar(n, key, func(text string) error { return setScalar(v, text) })
	}
}

// scalar passes the text of a single value to parse, with its variables expanded.
func (d *decoder) scalar(n *yaml.Node, key string, parse func(text string) error) {
	switch {
	case n.Kind != yaml.ScalarNode:
		d.faultf(n, "%s must be a single value; quote text that starts with { or [, or holds \": \"", key)
	case isNull(n):
		d.faultf(n, "%s has no value", key)
	default:
		if text, ok := d.expand(n); ok {
			if err := parse(text); err != nil {
				d.faultf(n, "%s: %v", key, err)
			}
		}
	}
}

func setScalar(v reflect.Value, text string) error {
	switch v.Kind() {
	case reflect.String:
		v.SetString(text)
	case reflect.Bool:
		value, ok := parseBool(text)
		if !ok {
			return fmt.Errorf("%q is neither true nor false", text)
		}
		v.SetBool(value)
	case reflect.Int, reflect.Int64:
		n, err := parseCount(text, 0)
		v.SetInt(int64(n))
		return err
	case reflect.Float64:
		n, err := strconv.ParseFloat(text, 64)
		if err != nil || n-n != 0 {
			return fmt.Errorf("%q is not a number", text)
		}
		v.SetFloat(n)
	default:
		panic("config: no decoder for " + v.Type().String())
	}
	return nil
}

func parseBool(text string) (value, ok bool) {
	switch strings.ToLower(text) {
	case "true", "yes", "on":
		return true, true
	case "false", "no", "off":
		return false, true
	}
	return false, false
}

func parseCount(text string, least int) (int, error) {
	n, err := strconv.Atoi(strings.ReplaceAll(text, "_", ""))
	if err != nil || n < least {
		return 0, fmt.Errorf("%q is not a whole number of %d or more", text, least)
	}
	return n, nil
}

func (d *decoder) mapping(n *yaml.Node, key string) []member {
	if n.Kind == yaml.MappingNode {
		return d.members(n)
	}
	if !isNull(n) {
		d.faultf(n, "%s must be keys and values, written key: value", key)
	}
	return nil
}

// section decodes a mapping into a struct.
func (d *decoder) section(n *yaml.Node, v reflect.Value, key string) {
	origin, before := &source{}, len(d.faults)
	if s, ok := v.Addr().Interface().(interface{ origin() *source }); ok {
		origin = s.origin()
	}
	origin.start, origin.keys = d.at(n), map[string]Position{}
	keys, fields := keysOf(v.Type())
	misspelt := false
	for _, m := range d.mapping(n, key) {
		field, known := fields[m.key.Value]
		if !known {
			d.faultf(m.key, "unknown key %q in %s; %s", m.key.Value, key, choices(m.key.Value, keys))
			misspelt = true
			continue
		}
		origin.keys[m.key.Value] = d.at(m.key)
		outer := d.public
		d.public = outer || field.Tag.Get("secrets") == "refuse"
		d.decode(m.value, v.FieldByIndex(field.Index), m.key.Value)
		d.public = outer
	}
	// After a misspelling, "this key is missing" would be the same fault again.
	if section, ok := v.Addr().Interface().(validator); ok && !misspelt && (n.Kind == yaml.MappingNode || isNull(n)) {
		d.faults = append(d.faults, section.validate()...)
	}
	origin.broken = len(d.faults) > before
}

type sectionKeys struct {
	keys   []string
	fields map[string]reflect.StructField
}

// keysByType spares a config with thousands of tools the reflection for each.
var keysByType sync.Map

// keysOf returns the keys of a section, those of its embedded structs included. The caller must not change them.
func keysOf(t reflect.Type) (keys []string, fields map[string]reflect.StructField) {
	if known, ok := keysByType.Load(t); ok {
		return known.(sectionKeys).keys, known.(sectionKeys).fields
	}
	fields = map[string]reflect.StructField{}
	for _, field := range reflect.VisibleFields(t) {
		if key := field.Tag.Get("yaml"); key != "" {
			keys, fields[key] = append(keys, key), field
		}
	}
	keys = slices.Clip(keys)
	keysByType.Store(t, sectionKeys{keys, fields})
	return keys, fields
}
