package journal

import (
	"bytes"
	"encoding/json"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgate/toolgate/internal/wire/rawjson"
)

// CanonicalInput returns a text that two inputs share exactly when they are the same JSON value.
// Spacing, the order of keys, escapes and the spelling of numbers make no difference, and numbers
// are compared exactly, however large. Input that is not valid JSON, or that repeats a key, is
// returned as it is.
func CanonicalInput(input json.RawMessage) string {
	if !jsontext.Value(input).IsValid() {
		return string(input)
	}
	// The input is valid, so nothing below can fail, and reading stops only at its end.
	var respelled bytes.Buffer
	decoder, encoder := jsontext.NewDecoder(bytes.NewReader(input)), jsontext.NewEncoder(&respelled)
	for {
		token, err := decoder.ReadToken()
		if err != nil {
			break
		}
		if token.Kind() == '0' {
			_ = encoder.WriteValue(jsontext.Value(canonicalNumber(token.String())))
		} else {
			_ = encoder.WriteToken(token)
		}
	}
	// Value.Canonicalize would also round numbers to float64, and so confuse large ids.
	value := jsontext.Value(respelled.Bytes())
	_ = value.Format(jsontext.ReorderRawObjects(true))
	return string(value)
}

// canonicalNumber writes a JSON number as an integer with no zero at either end, and an exponent.
func canonicalNumber(number string) string {
	mantissa, exponentText, hasExponent := strings.Cut(strings.ToLower(number), "e")
	mantissa, negative := strings.CutPrefix(mantissa, "-")
	whole, fraction, _ := strings.Cut(mantissa, ".")
	digits := strings.TrimLeft(whole+fraction, "0")
	if digits == "" {
		return "0"
	}
	exponent, err := strconv.ParseInt(exponentText, 10, 32)
	if hasExponent && err != nil {
		return number // far beyond what the gate admits
	}
	significant := strings.TrimRight(digits, "0")
	exponent += int64(len(digits) - len(significant) - len(fraction))
	if negative {
		significant = "-" + significant
	}
	return significant + "e" + strconv.FormatInt(exponent, 10)
}

func sameInput(a, b json.RawMessage) bool {
	return bytes.Equal(a, b) || !differInText(a, b) && CanonicalInput(a) == CanonicalInput(b)
}

// differInText reports whether two inputs have a member of the same name and place whose texts differ.
// That tells most calls of a tool apart, for a small part of the cost of their canonical forms.
func differInText(a, b json.RawMessage) bool {
	first, _ := rawjson.Parse(a) // what is not JSON has no members
	second, _ := rawjson.Parse(b)
	type member struct {
		name  []byte
		value rawjson.Value
	}
	rest := make([]member, 0, 8)
	for name, value := range first.Members() {
		rest = append(rest, member{name, value})
	}
	for name, value := range second.Members() {
		if len(rest) == 0 {
			break
		}
		other := rest[0]
		rest = rest[1:]
		if bytes.Equal(name, other.name) && !bytes.Equal(value.Bytes(), other.value.Bytes()) {
			return true
		}
	}
	return false
}
