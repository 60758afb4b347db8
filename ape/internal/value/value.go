// Package value holds APE's types and values, their arithmetic and their JSON forms.
package value

import (
	"math"
	"slices"
	"time"
	"unsafe"
)

// A Kind is the kind of a value or of a type.
type Kind uint8

// The kinds. Those after Entity belong to types alone; an enum's values are strings.
const (
	Null Kind = iota
	Boolean
	Integer
	Float
	Decimal
	String
	Date
	DateTime
	List
	Dict
	Entity
	Enum
	Optional
	Any
	Never   // the type of the elements of [] and of what null would hold
	Invalid // a type that did not compile, or a value that could not be had
)

// A Value is immutable. It fits in registers, so scalars, short decimals included, never
// allocate. The zero Value is null.
type Value struct {
	p    unsafe.Pointer // string bytes, list elements, *object, *apd.Decimal or *time.Location
	n    int64          // the number, a length, a coefficient, days or seconds
	aux  int32          // a decimal's exponent or a time's nanoseconds
	kind Kind
}

// An object is an entity, with keys in declared order, or a dict, with keys sorted.
type object struct {
	keys   []string
	values []Value
}

// Size is the memory that a Value takes, in bytes.
const Size = 24

const secondsPerDay = 24 * 60 * 60

// Unknown returns the stand-in for a value that could not be had.
func Unknown() Value { return Value{kind: Invalid} }

// OfBool returns a Boolean.
func OfBool(b bool) Value {
	if b {
		return Value{kind: Boolean, n: 1}
	}
	return Value{kind: Boolean}
}

// OfInt returns an Integer.
func OfInt(n int64) Value { return Value{kind: Integer, n: n} }

// OfFloat returns a Float. It fails unless f is finite.
func OfFloat(f float64) Value {
	if f-f != 0 {
		Failf("the result is not a finite Float")
	}
	return Value{kind: Float, n: int64(math.Float64bits(f))}
}

// OfString returns a String.
func OfString(s string) Value {
	return Value{kind: String, p: unsafe.Pointer(unsafe.StringData(s)), n: int64(len(s))}
}

// OfList returns a List that takes over items.
func OfList(items []Value) Value {
	return Value{kind: List, p: unsafe.Pointer(unsafe.SliceData(items)), n: int64(len(items))}
}

// OfDict returns a Dict. The keys must be sorted and distinct.
func OfDict(keys []string, values []Value) Value {
	return Value{kind: Dict, p: unsafe.Pointer(&object{keys, values})}
}

// OfMap returns a Dict of the members of m.
func OfMap(m map[string]Value) Value {
	keys, values := make([]string, 0, len(m)), make([]Value, len(m))
	for key := range m {
		keys = append(keys, key)
	}
	slices.Sort(keys)
	for i, key := range keys {
		values[i] = m[key]
	}
	return OfDict(keys, values)
}

// OfEntity returns an entity of type t, given its fields in order.
func OfEntity(t *Type, fields []Value) Value {
	return Value{kind: Entity, p: unsafe.Pointer(&object{t.Names, fields})}
}

// OfTime returns a DateTime.
func OfTime(t time.Time) Value {
	return Value{kind: DateTime, n: t.Unix(), aux: int32(t.Nanosecond()), p: unsafe.Pointer(t.Location())}
}

// OfDate returns the Date on which t falls in its own zone.
func OfDate(t time.Time) Value {
	year, month, day := t.Date()
	return Value{kind: Date, n: time.Date(year, month, day, 0, 0, 0, 0, time.UTC).Unix() / secondsPerDay}
}

// Kind returns what v is.
func (v Value) Kind() Kind { return v.kind }

// Bool returns a Boolean's value.
func (v Value) Bool() bool { return v.n != 0 }

// Int returns an Integer's value.
func (v Value) Int() int64 { return v.n }

// Float returns a Float's value.
func (v Value) Float() float64 { return math.Float64frombits(uint64(v.n)) }

// Str returns a String's value.
func (v Value) Str() string {
	v.mustBe(v.kind == String)
	return unsafe.String((*byte)(v.p), v.n)
}

// Items returns a List's elements.
func (v Value) Items() []Value {
	v.mustBe(v.kind == List)
	return unsafe.Slice((*Value)(v.p), v.n)
}

// Keys returns the keys of a Dict or an entity.
func (v Value) Keys() []string { return v.object().keys }

// Values returns the values of a Dict or an entity, in the order of its keys.
func (v Value) Values() []Value { return v.object().values }

func (v Value) object() *object {
	v.mustBe(v.IsObject())
	return (*object)(v.p)
}

// mustBe keeps the pointer from ever being read as something that it is not.
func (v Value) mustBe(ok bool) {
	if !ok {
		panic(&Failure{Message: "a value is missing or of the wrong kind"})
	}
}

// IsObject reports whether v is a Dict or an entity.
func (v Value) IsObject() bool { return v.kind == Dict || v.kind == Entity }

// Get looks a key up in a Dict or an entity.
func (v Value) Get(key string) (Value, bool) {
	o := v.object()
	i, found := 0, false
	if v.kind == Dict {
		i, found = slices.BinarySearch(o.keys, key)
	} else {
		i = slices.Index(o.keys, key)
		found = i >= 0
	}
	if !found {
		return Value{}, false
	}
	return o.values[i], true
}

// Time returns a DateTime's value, or midnight UTC on a Date.
func (v Value) Time() time.Time {
	if v.kind == Date {
		return time.Unix(v.n*secondsPerDay, 0).UTC()
	}
	v.mustBe(v.kind == DateTime)
	return time.Unix(v.n, int64(v.aux)).In((*time.Location)(v.p))
}

// IsNumber reports whether k is Integer, Float or Decimal.
func (k Kind) IsNumber() bool { return Integer <= k && k <= Decimal }

func (k Kind) String() string {
	return [...]string{"null", "Boolean", "Integer", "Float", "Decimal", "String", "Date", "DateTime",
		"List", "Dict", "entity", "enum", "optional", "Any", "nothing", "unknown"}[k]
}
