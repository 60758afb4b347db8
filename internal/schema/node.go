package schema

import (
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/toolgate/toolgate/internal/pattern"
)

// A node is one subschema, in the same form whatever its draft. The library's
// fields serve for the plain keywords; those that hold subschemas are replaced.
type node struct {
	*jsonschema.Schema
	id     int
	source *value
	memo   bool // it can meet the same value twice, so its verdicts are kept

	types  kinds // what its own type keyword allows
	admits kinds // what can pass at all, given enum, references and branches
	enums  []enum
	bounds []bound

	pattern *pattern.Pattern
	format  *format

	refs, allOf, anyOf, oneOf []*node
	not, when, then, orElse   *node
	links                     []guide // every subschema that applies to the same value

	properties            map[string]*node
	order                 []string          // the keys of properties, as written
	names                 map[string]string // every key it mentions, and their aliases, to the real name
	folded                map[string]string // the same, by folded case
	patterns              []patternProperty
	additional            *node
	propertyNames         *node
	dependents            []dependent
	unevaluatedProperties *node

	prefix                            []*node
	items, contains, unevaluatedItems *node
}

type enum struct {
	values     []value
	identities map[string]bool
	kinds      kinds
}

type bound struct {
	limit     decimal
	side      int // 1 for a lower bound, -1 for an upper one
	exclusive bool
	phrase    string
}

type patternProperty struct {
	*pattern.Pattern
	schema *node
}

// A dependent is what the presence of one key demands.
type dependent struct {
	key      string
	required []string
	schema   *node
}

// place is where n stands in its document.
func (n *node) place() string { return strings.TrimPrefix(n.Location, base) }

// item returns the schema of an array's i-th item, or nil.
func (n *node) item(i int) *node {
	if i < len(n.prefix) {
		return n.prefix[i]
	}
	return n.items
}

// member yields the schemas that n gives to the member with this key.
func (c *checker) member(n *node, key string, yield func(*node)) (found bool) {
	if p := n.properties[key]; p != nil {
		yield(p)
		found = true
	}
	for _, p := range n.patterns {
		if c.matches(p.Pattern, key) {
			yield(p.schema)
			found = true
		}
	}
	if !found && n.additional != nil {
		yield(n.additional)
		found = true
	}
	return found
}
