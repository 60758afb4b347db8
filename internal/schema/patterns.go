package schema

import (
	"errors"
	"regexp"
	"regexp/syntax"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// maxPatternSize bounds a schema's patterns together, with their repetitions written out.
const maxPatternSize = 200_000

// A patternSet compiles each pattern of one schema once, within a budget.
type patternSet struct {
	compiled map[string]*regexp.Regexp
	size     int
}

var errPatternsTooLarge = errors.New("its patterns are too large; use minLength and maxLength in place of long repetitions")

func (p *patternSet) compile(text string) (jsonschema.Regexp, error) {
	if re := p.compiled[text]; re != nil {
		return re, nil
	}
	tree, err := syntax.Parse(text, syntax.Perl)
	if err != nil {
		return nil, err
	}
	if p.size += patternSize(tree); p.size > maxPatternSize {
		return nil, errPatternsTooLarge
	}
	p.compiled[text], err = regexp.Compile(text)
	return p.compiled[text], err
}

func patternSize(re *syntax.Regexp) int {
	size := 1
	if re.Op == syntax.OpLiteral {
		size = len(re.Rune)
	}
	for _, sub := range re.Sub {
		size += patternSize(sub)
	}
	return size * max(re.Min, re.Max, 1)
}

// regexFormat replaces the library's, which would compile each input into the schema's patternSet.
var regexFormat = &jsonschema.Format{Name: "regex", Validate: func(v any) error {
	_, err := syntax.Parse(v.(string), syntax.Perl)
	return err
}}
