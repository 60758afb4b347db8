package schema_test

import (
	"encoding/json"
	"errors"
	"io"
	"math/big"
	"math/rand"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"testing/quick"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/invopop/jsonschema"

	"github.com/toolgate/toolgate/internal/schema"
)

type (
	Base struct {
		ID   string `json:"id"`
		Name int    `json:"name"`
	}
	Left  struct{ Twin, Won string }
	Right struct {
		Twin   int
		Winner bool `json:"Won"`
	}
	Tree         struct{ Kids []Tree }
	Chain[T any] struct {
		Value T
		Next  *Chain[T]
	}
	Stamp   struct{ time.Time }
	Day     struct{ time.Time }
	Switch  bool
	Colour  string
	Secret  struct{ Key string }
	Picky   struct{}
	private struct{ X int }
)

func (d Day) MarshalJSON() ([]byte, error) { return json.Marshal(d.Format(time.DateOnly)) }
func (d *Day) UnmarshalJSON(b []byte) (err error) {
	d.Time, err = time.Parse(`"`+time.DateOnly+`"`, string(b))
	return err
}
func (s Switch) MarshalJSON() ([]byte, error) {
	return []byte(map[Switch]string{true: `"on"`, false: "0"}[s]), nil
}
func (*Switch) UnmarshalJSON([]byte) error  { return nil }
func (Secret) MarshalJSON() ([]byte, error) { return []byte(`{"Key":"hidden"}`), nil }
func (*Picky) UnmarshalJSON(b []byte) error {
	if string(b) == "0" {
		panic("zero")
	}
	return errors.New("only on weekdays")
}

var colours = &jsonschema.Schema{Type: "string", Enum: []any{"red", "blue"}}

func (Colour) JSONSchema() *jsonschema.Schema { return colours }

func TestFor(t *testing.T) {
	const closed = `"additionalProperties":false,"type":"object"`
	for _, tc := range []struct {
		value any
		want  string
	}{
		{&struct{}{}, `{"properties":{},` + closed + `}`},
		{struct {
			City string  `json:"city" jsonschema:"description=City\\, state"`
			Days uint8   `json:"days,omitempty" jsonschema:"minimum=1,maximum=1000"`
			Unit *string `json:"unit,omitzero" jsonschema:"required,enum=c,enum=f"`
			Skip func()  `json:"-"`
			Hide bool    `jsonschema:"-"`
		}{}, `{"properties":{"city":{"type":"string","description":"City, state"},"days":{"type":"integer","maximum":255,"minimum":1},` +
			`"unit":{"type":"string","enum":["c","f"]}},` + closed + `,"required":["city","unit"]}`},
		{struct {
			*Base
			Name *uint `json:"name" jsonschema_description:"A, b"`
		}{}, `{"properties":{"id":{"type":"string"},"name":{"anyOf":[{"type":"integer","minimum":0},{"type":"null"}],"description":"A, b"}},` + closed + `,"required":["name"]}`},
		{struct {
			A Colour `json:"a,omitempty" jsonschema:"enum=red,oneof_required=x"`
			B Colour `json:"b,omitempty" jsonschema:"oneof_required=y"`
		}{}, `{"oneOf":[{"required":["a"],"title":"x"},{"required":["b"],"title":"y"}],"properties":{"a":{"type":"string","enum":["red"]},"b":{"type":"string","enum":["red","blue"]}},` + closed + `}`},
		{Stamp{}, `{"type":"string","format":"date-time"}`},
		{Day{}, `{"type":"string"}`},
		{time.Second, `{"type":"integer","description":"(in nanoseconds)"}`},
		{[]byte{}, `{"type":"string","contentEncoding":"base64"}`},
		{json.RawMessage{}, `true`},
		{Secret{}, `{"properties":{"Key":{"type":"string"}},` + closed + `,"required":["Key"]}`},
		{Tree{}, `{"properties":{"Kids":{"items":{"$ref":"#"},"type":"array"}},` + closed + `,"required":["Kids"]}`},
	} {
		if got, err := schema.For(reflect.TypeOf(tc.value)); string(got) != tc.want {
			t.Errorf("%T: %v\n got %s\nwant %s", tc.value, err, got, tc.want)
		}
	}
}

func TestForRefuses(t *testing.T) {
	with := func(value any, tag reflect.StructTag) reflect.Type {
		return reflect.StructOf([]reflect.StructField{{Name: "F", Type: reflect.TypeOf(value), Tag: tag}})
	}
	for typ, want := range map[reflect.Type]string{
		nil:                                              "nil",
		with(make(chan int), ""):                         "field F: JSON cannot be decoded into chan int",
		with([]func(){}, ""):                             "func()",
		with(1i, ""):                                     "complex128",
		with([]io.Reader{}, ""):                          "io.Reader",
		with(map[bool]int{}, ""):                         "cannot be the key",
		with(0, `jsonschema:"minimum=abc"`):              `"minimum=abc" would be ignored`,
		with(0, `jsonschema:"minimun=1"`):                `"minimun=1" would be ignored`,
		with(0, `jsonschema:"enum=1,enum=two"`):          `"enum=two" would be ignored`,
		with(0, `jsonschema:"maximum=Inf"`):              "Inf",
		with(0, `json:",string" jsonschema:"minimum=1"`): "would be ignored",
		with("", `jsonschema:"maximum=3"`):               "would be ignored",
		with("", `jsonschema:"description=a, b"`):        "not key=value",
		with("", `jsonschema:"pattern=^\d$"`):            "malformed",
		with([]int{}, `jsonschema:"pattern=a"`):          "would be ignored",
		with([]int{}, `jsonschema:"uniqueItems=false"`):  "would be ignored",
		with(Switch(true), `jsonschema:"enum=on"`):       "type=string",
		reflect.TypeFor[struct{ *private }]():            "unexported",
	} {
		if _, err := schema.For(typ); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: got %v, want %q", typ, err, want)
		}
	}
}

type Sundry struct {
	*Base
	Left
	Right
	private
	Small    int8
	Unsigned uint64
	Float    float32
	Quoted   int64    `json:",string"`
	QuotedF  *float64 `json:",string"`
	QuotedS  string   `json:",string"`
	Accent   string   `json:"año,omitempty"`
	Double   **int16  `json:",omitempty"`
	Pointers []*bool
	Pair     [2]byte
	Bytes    []byte
	ByInt    map[int8]*Base
	ByAddr   map[netip.Addr]string
	Stamp    Stamp `json:",omitzero"`
	Day      Day
	Wait     time.Duration
	Number   json.Number
	Raw      json.RawMessage
	Any      any
	Int      *big.Int
	Rat      big.Rat
	Switch   Switch
	Secret   Secret
	Tree     Tree
	Ints     Chain[int]
	Trees    *Chain[Tree]
	Inline   struct{ A struct{} }
}

// fill sets v to a random value with no nil slice or map.
func fill(r *rand.Rand, v reflect.Value, depth int) {
	special := []any{
		time.Unix(r.Int63n(1<<32), r.Int63n(1e9)).UTC(), json.Number("-1.5e3"), json.RawMessage(`[{"a":null}]`),
		*new(big.Int).Lsh(big.NewInt(r.Int63()), 70), *big.NewRat(r.Int63(), 7), netip.AddrFrom4([4]byte{192, 0, 2, byte(r.Int())}),
	}
	for _, s := range special {
		if reflect.TypeOf(s) == v.Type() {
			v.Set(reflect.ValueOf(s))
			return
		}
	}
	fresh := func(t reflect.Type) reflect.Value {
		p := reflect.New(t)
		fill(r, p.Elem(), depth-1)
		return p
	}
	size := r.Intn(max(min(depth, 3), 1))
	switch v.Kind() {
	case reflect.Struct:
		for _, f := range v.Fields() {
			if f.CanSet() {
				fill(r, f, depth)
			}
		}
	case reflect.Pointer:
		if size > 0 {
			v.Set(fresh(v.Type().Elem()))
		}
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 0, 0))
		for range size {
			v.Set(reflect.Append(v, fresh(v.Type().Elem()).Elem()))
		}
	case reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		for range size {
			v.SetMapIndex(fresh(v.Type().Key()).Elem(), fresh(v.Type().Elem()).Elem())
		}
	case reflect.Interface:
		v.Set(reflect.ValueOf([]any{"x", r.Int63(), nil}[:size]))
	default:
		random, _ := quick.Value(v.Type(), r)
		v.Set(random)
	}
}

func TestEncodedValuesPassTheirOwnSchema(t *testing.T) {
	types := []reflect.Type{reflect.TypeFor[Sundry]()}
	for f := range types[0].Fields() {
		if f.Type.Kind() != reflect.Pointer { // an input is never a nil pointer
			types = append(types, f.Type)
		}
	}
	r := rand.New(rand.NewSource(1))
	for _, typ := range types {
		raw, err := schema.For(typ)
		if err != nil {
			t.Fatal(err)
		}
		s := mustCompile(t, string(raw))
		forAPI(t, s, false)
		for range 100 {
			v := reflect.New(typ)
			fill(r, v.Elem(), 4)
			encoded, err := json.Marshal(v.Interface())
			if err != nil {
				t.Fatal(err)
			}
			got := s.Check(encoded, false)
			if faults := append(got.Faults, schema.Decode(got.Input, reflect.New(typ).Interface())...); len(faults) > 0 {
				t.Fatalf("%v encodes to %s: %v", typ, encoded, faults)
			}
		}
	}
}

func TestDecodeKeepsNumbersExact(t *testing.T) {
	var got struct {
		ID  int64
		Any any
	}
	faults := schema.Decode([]byte(`{"ID":9007199254740993,"Any":9007199254740993}`), &got)
	if faults != nil || got.ID != 9007199254740993 || got.Any != json.Number("9007199254740993") {
		t.Errorf("%+v %v", got, faults)
	}
}

func TestDecodeMeansWhatEncodingJSONMeans(t *testing.T) {
	type leaves struct {
		A *int8   `json:"a,omitempty"`
		B float32 `json:"b"`
		C string  `json:"c"`
		D uint64  `json:"$d"`
	}
	types := []reflect.Type{
		reflect.TypeFor[leaves](), reflect.TypeFor[struct{ A, B, C []float32 }](), reflect.TypeFor[map[string]*bool](),
		reflect.TypeFor[[]uint64](), reflect.TypeFor[[][]string](), reflect.TypeFor[[]int8](), reflect.TypeFor[[]byte](),
		reflect.TypeFor[map[string]struct {
			A *int    `json:"a,omitempty"`
			B []int64 `json:"b"`
			C string  `json:"-"`
		}](),
	}
	inputs := []string{`{"A":[1e39]}`, `{"A":[1e-60,0.1,-0]}`, `[128]`, `[-0]`, `{"x":{"A":2}}`, `{"x":{"b":[1],"c":[]}}`, `{"x":{"-":"a","C":"b"}}`}
	for g := newGenerator(1); len(inputs) < 2000; {
		inputs = append(inputs, g.value(3))
	}
	for _, input := range []string{`{"a":1,"A":2}`, `{"a":1,"a":2}`} { // the one difference: encoding/json takes the last
		if schema.Decode([]byte(input), new(leaves)) == nil {
			t.Errorf("%s set one field twice", input)
		}
	}
	for _, typ := range types {
		for _, input := range inputs {
			got, want := reflect.New(typ).Interface(), reflect.New(typ).Interface()
			faults, err := schema.Decode([]byte(input), got), json.Unmarshal([]byte(input), want)
			if (faults == nil) != (err == nil) || err == nil && !reflect.DeepEqual(got, want) {
				t.Fatalf("%s into %v: got %+v %v, want %+v %v", input, typ, got, faults, want, err)
			}
		}
	}
}

func TestDecodeFaults(t *testing.T) {
	var into struct {
		Sundry
		List []struct{ N int64 }
		Odd  []Picky
	}
	input := `{"List":[{"N":1},{"N":9223372036854775808}],"Float":1e39,"Quoted":"99999999999999999999","ByInt":{"200":null},
		"Bytes":"!","Day":"soon","Rat":"x","Odd":[1,0]}`
	want := []string{
		"/List/1/N: must be an integer from -9223372036854775808 to 9223372036854775807, but got 9223372036854775808",
		"/Float: the number 1e39 is too large; send a smaller one",
		`/Quoted: must be an integer from -9223372036854775808 to 9223372036854775807, but got "99999999999999999999"`,
		`/ByInt/200: as a key, must be an integer from -128 to 127, but got "200"`,
		`/Bytes: must be standard base64 with padding, but got "!"`,
		`/Day: must be a time such as "2027-01-31", but got "soon"`,
		`/Rat: "x" is not accepted: the tool cannot read it`,
		"/Odd/0: 1 is not accepted: only on weekdays",
		"/Odd/1: 0 is not accepted: the tool cannot read it",
	}
	if diff := cmp.Diff(want, lines(schema.Decode([]byte(input), &into))); diff != "" {
		t.Error(diff)
	}
}
