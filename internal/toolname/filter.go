package toolname

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/internal/suggest"
)

// MaxLength is the longest name that the API accepts.
const MaxLength = 128

// Valid returns the name with _ for each character that the API refuses, cut to [MaxLength].
func Valid(name string) string {
	return fmt.Sprintf("%.*s", MaxLength, strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || r == '-' {
			return r
		}
		return '_'
	}, name))
}

// A Filter holds the patterns of an include list and an exclude list. In a pattern, * matches any
// text. A pattern matches a name as it was given, or as [Valid] writes it.
type Filter struct {
	Include []string // empty for all names
	Exclude []string
}

func filterMatches(pattern, name string) bool {
	return Glob(pattern, name) || Glob(pattern, Valid(name))
}

// Allows reports whether something that goes by any of the names is included, and by none of them excluded.
func (f Filter) Allows(names ...string) bool {
	matches := func(pattern string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return filterMatches(pattern, name) })
	}
	return (len(f.Include) == 0 || slices.ContainsFunc(f.Include, matches)) && !slices.ContainsFunc(f.Exclude, matches)
}

// Demands reports whether the include list spells the name out, with no *.
func (f Filter) Demands(name string) bool {
	return slices.Contains(f.Include, name) || slices.Contains(f.Include, Valid(name))
}

// Check reports each pattern that matches none of the names. It is most likely a slip, and in an
// exclude list a dangerous one. The noun says what the names belong to, such as "tools".
func (f Filter) Check(noun string, names []string) error {
	var errs []error
	check := func(list string, patterns []string) {
		for _, pattern := range patterns {
			if !slices.ContainsFunc(names, func(name string) bool { return filterMatches(pattern, name) }) {
				errs = append(errs, fmt.Errorf("%s has %q, which matches none of its %s%s", list, pattern, noun, suggest.Hint(pattern, names)))
			}
		}
	}
	check("include", f.Include)
	check("exclude", f.Exclude)
	return errors.Join(errs...)
}
