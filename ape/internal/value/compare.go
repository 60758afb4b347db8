package value

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

// Compare orders two numbers, strings, dates or times.
func (m *Meter) Compare(a, b Value) int {
	switch {
	case a.kind.IsNumber() && b.kind.IsNumber():
		if a.kind == Float || b.kind == Float {
			return cmp.Compare(ToFloat(a), ToFloat(b))
		}
		return CompareDecimals(a, b)
	case a.kind == String && b.kind == String:
		m.Scan(int(min(a.n, b.n)))
		return strings.Compare(a.Str(), b.Str())
	case a.kind != b.kind || a.kind != Date && a.kind != DateTime:
		Failf("%s and %s cannot be ordered", a.kind, b.kind)
	}
	return cmp.Or(cmp.Compare(a.n, b.n), cmp.Compare(a.aux, b.aux))
}

// Equal compares two values by content.
func (m *Meter) Equal(a, b Value) bool {
	if a.kind == String && b.kind == String {
		if a.n != b.n {
			return false
		}
		m.Scan(int(a.n))
		return a.Str() == b.Str()
	}
	return m.equal(a, b, 0)
}

func (m *Meter) equal(a, b Value, depth int) bool {
	m.Enter(depth)
	switch {
	case a.kind == Invalid || b.kind == Invalid:
		Failf("an earlier call's input does not fit its contract")
	case a.kind.IsNumber() && b.kind.IsNumber():
	case a.IsObject() && b.IsObject():
		return m.equalObjects(a, b, depth)
	case a.kind != b.kind:
		return false
	case a.kind == Null || a.kind == Boolean:
		return a.n == b.n
	case a.kind == List:
		return slices.EqualFunc(a.Items(), b.Items(), func(x, y Value) bool { return m.equal(x, y, depth+1) })
	}
	return m.Compare(a, b) == 0
}

func (m *Meter) equalObjects(a, b Value, depth int) bool {
	if len(a.Keys()) != len(b.Keys()) {
		return false
	}
	for i, key := range a.Keys() {
		m.Scan(len(key))
		other, found := b.Values()[i], true
		if b.Keys()[i] != key {
			other, found = b.Get(key)
		}
		if !found || !m.equal(a.Values()[i], other, depth+1) {
			return false
		}
	}
	return true
}

// Unique returns the first of each group of equal items, in linear time.
func (m *Meter) Unique(items []Value) []Value {
	kept, seen := m.Make(len(items))[:0], make(map[string]bool, len(items))
	var key []byte
	for _, item := range items {
		if key = m.appendKey(key[:0], item, 0); !seen[string(key)] {
			seen[string(key)] = true
			kept = append(kept, item)
		}
	}
	return kept
}

// appendKey writes a form of v that equal values share.
func (m *Meter) appendKey(b []byte, v Value, depth int) []byte {
	m.Enter(depth)
	switch {
	case v.kind == List:
		b = append(b, '[')
		for _, item := range v.Items() {
			b = m.appendKey(b, item, depth+1)
		}
	case v.IsObject():
		b = append(b, '{')
		for _, key := range slices.Sorted(slices.Values(v.Keys())) {
			member, _ := v.Get(key)
			b = m.appendKey(m.appendKey(b, OfString(key), depth), member, depth+1)
		}
	case v.kind.IsNumber():
		b = appendNumberKey(b, v)
	case v.kind == DateTime:
		b = m.AppendJSON(append(b, 'T'), OfTime(v.Time().UTC()))
	default:
		b = m.AppendJSON(append(b, byte(v.kind)), v)
	}
	return append(b, ';')
}

func appendNumberKey(b []byte, v Value) []byte {
	if n, whole := ToInt(v); whole {
		return strconv.AppendInt(b, n, 10)
	}
	if v.kind == Float {
		return strconv.AppendFloat(b, v.Float(), 'f', -1, 64)
	}
	text := string(appendDecimal(nil, v))
	if strings.Contains(text, ".") {
		text = strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
	}
	return append(b, text...)
}
