package schema

import (
	"fmt"
	"slices"
	"strings"
)

func (s *Schema) describeEach(branches []*node, limit int) string {
	texts := make([]string, len(branches))
	for i, b := range branches[:min(len(branches), limit)] {
		texts[i] = fmt.Sprintf("(%d) %s", i+1, s.describeUpTo(b, limit))
	}
	return joinSome(texts, "; ", limit)
}

// describe sums up in a phrase what a node asks for.
func (s *Schema) describe(n *node) string { return s.describeUpTo(n, maxAlternatives) }

// describeUpTo is describe with a choice of how many fields to name.
func (s *Schema) describeUpTo(n *node, limit int) string {
	kinds := n.admits
	if n = n.target(); len(n.enums) > 0 {
		return listValues(n.enums[0].values)
	}
	details := slices.Concat(s.describeFields(n, limit), n.describeLimits())
	if len(details) > 0 && len(n.links) > 0 {
		details = append(details, "that fits "+clipTo(n.source.String(), 200))
	}
	switch {
	case kinds == 0:
		return "nothing"
	case len(details) == 0 && (kinds == anyKind || len(n.links) > 0):
		return "a value that fits " + clipTo(n.source.String(), 200)
	case kinds == anyKind && len(n.names) > 0:
		kinds = kindObject
	case kinds == anyKind:
		return "a value " + strings.Join(details, ", ")
	}
	return strings.TrimSpace(kinds.String() + " " + strings.Join(details, ", "))
}

func (s *Schema) describeFields(n *node, limit int) []string {
	var fields []string
	required := len(n.Required)
	for i, name := range distinct(slices.Concat(n.Required, n.order)) {
		field := quote(s.shown(name))
		if p := n.properties[name]; p != nil && len(p.target().enums) > 0 {
			field += " set to " + clip(listValues(p.target().enums[0].values))
		} else if p != nil && p.admits != anyKind && p.admits != 0 {
			field += " (" + p.admits.String() + ")"
		}
		if i >= required {
			field = "optional " + field
		}
		fields = append(fields, field)
	}
	if len(fields) == 0 {
		return nil
	}
	return []string{"with " + joinSome(fields, ", ", limit)}
}

func (n *node) describeLimits() (details []string) {
	for _, b := range n.bounds {
		details = append(details, "that is "+b.phrase)
	}
	if n.MultipleOf != nil {
		details = append(details, "that is a multiple of "+clip(ratText(n.MultipleOf)))
	}
	if n.format != nil {
		details = append(details, "in "+n.format.name+" format")
	}
	if n.Pattern != nil {
		details = append(details, "that matches "+clip(n.Pattern.String()))
	}
	size := func(limit *int, phrase, noun string) {
		if limit != nil {
			details = append(details, phrase+plural(*limit, noun))
		}
	}
	size(n.MinLength, "of at least ", "character")
	size(n.MaxLength, "of at most ", "character")
	size(n.MinItems, "of at least ", "item")
	size(n.MaxItems, "of at most ", "item")
	if n.items != nil && n.items.admits != anyKind && n.items.admits != 0 {
		details = append(details, "whose items are each "+n.items.admits.String())
	}
	return details
}
