package dashboard

import (
	"encoding/json"
	"fmt"
	"net/http"
	"reflect"
	"regexp"
	"strconv"
	"strings"

	"github.com/invopop/jsonschema"

	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/spend"
	"github.com/toolgate/toolgate/store"
)

type object = map[string]any

// describeAPI returns the OpenAPI description of the endpoints.
func (s *Server) describeAPI(r *request) (object, error) {
	paths := map[string]object{}
	for _, e := range s.endpoints() {
		method, path, _ := strings.Cut(e.pattern, " ")
		if paths[path] == nil {
			paths[path] = object{}
		}
		paths[path][strings.ToLower(method)] = e.describe()
	}
	return object{
		"openapi": "3.1.0",
		"info": object{"title": "toolgate", "version": "1",
			"description": "Runs, approvals, spending and keys. Text is redacted. Money is a decimal string of US dollars."},
		"servers":  []object{{"url": strings.TrimSuffix(r.root, "/") + apiPrefix}},
		"security": []object{{"token": []string{}}},
		"paths":    paths,
		"components": object{
			"securitySchemes": object{"token": object{"type": "http", "scheme": "bearer", "description": `A token from "toolgate users create".`}},
			"responses":       object{"Problem": describeBody("What went wrong.", reflect.TypeFor[problemBody]())},
		},
	}, nil
}

func (e endpoint) describe() object {
	parameters, text := []object{}, object{"type": "string"}
	for _, match := range regexp.MustCompile(`\{(\w+)\}`).FindAllStringSubmatch(e.pattern, -1) {
		parameters = append(parameters, object{"name": match[1], "in": "path", "required": true, "schema": text})
	}
	for _, p := range e.query {
		parameters = append(parameters, object{"name": p.name, "in": "query", "description": p.description, "schema": text})
	}
	status := max(e.status, http.StatusOK)
	described := object{
		"operationId": e.id, "summary": e.summary, "description": fmt.Sprintf("%s It needs the role %s.", e.summary, e.role),
		"x-role": e.role, "parameters": parameters,
		"responses": object{
			strconv.Itoa(status): describeBody(http.StatusText(status), e.output),
			"default":            object{"$ref": "#/components/responses/Problem"},
		},
	}
	if e.input != nil {
		body := describeBody("A JSON object.", e.input)
		body["required"] = true
		described["requestBody"] = body
	}
	return described
}

func describeBody(description string, t reflect.Type) object {
	return object{"description": description, "content": object{"application/json": object{"schema": schemaOf(t)}}}
}

func schemaOf(t reflect.Type) *jsonschema.Schema {
	reflector := jsonschema.Reflector{Anonymous: true, DoNotReference: true, AllowAdditionalProperties: true, Mapper: handWritten}
	schema := reflector.ReflectFromType(t)
	schema.Version = ""
	return schema
}

// handWritten returns the schema of a type whose JSON does not follow from its fields, and nil for any other.
func handWritten(t reflect.Type) *jsonschema.Schema {
	switch t {
	case reflect.TypeFor[spend.USD]():
		return &jsonschema.Schema{Type: "string", Pattern: `^-?\d+(\.\d+)?$`}
	case reflect.TypeFor[journal.Duration]():
		return &jsonschema.Schema{Type: "number"}
	case reflect.TypeFor[llm.Block](), reflect.TypeFor[json.RawMessage]():
		return &jsonschema.Schema{Description: "Any JSON value."}
	case reflect.TypeFor[spend.Budget]():
		return schemaOf(reflect.TypeFor[budgetFields]())
	case reflect.TypeFor[keyPatch]():
		return keyPatchSchema()
	}
	return nil
}

// budgetFields are those of a [spend.Budget] in JSON.
type budgetFields struct {
	Name       string    `json:"name,omitempty"`
	Per        string    `json:"per,omitempty"`
	Call       spend.USD `json:"call,omitempty"`
	Run        spend.USD `json:"run,omitempty"`
	Day        spend.USD `json:"day,omitempty"`
	Month      spend.USD `json:"month,omitempty"`
	Total      spend.USD `json:"total,omitempty"`
	Allowance  spend.USD `json:"allowance,omitempty"`
	ModelCalls int       `json:"model_calls,omitempty"`
	ToolCalls  int       `json:"tool_calls,omitempty"`
}

func keyPatchSchema() *jsonschema.Schema {
	schema := schemaOf(reflect.TypeFor[store.Key]())
	for _, name := range fixedMembers {
		schema.Properties.Delete(name)
	}
	allowNullMembers(schema)
	return schema
}

// allowNullMembers makes an object's schema that of a merge patch of it.
func allowNullMembers(schema *jsonschema.Schema) {
	schema.Required = nil
	if schema.Properties == nil {
		return
	}
	for pair := schema.Properties.Oldest(); pair != nil; pair = pair.Next() {
		allowNullMembers(pair.Value)
		pair.Value = orNull(pair.Value)
	}
}

func orNull(schema *jsonschema.Schema) *jsonschema.Schema {
	return &jsonschema.Schema{OneOf: []*jsonschema.Schema{schema, {Type: "null"}}}
}
