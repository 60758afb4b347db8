package rawjson_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"reflect"
	"testing"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgate/toolgate/internal/wire/rawjson"
)

func decode(v rawjson.Value) any {
	switch {
	case v.IsObject():
		object := map[string]any{}
		for name, value := range v.Members() {
			object[string(name)] = decode(value)
		}
		return object
	case v.IsArray():
		array := []any{}
		for value := range v.Elements() {
			array = append(array, decode(value))
		}
		return array
	case v.IsString():
		return v.Text()
	case v.IsNull():
		return nil
	case v.IsTrue(), string(v) == "false":
		return v.IsTrue()
	}
	return json.Number(v)
}

// follow is decode through a cursor. It leaves members named "skip" unread.
func follow(c *rawjson.Cursor) any {
	switch {
	case c.AtObject():
		object := map[string]any{}
		for name := range c.Members() {
			if string(name) != "skip" {
				object[string(name)] = follow(c)
			}
		}
		return object
	case c.AtArray():
		array := []any{}
		for range c.Elements() {
			array = append(array, follow(c))
		}
		return array
	}
	return decode(c.Value())
}

func TestCursorAgreesWithAWalkOfEveryValidText(t *testing.T) {
	const text = ` {"a\"" : [1 , -2e3,"\\",{"":null}] ,"skip":[{"x":"\n"}],"b":"]}","\u0061":true,"a":{ },"c":[[]]} `
	random := rand.New(rand.NewPCG(1, 2))
	for range 20000 {
		data := []byte(text)
		for range random.IntN(3) {
			if at := random.IntN(len(data)); random.IntN(2) == 0 {
				data[at] = "{}[]\",:\\ 1\x00"[random.IntN(11)]
			} else {
				data = append(data[:at], data[at+1:]...)
			}
		}
		if random.IntN(8) == 0 {
			data = data[:random.IntN(len(data))]
		}
		v, err := rawjson.Parse(data)
		if (err == nil) != json.Valid(data) {
			t.Fatalf("%q: got %v", data, err)
		}
		if err != nil {
			continue
		}
		var got any
		c := rawjson.NewCursor(v)
		span := c.Span(func() { got = follow(c) })
		whole := decode(v)
		if object, ok := whole.(map[string]any); ok {
			delete(object, "skip")
		}
		if !reflect.DeepEqual(got, whole) || !bytes.Equal(span, v) || c.Left() > 0 {
			t.Fatalf("%q: got %v from %q, want %v", data, got, span, whole)
		}
	}
}

func TestStringsDenseWithEscapesEndInTheRightPlace(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 8))
	for range 5000 {
		var want []any
		for range 3 {
			text := make([]rune, random.IntN(40))
			for i := range text {
				text[i] = []rune(`""\\ab¢܀`)[random.IntN(8)]
			}
			want = append(want, string(text))
		}
		if data, _ := json.Marshal(want); !reflect.DeepEqual(decode(data), want) {
			t.Fatalf("got %q from %s", decode(data), data)
		}
	}
}

func FuzzWalkAgreesWithEncodingJSON(f *testing.F) {
	for _, seed := range []string{` {"a\"" : [1 , -2e3,"\\",{"":null}] ,"b":"]}\\\"","\u0061":true,"a":{ }} `, `[[],""]`, `{"a":1,}`, `1 2`, ``, `"\ud800x"`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		v, err := rawjson.Parse(data)
		if (err == nil) != json.Valid(data) {
			t.Fatalf("got %v", err)
		}
		if err != nil || !utf8.Valid(data) {
			return
		}
		var want any
		dec := json.NewDecoder(bytes.NewReader(data))
		dec.UseNumber()
		if err := dec.Decode(&want); err != nil || !reflect.DeepEqual(decode(v), want) {
			t.Fatalf("got %#v, want %#v (%v)", decode(v), want, err)
		}
		if object, ok := want.(map[string]any); ok {
			object["a"] = "new"
			if got := v.With(rawjson.Member{Name: "a", Value: []byte(`"new"`)}); !json.Valid(got) || !reflect.DeepEqual(decode(got), want) {
				t.Errorf("With gave %s", got)
			}
		}
	})
}

func TestMendChangesBadUnicodeAndNothingElse(t *testing.T) {
	pieces := []string{`\ud83d`, `\ude00`, "\xff", "\xf0\x9f", "😀", `\\`, `\"`, "u", "<", `\u0000`, "{"}
	random := rand.New(rand.NewPCG(1, 2))
	strictly := func(data []byte) error {
		_, err := jsontext.AppendFormat(nil, data, jsontext.AllowDuplicateNames(true))
		return err
	}
	for range 2000 {
		var text string
		for range random.IntN(5) {
			text += pieces[random.IntN(len(pieces))]
		}
		data := fmt.Appendf(nil, `{"%s":[12345678901234567890123,1.10,"%[1]s"],"a":1,"a":2}`, text)
		mended := rawjson.Mend(data)
		if (mended == nil) != (strictly(data) == nil) || rawjson.Mend(append(data, ',')) != nil {
			t.Fatalf("%q was mended to %q", data, mended)
		}
		want := data
		if mended != nil {
			want = mended
		}
		if got, err := rawjson.ParseMended(data); err != nil || !bytes.Equal(got, want) {
			t.Fatalf("%q was parsed as %q: %v", data, got, err)
		}
		if mended == nil {
			continue
		}
		read := func(data []byte) (value any) {
			decoder := json.NewDecoder(bytes.NewReader(data))
			decoder.UseNumber()
			decoder.Decode(&value)
			return value
		}
		if strictly(mended) != nil || !reflect.DeepEqual(read(mended), read(data)) {
			t.Fatalf("%q was mended to %q", data, mended)
		}
	}
}
