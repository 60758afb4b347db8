package schema

import (
	"errors"
	"fmt"
	"slices"

	"github.com/toolgate/toolgate/llm"
)

// A guide is a subschema that may apply to a value. The guides of a value are
// known before any branch is chosen, so one walk can put the input in its final
// form, and what is then evaluated is exactly what the handler gets.
type guide struct {
	*node
	role role
}

type role uint8

const (
	binding  role = iota // the value must pass it
	possible             // it belongs to a branch
	probing              // it only asks a question, as under "if" and "not"
	roles    = iota
)

// follow adds n to the guides of this round, with all that it links to.
func (c *checker) follow(n *node, r role) {
	if n == nil || c.visited[n.id*roles+int(r)] == c.round {
		return
	}
	c.visited[n.id*roles+int(r)] = c.round
	c.guides = append(c.guides, guide{n, r})
	for _, link := range n.links {
		c.follow(link.node, max(r, link.role))
	}
}

// prepare repairs strings, resolves keys and writes integers plainly, and
// refuses what no schema can: repeated keys, miscased keys and absurd numbers.
func (c *checker) prepare(v *value, guides []guide) {
	if c.repair && v.kind == kindString {
		c.decodeString(v, guides)
	}
	switch v.kind {
	case kindNumber:
		c.prepareNumber(v, guides)
		return
	case kindObject:
		c.resolveKeys(v, guides)
	}
	start := len(c.guides)
	for i := range v.kids {
		if kid := &v.kids[i]; kid.kind&(kindObject|kindArray|kindNumber) != 0 || c.repair {
			c.followChild(v, i, guides)
			c.enter(v, i)
			c.prepare(kid, c.guides[start:])
			c.leave()
			c.guides = c.guides[:start]
		}
	}
}

func (c *checker) followChild(v *value, i int, guides []guide) {
	c.round++
	for _, g := range guides {
		if v.kind == kindObject {
			if !c.member(g.node, v.kids[i].key, func(n *node) { c.follow(n, g.role) }) {
				c.follow(g.unevaluatedProperties, max(g.role, possible))
			}
			continue
		}
		c.follow(g.contains, max(g.role, possible))
		if item := g.item(i); item != nil {
			c.follow(item, g.role)
		} else {
			c.follow(g.unevaluatedItems, max(g.role, possible))
		}
	}
}

func (c *checker) prepareNumber(v *value, guides []guide) {
	if isAbsurd(v.raw) {
		v.refused = true
		c.add(func() string { return absurdNumber(v) })
		return
	}
	wantsInteger := func(g guide) bool { return g.role != probing && g.admits&(kindInteger|kindNumber) == kindInteger }
	if isPlainInteger(v.raw) || c.room < 0 || !slices.ContainsFunc(guides, wantsInteger) {
		return
	}
	if d := toDecimal(v.raw); d.isInteger() {
		text := d.integerText()
		if c.room -= len(text) - len(v.raw); c.room < 0 {
			c.add(func() string { return "with its integers written out, " + tooLarge() })
		}
		v.raw, c.changed = text, true
	}
}

// decodeString replaces a string by the JSON value that it holds, if the
// schema allows that kind of value there and no string.
func (c *checker) decodeString(v *value, guides []guide) {
	must, may := kinds(anyKind), kinds(0)
	for _, g := range guides {
		switch g.role {
		case binding:
			must &= g.admits
		case possible:
			may |= g.admits
		}
	}
	if must&kindString != 0 {
		must &= may
	}
	if must&kindString != 0 || must == 0 {
		return
	}
	held, err := parse([]byte(v.text()), llm.MaxInputDepth-len(c.path))
	if errors.Is(err, errTooDeep) {
		v.refused = true
		c.add(func() string { return unreadable(err) })
	}
	if err == nil && held.schemaKind()&must&^kindNull != 0 {
		v.kind, v.raw, v.kids = held.kind, held.raw, held.kids
		c.repaired, c.changed = append(c.repaired, c.pointer()), true
	}
}

// smallObject is the size up to which comparing keys is quicker than hashing them.
const smallObject = 16

func (c *checker) resolveKeys(v *value, guides []guide) {
	var seen map[string]bool
	if len(v.kids) > smallObject {
		seen = make(map[string]bool, len(v.kids))
	}
	for i := range v.kids {
		m := &v.kids[i]
		c.enter(v, i)
		if c.resolveKey(m, guides) {
			repeated := seen[m.key]
			if seen != nil {
				seen[m.key] = true
			} else {
				for j := range i {
					repeated = repeated || v.kids[j].key == m.key && v.kids[j].label == m.label
				}
			}
			if repeated {
				c.add(func() string { return c.repeatedKey(m) })
			}
		}
		c.leave()
	}
}

// resolveKey gives a member its declared name. It reports false for a miscased
// key, which is renamed too, so that its value is checked and it is not also missed.
func (c *checker) resolveKey(m *value, guides []guide) bool {
	for _, g := range guides {
		if name, ok := g.names[m.key]; ok {
			c.changed = c.changed || name != m.key
			m.key, m.label = name, c.schema.shown(name)
			return true
		}
	}
	folded := ""
	for _, g := range guides {
		if len(g.folded) > 0 && folded == "" {
			folded = fold(m.key)
		}
		if name, ok := g.folded[folded]; ok {
			m.key = name
			c.add(func() string {
				return fmt.Sprintf("field names are case-sensitive; write %s", quote(c.schema.shown(name)))
			})
			return false
		}
	}
	return true
}

func (c *checker) repeatedKey(m *value) string {
	if m.key != m.label {
		return fmt.Sprintf("duplicate key (%s is the same field); send it once", quote(clip(m.key)))
	}
	return "duplicate key; send it once"
}
