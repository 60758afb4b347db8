// Package ruletest runs files of cases against their rules, for "toolgate test".
//
// A case is turned into the records that a run would have, and its call is given to the judge that
// every way in uses. No tool runs, and nothing is stored.
package ruletest

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/ape"
	"github.com/toolgate/toolgate/internal/config"
	"github.com/toolgate/toolgate/journal"
)

// A Suite is a set of files of cases. The zero value has none.
type Suite struct {
	files []*config.Cases
	heard []ape.Fault // the constraints that failed while the present case was judged
	fired map[ape.Position]bool
}

// Load adds a file. The error is [config.Faults].
func (s *Suite) Load(path string) error {
	file, err := config.LoadCases(path, func(fault ape.Fault) { s.heard = append(s.heard, fault) })
	if err == nil {
		s.files = append(s.files, file)
	}
	return err
}

// A Result is how a case was judged.
type Result struct {
	Case    *config.Case
	Verdict string
	Faults  []journal.Fault
	// Failure says how that differs from what the case expects. It is empty if the case passed.
	Failure string
	// IsUnknownTool means that no contract or pattern mentions the case's tool, which may be misspelt.
	IsUnknownTool bool
}

// Run judges every case, in order.
func (s *Suite) Run(ctx context.Context) (results []Result, _ error) {
	s.fired = map[ape.Position]bool{}
	for _, file := range s.files {
		judge, err := newJudge(file.Program)
		if err != nil {
			return nil, err
		}
		for i := range file.Cases {
			c := &file.Cases[i]
			s.heard = nil
			r := Result{Case: c, IsUnknownTool: !judge.knows(c.Tool)}
			r.Verdict, r.Faults, err = judge.judge(ctx, c)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", c.Position(), err)
			}
			r.Failure = r.compare(s.noteFired(r.Faults))
			results = append(results, r)
		}
	}
	return results, nil
}

// noteFired marks the constraints that gave a verdict its faults, and reports whether there are any.
// A rule that asked but lost to a refusal has not fired.
func (s *Suite) noteFired(faults []journal.Fault) (found bool) {
	for _, heard := range s.heard {
		isInVerdict := slices.ContainsFunc(faults, func(f journal.Fault) bool {
			return f.Rule == heard.Rule && f.Ask == heard.Ask && strings.Contains(f.Message, heard.Message)
		})
		if isInVerdict {
			s.fired[absolute(heard.Position)], found = true, true
		}
	}
	return found
}

// absolute makes positions equal however their file was reached.
func absolute(p ape.Position) ape.Position {
	if path, err := filepath.Abs(p.File); err == nil {
		p.File = path
	}
	return p
}

func (r *Result) compare(constraintFired bool) string {
	c := r.Case
	var rules []string
	for _, fault := range r.Faults {
		rules = append(rules, fault.Rule)
	}
	got, want := describe(r.Verdict, rules), describe(c.Verdict, c.Rules)
	hasMessage := func(f journal.Fault) bool { return strings.Contains(f.Message, c.Message) }
	switch {
	case r.Verdict != c.Verdict, len(c.Rules) > 0 && got != want:
		return fmt.Sprintf("expected %s, but it was %s", want, got)
	case c.Message != "" && !slices.ContainsFunc(r.Faults, hasMessage):
		return fmt.Sprintf("it was %s, but no message has %q", got, c.Message)
	case len(c.Rules) == 0 && len(r.Faults) > 0 && !constraintFired:
		// Otherwise a slip in the case, such as a missing field, would pass for the refusal that it tests.
		return fmt.Sprintf("it was %s, and not because a constraint was false; if that is meant, name the rule", got)
	}
	return ""
}

func describe(verdict string, rules []string) string {
	if len(rules) == 0 {
		return verdict
	}
	return verdict + " under " + strings.Join(slices.Compact(slices.Sorted(slices.Values(rules))), ", ")
}

// Unfired returns the constraints that were in no verdict of [Suite.Run], and how many there are in all.
func (s *Suite) Unfired() (unfired []ape.Constraint, total int) {
	seen := map[ape.Position]bool{}
	for _, file := range s.files {
		for _, constraint := range file.Program.Constraints() {
			at := absolute(constraint.Position)
			if !seen[at] && !s.fired[at] {
				unfired = append(unfired, constraint)
			}
			seen[at] = true
		}
	}
	return unfired, len(seen)
}
