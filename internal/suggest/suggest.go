// Package suggest finds the name that someone probably meant.
package suggest

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
)

// Hint returns `; did you mean "closest"?` to end a message with, or "" if no candidate is near.
func Hint(name string, candidates []string) string {
	if closest := Closest(name, candidates); closest != "" {
		return fmt.Sprintf("; did you mean %q?", closest)
	}
	return ""
}

// Closest returns the candidate nearest to name, ignoring case, or "" if none is near.
func Closest(name string, candidates []string) string {
	name = strings.ToLower(name)
	length := utf8.RuneCountInString(name)
	best, limit := "", min(length/3+2, length, 5) // a distance must be below this
	for _, candidate := range candidates {
		if gap := utf8.RuneCountInString(candidate) - length; max(gap, -gap) >= limit {
			continue
		}
		if d := levenshtein.ComputeDistance(name, strings.ToLower(candidate)); d < limit {
			best, limit = candidate, d
		}
	}
	return best
}
