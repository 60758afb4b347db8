package value

import (
	"bytes"
	"math"
	"strconv"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// AppendJSON writes v as JSON.
func (m *Meter) AppendJSON(b []byte, v Value) []byte { return m.appendJSON(b, v, 0) }

func (m *Meter) appendJSON(b []byte, v Value, depth int) []byte {
	m.Enter(depth)
	switch v.kind {
	case List:
		b = append(b, '[')
		for i, item := range v.Items() {
			b = m.appendJSON(comma(b, i), item, depth+1)
		}
		return append(b, ']')
	case Dict, Entity:
		b = append(b, '{')
		for i, key := range v.Keys() {
			m.Alloc(len(key))
			b = m.appendJSON(append(AppendQuoted(comma(b, i), key), ':'), v.Values()[i], depth+1)
		}
		return append(b, '}')
	}
	before := len(b)
	b = appendScalar(b, v)
	m.Alloc(len(b) - before)
	return b
}

func comma(b []byte, i int) []byte {
	if i > 0 {
		return append(b, ',')
	}
	return b
}

func appendScalar(b []byte, v Value) []byte {
	switch v.kind {
	case Boolean:
		return strconv.AppendBool(b, v.Bool())
	case Integer:
		return strconv.AppendInt(b, v.n, 10)
	case Float:
		return appendFloat(b, v.Float())
	case Decimal:
		return appendDecimal(b, v)
	case String:
		return AppendQuoted(b, v.Str())
	case Date:
		return v.Time().AppendFormat(b, `"`+time.DateOnly+`"`)
	case DateTime:
		return v.Time().AppendFormat(b, `"`+time.RFC3339Nano+`"`)
	}
	return append(b, "null"...)
}

func appendFloat(b []byte, f float64) []byte {
	if f == 0 {
		return append(b, "0.0"...)
	}
	if size := math.Abs(f); size < 1e-6 || size >= 1e21 {
		return strconv.AppendFloat(b, f, 'e', -1, 64)
	}
	start := len(b)
	if b = strconv.AppendFloat(b, f, 'f', -1, 64); bytes.IndexByte(b[start:], '.') < 0 {
		b = append(b, ".0"...)
	}
	return b
}

// AppendQuoted writes s as a JSON string.
func AppendQuoted(b []byte, s string) []byte {
	b, _ = jsontext.AppendQuote(b, s) // the only error is invalid UTF-8, which it replaces
	return b
}

// Text returns v for a message: strings, dates and times bare, and the rest as JSON.
func (m *Meter) Text(v Value) string {
	if v.kind == String {
		return v.Str()
	}
	b := m.AppendJSON(nil, v)
	if v.kind == Date || v.kind == DateTime {
		b = b[1 : len(b)-1]
	}
	return string(b)
}

// ParseTime reads a Date or a DateTime in RFC 3339's form. A time may lack its offset only if
// there is a zone to read it in.
func ParseTime(kind Kind, text string, zone *time.Location) (Value, bool) {
	if kind == Date {
		t, err := time.Parse(time.DateOnly, text)
		return OfDate(t), err == nil
	}
	if len(text) < len(time.DateTime) {
		return Value{}, false
	}
	if zone != nil && text[10] == ' ' {
		text = text[:10] + "T" + text[11:]
	}
	upper := bytes.ToUpper([]byte(text))
	if zone != nil && !bytes.ContainsAny(upper[len(time.DateOnly):], "Z+-") {
		t, err := time.ParseInLocation("2006-01-02T15:04:05", string(upper), zone)
		return OfTime(t), err == nil
	}
	// Parsing in UTC keeps the machine's own zone, and so its daylight saving, out of the value.
	t, err := time.ParseInLocation(time.RFC3339, string(upper), time.UTC)
	return OfTime(t), err == nil
}
