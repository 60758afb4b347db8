// Package toolname matches the names of tools. Clients spell one tool in several ways, such as
// refund, Refund and mcp__shop__refund, and a rule has to apply under all of them.
package toolname

import (
	"slices"
	"strings"
)

const mcpPrefix = "mcp__"

// Plain returns a name in lower case, with "_" for "-".
func Plain(name string) string { return strings.ReplaceAll(strings.ToLower(name), "-", "_") }

// Bare returns a name without its mcp__SERVER__ prefix.
func Bare(name string) string { return readings(name)[0] }

func hasMCPPrefix(name string) bool {
	return len(name) >= len(mcpPrefix) && strings.EqualFold(name[:len(mcpPrefix)], mcpPrefix)
}

// readings returns what a tool's own name may be, longest first. There are several only if "__"
// occurs again after the prefix, since it may then belong to the server's name or to the tool's.
func readings(name string) []string {
	if !hasMCPPrefix(name) {
		return []string{name}
	}
	var found []string
	_, rest, more := strings.Cut(name[len(mcpPrefix):], "__")
	for more {
		found = append(found, rest)
		_, rest, more = strings.Cut(rest, "__")
	}
	if found == nil {
		return []string{name}
	}
	return found
}

// Find returns the value for a tool: the one under its whole plain name, or else under what follows
// its prefix. It returns nil if there is none.
func Find[T any](byPlainName map[string]*T, tool string) *T {
	if found := FindAll(byPlainName, tool); found != nil {
		return found[0]
	}
	return nil
}

// FindAll is [Find] for every name that the tool has a value under, longest first.
func FindAll[T any](byPlainName map[string]*T, tool string) (found []*T) {
	if len(byPlainName) == 0 {
		return nil
	}
	name := Plain(tool)
	for _, own := range slices.Compact(append([]string{name}, readings(name)...)) {
		if value := byPlainName[own]; value != nil {
			found = append(found, value)
		}
	}
	return found
}

// Matches reports whether a pattern, in which * stands for any text, matches a tool. The tool's
// prefix counts only if the pattern starts with mcp__ too.
func Matches(pattern, tool string) bool { return Selects([]string{pattern}, nil, tool) }

// Same reports whether a tool is the one that a rule names in full.
func Same(name, tool string) bool { return !strings.Contains(name, "*") && Matches(name, tool) }

// Selects reports whether a tool matches a pattern of on and none of except. A name that can be
// read in several ways is selected if any of its readings is, so that none escapes a rule.
func Selects(on, except []string, tool string) bool {
	return slices.ContainsFunc(readings(tool), func(own string) bool {
		matches := func(pattern string) bool {
			if hasMCPPrefix(pattern) {
				return Glob(Plain(pattern), Plain(tool))
			}
			return Glob(Plain(pattern), Plain(own))
		}
		return slices.ContainsFunc(on, matches) && !slices.ContainsFunc(except, matches)
	})
}

// MatchesAny reports whether a pattern matches one of the tools.
func MatchesAny(pattern string, tools []string) bool {
	return slices.ContainsFunc(tools, func(tool string) bool { return Matches(pattern, tool) })
}

// Glob reports whether a pattern matches text. It differs from path.Match in that only * is special, and it matches "/" too.
func Glob(pattern, text string) bool {
	part, pattern, more := strings.Cut(pattern, "*")
	if !more {
		return part == text
	}
	text, ok := strings.CutPrefix(text, part)
	for ok {
		part, pattern, more = strings.Cut(pattern, "*")
		if !more {
			return strings.HasSuffix(text, part)
		}
		_, text, ok = strings.Cut(text, part)
	}
	return false
}
