package openapi

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// A parameter is an argument that goes in the path, the query, a header or a cookie, or a field of a form.
type parameter struct {
	name, in string
	argument string // what the model calls it
	style    string
	explode  bool
	asJSON   bool
	fallback gjson.Result // sent if the argument is absent
	taken    []string     // the names of the query's other parameters
}

// styles are those that each place allows, its default first.
var styles = map[string][]string{
	"path":   {"simple", "label", "matrix"},
	"query":  {"form", "spaceDelimited", "pipeDelimited", "deepObject"},
	"header": {"simple"},
	"cookie": {"form"},
}

// ownHeaders are never arguments. OpenAPI says to ignore the first three as parameters, and the
// rest belong to HTTP.
var ownHeaders = []string{"Accept", "Content-Type", "Authorization", "Host", "Content-Length", "Transfer-Encoding", "Connection"}

// parametersOf returns the operation's parameters, and adds their arguments to the input.
func (d *description) parametersOf(op *operation, input *inputSchema) ([]parameter, error) {
	declarations, err := d.declaredParameters(op)
	if err != nil {
		return nil, err
	}
	var parameters []parameter
	queryNames := slices.Collect(maps.Keys(d.options.Query))
	for _, declared := range declarations {
		name, in := declared.get("name").text(), declared.get("in").text()
		if d.isFixed(name, in) {
			continue
		}
		p, err := d.addParameter(declared, input)
		if err != nil {
			return nil, fmt.Errorf("the parameter %.100q: %w", name, err)
		}
		parameters = append(parameters, p)
		if in == "query" {
			queryNames = append(queryNames, name)
		}
	}
	for i := range parameters {
		parameters[i].taken = queryNames
	}
	return parameters, nil
}

// declaredParameters returns those of the path, with the operation's own in place of or after them.
func (d *description) declaredParameters(op *operation) ([]*node, error) {
	var declarations []*node
	positions := map[[2]string]int{}
	for _, owner := range []*node{op.pathItem, op.node} {
		for _, declared := range owner.get("parameters").all() {
			declared, err := d.resolve(declared)
			if err != nil {
				return nil, err
			}
			key := [2]string{declared.get("in").text(), declared.get("name").text()}
			if key[0] == "header" {
				key[1] = strings.ToLower(key[1])
			}
			if i, repeated := positions[key]; repeated {
				declarations[i] = declared
				continue
			}
			positions[key] = len(declarations)
			declarations = append(declarations, declared)
		}
	}
	return declarations, nil
}

// isFixed reports whether a parameter is not the model's to set.
func (d *description) isFixed(name, in string) bool {
	headers := slices.Concat(ownHeaders, slices.Collect(maps.Keys(d.options.Headers)), []string{d.options.IdempotencyHeader})
	switch in {
	case "header":
		return containsFold(headers, name)
	case "cookie":
		return containsFold(headers, "Cookie")
	}
	_, set := d.options.Query[name]
	return in == "query" && set
}

func containsFold(names []string, name string) bool {
	return slices.ContainsFunc(names, func(other string) bool { return strings.EqualFold(name, other) })
}

func (d *description) addParameter(declared *node, input *inputSchema) (parameter, error) {
	p, err := newParameter(declared.get("name").text(), declared.get("in").text(), declared)
	if err != nil {
		return p, err
	}
	schema := declared.get("schema")
	for mediaType, content := range declared.get("content").all() {
		schema, p.asJSON = content.get("schema"), isJSON(mediaType)
		if !p.asJSON && !isText(mediaType) {
			return p, fmt.Errorf("it has the type %.100s, and only JSON and text can be sent there", mediaType)
		}
	}
	// A header's default is often the version of the API, which the server does not in fact assume.
	if p.in == "header" {
		resolved, _ := d.resolve(schema) // a bad reference is reported when it is copied
		p.fallback = gjson.Parse(strings.Clone(resolved.get("default").raw()))
	}
	required := p.in == "path" || declared.get("required").isTrue() && p.fallback.Type == gjson.Null
	p.argument = input.freeName(p.name, p.in+"_")
	return p, input.add(p.argument, schema, declared.get("description").text(), required)
}

// newParameter reads the style and explode of a parameter, or of a form's encoding.
func newParameter(name, in string, declared *node) (parameter, error) {
	allowed := styles[in]
	if name == "" || allowed == nil {
		return parameter{}, errors.New("it needs a name, and to be in the path, the query, a header or a cookie")
	}
	p := parameter{name: name, in: in, style: cmp.Or(declared.get("style").text(), allowed[0])}
	if !slices.Contains(allowed, p.style) {
		return parameter{}, fmt.Errorf("the style %.40q is not one for the %s", p.style, in)
	}
	p.explode = declared.get("explode").isTrue() || declared.get("explode") == nil && p.style == "form"
	return p, nil
}

// escape leaves only the characters that mean nothing in any part of a URL.
func escape(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }

// items returns the escaped texts that a value is written as: itself, the items of an array, or the
// keys and values of an object, which explode joins in pairs.
func (p parameter) items(value gjson.Result, escape func(string) string) (items []string) {
	if p.asJSON {
		return []string{escape(value.Get("@ugly").Raw)}
	}
	if value.Type != gjson.JSON {
		return []string{escape(textOf(value))}
	}
	for key, item := range value.ForEach {
		switch text := escape(textOf(item)); {
		case item.Type == gjson.Null:
		case value.IsArray():
			items = append(items, text)
		case p.explode:
			items = append(items, escape(key.Str)+"="+text)
		default:
			items = append(items, escape(key.Str), text)
		}
	}
	return items
}

func (p parameter) inHeader(value gjson.Result) string {
	return strings.Join(p.items(value, func(text string) string { return text }), ",")
}

func (p parameter) inPath(value gjson.Result) (string, error) {
	items := p.items(value, escape)
	// Without it, the path would address the whole collection.
	if value.Type == gjson.Null || strings.Trim(unescape(strings.Join(items, "")), `/\`) == "" {
		return "", errors.New("goes in a path, so it cannot be empty")
	}
	switch {
	case p.style == "matrix":
		return ";" + strings.Join(p.pairs(value), ";"), nil
	case p.style == "label" && p.explode:
		return "." + strings.Join(items, "."), nil
	case p.style == "label":
		return "." + strings.Join(items, ","), nil
	}
	return strings.Join(items, ","), nil
}

// pairs returns a value as escaped texts of the form name=value.
func (p parameter) pairs(value gjson.Result) []string {
	name, items := escape(p.name), p.items(value, escape)
	switch {
	case p.style == "deepObject" && !p.asJSON:
		return deepPairs(name, value)
	case p.spreads(value), len(items) == 0:
		return items
	case p.explode:
		for i, item := range items {
			items[i] = name + "=" + item
		}
		return items
	}
	separator := cmp.Or(map[string]string{"spaceDelimited": "%20", "pipeDelimited": "%7C"}[p.style], ",")
	return []string{name + "=" + strings.Join(items, separator)}
}

// spreads reports whether each key of the value becomes a parameter of its own.
func (p parameter) spreads(value gjson.Result) bool {
	return value.IsObject() && p.explode && !p.asJSON && p.style != "deepObject"
}

// checkKeys keeps an object from setting another parameter, past that one's schema and contracts.
func (p parameter) checkKeys(value gjson.Result) error {
	if !p.spreads(value) {
		return nil
	}
	for key := range value.ForEach {
		if key.Str != p.name && containsFold(p.taken, key.Str) {
			return fmt.Errorf("cannot have the key %q, which is another parameter's name", key.Str)
		}
	}
	return nil
}

// deepPairs writes name[key]=value. OpenAPI defines one level; servers read deeper ones the same way.
func deepPairs(name string, value gjson.Result) (pairs []string) {
	switch value.Type {
	case gjson.Null:
		return nil
	case gjson.JSON:
		for key, item := range value.ForEach { // the key of an item is its index
			pairs = append(pairs, deepPairs(name+escape("["+key.String()+"]"), item)...)
		}
		return pairs
	}
	return []string{name + "=" + escape(textOf(value))}
}
