package external

import "slices"

// HasRate reports whether any setting gives a tool a rate limit.
func (p *Policy) HasRate(tool string) bool {
	return slices.ContainsFunc(p.settingsFor(tool), func(t *Tool) bool { return t.Rate != nil })
}
