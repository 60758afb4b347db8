package schema

import (
	"reflect"
	"slices"
	"strings"
	"unicode"
)

// A field is a struct field as encoding/json sees it.
type field struct {
	reflect.StructField
	owner      reflect.Type
	name       string
	options    []string
	depth      int
	tagged     bool
	viaPointer bool // it is promoted from an embedded pointer, so it is absent when that is nil
	unsettable bool // that pointer is unexported
}

func (f field) has(option string) bool { return slices.Contains(f.options, option) }

// jsonFields lists the fields that encoding/json reads and writes, in its order.
func jsonFields(t reflect.Type) []field {
	all := collectFields(t, field{}, nil)
	return slices.DeleteFunc(slices.Clone(all), func(f field) bool {
		rivals := 0
		for _, g := range all {
			if g.name == f.name && (g.depth < f.depth || g.depth == f.depth && (g.tagged || !f.tagged)) {
				rivals++
			}
		}
		return rivals > 1 // it counts itself
	})
}

func collectFields(t reflect.Type, parent field, outer []reflect.Type) (fields []field) {
	if slices.Contains(outer, t) {
		return nil
	}
	for sf := range t.Fields() {
		tag := sf.Tag.Get("json")
		inner := sf.Type
		if inner.Kind() == reflect.Pointer {
			inner = inner.Elem()
		}
		embedsStruct := sf.Anonymous && inner.Kind() == reflect.Struct
		if tag == "-" || !sf.IsExported() && !embedsStruct {
			continue
		}
		parts := strings.Split(tag, ",")
		f := field{sf, t, sf.Name, parts[1:], parent.depth + 1, isJSONName(parts[0]), parent.viaPointer, parent.unsettable}
		f.unsettable = f.unsettable || inner != sf.Type && !sf.IsExported()
		if hidden := parent.Tag.Get("jsonschema") == "-"; hidden {
			f.Tag = `jsonschema:"-"`
		}
		if f.tagged {
			f.name = parts[0]
		} else if embedsStruct {
			f.viaPointer = f.viaPointer || inner != sf.Type
			fields = append(fields, collectFields(inner, f, append(outer, t))...)
			continue
		}
		fields = append(fields, f)
	}
	return fields
}

// isJSONName reports whether encoding/json honours this name in a tag.
func isJSONName(name string) bool {
	return name != "" && !strings.ContainsFunc(name, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("!#$%&()*+-./:;<=>?@[]^_{|}~ ", r)
	})
}
