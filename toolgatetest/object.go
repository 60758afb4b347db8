package toolgatetest

import (
	"bytes"
	"encoding/json"
	"maps"
	"unicode/utf8"
)

// An object is a decoded JSON object whose numbers are json.Number. The rules read requests in
// this form so that they share no decoding with the clients that they judge.
type object = map[string]any

func decodeObject(data []byte) (object, bool) {
	if !utf8.Valid(data) {
		return nil, false
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	var o object
	err := decoder.Decode(&o)
	return o, err == nil && o != nil && len(bytes.TrimSpace(data[decoder.InputOffset():])) == 0
}

// as returns v if it is a T, and otherwise the zero T.
func as[T any](v any) T {
	t, _ := v.(T)
	return t
}

func is[T any](v any) bool {
	_, ok := v.(T)
	return ok
}

func kindOf(v any) string { return as[string](as[object](v)["type"]) }

func integer(v any) (int64, bool) {
	n, err := as[json.Number](v).Int64()
	return n, err == nil
}

// blocksOf returns content as a list, whichever of the API's two forms it has.
func blocksOf(content any) []any {
	if text, ok := content.(string); ok {
		return []any{object{"type": "text", "text": text}}
	}
	return as[[]any](content)
}

// encode returns the JSON of a value that is known to have one. Like the API, it leaves <, > and & alone.
func encode(v any) []byte {
	var buf bytes.Buffer
	encoder := json.NewEncoder(&buf)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(v); err != nil {
		panic(err)
	}
	return bytes.TrimSuffix(buf.Bytes(), []byte("\n"))
}

// changed returns a copy of o with some members replaced.
func changed(o, changes object) object {
	result := make(object, len(o)+len(changes))
	maps.Copy(result, o)
	maps.Copy(result, changes)
	return result
}
