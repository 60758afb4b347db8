// Package jsonfile reads JSON as people write it in settings files, with comments and trailing commas.
package jsonfile

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/jsonc"
)

// Standard returns the text as standard JSON, with every value at the offset that it had. A syntax
// error or a repeated key is an error that names its line.
func Standard(text []byte) ([]byte, error) {
	if jsontext.Value(text).IsValid() {
		return text, nil
	}
	standard := jsonc.ToJSON(text)
	compacted := jsontext.Value(bytes.Clone(standard))
	err := compacted.Format()
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return nil, fmt.Errorf("invalid JSON on line %d: %w", Line(standard, int(syntax.ByteOffset)), syntax.Err)
	}
	return standard, err
}

// Line returns the number of the line that holds an offset.
func Line(text []byte, offset int) int {
	return 1 + bytes.Count(text[:min(offset, len(text))], []byte("\n"))
}
