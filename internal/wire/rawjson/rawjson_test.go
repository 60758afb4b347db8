package rawjson_test

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"reflect"
	"testing"
	"unicode/utf8"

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
