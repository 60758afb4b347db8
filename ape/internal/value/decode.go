package value

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgate/toolgate/internal/suggest"
)

// maxMismatches keeps the answer to a long list of wrong items short.
const maxMismatches = 50

// A Mismatch is a place where JSON does not fit its type. It never quotes the value.
type Mismatch struct{ Path, Message string }

// A Located is a decoded entity whose constraints have yet to run.
type Located struct {
	Path  string
	Type  *Type
	Value Value
}

// A Default is an absent field that took its default.
type Default struct {
	Offset int // of the brace that closes its object
	Field  *Field
}

// Reading says how strictly to decode.
type Reading struct {
	MaxDepth       int
	Open           bool           // fields that an entity does not list are skipped
	AnyCase        bool           // even those that differ from a listed one only in letter case
	QuotedDecimals bool           // a Decimal may be a string, such as "80.00"
	Zone           *time.Location // of times without an offset; nil refuses them
}

// A Decoder reads JSON as typed values. It can be used again, and then allocates only the values.
type Decoder struct {
	Mismatches []Mismatch
	Entities   []Located
	Defaults   []Default

	Reading
	buffer bytes.Buffer
	json   jsontext.Decoder
	path   []step
	faults int
}

// A step is a member's name or, if index is not negative, an element's index.
type step struct {
	name  string
	index int
}

type malformed struct{ error }

// Decode reads data as a t. The error is for malformed JSON; the rest is left in d.Mismatches.
// An entity's field that does not fit is [Unknown].
func (d *Decoder) Decode(data []byte, t *Type, how Reading) (v Value, err error) {
	err = d.read(data, how, func() { v = d.value(t) })
	return v, err
}

// DecodeFields is like Decode for an entity whose fields go into a slice of the caller's.
func (d *Decoder) DecodeFields(data []byte, t *Type, how Reading, fields []Value) error {
	return d.read(data, how, func() {
		if d.json.PeekKind() == '{' {
			d.fields(t, fields)
		} else {
			d.wrongKind(t)
		}
	})
}

func (d *Decoder) read(data []byte, how Reading, read func()) (err error) {
	d.Reading, d.buffer = how, *bytes.NewBuffer(data)
	d.Mismatches, d.Entities, d.Defaults, d.path = nil, nil, nil, d.path[:0]
	d.json.Reset(&d.buffer)
	defer func() {
		if r := recover(); r != nil {
			bad, ok := r.(malformed)
			if !ok {
				panic(r)
			}
			err = explain(bad.error)
		}
	}()
	read()
	if end := d.json.InputOffset(); len(bytes.TrimLeft(data[end:], " \t\r\n")) > 0 {
		return fmt.Errorf("the JSON goes on after its value ends at byte %d", end)
	}
	return nil
}

func explain(err error) error {
	syntax, ok := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("the JSON ends too soon")
	case ok && errors.Is(err, jsontext.ErrDuplicateName):
		return fmt.Errorf("the key at %.200q appears twice", syntax.JSONPointer)
	case ok:
		return fmt.Errorf("%v at byte %d", syntax.Err, syntax.ByteOffset)
	}
	return err
}

func (d *Decoder) token() {
	if _, err := d.json.ReadToken(); err != nil {
		panic(malformed{err})
	}
}

// open reads the bracket that starts an array or an object.
func (d *Decoder) open() {
	if d.token(); d.json.StackDepth() > d.MaxDepth {
		panic(malformed{fmt.Errorf("the JSON is nested more than %d deep", d.MaxDepth)})
	}
}

// more reports whether an element or member follows, and otherwise reads the closing bracket.
func (d *Decoder) more() bool {
	if kind := d.json.PeekKind(); kind != ']' && kind != '}' {
		return true
	}
	d.token()
	return false
}

func (d *Decoder) raw() []byte {
	raw, err := d.json.ReadValue()
	if err != nil {
		panic(malformed{err})
	}
	return raw
}

// text reads a string. The result is good until the next read.
func (d *Decoder) text() []byte {
	raw := d.raw()
	if bytes.IndexByte(raw, '\\') < 0 {
		return raw[1 : len(raw)-1]
	}
	text, _ := jsontext.AppendUnquote(nil, raw) // ReadValue has validated it
	return text
}

func (d *Decoder) skip() {
	if kind := d.json.PeekKind(); kind != '[' && kind != '{' {
		d.token()
		return
	}
	for d.open(); d.more(); {
		d.skip()
	}
}

func (d *Decoder) pointer() string {
	var p jsontext.Pointer
	for _, s := range d.path {
		if s.index >= 0 {
			s.name = strconv.Itoa(s.index)
		}
		p = p.AppendToken(s.name)
	}
	return string(p)
}

func (d *Decoder) push(name string, index int) { d.path = append(d.path, step{name, index}) }
func (d *Decoder) pop()                        { d.path = d.path[:len(d.path)-1] }

func (d *Decoder) mismatch(format string, args ...any) Value {
	if d.faults++; len(d.Mismatches) < maxMismatches {
		d.Mismatches = append(d.Mismatches, Mismatch{d.pointer(), fmt.Sprintf(format, args...)})
	}
	return Unknown()
}

func (d *Decoder) wrongKind(t *Type) Value {
	_, found := shapeOf(d.json.PeekKind())
	d.skip()
	return d.mismatch("expected %s, got %s", t.JSONType(), found)
}

// shapeOf returns the type that Any reads a kind of JSON as, and that kind's name.
func shapeOf(kind jsontext.Kind) (*Type, string) {
	switch kind {
	case '"':
		return StringType, "string"
	case '0':
		return DecimalType, "number"
	case 't', 'f':
		return BooleanType, "boolean"
	case '[':
		return AnyList, "array"
	case '{':
		return AnyDict, "object"
	}
	return NullType, "null"
}

func (d *Decoder) value(t *Type) Value {
	next := d.json.PeekKind()
	if t.Kind == Any {
		t, _ = shapeOf(next)
	}
	if t.Kind == Optional && next == 'n' {
		d.token()
		return Value{}
	}
	switch t = t.NotNull(); {
	case next == '0' && t.Kind.IsNumber():
		return d.number(t.Kind, d.raw())
	case next == '"' && t.Kind == Decimal && d.QuotedDecimals:
		return d.quotedDecimal()
	case next == '"' && t.JSONType() == "string":
		return d.textual(t)
	case (next == 't' || next == 'f') && t.Kind == Boolean:
		d.token()
		return OfBool(next == 't')
	case next == '[' && t.Kind == List:
		return d.list(t.Elem)
	case next == '{' && t.Kind == Dict:
		return d.dict(t.Elem)
	case next == '{' && t.Kind == Entity:
		fields := make([]Value, len(t.Fields))
		d.fields(t, fields)
		v := OfEntity(t, fields)
		if t.Constrained {
			d.Entities = append(d.Entities, Located{d.pointer(), t, v})
		}
		return v
	}
	return d.wrongKind(t)
}

// decimalText matches what the decimal types of Python and Java both read as a finite number.
var decimalText = regexp.MustCompile(`^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$`)

func (d *Decoder) quotedDecimal() Value {
	text := d.text()
	if len(text) > maxDecimalText || !decimalText.Match(text) {
		return d.mismatch("expected number, got a string that does not hold one")
	}
	return d.number(Decimal, text)
}

func (d *Decoder) number(kind Kind, raw []byte) Value {
	if kind == Float {
		f, err := strconv.ParseFloat(string(raw), 64)
		if err != nil {
			return d.mismatch("the number is too large for a Float")
		}
		return OfFloat(f)
	}
	v, ok := ParseDecimal(raw)
	if kind == Integer {
		if n, whole := ToInt(v); ok && whole {
			return OfInt(n)
		}
		return d.mismatch("expected integer, got a number that is not whole or does not fit 64 bits")
	}
	if !ok {
		return d.mismatch("expected a number of at most 34 digits, with an exponent within ±34")
	}
	return v
}

func (d *Decoder) textual(t *Type) Value {
	text := d.text()
	switch t.Kind {
	case String:
		return OfString(string(text))
	case Enum:
		if i, ok := t.index[string(text)]; ok {
			return OfString(t.Names[i])
		}
		return d.mismatch("expected one of %q", t.Names[:min(len(t.Names), 50)])
	}
	if v, ok := ParseTime(t.Kind, string(text), d.Zone); ok {
		return v
	}
	if t.Kind == Date {
		return d.mismatch("expected a date such as 2024-05-15")
	}
	return d.mismatch("expected a date and time such as 2024-05-15T15:00:00Z")
}

func (d *Decoder) list(elem *Type) Value {
	var items []Value
	for d.open(); d.more(); d.pop() {
		d.push("", len(items))
		if items == nil {
			items = make([]Value, 0, 4)
		}
		items = append(items, d.value(elem))
	}
	return OfList(items)
}

func (d *Decoder) dict(elem *Type) Value {
	members := map[string]Value{}
	for d.open(); d.more(); d.pop() {
		key := string(d.text())
		d.push(key, -1)
		members[key] = d.value(elem)
	}
	return OfMap(members)
}

func (d *Decoder) fields(t *Type, fields []Value) {
	absent := Value{kind: Never}
	for i := range t.Fields {
		fields[i] = absent
	}
	i := -1
	for d.open(); d.more(); {
		key := d.text()
		if i++; i >= len(t.Names) || t.Names[i] != string(key) { // fields mostly come in order
			var known bool
			if i, known = t.index[string(key)]; !known {
				d.unknownField(t, key)
				continue
			}
		}
		faults := d.faults
		d.push(t.Names[i], -1)
		if fields[i] = d.value(t.Fields[i].Type); d.faults > faults {
			fields[i] = Unknown()
		}
		d.pop()
	}
	for i, f := range t.Fields {
		if fields[i].kind == absent.kind {
			fields[i] = d.absentField(f)
		}
	}
}

func (d *Decoder) absentField(f *Field) Value {
	d.push(f.Name, -1)
	defer d.pop()
	if f.Required {
		return d.mismatch("this required field is missing")
	}
	if f.HasDefault {
		d.Defaults = append(d.Defaults, Default{int(d.json.InputOffset()) - 1, f})
	}
	return f.Default
}

// unknownField skips a member. Even an open entity refuses "Amount" where it lists "amount":
// a tool that ignores letter case would use the value that no rule has seen.
func (d *Decoder) unknownField(t *Type, key []byte) {
	folds := func(name string) bool { return strings.EqualFold(name, string(key)) }
	if !d.Open || !d.AnyCase && slices.ContainsFunc(t.Names, folds) {
		hint := ""
		if len(d.Mismatches) < maxMismatches {
			if closest := suggest.Closest(string(key), t.Names); closest != "" {
				hint = "; did you mean " + closest + "?"
			}
		}
		d.push(string(key), -1)
		d.mismatch("unknown field%s", hint)
		d.pop()
	}
	d.skip()
}
