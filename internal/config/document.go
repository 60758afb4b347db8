package config

import (
	"errors"
	"fmt"
	"reflect"
	"strings"

	"go.yaml.in/yaml/v4"
	"go.yaml.in/yaml/v4/plugin/tabindent"
)

// document decodes a whole file into the struct that into points to.
func (d *decoder) document(text []byte, into any) {
	name := "the config"
	if d.isData {
		name = "the file"
	}
	var documents []yaml.Node
	err := yaml.Load(text, &documents, yaml.WithAllDocuments(), yaml.WithPlugin(tabindent.New()))
	switch {
	case err != nil:
		d.syntaxFault(text, err)
	case len(documents) > 1:
		d.faultf(&documents[1], "a second YAML document starts here; %s must be one document", name)
	case len(documents) == 1:
		root := documents[0].Content[0]
		sizes := sizer{limit: maxFileBytes + 20*len(text), known: map[*yaml.Node]int{}}
		if sizes.of(root) > sizes.limit {
			d.faultf(sizes.culprit, "aliases expand too far here, or refer to themselves")
			return
		}
		d.decode(root, reflect.ValueOf(into).Elem(), name)
	}
}

func (d *decoder) syntaxFault(text []byte, err error) {
	at, message := Position{File: d.file}, err.Error()
	if failure, ok := errors.AsType[*yaml.LoadError](err); ok {
		at.Line, at.Column = failure.Mark.Line, failure.Mark.Column
		message = failure.Message
		if from := failure.ContextMark.Line; from != 0 && from != at.Line {
			message += fmt.Sprintf(" (%s from line %d)", failure.ContextMsg, from)
		}
		message += likelyCause(string(text), failure)
	}
	d.faults = append(d.faults, at.faultf("invalid YAML: %s", message))
}

// likelyCause names what the parser's words do not, since most of it cannot be seen in an editor.
func likelyCause(text string, failure *yaml.LoadError) string {
	lines := strings.SplitN(text, "\n", failure.Mark.Line+1)
	read := "\n" + strings.Join(lines[:min(failure.Mark.Line, len(lines))], "\n")
	switch {
	case failure.Stage == yaml.ReaderStage:
		return "; save the file as UTF-8 text"
	case strings.Contains(read, "\n```"):
		return "; remove the lines of backticks"
	case strings.Contains(read, "\n\t"), strings.Contains(read, " \t"):
		return "; indent with spaces, not tabs"
	case strings.Contains(read, "\u00a0"):
		return "; replace the no-break spaces with plain ones"
	case strings.Contains(failure.Message, "mapping values are not allowed"):
		return `; check the indentation, and quote text that holds ": "`
	case strings.Contains(failure.Message, "did not find expected ','"):
		return `; inside [ ] and { }, quote text such as "${NAME}"`
	}
	return ""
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
