package openapi

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/toolname"
	"github.com/toolgate/toolgate/tools/httptool"
	"github.com/toolgate/toolgate/tools/internal/web"
)

// errOptions marks a fault that every operation would have.
var errOptions = errors.New("the settings make no valid request")

var methods = []string{"get", "put", "post", "delete", "options", "head", "patch", "trace"}

// placeholder matches a variable of a path or of a server's URL.
var placeholder = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\{[^{}]*\}`) })

// An operation is one method of one path.
type operation struct {
	*node
	pathItem     *node
	method, path string
	id           string // its operationId, or else its name
	name         string // of its tool
}

func (op *operation) String() string {
	return fmt.Sprintf("%.128q (%s %.200s)", op.id, strings.ToUpper(op.method), op.path)
}

func (d *description) operations() (operations []*operation) {
	paths, err := d.resolve(d.root.get("paths"))
	if err != nil {
		d.options.OnSkip(fmt.Errorf("its paths are left out: %w", err))
	}
	for path, item := range paths.all() {
		if strings.HasPrefix(path, "x-") {
			continue
		}
		item, err := d.resolve(item)
		if err != nil {
			d.options.OnSkip(fmt.Errorf("the operations of %.200s are left out: %w", path, err))
		}
		for method, value := range item.all() {
			if !slices.Contains(methods, strings.ToLower(method)) {
				continue
			}
			value, err := d.resolve(value)
			if err != nil {
				d.options.OnSkip(fmt.Errorf("operation %s %.200s is left out: %w", strings.ToUpper(method), path, err))
				continue
			}
			operations = append(operations, &operation{node: value, pathItem: item, method: method, path: path, id: value.get("operationId").text()})
		}
	}
	return operations
}

// nameOperations returns how many operations have each name. It sees them all, so that a name does
// not depend on which are included.
func nameOperations(operations []*operation) map[string]int {
	wanted, uses := map[string]int{}, map[string]int{}
	for _, op := range operations {
		wanted[toolname.Valid(op.id)]++
	}
	for _, op := range operations {
		op.name = toolname.Valid(op.id)
		if op.name == "" || wanted[op.name] > 1 {
			words := strings.FieldsFunc(op.method+"/"+op.path, func(r rune) bool { return strings.ContainsRune("/{}", r) })
			op.name = toolname.Valid(strings.Join(words, "_"))
		}
		op.id = cmp.Or(op.id, op.name)
		uses[op.name]++
	}
	return uses
}

// serverOf returns the address that the operation's path follows.
func (d *description) serverOf(op *operation) (string, error) {
	if d.options.BaseURL != "" {
		return d.options.BaseURL, nil
	}
	server := cmp.Or(op.get("servers").get("0"), op.pathItem.get("servers").get("0"), d.root.get("servers").get("0"))
	address := placeholder().ReplaceAllStringFunc(server.get("url").text(), func(variable string) string {
		value := server.get("variables").get(strings.Trim(variable, "{}")).get("default")
		if value == nil {
			return variable
		}
		return value.text()
	})
	if web.CheckURL(address) != nil || strings.Contains(address, "{") {
		return "", fmt.Errorf("it gives no full address for the operation %s; set a base URL", op)
	}
	return address, nil
}

func (d *description) tool(op *operation, address string) (toolgate.Tool, error) {
	input := newInputSchema(d.schemas)
	e := &encoder{path: op.path, accept: d.acceptOf(op)}
	var err error
	e.parameters, err = d.parametersOf(op, input)
	if err != nil {
		return toolgate.Tool{}, err
	}
	err = e.checkPath()
	if err != nil {
		return toolgate.Tool{}, err
	}
	e.body, err = d.bodyOf(op, input)
	if err != nil {
		return toolgate.Tool{}, err
	}
	tool := toolgate.Tool{Name: op.name, Description: op.describe(), Secrets: slices.Clip(d.options.Secrets)}
	tool.Schema, err = input.finish()
	if err != nil {
		return toolgate.Tool{}, err
	}
	base, query, _ := strings.Cut(address, "?")
	tool, err = httptool.New(tool, httptool.Request{
		Method: op.method, URL: httptool.Literal(strings.TrimRight(base, "/") + "?" + query), Encode: e.encode,
		Headers: literals(d.options.Headers), Query: literals(d.options.Query),
		IdempotencyHeader: d.options.IdempotencyHeader, MaxResponse: d.options.MaxResponse, Transport: d.options.Transport,
	})
	if err != nil {
		return toolgate.Tool{}, fmt.Errorf("%w: %w", errOptions, err)
	}
	return tool, nil
}

func literals(values map[string]string) map[string]string {
	templates := map[string]string{}
	for name, value := range values {
		templates[name] = httptool.Literal(value)
	}
	return templates
}

func (op *operation) describe() string {
	summary := strings.TrimSpace(cmp.Or(op.get("summary"), op.pathItem.get("summary")).text())
	text := strings.TrimSpace(cmp.Or(op.get("description"), op.pathItem.get("description")).text())
	if !strings.HasPrefix(text, summary) {
		text = strings.TrimSpace(summary + "\n\n" + text)
	}
	text = cmp.Or(text, strings.ToUpper(op.method)+" "+op.path)
	if op.get("deprecated").isTrue() {
		return "Deprecated. " + text
	}
	return strings.Clone(text) // so that the description's file can be freed
}

// acceptOf returns the JSON type that a success may have, or "" to let the server choose.
func (d *description) acceptOf(op *operation) string {
	for status, response := range op.get("responses").all() {
		response, _ = d.resolve(response) // the request does not depend on it
		for mediaType := range response.get("content").all() {
			if strings.HasPrefix(status, "2") && isJSON(mediaType) && !strings.Contains(mediaType, "*") {
				return strings.Clone(mediaType) + ", */*;q=0.5"
			}
		}
	}
	return ""
}

// An encoder turns the input of a call into the parts of its request.
type encoder struct {
	path       string
	accept     string
	parameters []parameter
	body       *body // nil if the operation has none
}

// checkPath also drops a fragment, which authors add to give one path two entries.
func (e *encoder) checkPath() error {
	e.path, _, _ = strings.Cut(e.path, "#")
	path, query, _ := strings.Cut(e.path, "?")
	if !strings.HasPrefix(path, "/") || strings.ContainsAny(placeholder().ReplaceAllString(path, "")+query, "{}") {
		return errors.New("its path is not a valid template")
	}
	variables := placeholder().FindAllString(path, -1)
	var declared []string
	for _, p := range e.parameters {
		if p.in == "path" {
			declared = append(declared, "{"+p.name+"}")
		}
	}
	slices.Sort(variables)
	slices.Sort(declared)
	if !slices.Equal(slices.Compact(variables), declared) {
		return fmt.Errorf("its path does not fit its path parameters, which are %v", declared)
	}
	return nil
}

func (e *encoder) encode(input json.RawMessage) (httptool.Parts, error) {
	arguments := gjson.ParseBytes(input).Map()
	path, fixedQuery, _ := strings.Cut(e.path, "?")
	header, inPath := http.Header{}, map[string]string{}
	var query, cookies []string
	if fixedQuery != "" {
		query = append(query, strings.ReplaceAll(fixedQuery, " ", "%20"))
	}
	if e.accept != "" {
		header.Set("Accept", e.accept)
	}
	for _, p := range e.parameters {
		value := arguments[p.argument]
		if value.Type == gjson.Null {
			value = p.fallback
		}
		var err error
		switch {
		case p.in == "path":
			inPath["{"+p.name+"}"], err = p.inPath(value)
		case value.Type == gjson.Null:
		case p.in == "header":
			header.Set(p.name, p.inHeader(value))
		case p.in == "cookie":
			cookies = append(cookies, p.pairs(value)...)
		default:
			err = p.checkKeys(value)
			query = append(query, p.pairs(value)...)
		}
		if err != nil {
			return httptool.Parts{}, fmt.Errorf("the argument %q %w", p.argument, err)
		}
	}
	if cookies != nil {
		header.Set("Cookie", strings.Join(cookies, "; "))
	}
	parts := httptool.Parts{Path: fillPath(path, inPath), Query: strings.Join(query, "&"), Header: header}
	if e.body == nil {
		return parts, nil
	}
	err := e.body.encode(gjson.ParseBytes(input), &parts)
	return parts, err
}

// fillPath escapes the text of a path, and puts escaped values in its placeholders.
func fillPath(template string, values map[string]string) string {
	var path strings.Builder
	variables := placeholder().FindAllString(template, -1)
	for i, text := range placeholder().Split(template, -1) {
		escaped := (&url.URL{Path: "/" + unescape(text), RawPath: "/" + text}).EscapedPath()
		path.WriteString(escaped[1:])
		if i < len(variables) {
			path.WriteString(values[variables[i]])
		}
	}
	return path.String()
}
