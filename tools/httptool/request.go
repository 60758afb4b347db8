package httptool

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/toolgate/toolgate"
)

// request returns the request for a call, or what is wrong with its arguments.
func (p *plan) request(ctx context.Context, call *toolgate.Call) (*http.Request, error) {
	input := gjson.ParseBytes(call.Input)
	args := arguments(input.Map())
	path, err := p.fillPath(args)
	if err != nil {
		return nil, err
	}
	query, body := url.Values{}, ""
	for _, q := range p.query {
		if name := q.value.sole(); name != "" {
			addValues(query, q.name, args[name])
		} else if text, err := q.value.fill(args, nil); err == nil {
			query.Add(q.name, text)
		}
	}
	var encoded Parts
	switch {
	case p.encode != nil:
		encoded, err = p.encodeChecked(call.Input)
		if err != nil {
			return nil, err
		}
		path, body = path+encoded.Path, encoded.Body
	case p.body != nil:
		body = p.body.fill(args)
	case p.method == http.MethodPost || p.method == http.MethodPut || p.method == http.MethodPatch:
		var members []string
		for key, value := range p.unplaced(input) {
			members = append(members, key.Raw+":"+value.Raw)
		}
		body = "{" + strings.Join(members, ",") + "}"
	default:
		for key, value := range p.unplaced(input) {
			// An argument may not double a parameter that the tool's author has set.
			if !slices.ContainsFunc(p.query, func(q parameter) bool { return strings.EqualFold(q.name, key.Str) }) {
				addValues(query, key.Str, value)
			}
		}
	}
	request, err := http.NewRequestWithContext(ctx, p.method, p.origin+path, strings.NewReader(body))
	if err != nil {
		return nil, errors.New("the arguments do not make a valid URL")
	}
	request.URL.RawQuery = strings.Trim(query.Encode()+"&"+encoded.Query, "&")
	if body != "" {
		request.Header.Set("Content-Type", "application/json")
	}
	for name, values := range encoded.Header {
		request.Header[http.CanonicalHeaderKey(name)] = values
	}
	if p.idempotencyHeader != "" {
		request.Header.Set(p.idempotencyHeader, call.IdempotencyKey())
	}
	return request, p.fillHeaders(request, args)
}

// encodeChecked holds the parts that Encode returns to the rules of templates.
func (p *plan) encodeChecked(input json.RawMessage) (Parts, error) {
	parts, err := p.encode(input)
	if err != nil {
		return Parts{}, err
	}
	if parts.Path != "" && parts.Path[0] != '/' { // it could otherwise extend the host's name
		return Parts{}, errors.New("the path must start with a slash")
	}
	if climbs(parts.Path) {
		return Parts{}, errors.New(`an argument that goes in a path cannot be "." or "..", or have such a part`)
	}
	for name, values := range parts.Header {
		if !isToken(name) || strings.EqualFold(name, "Host") {
			return Parts{}, fmt.Errorf("an argument cannot set the header %q", name)
		}
		if strings.ContainsFunc(strings.Join(values, ""), isControl) {
			return Parts{}, fmt.Errorf("the argument that goes in the %s header holds a line break or another control character", name)
		}
	}
	return parts, nil
}

// unplaced yields the declared arguments that no template uses.
func (p *plan) unplaced(input gjson.Result) iter.Seq2[gjson.Result, gjson.Result] {
	return func(yield func(key, value gjson.Result) bool) {
		input.ForEach(func(key, value gjson.Result) bool {
			return slices.Contains(p.placed, key.Str) || p.declared != nil && !p.declared[key.Str] || yield(key, value)
		})
	}
}

// addValues repeats the parameter for an array, and adds nothing for null.
func addValues(query url.Values, name string, value gjson.Result) {
	for _, item := range value.Array() {
		query.Add(name, textOf(item))
	}
}

func (p *plan) fillPath(args arguments) (string, error) {
	var path strings.Builder
	for _, t := range p.path {
		segment, err := t.fill(args, escapePath)
		if err != nil {
			return "", err
		}
		if names := t.names(); names != nil && climbs(segment) {
			return "", fmt.Errorf(`the argument %q goes in a path, so it cannot be "." or "..", or have such a part`, names[0])
		}
		path.WriteString("/" + segment)
	}
	return path.String(), nil
}

func escapePath(text string) (string, error) {
	if strings.Trim(text, `/\`) == "" { // which would address the whole collection
		return "", errors.New("goes in a path, so it cannot be empty")
	}
	return url.PathEscape(text), nil
}

// climbs reports whether any server might read a segment as "." or "..": some decode it, even
// twice, before they resolve the path, take \ for /, or drop what follows a semicolon.
func climbs(segment string) bool {
	plain, _ := url.PathUnescape(segment)
	plain = strings.NewReplacer("%2e", ".", "%2f", "/", "%5c", "/", `\`, "/").Replace(strings.ToLower(plain))
	for part := range strings.SplitSeq(plain, "/") {
		if part, _, _ = strings.Cut(part, ";"); part == "." || part == ".." {
			return true
		}
	}
	return false
}

func (p *plan) fillHeaders(request *http.Request, args arguments) error {
	for _, h := range p.headers {
		value, err := h.value.fill(args, func(text string) (string, error) {
			if strings.ContainsFunc(text, isControl) || h.name == "Cookie" && strings.Contains(text, ";") {
				return "", fmt.Errorf("goes in the %s header, and holds a line break or another separator", h.name)
			}
			return text, nil
		})
		if err == nil {
			request.Header.Set(h.name, value)
		} else if !errors.Is(err, errAbsent) {
			return err
		}
	}
	request.Host = cmp.Or(request.Header.Get("Host"), request.Host)
	return nil
}
