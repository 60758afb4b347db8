package schema

import (
	"encoding/json"
	"fmt"
	"reflect"

	"github.com/invopop/jsonschema"
)

// For returns the schema of a Go type.
func For(t reflect.Type) (raw json.RawMessage, err error) {
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("no schema for %v: %v", t, r)
		}
	}()
	s := (&jsonschema.Reflector{Anonymous: true, ExpandedStruct: true}).ReflectFromType(t)
	s.Version = ""
	return json.Marshal(s)
}
