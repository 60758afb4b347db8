package httptool

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/toolgate/toolgate/tools/internal/web"
)

// A plan is a Request, parsed and checked.
type plan struct {
	method, origin    string
	path              []template // one for each segment
	query, headers    []parameter
	body              *bodyTemplate
	encode            func(json.RawMessage) (Parts, error)
	idempotencyHeader string

	placed   []string        // the arguments that some template uses
	declared map[string]bool // the only arguments that may be sent; nil for any
}

type parameter struct {
	name  string
	value template
}

func newPlan(r Request) (*plan, error) {
	p := &plan{method: r.Method, encode: r.Encode, idempotencyHeader: r.IdempotencyHeader}
	errs := []error{p.parseURL(r.URL)}
	if !isToken(r.Method) {
		errs = append(errs, fmt.Errorf("%q is not an HTTP method", r.Method))
	}
	for _, name := range slices.Sorted(maps.Keys(r.Query)) {
		p.query = append(p.query, parameter{name, p.parse(r.Query[name])})
	}
	for _, name := range slices.Sorted(maps.Keys(r.Headers)) {
		errs = append(errs, p.addHeader(name, r.Headers[name]))
	}
	if r.IdempotencyHeader != "" && !isToken(r.IdempotencyHeader) {
		errs = append(errs, fmt.Errorf("%q is not a header name", r.IdempotencyHeader))
	}
	if json.Valid(r.Body) {
		p.body = new(parseBody(gjson.ParseBytes(r.Body), p.parse))
	} else if r.Body != nil {
		errs = append(errs, errors.New("the body is not valid JSON"))
	}
	if r.Encode != nil && (r.Body != nil || p.placed != nil) {
		errs = append(errs, errors.New("a request with Encode has no Body and no placeholders"))
	}
	return p, errors.Join(errs...)
}

func (p *plan) parse(source string) template {
	t := parseTemplate(source)
	p.placed = append(p.placed, t.names()...)
	return t
}

func (p *plan) parseURL(address string) error {
	address, _, _ = strings.Cut(address, "#")
	address, query, _ := strings.Cut(address, "?")
	scheme, rest, _ := strings.Cut(address, "://")
	host, path, hasPath := strings.Cut(rest, "/")
	if p.origin = scheme + "://" + host; parseTemplate(p.origin).names() != nil {
		return errors.New("arguments may go in the URL's path and query, but not in its scheme or host")
	}
	p.origin, _ = parseTemplate(p.origin).fill(nil, nil)
	if hasPath {
		for segment := range strings.SplitSeq(path, "/") {
			t := p.parse(segment)
			for i := range t {
				t[i].text = escapeWritten(t[i].text)
			}
			p.path = append(p.path, t)
		}
	}
	for pair := range strings.FieldsFuncSeq(query, func(r rune) bool { return r == '&' }) {
		name, value, _ := strings.Cut(pair, "=")
		if parseTemplate(name).names() != nil {
			return errors.New("an argument cannot name a query parameter; write name={argument}")
		}
		t := p.parse(value)
		for i := range t {
			t[i].text, _ = url.QueryUnescape(t[i].text)
		}
		name, _ = url.QueryUnescape(name)
		p.query = append(p.query, parameter{name, t})
	}
	if _, err := url.PathUnescape(path + "?" + query); err != nil {
		return errors.New("the URL has a % that starts no escape; write it as %25")
	}
	return web.CheckURL(p.origin)
}

// escapeWritten completes the escaping of a path as its author wrote it. Given a path with one
// space left in it, net/url would escape all of it afresh, and turn an argument's %2F into a slash.
func escapeWritten(text string) string {
	return strings.ReplaceAll((&url.URL{Path: "/" + text}).EscapedPath()[1:], "%25", "%")
}

func (p *plan) addHeader(name, value string) error {
	h := parameter{http.CanonicalHeaderKey(name), p.parse(value)}
	p.headers = append(p.headers, h)
	switch {
	case !isToken(name):
		return fmt.Errorf("%q is not a header name", name)
	case strings.ContainsFunc(value, isControl):
		return fmt.Errorf("the header %s holds a line break or another control character", name)
	case h.name == "Host" && h.value.names() != nil:
		return errors.New("an argument cannot set the Host header")
	}
	return nil
}

func isToken(s string) bool {
	return s != "" && !strings.ContainsFunc(s, func(r rune) bool { return r <= ' ' || r > '~' || strings.ContainsRune(`"(),/:;<=>?@[\]{}`, r) })
}

func isControl(r rune) bool { return r < ' ' && r != '\t' || r == 0x7f }

// schema requires every placeholder, as a string.
func (p *plan) schema() json.RawMessage {
	properties := map[string]json.RawMessage{}
	for _, name := range p.placed {
		properties[name] = json.RawMessage(`{"type":"string"}`)
	}
	required := slices.AppendSeq([]string{}, maps.Keys(properties))
	slices.Sort(required)
	schema, _ := json.Marshal(map[string]any{"type": "object", "properties": properties, "required": required, "additionalProperties": false})
	return schema
}

// bind learns which arguments the schema declares. A schema that is silent about others lets
// them through the gate, but no contract expects them, so they must not reach the server.
func (p *plan) bind(schema json.RawMessage) error {
	keywords := gjson.ParseBytes(schema).Map()
	if extra := keywords["additionalProperties"]; extra.Exists() && extra.Type != gjson.False || !keywords["properties"].Exists() {
		return nil
	}
	declared := map[string]bool{}
	if !collectProperties(gjson.ParseBytes(schema), declared) {
		return nil
	}
	p.declared = declared
	for _, name := range p.placed {
		if !declared[name] {
			return fmt.Errorf("the request uses {%s}, which is not among the schema's properties", name)
		}
	}
	return nil
}

// collectProperties adds the names that a schema and its branches declare, and reports whether
// those are all.
func collectProperties(schema gjson.Result, names map[string]bool) (complete bool) {
	complete = true
	for keyword, value := range schema.Map() {
		var branches []gjson.Result
		switch keyword {
		case "properties":
			for name := range value.Map() {
				names[name] = true
			}
		case "allOf", "anyOf", "oneOf", "then", "else":
			branches = value.Array()
		case "dependentSchemas", "dependencies":
			branches = slices.Collect(maps.Values(value.Map()))
		case "$ref", "$dynamicRef", "patternProperties":
			complete = false
		case "unevaluatedProperties":
			complete = complete && value.Type == gjson.False
		}
		for _, branch := range branches {
			complete = collectProperties(branch, names) && complete
		}
	}
	return complete
}

// credentials returns the token of a fixed Authorization header.
func (p *plan) credentials() []string {
	for _, h := range p.headers {
		if value, err := h.value.fill(nil, nil); h.name == "Authorization" && err == nil {
			return []string{web.Token(value)}
		}
	}
	return nil
}
