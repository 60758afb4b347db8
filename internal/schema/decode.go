package schema

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"

	"github.com/toolgate/toolgate/llm"
)

// Decode stores a checked input in the Go value that into points to, as
// encoding/json does, except that a number in an any is a json.Number, and that two
// keys cannot set one field: a check would read one and the tool the other. What the
// type refuses although its schema allowed it is returned as faults.
func Decode(input []byte, into any) []Fault {
	err := decode(input, into)
	if err == nil {
		return nil
	}
	if _, ok := errors.AsType[*jsonv1.InvalidUnmarshalError](err); ok {
		return []Fault{{rule, "", "the tool has nowhere to put its input"}}
	}
	v, syntaxErr := parse(input, llm.MaxInputDepth)
	if syntaxErr != nil {
		return []Fault{{rule, "", unreadable(syntaxErr)}}
	}
	var r report
	r.blame(&v, reflect.TypeOf(into).Elem(), err)
	return r.list()
}

func decode(input []byte, into any) (err error) {
	defer func() {
		if recover() != nil { // in an UnmarshalJSON method
			err = errUnreadable
		}
	}()
	return jsonv2.Unmarshal(input, into, version1())
}

// version1 is encoding/json's behaviour on the second version's decoder, which is quicker, and
// which calls the promoted methods of an unnamed type such as struct{ time.Time }.
var version1 = sync.OnceValue(func() jsonv2.Options {
	return jsonv2.JoinOptions(jsonv1.DefaultOptionsV1(), jsontext.AllowDuplicateNames(false), jsonv2.WithUnmarshalers(jsonv2.JoinUnmarshalers(
		jsonv2.UnmarshalFunc(decodeExactly[any]), jsonv2.UnmarshalFunc(decodeExactly[json.Number]))))
})

func decodeExactly[T any](data []byte, into *T) error {
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.UseNumber()
	return dec.Decode(into)
}

var errUnreadable = errors.New("the tool cannot read it")

// blame reports the innermost parts of v that do not decode. encoding/json
// stops at the first, and gives no full path to it.
func (r *report) blame(v *value, t reflect.Type, err error) {
	for t.Kind() == reflect.Pointer && t.Name() == "" {
		t = t.Elem()
	}
	found := false
	if !implements[json.Unmarshaler](t) && len(v.kids) > 0 {
		var fields []field
		if t.Kind() == reflect.Struct {
			fields = jsonFields(t)
		}
		for i := range v.kids {
			r.enter(v, i)
			found = r.blameChild(v, &v.kids[i], t, fields) || found
			r.leave()
		}
	}
	if !found {
		r.add(func() string { return undecodable(v, t, err) })
	}
}

// blameChild decodes a container of the same type that holds only this child,
// so that map keys and field options have their effect.
func (r *report) blameChild(parent, kid *value, t reflect.Type, fields []field) bool {
	var kidType reflect.Type
	isMember := parent.kind == kindObject
	if i := slices.IndexFunc(fields, func(f field) bool { return f.name == kid.key }); i >= 0 && isMember {
		kidType = fields[i].Type
	} else if k := t.Kind(); k == reflect.Map && isMember || (k == reflect.Slice || k == reflect.Array) && !isMember {
		kidType = t.Elem()
	} else {
		return false
	}
	try := func(kid value) error {
		alone := value{kind: parent.kind, kids: []value{kid}}
		return decode(alone.appendJSON(nil), reflect.New(t).Interface())
	}
	err := try(*kid)
	if err == nil {
		return false
	}
	if t.Kind() == reflect.Map && decode(kid.appendJSON(nil), reflect.New(kidType).Interface()) == nil {
		r.add(func() string { return "as a key, " + undecodable(new(stringValue(kid.key)), t.Key(), err) })
	} else {
		r.blame(kid, kidType, err)
	}
	return true
}

// undecodable words a decoding error without Go's names for things.
func undecodable(v *value, t reflect.Type, err error) string {
	_, mismatch := errors.AsType[*jsonv1.UnmarshalTypeError](err)
	_, badNumber := errors.AsType[*strconv.NumError](err)
	_, badBase64 := errors.AsType[base64.CorruptInputError](err)
	badTime, _ := errors.AsType[*time.ParseError](err)
	ordinary := !implements[json.Unmarshaler](t) && !isText(t)
	switch zero := reflect.Zero(t); {
	case mismatch && ordinary && (zero.CanInt() || zero.CanUint()):
		least, most := integerRange(t.Bits(), zero.CanInt())
		return fmt.Sprintf("must be an integer from %s to %s, but got %s", least, most, show(v))
	case mismatch && ordinary && zero.CanFloat() && v.kind == kindNumber:
		return fmt.Sprintf("the number %s is too large; send a smaller one", show(v))
	case errors.Is(err, jsontext.ErrDuplicateName) || strings.Contains(err.Error(), jsontext.ErrDuplicateName.Error()):
		return "has the same key twice, letter case apart; send it once"
	case badBase64:
		return "must be standard base64 with padding, but got " + show(v)
	case badTime != nil:
		example := time.Date(2027, 1, 31, 9, 30, 0, 0, time.UTC).Format(badTime.Layout)
		return fmt.Sprintf("must be a time such as %s, but got %s", quote(strings.Trim(example, `"`)), show(v))
	case mismatch || badNumber || strings.HasPrefix(err.Error(), "json: ") || t.PkgPath() != "" && strings.Contains(err.Error(), t.String()):
		err = errUnreadable
	}
	return fmt.Sprintf("%s is not accepted: %s", show(v), clipTo(err.Error(), 300))
}
