package dashboard

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"github.com/toolgate/toolgate/store"
)

const apiPrefix = "/api/v1"

// isAPI reports whether a request wants its errors as JSON. Its path may still start with the secret.
func isAPI(r *http.Request) bool { return strings.Contains(r.URL.Path, "/api/") }

// An endpoint is one operation of the API. It is served and described from the same values, so the
// description cannot fall behind.
type endpoint struct {
	id      string // its operationId
	pattern string // its method and its path under apiPrefix
	role    store.Role
	summary string
	query   []parameter // all that it accepts
	status  int         // of success, if it is not 200
	operation
}

type parameter struct{ name, description string }

// An operation is a function from a request's body to a response's, with both types.
type operation struct {
	input, output reflect.Type // input is nil if there is no body
	call          func(*request) (any, error)
}

// answers makes an operation that takes no body.
func answers[Out any](call func(*request) (Out, error)) operation {
	return operation{output: reflect.TypeFor[Out](), call: func(r *request) (any, error) { return call(r) }}
}

// accepts makes an operation whose body is a JSON object. An empty body stands for an empty object.
func accepts[In, Out any](call func(*request, In) (Out, error)) operation {
	return operation{reflect.TypeFor[In](), reflect.TypeFor[Out](), func(r *request) (any, error) {
		body, err := io.ReadAll(r.Body)
		if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
			return nil, newProblem(http.StatusRequestEntityTooLarge, "too_large", "The body must be at most %d bytes.", maxBodyBytes)
		} else if err != nil {
			return nil, badRequest("The body could not be read: %v.", err)
		}
		if len(bytes.TrimSpace(body)) == 0 {
			body = []byte("{}")
		}
		if value := jsontext.Value(body); !value.IsValid() || value.Kind() != '{' {
			return nil, badRequest("The body must be one JSON object, with no member twice.")
		}
		for name := range gjson.ParseBytes(body).Map() { // the decoder would let "Approved" overrule "approved"
			if name != strings.ToLower(name) {
				return nil, badRequest("Nothing was changed: unknown field %.100q.", name)
			}
		}
		var input In
		if err := decodeStrictly(bytes.NewReader(body), &input); err != nil {
			return nil, err
		}
		return call(r, input)
	}}
}

// decodeStrictly refuses unknown members, since a misspelt cap would otherwise be no cap.
func decodeStrictly(body io.Reader, into any) error {
	decoder := json.NewDecoder(body)
	decoder.DisallowUnknownFields()
	decoder.UseNumber()
	err := decoder.Decode(into)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return badRequest("Nothing was changed: %s cannot be that %s.", wrong.Field, wrong.Value)
	} else if err != nil {
		return badRequest("Nothing was changed: %s.", strings.ReplaceAll(err.Error(), "json: ", ""))
	}
	return nil
}

func (e endpoint) serve(w http.ResponseWriter, r *request) error {
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return badRequest("The query cannot be read: %v.", err)
	}
	for name := range query { // a misspelt filter would otherwise select everything
		if !slices.ContainsFunc(e.query, func(p parameter) bool { return p.name == name }) {
			return badRequest("This operation has no parameter named %.100q.", name)
		}
	}
	output, err := e.call(r)
	if err != nil {
		return err
	}
	return writeJSON(w, max(e.status, http.StatusOK), output)
}

func (s *Server) apiRoutes() (routes []route) {
	for _, e := range s.endpoints() {
		method, path, _ := strings.Cut(e.pattern, " ")
		routes = append(routes, route{method + " " + apiPrefix + path, e.role, e.serve})
	}
	return routes
}

func writeJSON(w http.ResponseWriter, status int, value any) error {
	body, err := json.Marshal(value)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	w.Write(append(body, '\n'))
	return nil
}

const defaultLimit, highestLimit = 50, 1000

var limitParameter = parameter{"limit", "The most items to return, from 1 to 1000. The default is 50."}

func limitOf(r *request) (int, error) {
	text := r.URL.Query().Get("limit")
	if text == "" {
		return defaultLimit, nil
	}
	limit, err := strconv.Atoi(text)
	if err != nil || limit < 1 || limit > highestLimit {
		return 0, badRequest("limit must be a number from 1 to %d.", highestLimit)
	}
	return limit, nil
}
