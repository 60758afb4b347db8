package external

import (
	"slices"

	"github.com/toolgate/toolgate/ape"
	"github.com/toolgate/toolgate/internal/toolname"
)

func (p *Policy) taskFor(tool string) *ape.Task {
	if task := p.tasks[tool]; task != nil {
		return task
	}
	return toolname.Find(p.tasks, tool)
}

// settingsFor returns all the entries that match a tool, closest first.
func (p *Policy) settingsFor(tool string) []*Tool {
	found := toolname.FindAll(p.named, tool)
	for _, pattern := range p.patterns {
		if pattern.matches(tool) {
			found = append(found, pattern)
		}
	}
	return found
}

// Names reports whether a contract or an entry names a tool in full.
func (p *Policy) Names(tool string) bool { return p.taskFor(tool) != nil || p.isNamed(tool) }

// isNamed reports whether an entry names a tool in full.
func (p *Policy) isNamed(tool string) bool { return toolname.Find(p.named, tool) != nil }

// matches is for a name with a *, which may also stand inside a tool's mcp__SERVER__ prefix.
func (t *Tool) matches(tool string) bool {
	return toolname.Matches(t.Name, tool) || toolname.Glob(t.Name, toolname.Plain(tool))
}

func (p *Policy) hasRuleFor(tool string) bool {
	return slices.ContainsFunc(p.rules, func(rule *ape.Rule) bool { return rule.AppliesTo(tool) })
}

// HistoryName returns the name under which contracts find a tool's calls. See [journal.History.Alias].
func (p *Policy) HistoryName(tool string) string {
	if task := p.taskFor(tool); task != nil {
		return task.Name()
	}
	if settings := toolname.Find(p.named, tool); settings != nil {
		return settings.Name
	}
	return tool
}
