// Package mcpcontent compares the two halves of an MCP tool result, for both the client and the
// server. A result has content, which is what a model is shown, and may have structured content.
// The protocol says that the content should repeat the structured content, but it often holds only
// a summary.
package mcpcontent

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/toolgate/toolgate/journal"
)

// Repeats reports whether the parts of a result's content already hold all of its structured
// content. It knows the ways in which MCP SDKs derive one from the other: the value is the text of
// a part, or is a list with an item for each part, and either may be wrapped in an object with one
// member.
func Repeats(parts []gjson.Result, structured gjson.Result) bool {
	shown := map[string]bool{}
	for _, part := range parts {
		if part.Get("type").Str != "text" {
			shown[canonical(part.Raw)] = true
			continue
		}
		text := part.Get("text")
		if structured.Type == gjson.JSON && strings.Contains(text.Str, structured.Raw) {
			return true
		}
		shown[canonical(text.Raw)] = true // the text as a JSON string
		if gjson.Valid(text.Str) {
			shown[canonical(text.Str)] = true
		}
	}
	missing := func(value gjson.Result) bool { return !shown[canonical(value.Raw)] }
	repeated := func(value gjson.Result) bool {
		if !missing(value) {
			return true
		}
		return value.IsArray() && value.Get("0").Exists() && !slices.ContainsFunc(value.Array(), missing)
	}
	if repeated(structured) {
		return true
	}
	members := structured.Map()
	for _, member := range members {
		return len(members) == 1 && repeated(member)
	}
	return false
}

func canonical(value string) string { return journal.CanonicalInput(json.RawMessage(value)) }
