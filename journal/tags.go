package journal

import (
	"encoding/json"
	"slices"
)

// A tag is a text by which runs are selected: it says that a run called a tool, broke a rule, or
// had a value in its context. A store indexes the tags of each run's records.

// Tags returns the tags that a record gives its run.
func (r *Record) Tags() (tags []string) {
	if tool := r.tool(); tool != "" {
		tags = append(tags, toolTag(tool))
	}
	for _, fault := range r.faults() {
		tags = append(tags, ruleTag(fault.Rule))
	}
	if r.Start != nil {
		for key, value := range r.Start.Context {
			tags = append(tags, contextTag(key, contextText(value)))
		}
	}
	return tags
}

// Tags returns the tags that a run must have to match the filter.
func (f Filter) Tags() (tags []string) {
	if f.Tool != "" {
		tags = append(tags, toolTag(f.Tool))
	}
	if f.Rule != "" {
		tags = append(tags, ruleTag(f.Rule))
	}
	for key, text := range f.Context {
		tags = append(tags, contextTag(key, text))
	}
	return tags
}

// HasTag reports whether the summary shows that its run has a tag. It knows those of tools and rules.
func (s *Summary) HasTag(tag string) bool {
	return slices.ContainsFunc(s.Tools, func(tool string) bool { return toolTag(tool) == tag }) ||
		slices.ContainsFunc(s.Rules, func(rule string) bool { return ruleTag(rule) == tag })
}

func toolTag(tool string) string         { return "tool:" + tool }
func ruleTag(rule string) string         { return "rule:" + rule }
func contextTag(key, text string) string { return "context:" + key + "=" + text }

// contextText writes a value as a command line does: a string bare, and anything else as JSON.
func contextText(value any) string {
	if text, ok := value.(string); ok {
		return text
	}
	data, _ := json.Marshal(value) // a recorded context came from JSON
	return string(data)
}

// tool returns the tool that a record calls. It leaves out the names that a model made up, since
// there is no end to them.
func (r *Record) tool() string {
	if r.Call == nil || slices.ContainsFunc(r.Call.Faults, func(f Fault) bool { return f.Rule == RuleUnknownTool }) {
		return ""
	}
	return r.Call.Tool
}

// faults returns the rules that a record reports as broken, by a call or by a result.
func (r *Record) faults() []Fault {
	switch {
	case r.Call != nil:
		return r.Call.Faults
	case r.Result != nil:
		return r.Result.Faults
	}
	return nil
}

// haveTags reports whether the records have all of the tags between them.
func haveTags(records []Record, tags []string) bool {
	for _, tag := range tags {
		if !slices.ContainsFunc(records, func(r Record) bool { return slices.Contains(r.Tags(), tag) }) {
			return false
		}
	}
	return true
}
