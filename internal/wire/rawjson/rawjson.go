// Package rawjson walks JSON in place. A text is checked once, by Parse; after that its parts
// are slices of it, found by skipping, so that blocks pass through without being decoded.
package rawjson

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
)

// A Value is valid JSON with no space around it, or nil for a member that is absent.
// Asked for a kind that it is not, it gives the zero value.
type Value []byte

var (
	strict  = []jsontext.Options{jsontext.AllowDuplicateNames(true)}
	lenient = append(strict, jsontext.AllowInvalidUTF8(true))
)

// Parse checks that data is one JSON value.
func Parse(data []byte) (Value, error) {
	if err := check(data); err != nil {
		return nil, err
	}
	return bytes.TrimSpace(data), nil
}

// ParseMended is [Parse] for a text that must be well-formed Unicode. If it is not, the value is from [Mend].
func ParseMended(data []byte) (Value, error) {
	if jsontext.Value(data).IsValid(strict...) {
		return bytes.TrimSpace(data), nil
	}
	if mended := Mend(data); mended != nil {
		return Parse(mended)
	}
	return Parse(data)
}

func check(data []byte) error {
	if jsontext.Value(data).IsValid(lenient...) {
		return nil
	}
	_, err := jsontext.NewDecoder(bytes.NewReader(data), lenient...).ReadValue()
	if e, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return fmt.Errorf("not valid JSON: %v at byte %d", e.Err, e.ByteOffset)
	}
	if err == io.EOF {
		return errors.New("empty")
	}
	return errors.New("not valid JSON: it goes on after its value ends")
}

// Mend returns a copy of JSON with U+FFFD for each piece of bad Unicode, such as the halves of
// surrogate pairs that Python and JavaScript let through. It returns nil if that is not what is wrong.
func Mend(data []byte) []byte {
	if jsontext.Value(data).IsValid(strict...) {
		return nil
	}
	mended, err := jsontext.AppendFormat(nil, data, lenient...)
	if err != nil {
		return nil
	}
	return mended
}

// ParseObject checks that data is one JSON object.
func ParseObject(data []byte) (Value, error) {
	v, err := Parse(data)
	if err == nil && !v.IsObject() {
		return nil, errors.New("not a JSON object")
	}
	return v, err
}

// IsObject reports whether v is an object.
func (v Value) IsObject() bool { return len(v) > 0 && v[0] == '{' }

// IsArray reports whether v is an array.
func (v Value) IsArray() bool { return len(v) > 0 && v[0] == '[' }

// IsString reports whether v is a string.
func (v Value) IsString() bool { return len(v) > 0 && v[0] == '"' }

// IsNull reports whether v is null or absent.
func (v Value) IsNull() bool { return len(v) == 0 || v[0] == 'n' }

// IsTrue reports whether v is true.
func (v Value) IsTrue() bool { return string(v) == "true" }

// Count returns the value of an integer that is not negative.
func (v Value) Count() (n int64, ok bool) {
	n, err := strconv.ParseInt(string(v), 10, 64)
	if err != nil || n < 0 {
		return 0, false
	}
	return n, true
}

// Bytes returns the text of a string. It may share v's memory.
func (v Value) Bytes() []byte {
	if !v.IsString() || len(v) < len(`""`) {
		return nil
	}
	if text := v[1 : len(v)-1]; bytes.IndexByte(text, '\\') < 0 {
		return text
	}
	// The only error left is bad Unicode, which becomes U+FFFD.
	text, _ := jsontext.AppendUnquote(make([]byte, 0, len(v)), []byte(v))
	return text
}

// Text returns the text of a string.
func (v Value) Text() string { return string(v.Bytes()) }

// Get returns an object's member of that name: the first, if it is repeated.
func (v Value) Get(name string) Value {
	for key, value := range v.Members() {
		if string(key) == name {
			return value
		}
	}
	return nil
}

// Members yields the names and values of an object.
func (v Value) Members() iter.Seq2[[]byte, Value] {
	return func(yield func([]byte, Value) bool) {
		c := Cursor{text: v}
		if !v.IsObject() {
			return
		}
		for c.moveTo(1); !c.leave(); {
			if name := c.name(); !yield(name, c.Value()) {
				return
			}
		}
	}
}

// Elements yields the values of an array.
func (v Value) Elements() iter.Seq[Value] {
	return func(yield func(Value) bool) {
		c := Cursor{text: v}
		if !v.IsArray() {
			return
		}
		for c.moveTo(1); !c.leave(); {
			if !yield(c.Value()) {
				return
			}
		}
	}
}

// valueEnd returns the offset after the value that starts at i, or i if none does.
func valueEnd(b []byte, i int) int {
	if i == len(b) {
		return i
	}
	switch b[i] {
	case '"':
		return stringEnd(b, i+1)
	case '{', '[':
		return containerEnd(b, i)
	}
	for i < len(b) && !isSeparator(b[i]) && !isClosing(b[i]) {
		i++
	}
	return i
}

func isSeparator(c byte) bool { return c <= ' ' || c == ',' || c == ':' }

func isClosing(c byte) bool { return c == '}' || c == ']' }

func containerEnd(b []byte, start int) int {
	for i, depth := start, 0; i < len(b); i++ {
		switch b[i] {
		case '"':
			i = stringEnd(b, i+1) - 1
		case '{', '[':
			depth++
		case '}', ']':
			depth--
			if depth == 0 {
				return i + 1
			}
		}
	}
	return len(b)
}

// stringEnd returns the offset after the quote that closes the string whose text starts at i.
func stringEnd(b []byte, i int) int {
	for {
		n := bytes.IndexByte(b[i:], '"')
		if n < 0 {
			return len(b)
		}
		i += n + 1
		// A quote is escaped if an odd number of backslashes precedes it.
		backslashes := 0
		for b[i-2-backslashes] == '\\' {
			backslashes++
		}
		if backslashes%2 == 0 {
			return i
		}
	}
}

// Quote appends prefix, then text as a JSON string. Invalid UTF-8 becomes U+FFFD, which is all
// that the ignored error reports.
func Quote[T ~string | ~[]byte](dst []byte, prefix string, text T) []byte {
	dst, _ = jsontext.AppendQuote(append(dst, prefix...), text)
	return dst
}

// Int appends prefix, then n.
func Int(dst []byte, prefix string, n int64) []byte {
	return strconv.AppendInt(append(dst, prefix...), n, 10)
}

// A Member is one name and value of an object.
type Member struct {
	Name  string
	Value []byte
}

// With returns a copy of an object in which the given members are replaced, or added at the end.
func (v Value) With(members ...Member) Value {
	size := len(v)
	for _, m := range members {
		size += len(m.Name) + len(m.Value) + 4
	}
	out, separator := make([]byte, 0, size), "{"
	add := func(name, value []byte) {
		out, separator = append(append(Quote(out, separator, name), ':'), value...), ","
	}
	placed := make([]bool, len(members))
	for name, value := range v.Members() {
		repeated := false
		for i, m := range members {
			if m.Name == string(name) {
				value, repeated, placed[i] = m.Value, placed[i], true
			}
		}
		if !repeated {
			add(name, value)
		}
	}
	for i, m := range members {
		if !placed[i] {
			add([]byte(m.Name), m.Value)
		}
	}
	if len(out) == 0 {
		return Value("{}")
	}
	return append(out, '}')
}
