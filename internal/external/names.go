package external

import (
	"strings"

	"github.com/toolgate/toolgate/ape"
)

// Clients spell one tool in several ways: refund, Refund, mcp__shop__refund. A contract or a setting
// applies under all of them.

// plainName returns a name without the differences that do not matter.
func plainName(name string) string { return strings.ReplaceAll(strings.ToLower(name), "-", "_") }

// closest returns the value for a client's tool: under its whole plain name, or else under what
// follows an MCP server's prefix. A server's name may itself hold "__", so each place is tried.
func closest[T any](byPlainName map[string]*T, tool string) *T {
	name := plainName(tool)
	found := byPlainName[name]
	rest, more := strings.CutPrefix(name, "mcp__")
	for more && found == nil {
		_, rest, more = strings.Cut(rest, "__")
		found = byPlainName[rest]
	}
	return found
}

func (p *Policy) taskFor(tool string) *ape.Task {
	if task := p.tasks[tool]; task != nil {
		return task
	}
	return closest(p.tasks, tool)
}

func (p *Policy) settingsFor(tool string) *Tool {
	if settings := closest(p.named, tool); settings != nil {
		return settings
	}
	for _, pattern := range p.patterns {
		if strings.HasPrefix(plainName(tool), strings.TrimSuffix(pattern.Name, "*")) {
			return pattern
		}
	}
	return nil
}

// HistoryName returns the name under which contracts find a tool's calls. See [journal.History.Alias].
func (p *Policy) HistoryName(tool string) string {
	if task := p.taskFor(tool); task != nil {
		return task.Name()
	}
	if settings := closest(p.named, tool); settings != nil {
		return settings.Name
	}
	return tool
}
