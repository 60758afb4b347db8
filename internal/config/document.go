package config

import (
	"errors"
	"reflect"
	"strings"

	"go.yaml.in/yaml/v4"
	"go.yaml.in/yaml/v4/plugin/tabindent"
)

// document decodes a whole file into the struct that into points to.
func (d *decoder) document(text []byte, into any) {
	var documents []yaml.Node
	err := yaml.Load(text, &documents, yaml.WithAllDocuments(), yaml.WithPlugin(tabindent.New()))
	switch {
	case err != nil:
		d.syntaxFault(err)
	case len(documents) > 1:
		d.faultf(&documents[1], "a second YAML document starts here; a config is one document")
	case len(documents) == 1:
		root := documents[0].Content[0]
		sizes := sizer{limit: maxFileBytes + 20*len(text), known: map[*yaml.Node]int{}}
		if sizes.of(root) > sizes.limit {
			d.faultf(sizes.culprit, "aliases expand too far here, or refer to themselves")
			return
		}
		d.decode(root, reflect.ValueOf(into).Elem(), "the config")
	}
}

func (d *decoder) syntaxFault(err error) {
	at, message := Position{File: d.file}, err.Error()
	if failure, ok := errors.AsType[*yaml.LoadError](err); ok {
		at.Line, at.Column = failure.Mark.Line, failure.Mark.Column
		message = failure.Message
		if failure.ContextMsg != "" && failure.ContextMark.Line != 0 {
			message += " (" + failure.ContextMsg + " at " + failure.ContextMark.String() + ")"
		}
		switch {
		case failure.Stage == yaml.ReaderStage:
			message += "; save the file as UTF-8 text"
		case strings.Contains(message, "mapping values are not allowed"):
			message += `; check the indentation, and quote text that holds ": "`
		case strings.Contains(message, "did not find expected ','"):
			message += "; inside [ ] and { }, quote text such as \"${NAME}\""
		}
	}
	d.faults = append(d.faults, at.faultf("invalid YAML: %s", message))
}

// A sizer measures a document as it would be with its aliases expanded, without expanding them.
type sizer struct {
	limit   int
	known   map[*yaml.Node]int // of the nodes that have anchors
	culprit *yaml.Node         // the first to pass the limit
}

func (s *sizer) of(n *yaml.Node) int {
	size := 16 + len(n.Value)
	if n.Kind == yaml.AliasNode {
		var finished bool
		if size, finished = s.known[n.Alias]; !finished { // it is inside its own anchor
			size = s.limit + 1
		}
	}
	for _, child := range n.Content {
		size = min(size+s.of(child), s.limit+1)
	}
	if n.Anchor != "" {
		s.known[n] = size
	}
	if size > s.limit && s.culprit == nil {
		s.culprit = n
	}
	return size
}

func dealias(n *yaml.Node) *yaml.Node {
	for n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	return n
}

type member struct{ key, value *yaml.Node }

// members returns the entries of a mapping in order, with those that "<<" merges into it.
func (d *decoder) members(n *yaml.Node) []member {
	var own, merged []member
	seen := map[string]*yaml.Node{}
	for i := 0; i+1 < len(n.Content); i += 2 {
		key, value := dealias(n.Content[i]), dealias(n.Content[i+1])
		switch first := seen[key.Value]; {
		case key.Kind != yaml.ScalarNode:
			d.faultf(key, "a key must be text; quote a value that starts with { or [")
		case key.ShortTag() == "!!merge":
			merged = append(merged, d.merge(value)...)
		case first != nil:
			d.faultf(key, "the key %q is already set on line %d", key.Value, first.Line)
		default:
			seen[key.Value], own = key, append(own, member{key, value})
		}
	}
	for _, m := range merged {
		if seen[m.key.Value] == nil {
			seen[m.key.Value], own = m.key, append(own, m)
		}
	}
	return own
}

func (d *decoder) merge(n *yaml.Node) (members []member) {
	for _, item := range items(n) {
		if item = dealias(item); item.Kind == yaml.MappingNode {
			members = append(members, d.members(item)...)
		} else {
			d.faultf(item, "<< must be given keys and values to merge")
		}
	}
	return members
}

// items returns the items of a list. Anything else stands for a list of one.
func items(n *yaml.Node) []*yaml.Node {
	if n.Kind == yaml.SequenceNode {
		return n.Content
	}
	return []*yaml.Node{n}
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }
