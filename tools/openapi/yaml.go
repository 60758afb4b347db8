package openapi

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/cockroachdb/apd/v3"
	"go.yaml.in/yaml/v4"
)

const maxYAMLDepth = 500

// yamlToJSON keeps the order of keys, the digits of numbers and the text of dates, all of which
// decoding into Go values would lose.
func yamlToJSON(text []byte) ([]byte, error) {
	var document yaml.Node
	err := yaml.Load(text, &document)
	if err != nil {
		return nil, fmt.Errorf("invalid YAML: %w", err)
	}
	if len(document.Content) == 0 {
		return nil, errors.New("it is empty")
	}
	c := yamlConverter{allowance: 4<<20 + 20*len(text)}
	err = c.write(document.Content[0], 0)
	return c.out, err
}

type yamlConverter struct {
	out       []byte
	allowance int // what is left of the work that aliases may cause, in bytes
}

// visit returns what a node stands for, and counts the work.
func (c *yamlConverter) visit(n *yaml.Node, depth int) (*yaml.Node, error) {
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	c.allowance -= 4 + len(n.Value)
	if c.allowance < 0 || depth > maxYAMLDepth {
		return nil, fmt.Errorf("line %d: it is nested too deeply, or its aliases expand too far", n.Line)
	}
	return n, nil
}

func (c *yamlConverter) write(n *yaml.Node, depth int) error {
	n, err := c.visit(n, depth)
	if err != nil {
		return err
	}
	switch n.Kind {
	case yaml.MappingNode:
		c.out = append(c.out, '{')
		err = c.writeMembers(n, map[string]bool{}, depth)
		c.out = append(c.out, '}')
	case yaml.SequenceNode:
		c.out = append(c.out, '[')
		for i, item := range n.Content {
			if i > 0 {
				c.out = append(c.out, ',')
			}
			err = c.write(item, depth+1)
			if err != nil {
				return err
			}
		}
		c.out = append(c.out, ']')
	default:
		c.out = append(c.out, scalarJSON(n)...)
	}
	return err
}

// writeMembers writes those of a mapping's members that are not written yet, and then those that
// "<<" merges into it.
func (c *yamlConverter) writeMembers(n *yaml.Node, written map[string]bool, depth int) error {
	var merged []*yaml.Node
	own := map[string]bool{}
	for i := 0; i+1 < len(n.Content); i += 2 {
		key, err := c.visit(n.Content[i], depth)
		switch value := n.Content[i+1]; {
		case err != nil:
		case key.ShortTag() == "!!merge" && value.Kind == yaml.SequenceNode:
			merged = append(merged, value.Content...)
		case key.ShortTag() == "!!merge":
			merged = append(merged, value)
		case own[key.Value]:
			err = fmt.Errorf("line %d: the key %q is set twice", key.Line, key.Value)
		case !written[key.Value]:
			if len(written) > 0 {
				c.out = append(c.out, ',')
			}
			own[key.Value], written[key.Value] = true, true
			c.out = append(c.out, quote(key.Value)+":"...)
			err = c.write(value, depth+1)
		}
		if err != nil {
			return err
		}
	}
	for _, source := range merged {
		source, err := c.visit(source, depth)
		if err == nil {
			err = c.writeMembers(source, written, depth+1)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func scalarJSON(n *yaml.Node) string {
	switch n.ShortTag() {
	case "!!null":
		return "null"
	case "!!bool":
		return strings.ToLower(n.Value)
	case "!!int", "!!float":
		if json.Valid([]byte(n.Value)) {
			return n.Value
		}
		digits := strings.TrimLeft(n.Value, "+-")
		padded := len(digits) > 1 && digits[0] == '0' && digits[1] != '.' // an id such as 007 is text
		number, _, err := apd.NewFromString(strings.ReplaceAll(n.Value, "_", ""))
		if err == nil && !padded && json.Valid([]byte(number.String())) {
			return number.String()
		}
	}
	return quote(n.Value)
}
