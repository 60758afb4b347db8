package schema

import (
	"encoding/json"
	"errors"
)

// ForAPI returns the schema to send upstream.
func (s *Schema) ForAPI(strict bool) (json.RawMessage, error) {
	if s.root.admits&kindObject == 0 {
		return nil, errors.New("a tool's input must be an object")
	}
	return s.doc.appendJSON(nil), nil
}
