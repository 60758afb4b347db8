package guard

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/pattern"
	"github.com/toolgate/toolgate/internal/schema"
	"github.com/toolgate/toolgate/llm"
)

// Rules say what a tool's result must look like. A result that breaks one is withheld, and the
// model is told that the tool did run. Zero values state no rule.
//
// In a result that is not one JSON value, Forbidden looks for the field's name in quotes, followed by a
// colon, anywhere in the text. Outliers begins after 8 results. It notes one whose length, latency or
// top-level number is both 4 standard deviations, on a log scale, and about 5 times away from the
// recent ones, or that lacks a field which the last 8 had.
type Rules struct {
	// Schema is a JSON Schema for the result.
	Schema json.RawMessage
	// Required and Forbidden name fields, as in "order.id". A path that meets an array applies
	// to each of its elements.
	Required, Forbidden []string
	// Patterns are regular expressions as in a JSON Schema, of which the text must match at least one.
	Patterns []string
	// MinLength and MaxLength count the characters of the text.
	MinLength, MaxLength int
	// MinLatency and MaxLatency bound how long the attempt took.
	MinLatency, MaxLatency time.Duration

	// Outliers notes in the journal a result that is unlike the tool's earlier ones. It never
	// withholds one.
	Outliers bool
}

type verifier struct {
	Rules
	schema   *schema.Schema
	patterns []*pattern.Pattern
	usual    baseline
}

func (r *Rules) compile() (*verifier, error) {
	if r == nil {
		return nil, nil
	}
	v := &verifier{Rules: *r}
	var errs []error
	if r.Schema != nil {
		var err error
		v.schema, err = schema.Compile(r.Schema)
		if err != nil {
			errs = append(errs, fmt.Errorf("the result's schema: %w", err))
		}
	}
	budget := pattern.DefaultBudget
	for _, text := range r.Patterns {
		compiled, err := budget.Compile(text)
		if err != nil {
			errs = append(errs, fmt.Errorf("the regexp %.100q: %w", text, err))
		}
		v.patterns = append(v.patterns, compiled)
	}
	for _, path := range slices.Concat(r.Required, r.Forbidden) {
		if slices.Contains(strings.Split(path, "."), "") {
			errs = append(errs, fmt.Errorf("%q is not a field; write it as order.id", path))
		}
	}
	if !isRange(r.MinLength, r.MaxLength) || !isRange(r.MinLatency, r.MaxLatency) {
		errs = append(errs, errors.New("bounds on length and latency cannot be negative, nor a minimum above its maximum"))
	}
	return v, errors.Join(errs...)
}

func isRange[N int | time.Duration](least, most N) bool {
	return least >= 0 && (most == 0 || most >= least)
}

func within[N int | time.Duration](n, least, most N) bool {
	return n >= least && (most == 0 || n <= most)
}

func span[N int | time.Duration](least, most N) string {
	switch {
	case most == 0:
		return fmt.Sprintf("at least %v", least)
	case least == 0:
		return fmt.Sprintf("at most %v", most)
	}
	return fmt.Sprintf("%v to %v", least, most)
}

// Check returns the rules as a check of results, for a tool that somebody else runs. Nobody times such
// a tool, so it leaves out the bounds on latency, and Outliers.
func (r *Rules) Check() (toolgate.Check, error) {
	v, err := r.compile()
	return toolgate.Check{After: func(_ *toolgate.Call, out toolgate.Output, _ *toolgate.History) []toolgate.Fault {
		_, _, faults := v.checkOutput(out)
		return faults
	}}, err
}

// checkOutput also returns the output as text and, if any rule needs that, as JSON.
func (v *verifier) checkOutput(out toolgate.Output) (text string, value gjson.Result, faults []toolgate.Fault) {
	text = cmp.Or(out.Text, string(out.Structured))
	if v.schema != nil || len(v.Required) > 0 || len(v.Forbidden) > 0 || v.Outliers {
		value = parse(out.Value())
	}
	return text, value, slices.Concat(v.checkShape(value), v.checkForbidden(value, out), v.checkText(text))
}

func (v *verifier) verify(call *toolgate.Call, out toolgate.Output, took time.Duration) error {
	text, value, faults := v.checkOutput(out)
	if !within(took, v.MinLatency, v.MaxLatency) {
		faults = append(faults, fault("latency", "", "the call took %v, and should take %s", took.Round(time.Microsecond), span(v.MinLatency, v.MaxLatency)))
	}
	if len(faults) > 0 {
		return Permanent(toolgate.InvalidResult(faults...))
	}
	if v.Outliers {
		for _, flag := range v.usual.observe(len(text), took, value) {
			call.Note(TopicFlag, flag)
		}
	}
	return nil
}

// parse returns a value that does not exist unless text is JSON.
func parse(text string) gjson.Result {
	if !json.Valid([]byte(text)) {
		return gjson.Result{}
	}
	return gjson.Parse(text)
}

func fault(rule, field, format string, args ...any) toolgate.Fault {
	if field != "" {
		field = "/" + strings.NewReplacer("~", "~0", "/", "~1", ".", "/").Replace(field)
	}
	return toolgate.Fault{Rule: rule, Path: field, Message: fmt.Sprintf(format, args...)}
}

func (v *verifier) checkShape(value gjson.Result) (faults []toolgate.Fault) {
	if !value.Exists() && (v.schema != nil || len(v.Required) > 0) {
		return []toolgate.Fault{fault("result", "", "the result is not JSON")}
	}
	if v.schema != nil {
		for _, f := range v.schema.Check([]byte(value.Raw), false).Faults {
			faults = append(faults, toolgate.Fault{Rule: f.Rule, Path: f.Path, Message: f.Message})
		}
	}
	for _, field := range v.Required {
		if _, missing := find(value, field, 0); missing {
			faults = append(faults, fault("required", field, "the result lacks this field"))
		}
	}
	return faults
}

// checkForbidden also looks at a text that the model would be shown in place of the value.
func (v *verifier) checkForbidden(value gjson.Result, out toolgate.Output) (faults []toolgate.Fault) {
	shown := value
	if len(v.Forbidden) > 0 && out.Structured != nil {
		shown = parse(out.Text)
	}
	for _, field := range v.Forbidden {
		present, _ := find(value, field, 0)
		if !shown.Exists() { // JSON lines, or JSON after a log line, where no path can be followed
			present = present || strings.Contains(out.Text, `"`+field[strings.LastIndexByte(field, '.')+1:]+`":`)
		} else if !present && out.Structured != nil {
			present, _ = find(shown, field, 0)
		}
		if present {
			faults = append(faults, fault("forbidden", field, "the result must not have this field"))
		}
	}
	return faults
}

func (v *verifier) checkText(text string) (faults []toolgate.Fault) {
	var matcher pattern.Matcher
	matcher.Allow(pattern.StepsPerValue)
	matched := slices.ContainsFunc(v.patterns, func(p *pattern.Pattern) bool { return matcher.Match(p, text) })
	if matcher.Exhausted() {
		faults = append(faults, fault("pattern", "", "matching the result against its patterns takes too much work"))
	} else if len(v.patterns) > 0 && !matched {
		faults = append(faults, fault("pattern", "", "the result does not match %s", strings.Join(v.Patterns, " or ")))
	}
	if v.MinLength > 0 || v.MaxLength > 0 {
		if n := utf8.RuneCountInString(text); !within(n, v.MinLength, v.MaxLength) {
			faults = append(faults, fault("length", "", "the result has %d characters, and should have %s", n, span(v.MinLength, v.MaxLength)))
		}
	}
	return faults
}

// find reports whether a field is present anywhere that its path leads, and whether it is absent anywhere.
func find(value gjson.Result, path string, depth int) (present, absent bool) {
	if depth > llm.MaxInputDepth { // each level scans its part again, so fail both kinds of rule
		return true, true
	}
	if !value.IsArray() && !value.IsObject() {
		return false, true
	}
	name, rest, deeper := strings.Cut(path, ".")
	inArray, seen := value.IsArray(), false
	value.ForEach(func(key, member gjson.Result) bool {
		var p, a bool
		switch {
		case inArray:
			p, a = find(member, path, depth+1)
		case key.Str != name:
			return true
		case deeper:
			p, a = find(member, rest, depth+1)
		default:
			p = true
		}
		present, absent, seen = present || p, absent || a, true
		return true
	})
	return present, absent || !seen && !inArray
}
