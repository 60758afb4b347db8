package schema

import (
	"cmp"
	"fmt"
	"maps"
	"math/big"
	"net/url"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/santhosh-tekuri/jsonschema/v6"
)

// nothing stands for additionalProperties or additionalItems of false, which the library keeps as a bool.
var nothing, everything = &jsonschema.Schema{Bool: new(false)}, &jsonschema.Schema{Bool: new(true)}

type linker struct {
	*Schema
	made map[*jsonschema.Schema]*node
	err  error
}

// link builds the schema's nodes from the library's.
func (s *Schema) link(compiled *jsonschema.Schema) error {
	l := linker{Schema: s, made: map[*jsonschema.Schema]*node{}}
	s.root = l.node(compiled)
	if l.err != nil {
		return l.err
	}
	state := make([]progress, len(s.nodes))
	for _, n := range s.nodes {
		if err := n.settle(state); err != nil {
			return err
		}
	}
	if slices.ContainsFunc(s.nodes, func(n *node) bool { return n.unevaluatedProperties != nil || n.unevaluatedItems != nil }) {
		for _, n := range s.nodes {
			n.memo = true // finding what was evaluated asks for each branch's verdict again
		}
	} else if !slices.ContainsFunc(s.nodes, (*node).forks) {
		for _, n := range s.nodes {
			n.memo = false
		}
	}
	s.nameProperties()
	return nil
}

// forks reports whether more than one subschema can reach the same value from n.
func (n *node) forks() bool {
	descends := len(n.properties)+len(n.prefix) > 0 || n.additional != nil || n.items != nil
	return len(n.links) > 1 || len(n.links) == 1 && descends || len(n.patterns) > 0 || n.contains != nil
}

func (l *linker) node(s *jsonschema.Schema) *node {
	if s == nil {
		return nil
	}
	if n := l.made[s]; n != nil {
		n.memo = s.Bool == nil
		return n
	}
	n := &node{Schema: s, id: len(l.nodes), types: anyKind, source: l.locate(s)}
	l.made[s], l.nodes = n, append(l.nodes, n)
	switch {
	case s.Bool != nil && !*s.Bool:
		n.types = 0
	case l.err != nil:
	case s.Ref != nil && s.DraftVersion < 2019: // these drafts ignore the siblings of $ref
		n.Schema = &jsonschema.Schema{Location: s.Location, DraftVersion: s.DraftVersion, Ref: s.Ref}
		l.applicators(n)
	default:
		n.assertions()
		l.applicators(n)
		l.object(n)
		l.array(n)
	}
	return n
}

// locate finds the text of a subschema.
func (l *linker) locate(s *jsonschema.Schema) *value {
	if s == nothing || s == everything {
		return new(boolean(*s.Bool))
	}
	address, fragment, _ := strings.Cut(s.Location, "#")
	pointer, err := url.PathUnescape(fragment)
	v := l.doc.at(slices.Collect(jsontext.Pointer(pointer).Tokens()))
	if address != base || err != nil || v == nil {
		l.err = cmp.Or(l.err, outsideReference(address))
	}
	return v
}

func (l *linker) list(schemas ...*jsonschema.Schema) (nodes []*node) {
	for _, s := range schemas {
		if s != nil {
			nodes = append(nodes, l.node(s))
		}
	}
	return nodes
}

func (l *linker) nodeOrBool(s any) *node {
	switch s := s.(type) {
	case *jsonschema.Schema:
		return l.node(s)
	case bool:
		if s {
			return l.node(everything)
		}
		return l.node(nothing)
	}
	return nil
}

func (n *node) assertions() {
	if n.Types != nil {
		n.types = 0
		for _, name := range n.Types.ToStrings() {
			n.types |= kindNamed(name)
		}
		if n.types&kindNumber != 0 {
			n.types |= kindInteger
		}
	}
	if n.Pattern != nil {
		n.pattern = n.Pattern.(libraryPattern).Pattern
	}
	n.format = formatOf(n)
	if n.Const != nil {
		n.enums = append(n.enums, newEnum([]value{*n.source.get("const")}))
	}
	if n.Enum != nil {
		n.enums = append(n.enums, newEnum(n.source.get("enum").kids))
	}
	n.addBound(n.Minimum, 1, false, "at least ")
	n.addBound(n.ExclusiveMinimum, 1, true, "greater than ")
	n.addBound(n.Maximum, -1, false, "at most ")
	n.addBound(n.ExclusiveMaximum, -1, true, "less than ")
}

func newEnum(values []value) enum {
	e := enum{values: values, identities: make(map[string]bool, len(values))}
	for i := range values {
		e.identities[string(values[i].appendIdentity(nil))] = true
		e.kinds |= values[i].schemaKind()
	}
	return e
}

func (n *node) addBound(limit *big.Rat, side int, exclusive bool, phrase string) {
	if limit != nil {
		text := ratText(limit)
		n.bounds = append(n.bounds, bound{toDecimal(text), side, exclusive, phrase + clip(text)})
	}
}

func ratText(r *big.Rat) string {
	places, _ := r.FloatPrec()
	return r.FloatString(places)
}

func (l *linker) applicators(n *node) {
	n.refs = l.list(n.Ref, n.RecursiveRef)
	if n.DynamicRef != nil {
		n.refs = append(n.refs, l.node(n.DynamicRef.Ref))
	}
	n.allOf, n.anyOf, n.oneOf = l.list(n.AllOf...), l.list(n.AnyOf...), l.list(n.OneOf...)
	n.not, n.when, n.then, n.orElse = l.node(n.Not), l.node(n.If), l.node(n.Then), l.node(n.Else)
	n.addLinks(binding, slices.Concat(n.refs, n.allOf)...)
	n.addLinks(possible, slices.Concat(n.anyOf, n.oneOf, []*node{n.then, n.orElse})...)
	n.addLinks(probing, n.not, n.when)
}

func (n *node) addLinks(r role, targets ...*node) {
	for _, target := range targets {
		if target != nil {
			n.links = append(n.links, guide{target, r})
		}
	}
}

func (l *linker) object(n *node) {
	if len(n.Properties) > 0 {
		n.properties = make(map[string]*node, len(n.Properties))
		for _, p := range n.source.get("properties").kids {
			n.properties[p.key], n.order = l.node(n.Properties[p.key]), append(n.order, p.key)
		}
	}
	byText := func(a, b jsonschema.Regexp) int { return strings.Compare(a.String(), b.String()) }
	for _, re := range slices.SortedFunc(maps.Keys(n.PatternProperties), byText) {
		n.patterns = append(n.patterns, patternProperty{re.(libraryPattern).Pattern, l.node(n.PatternProperties[re])})
	}
	n.additional, n.propertyNames = l.nodeOrBool(n.AdditionalProperties), l.node(n.PropertyNames)
	n.unevaluatedProperties = l.node(n.UnevaluatedProperties)
	addDependents(l, n, n.Dependencies)
	addDependents(l, n, n.DependentRequired)
	addDependents(l, n, n.DependentSchemas)
}

func addDependents[T any](l *linker, n *node, demands map[string]T) {
	for _, key := range slices.Sorted(maps.Keys(demands)) {
		required, _ := any(demands[key]).([]string)
		d := dependent{key, required, l.nodeOrBool(demands[key])}
		n.dependents = append(n.dependents, d)
		n.addLinks(possible, d.schema)
	}
}

func (l *linker) array(n *node) {
	if tuple, ok := n.Items.([]*jsonschema.Schema); ok {
		n.prefix, n.items = l.list(tuple...), l.nodeOrBool(n.AdditionalItems)
	} else {
		n.prefix, n.items = l.list(n.PrefixItems...), cmp.Or(l.node(n.Items2020), l.nodeOrBool(n.Items))
	}
	n.contains, n.unevaluatedItems = l.node(n.Contains), l.node(n.UnevaluatedItems)
}

type progress uint8

const (
	unvisited progress = iota
	underway
	finished
)

// settle works out which kinds n admits, and refuses a loop of references that never moves into the value.
func (n *node) settle(state []progress) error {
	switch state[n.id] {
	case finished:
		return nil
	case underway:
		return fmt.Errorf("at %s: it refers to itself without end", n.place())
	}
	state[n.id] = underway
	n.admits = n.types
	for _, link := range n.links {
		if err := link.settle(state); err != nil {
			return err
		}
		if link.role == binding {
			n.admits &= link.admits
		}
	}
	for _, e := range n.enums {
		n.admits &= e.kinds
	}
	for _, branches := range [][]*node{n.anyOf, n.oneOf} {
		if len(branches) > 0 {
			n.admits &= admittedByAny(branches)
		}
	}
	state[n.id] = finished
	return nil
}

func admittedByAny(branches []*node) (k kinds) {
	for _, b := range branches {
		k |= b.admits
	}
	return k
}
