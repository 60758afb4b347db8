package toolgate

import (
	"errors"
	"fmt"
	"slices"

	"github.com/toolgate/toolgate/internal/suggest"
	"github.com/toolgate/toolgate/internal/toolname"
)

// Patterns select tools by name, as "rule on" does in APE. In a pattern, * matches any text. Letter
// case, "-" for "_" and a tool's mcp__SERVER__ prefix make no difference.
type Patterns struct{ On, Except []string }

// Apply returns the tools, with the options applied to those that match a pattern of On and none of
// Except. A pattern that matches no tool is an error, since it is probably misspelt.
func (p Patterns) Apply(tools []Tool, options ...Option) ([]Tool, error) {
	if len(p.On) == 0 {
		return nil, errors.New(`Patterns.On is empty; "*" matches every tool`)
	}
	applied := slices.Clone(tools)
	names := make([]string, len(tools))
	for i, tool := range tools {
		names[i] = tool.Name
		if toolname.Selects(p.On, p.Except, tool.Name) {
			applied[i] = tool.With(options...)
		}
	}
	var errs []error
	for _, pattern := range slices.Concat(p.On, p.Except) {
		if !toolname.MatchesAny(pattern, names) {
			errs = append(errs, fmt.Errorf("the pattern %s matches no tool%s", pattern, suggest.Hint(pattern, names)))
		}
	}
	if len(errs) > 0 {
		return nil, errors.Join(errs...)
	}
	return applied, nil
}
