package ape

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/ape/internal/compile"
	"github.com/toolgate/toolgate/ape/internal/syntax"
	"github.com/toolgate/toolgate/ape/internal/value"
	"github.com/toolgate/toolgate/internal/toolname"
)

// A Rule is a "rule on" block: constraints for every tool whose name matches, beside the tool's
// own contract.
type Rule struct {
	task       *Task // a contract that no name refers to
	on, except []string
}

func newRule(task *Task) *Rule {
	texts := func(names []syntax.Name) (list []string) {
		for _, name := range names {
			list = append(list, name.Text)
		}
		return list
	}
	return &Rule{task, texts(task.compiled.Shared.On), texts(task.compiled.Shared.Except)}
}

// Rules returns the "rule on" blocks of the files that were loaded or imported.
func (p *Program) Rules() []*Rule { return slices.Clone(p.rules) }

func (p *Program) tasksAndRules() []*Task {
	tasks := p.Tasks()
	for _, rule := range p.rules {
		tasks = append(tasks, rule.task)
	}
	return tasks
}

// AppliesTo reports whether the rule's patterns select a tool. Letter case, "-" for "_" and the
// tool's mcp__SERVER__ prefix make no difference.
func (r *Rule) AppliesTo(tool string) bool { return toolname.Selects(r.on, r.except, tool) }

// Check returns the rule's types and constraints as a check for a tool, whose schema may be nil.
func (r *Rule) Check(tool toolgate.Tool) toolgate.Check {
	if tool.Schema == nil {
		return r.task.check(compile.UnknownSchema)
	}
	return r.task.check(compile.ToolSchema)
}

// A Pattern is a name or a pattern in the header of a [Rule].
type Pattern struct {
	Text     string
	Position Position
}

// UnmatchedPatterns returns the patterns that match none of the tools. With no tools, that is all of them.
func (p *Program) UnmatchedPatterns(tools []string) (unmatched []Pattern) {
	for _, rule := range p.rules {
		shared := rule.task.compiled.Shared
		for _, pattern := range slices.Concat(shared.On, shared.Except) {
			if !toolname.MatchesAny(pattern.Text, tools) {
				unmatched = append(unmatched, Pattern{pattern.Text, p.position(pattern.Pos)})
			}
		}
	}
	return unmatched
}

// CheckRules reports each pattern that matches none of the tools, and each rule that disagrees with
// their schemas. The tools must be all that there are.
func (p *Program) CheckRules(tools ...toolgate.Tool) error {
	var errs []error
	for _, rule := range p.rules {
		errs = append(errs, rule.agreesWithAll(tools))
	}
	names := namesOf(tools)
	for _, pattern := range p.UnmatchedPatterns(names) {
		errs = append(errs, fmt.Errorf("%s: the pattern %s matches no tool%s", pattern.Position, pattern.Text, didYouMean(pattern.Text, names)))
	}
	return errors.Join(errs...)
}

// RuleChecks returns the checks of the rules that apply to a tool.
func (p *Program) RuleChecks(tool toolgate.Tool) (checks []toolgate.Check) {
	for _, rule := range p.rules {
		if rule.AppliesTo(tool.Name) {
			checks = append(checks, rule.Check(tool))
		}
	}
	return checks
}

// bindRules adds to a tool the checks of the rules that apply to it, and tells the model of them.
func (p *Program) bindRules(tool toolgate.Tool) toolgate.Tool {
	var constraints, notes []string
	for _, rule := range p.rules {
		if rule.AppliesTo(tool.Name) {
			constraints = append(constraints, rule.task.compiled.Rules...)
			notes = append(notes, rule.task.compiled.Notes...)
		}
	}
	text := section("Rules that it shares with other tools:", constraints) + section("Notes that it shares with other tools:", notes)
	text = strings.TrimSpace(strings.ReplaceAll(text, "{tool}", tool.Name))
	if !strings.Contains(tool.Description, text) { // a tool of [Program.Tools] has it already
		tool.Description = strings.TrimSpace(tool.Description + "\n\n" + text)
	}
	tool.Checks = append(slices.Clip(tool.Checks), p.RuleChecks(tool)...)
	return tool
}

// agreesWithAll compares the rule's inputs with the schemas of the tools that it applies to. Some
// of those may lack an input that is optional, but if all do, it is probably misspelt.
func (r *Rule) agreesWithAll(tools []toolgate.Tool) error {
	tools = slices.DeleteFunc(slices.Clone(tools), func(tool toolgate.Tool) bool { return !r.AppliesTo(tool.Name) })
	var errs []error
	for _, field := range r.task.compiled.Input.Fields {
		var absences []error
		for _, tool := range tools {
			err := r.compareInput(field, tool)
			if err != nil && !field.Required && r.compareInput(&value.Field{Name: field.Name, Type: value.AnyType}, tool) != nil {
				absences = append(absences, err)
			} else {
				errs = append(errs, err)
			}
		}
		if len(absences) == len(tools) {
			errs = append(errs, cmp.Or(absences...))
		}
	}
	return errors.Join(errs...)
}

func (r *Rule) compareInput(field *value.Field, tool toolgate.Tool) error {
	input := &value.Type{Kind: value.Entity}
	input.AddField(field)
	differences, err := differences(input, tool.Schema)
	if err != nil {
		return fmt.Errorf("the schema of %s is not JSON: %w", tool.Name, err)
	}
	if len(differences) > 0 {
		return fmt.Errorf("%s: the rule disagrees with the tool %s: %s", r.task.Position(), tool.Name, strings.Join(differences, "; "))
	}
	return nil
}
