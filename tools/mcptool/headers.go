package mcptool

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// From version 2026-07-28, a property of a tool's schema may have "x-mcp-header": "NAME". Over HTTP
// the client must then repeat that argument in the header Mcp-Param-NAME, or the server refuses the
// call. The SDK can do this, but only for tools that it has listed on the same connection, and not
// for a schema in which any property has a list of types.

// A headerArgument is an argument that is repeated in a header.
type headerArgument struct {
	header string
	path   []string // the names of the properties that lead to it
}

// headerArguments returns those of an object's schema, at any depth.
func headerArguments(schema gjson.Result, path ...string) ([]headerArgument, error) {
	var found []headerArgument
	for name, property := range schema.Get("properties").Map() {
		propertyPath := slices.Concat(path, []string{name})
		if header := property.Get("x-mcp-header"); header.Exists() {
			if !isHeaderName(header.Str) {
				return nil, fmt.Errorf("the x-mcp-header of %q is not a valid name for a header", name)
			}
			found = append(found, headerArgument{header: "Mcp-Param-" + header.Str, path: propertyPath})
		}
		nested, err := headerArguments(property, propertyPath...)
		if err != nil {
			return nil, err
		}
		found = append(found, nested...)
	}
	return found, nil
}

func isHeaderName(name string) bool {
	return name != "" && !strings.ContainsFunc(name, func(r rune) bool {
		return r <= ' ' || r > '~' || strings.ContainsRune(`"(),/:;<=>?@[\]{}`, r)
	})
}

// headersFor returns the headers of a call. An argument that is absent or null has none.
func headersFor(arguments []headerArgument, input json.RawMessage) map[string]string {
	headers := map[string]string{}
	for _, argument := range arguments {
		value := gjson.ParseBytes(input)
		for _, name := range argument.path {
			value = value.Map()[name]
		}
		switch value.Type {
		case gjson.String:
			headers[argument.header] = headerText(value.Str)
		case gjson.True, gjson.False:
			headers[argument.header] = value.Raw
		case gjson.Number: // the protocol allows only integers that a float64 holds exactly
			headers[argument.header] = strconv.FormatFloat(value.Num, 'f', -1, 64)
		}
	}
	return headers
}

// headerText encodes text that a header would not carry unchanged, or that looks encoded already.
func headerText(text string) string {
	const prefix, suffix = "=?base64?", "?="
	printable := !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' })
	looksEncoded := strings.HasPrefix(text, prefix) && strings.HasSuffix(text, suffix)
	if printable && !looksEncoded && strings.TrimSpace(text) == text {
		return text
	}
	return prefix + base64.StdEncoding.EncodeToString([]byte(text)) + suffix
}
