package schema

import (
	"encoding/json"
	"strings"

	"github.com/tidwall/gjson"
)

// IsRecursive reports whether the references of a schema that [Schema.ForAPI] wrote form a cycle.
func IsRecursive(sent json.RawMessage) bool {
	root := gjson.ParseBytes(sent)
	definitions := root.Get("$defs").Map()
	open := map[string]bool{} // true while a definition is being walked, and false once it has been
	var leadsBack func(value gjson.Result) bool
	follow := func(reference string) bool {
		name, isDefinition := strings.CutPrefix(reference, "#/$defs/")
		if isOpen, seen := open[name]; seen || !isDefinition {
			return isOpen || reference == "#"
		}
		open[name] = true
		defer func() { open[name] = false }()
		return leadsBack(definitions[name])
	}
	leadsBack = func(value gjson.Result) bool {
		if value.Type != gjson.JSON {
			return false
		}
		for key, member := range value.ForEach {
			if key.Str == "$ref" && member.Type == gjson.String && follow(member.Str) || leadsBack(member) {
				return true
			}
		}
		return false
	}
	return leadsBack(root)
}
