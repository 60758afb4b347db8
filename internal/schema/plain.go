package schema

import (
	"reflect"
	"slices"
	"strings"
	"sync"

	jsonv2 "github.com/go-json-experiment/json"
)

var plainTypes sync.Map // reflect.Type to bool

// decodePlain tries the much quicker second version of encoding/json where it
// cannot differ from the first: a zero value of a plain type, and an input
// that its stricter rules accept. If it reports false, into is as it was.
func decodePlain(input []byte, into any) bool {
	p := reflect.ValueOf(into)
	if p.Kind() != reflect.Pointer || p.IsNil() || !p.Elem().IsZero() {
		return false
	}
	plain, known := plainTypes.Load(p.Type())
	if !known {
		plain = isPlain(p.Type(), map[reflect.Type]bool{})
		plainTypes.Store(p.Type(), plain)
	}
	if !plain.(bool) {
		return false
	}
	if jsonv2.Unmarshal(input, into, jsonv2.RejectUnknownMembers(true)) != nil {
		p.Elem().SetZero()
		return false
	}
	return true
}

// isPlain reports whether t is free of methods, interfaces, embedding and tag options that affect decoding.
func isPlain(t reflect.Type, seen map[reflect.Type]bool) bool {
	if seen[t] {
		return true
	}
	if seen[t] = true; reflect.PointerTo(t).NumMethod() > 0 {
		return false
	}
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice:
		return isPlain(t.Elem(), seen)
	case reflect.Map:
		return t.Key() == reflect.TypeFor[string]() && isPlain(t.Elem(), seen)
	case reflect.Struct:
		for f := range t.Fields() {
			if f.Anonymous || !isPlainTag(f.Tag.Get("json")) || !isPlain(f.Type, seen) {
				return false
			}
		}
		return true
	}
	zero := reflect.Zero(t)
	return t.Kind() == reflect.String || t.Kind() == reflect.Bool || zero.CanInt() || zero.CanFloat() ||
		zero.CanUint() && t.Kind() != reflect.Uint8 // the versions differ on slices of bytes
}

func isPlainTag(tag string) bool {
	parts := strings.Split(tag, ",")
	return (parts[0] == "" || isAcceptedName(parts[0])) &&
		!slices.ContainsFunc(parts[1:], func(option string) bool { return option != "omitempty" && option != "omitzero" })
}
