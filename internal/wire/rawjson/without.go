package rawjson

import "slices"

// Without returns a copy of an object that lacks the members of these names.
func (v Value) Without(names ...string) Value {
	out, separator := make([]byte, 0, len(v)), "{"
	for name, value := range v.Members() {
		if !slices.Contains(names, string(name)) {
			out, separator = append(append(Quote(out, separator, name), ':'), value...), ","
		}
	}
	if len(out) == 0 {
		return Value("{}")
	}
	return append(out, '}')
}
