package schema

import (
	"bytes"
	"encoding/json"
)

// Decode stores a checked input in a Go value.
func Decode(input []byte, into any) []Fault {
	dec := json.NewDecoder(bytes.NewReader(input))
	dec.UseNumber()
	if err := dec.Decode(into); err != nil {
		return []Fault{{rule, "", err.Error()}}
	}
	return nil
}
