package schema

import (
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/toolgate/toolgate/internal/pattern"
)

const tooMuchMatching = "matching the schema's patterns takes too much work; send shorter or simpler text"

// matches reports false once the work is used up. The check then fails whatever its verdict,
// since a "not" or an "if" could have turned that false into a pass.
func (c *checker) matches(p *pattern.Pattern, text string) bool {
	found := c.matcher.Match(p, text)
	c.noteExhaustion()
	return found
}

func (c *checker) hasFormat(f *format, text string) bool {
	if f.accepts != nil {
		return f.accepts(text)
	}
	valid := c.matcher.IsPattern(text)
	c.noteExhaustion()
	return valid
}

// noteExhaustion records the value at which the work ran out.
func (c *checker) noteExhaustion() {
	if c.matcher.Exhausted() && c.exhausted == nil {
		c.exhausted = &Fault{rule, c.pointer(), tooMuchMatching}
	}
}

// A patternSet compiles the patterns of one schema for the library, which asks for each more than once.
type patternSet struct {
	budget   pattern.Budget
	compiled map[string]*pattern.Pattern
	size     int // in bytes
}

func newPatternSet() *patternSet {
	return &patternSet{budget: pattern.DefaultBudget, compiled: map[string]*pattern.Pattern{}}
}

func (s *patternSet) compile(text string) (jsonschema.Regexp, error) {
	if s.compiled[text] == nil {
		p, err := s.budget.Compile(text)
		if err != nil {
			return nil, err
		}
		s.compiled[text] = p
		s.size += p.Size()
	}
	return libraryPattern{s.compiled[text]}, nil
}

// A libraryPattern lets the library hold a pattern. The library validates only schemas, and so
// matches only the patterns of its metaschemas.
type libraryPattern struct{ *pattern.Pattern }

func (libraryPattern) MatchString(string) bool { panic("the library was asked to match a pattern") }
