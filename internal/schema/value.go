package schema

import (
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// A value is a JSON value that keeps what Go's maps and floats lose: the order
// of members, repeated keys and the digits of numbers. It holds inputs and
// schema documents alike.
type value struct {
	kind    kinds   // exactly one; never integer
	refused bool    // already has a fault that makes further checks pointless
	key     string  // its name, if it is a member of an object
	label   string  // its name in faults
	raw     string  // a scalar's JSON text
	kids    []value // members or items
}

// kinds is a set of JSON Schema types.
type kinds uint8

const (
	kindObject kinds = 1 << iota
	kindArray
	kindString
	kindNumber
	kindInteger
	kindBoolean
	kindNull
	anyKind = 1<<iota - 1
)

var kindNames = [...]string{"object", "array", "string", "number", "integer", "boolean", "null"}

func kindNamed(name string) kinds {
	if i := slices.Index(kindNames[:], name); i >= 0 {
		return 1 << i
	}
	return 0
}

// unquote decodes a JSON string that is known to be valid.
func unquote(raw string) string {
	if !strings.Contains(raw, `\`) {
		return raw[1 : len(raw)-1]
	}
	text, _ := jsontext.AppendUnquote(make([]byte, 0, len(raw)), raw)
	return string(text)
}

func appendQuoted(b []byte, text string) []byte {
	b, _ = jsontext.AppendQuote(b, text) // invalid UTF-8 becomes U+FFFD
	return b
}

func quote(text string) string { return string(appendQuoted(nil, text)) }

// text returns the content of a string, and "" for anything else.
func (v *value) text() string {
	if v == nil || v.kind != kindString {
		return ""
	}
	return unquote(v.raw)
}

// get returns an object's member, or nil.
func (v *value) get(key string) *value {
	if v == nil || v.kind != kindObject {
		return nil
	}
	for i := range v.kids {
		if v.kids[i].key == key {
			return &v.kids[i]
		}
	}
	return nil
}

// at returns the value that the tokens of a JSON Pointer lead to, or nil.
func (v *value) at(tokens []string) *value {
	for _, token := range tokens {
		if i, err := strconv.Atoi(token); err == nil && v != nil && v.kind == kindArray && uint(i) < uint(len(v.kids)) {
			v = &v.kids[i]
		} else {
			v = v.get(token)
		}
	}
	return v
}

func (v *value) isTrue() bool { return v != nil && v.raw == "true" }

// step is the JSON Pointer token that leads to a container's i-th child.
func (v *value) step(i int) string {
	if v.kind == kindArray {
		return "/" + strconv.Itoa(i)
	}
	return string(jsontext.Pointer("").AppendToken(clip(v.kids[i].label)))
}

func (v *value) String() string { return string(v.appendJSON(nil)) }

func (v *value) appendJSON(b []byte) []byte {
	if v.kind != kindObject && v.kind != kindArray {
		return append(b, v.raw...)
	}
	brackets := "[]"
	if v.kind == kindObject {
		brackets = "{}"
	}
	b = append(b, brackets[0])
	for i := range v.kids {
		if i > 0 {
			b = append(b, ',')
		}
		if v.kind == kindObject {
			b = append(appendQuoted(b, v.kids[i].key), ':')
		}
		b = v.kids[i].appendJSON(b)
	}
	return append(b, brackets[1])
}

// appendIdentity appends bytes that two values share only if JSON Schema calls
// them equal: 1.0 is 1, and the order of members does not matter.
func (v *value) appendIdentity(b []byte) []byte {
	b = append(b, byte(v.kind))
	switch v.kind {
	case kindString:
		return appendCounted(b, v.text())
	case kindNumber:
		d := toDecimal(v.raw)
		b = strconv.AppendInt(strconv.AppendBool(b, d.negative), int64(d.point), 10)
		return appendCounted(append(b, ':'), d.digits)
	case kindArray:
		for i := range v.kids {
			b = v.kids[i].appendIdentity(b)
		}
	case kindObject:
		members := make([]*value, len(v.kids))
		for i := range v.kids {
			members[i] = &v.kids[i]
		}
		slices.SortFunc(members, func(x, y *value) int { return strings.Compare(x.key, y.key) })
		for _, m := range members {
			b = m.appendIdentity(appendCounted(b, m.key))
		}
	}
	return append(append(b, v.raw...), 0)
}

func appendCounted(b []byte, s string) []byte {
	return append(append(strconv.AppendInt(b, int64(len(s)), 10), ':'), s...)
}

// schemaKind is v's kind, with whole numbers told from the others.
func (v *value) schemaKind() kinds {
	if v.kind == kindNumber && (isPlainInteger(v.raw) || toDecimal(v.raw).isInteger()) {
		return kindInteger
	}
	return v.kind
}

func object() value { return value{kind: kindObject} }

func objectWith(key string, member value) value {
	v := object()
	v.add(key, member)
	return v
}

func array(items ...value) value { return value{kind: kindArray, kids: items} }

func boolean(b bool) value { return value{kind: kindBoolean, raw: strconv.FormatBool(b)} }

func stringValue(text string) value { return value{kind: kindString, raw: quote(text)} }

// add appends a member whose key is known to be new.
func (v *value) add(key string, member value) {
	member.key = key
	v.kids = append(v.kids, member)
}

// set replaces a member where it stands, or adds it.
func (v *value) set(key string, member value) {
	if old := v.get(key); old != nil {
		member.key = key
		*old = member
	} else {
		v.add(key, member)
	}
}
