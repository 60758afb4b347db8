package llm

import (
	"slices"
	"strings"
)

// clientToolTypes are the types of the tools that a client runs, without their dates.
var clientToolTypes = []string{"", "custom", "bash", "text_editor", "computer", "memory", "wait", "computer_toolset", "browser_toolset"}

// IsServerToolType reports whether the API itself runs a tool of that type. A type that is not known is taken for one.
func IsServerToolType(kind string) bool {
	return !slices.Contains(clientToolTypes, strings.TrimRight(kind, "_0123456789"))
}
