package schema

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// maxNameLength is the longest property name that the API accepts.
const maxNameLength = 64

func isNameRune(r rune) bool {
	return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || r == '_' || r == '.' || r == '-'
}

func isAcceptedName(name string) bool {
	return name != "" && len(name) <= maxNameLength && !strings.ContainsFunc(name, func(r rune) bool { return !isNameRune(r) })
}

// mentions lists the keys that n names.
func (n *node) mentions() []string {
	keys := slices.Concat(n.order, n.Required)
	for _, d := range n.dependents {
		keys = append(append(keys, d.key), d.required...)
	}
	return keys
}

// nameProperties chooses the aliases and fills in each node's names. An alias
// is unique in the whole schema, so branches that share a value agree on it.
func (s *Schema) nameProperties() {
	var refused []string
	taken := map[string]bool{}
	for _, n := range s.nodes {
		for _, name := range n.mentions() {
			taken[fold(name)] = true
			if !isAcceptedName(name) {
				refused = append(refused, name)
			}
		}
	}
	slices.Sort(refused)
	s.aliases = map[string]string{}
	for _, name := range slices.Compact(refused) {
		alias := newAlias(name, taken)
		s.aliases[name], taken[fold(alias)] = alias, true
	}
	for _, n := range s.nodes {
		for _, name := range n.mentions() {
			if n.names == nil {
				n.names, n.folded = map[string]string{}, map[string]string{}
			}
			for _, form := range []string{name, s.shown(name)} {
				n.names[form], n.folded[fold(form)] = name, name
			}
		}
	}
}

// newAlias keeps a name readable, and adds a hash of it only if that is not enough.
func newAlias(name string, taken map[string]bool) string {
	stem := strings.Map(func(r rune) rune {
		switch {
		case isNameRune(r):
			return r
		case unicode.Is(unicode.Mn, r): // an accent
			return -1
		}
		return '_'
	}, norm.NFD.String(name))
	if isAcceptedName(stem) && strings.Trim(stem, "_") != "" && !taken[fold(stem)] {
		return stem
	}
	for sum := sha256.Sum256([]byte(name)); ; sum = sha256.Sum256(sum[:]) {
		suffix := fmt.Sprintf("_%x", sum[:3])
		if alias := stem[:min(len(stem), maxNameLength-len(suffix))] + suffix; !taken[fold(alias)] {
			return alias
		}
	}
}

// shown is a property's name as the model knows it.
func (s *Schema) shown(name string) string { return cmp.Or(s.aliases[name], name) }

// fold gives the same result for names that encoding/json would take for the
// same field, such as "k" and the Kelvin sign.
func fold(name string) string {
	return strings.Map(func(r rune) rune {
		least := r
		for f := unicode.SimpleFold(r); f != r; f = unicode.SimpleFold(f) {
			least = min(least, f)
		}
		return least
	}, name)
}
