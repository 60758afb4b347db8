package openapi_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/tools/openapi"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func contains(t *testing.T, got any, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if text := fmt.Sprint(got); !strings.Contains(text, want) {
			t.Errorf("%.600q lacks %q", text, want)
		}
	}
}

// write saves files, each a name and its text, and returns the path of the first.
func write(t testing.TB, files ...string) string {
	dir := t.TempDir()
	for i := 0; i < len(files); i += 2 {
		path := filepath.Join(dir, files[i])
		must(t, os.MkdirAll(filepath.Dir(path), 0o700))
		must(t, os.WriteFile(path, []byte(files[i+1]), 0o600))
	}
	return filepath.Join(dir, files[0])
}

// A backend is the tools of a description, with a server that keeps the last request.
type backend struct {
	t       *testing.T
	tools   []toolgate.Tool
	gate    *toolgate.Gate
	skipped []error

	mu     sync.Mutex
	line   string // the method, the target and the body
	header http.Header
}

func serve(t *testing.T, path string, options openapi.Options) *backend {
	t.Helper()
	b := &backend{t: t}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		b.mu.Lock()
		defer b.mu.Unlock()
		b.line, b.header = strings.TrimSpace(fmt.Sprint(r.Method, " ", r.RequestURI, " ", string(body))), r.Header
		fmt.Fprint(w, "ok ", r.Header.Get("Authorization"))
	}))
	t.Cleanup(server.Close)
	options.BaseURL = server.URL + options.BaseURL
	options.OnSkip = func(why error) { b.skipped = append(b.skipped, why) }
	var err error
	b.tools, err = openapi.Load(path, options)
	must(t, err)
	b.gate, err = toolgate.NewGate(b.tools...)
	must(t, err)
	return b
}

// call returns the request that reached the server, if any did, and what the model is shown.
func (b *backend) call(tool, input string) (request, shown string) {
	b.t.Helper()
	session, err := b.gate.Open(b.t.Context(), nil)
	must(b.t, err)
	result, err := session.Call(b.t.Context(), llm.ToolUse{Name: tool, Input: []byte(input)})
	must(b.t, err)
	b.mu.Lock()
	defer b.mu.Unlock()
	request, b.line = b.line, ""
	return request, result.Text()
}

func (b *backend) sends(tool, input, want string, headers ...string) {
	b.t.Helper()
	if got, shown := b.call(tool, input); got != want {
		b.t.Errorf("%s %s\n sent %s\n want %s\nshown %s", tool, input, got, want, shown)
	}
	for i := 0; i < len(headers); i += 2 {
		if got := b.header.Get(headers[i]); got != headers[i+1] {
			b.t.Errorf("%s: the header %s is %q, want %q", tool, headers[i], got, headers[i+1])
		}
	}
}

func (b *backend) refuses(tool, input, why string) {
	b.t.Helper()
	request, shown := b.call(tool, input)
	if request != "" {
		b.t.Errorf("%s %s sent %s", tool, input, request)
	}
	contains(b.t, shown, why)
}

func names(tools []toolgate.Tool) string {
	var all []string
	for _, tool := range tools {
		all = append(all, tool.Name+":"+string(tool.Effect))
	}
	return strings.Join(all, " ")
}

const shop = `
openapi: 3.0.3
paths:
  /orders/{id}:
    parameters:
      - &id {name: id, in: path, required: true, schema: {type: string}}
      - {name: expand, in: query, schema: {type: string}}
    get:
      operationId: orders.get
      parameters:
        - {name: expand, in: query, schema: {type: boolean}}
        - {<<: *id, in: query, required: false}
        - {name: X-Trace, in: header, schema: {type: string}}
        - {name: X-Tenant, in: header, required: true, schema: {type: string}}
        - {name: Authorization, in: header, required: true, schema: {type: string}}
        - {name: Version, in: header, required: true, schema: {type: string, default: 2026-01-02}}
        - {name: theme, in: cookie, schema: {type: string}}
        - {name: filter, in: query, schema: {type: object}}
      responses: {200: {content: {application/xml: {}, application/json: {}}}}
    delete: {}
    put:
      operationId: replace
      requestBody: {required: true, content: {application/json: {schema: {$ref: "parts/order.yaml#/Renamed"}}}}
  /orders/{id}/refunds:
    post:
      operationId: refund
      parameters: [*id]
      requestBody: {required: true, content: {application/json: {schema: {$ref: "parts/order.yaml#/Refund"}}}}
    delete:
      operationId: undo
      parameters: [*id]
      requestBody:
        required: false
        content: {application/vnd.shop+json: {schema: {required: [why], properties: {why: {type: string}, by: {type: string}}}}}
  /forms:
    post:
      operationId: form
      requestBody:
        content:
          application/x-www-form-urlencoded:
            schema: {properties: {name: {type: string}, tags: {type: array}, meta: {type: object}}}
            encoding: {meta: {style: deepObject, explode: true}}
    put:
      operationId: multipart
      requestBody: {content: {multipart/form-data: {schema: {properties: {name: {type: string}, meta: {type: object}}}}}}
    patch:
      operationId: text
      requestBody: {content: {text/plain: {schema: {type: string}}}}
`

const orderParts = `
Refund:
  allOf:
    - $ref: "#/Record"
    - required: [amount]
      properties:
        amount: {type: number, minimum: 0, exclusiveMinimum: true, maximum: 9007199254740993}
        note: {type: string, nullable: true}
        lines: {type: array, items: {$ref: "#/Line"}}
Record: {type: object, required: [created], properties: {created: {type: string, readOnly: true}}}
Line:
  required: [sku, serial]
  properties: {sku: {enum: [007, a]}, serial: {readOnly: true}, parts: {type: array, items: {$ref: "#/Line"}}}
Renamed: {type: object, properties: {id: {type: integer}}}
`

func serveShop(t *testing.T) *backend {
	return serve(t, write(t, "shop.yaml", shop, "parts/order.yaml", orderParts), openapi.Options{BaseURL: "/v1/",
		Headers: map[string]string{"x-tenant": "{acme}", "Authorization": "Bearer dummy-token"}, Query: map[string]string{"key": "k"}})
}

func TestEachOperationIsATool(t *testing.T) {
	b := serveShop(t)
	want := "orders_get:read delete_orders_id:write replace:write refund:write undo:write form:write multipart:write text:write"
	if got := names(b.tools); got != want || b.skipped != nil {
		t.Error(got, b.skipped)
	}
	if _, shown := b.call("orders_get", `{"id":"7"}`); shown != "ok Bearer [redacted]" {
		t.Error(shown)
	}
}

func TestParametersGoWhereTheyAreDescribed(t *testing.T) {
	b := serveShop(t)
	b.sends("orders_get", `{"id":"a/b c?","query_id":"x&y","expand":true,"X-Trace":"t1","theme":"a; b"}`,
		"GET /v1/orders/a%2Fb%20c%3F?key=k&expand=true&id=x%26y",
		"X-Trace", "t1", "X-Tenant", "{acme}", "Version", "2026-01-02", "Cookie", "theme=a%3B%20b", "Accept", "application/json, */*;q=0.5")
	b.sends("delete_orders_id", `{"id":"7"}`, "DELETE /v1/orders/7?key=k", "Content-Type", "")

	b.refuses("orders_get", `{"id":".."}`, `cannot be "." or ".."`)
	b.refuses("orders_get", `{"id":"a/../b"}`, `cannot be "." or ".."`)
	b.refuses("delete_orders_id", `{"id":""}`, "cannot be empty")
	b.refuses("orders_get", `{"id":"7","X-Trace":"a\r\nX: y"}`, "line break")
	b.refuses("orders_get", `{"id":"7","X-Tenant":"other"}`, "X-Tenant")
	b.refuses("orders_get", `{"id":"7","filter":{"KEY":"mine"}}`, "another parameter's name")
	b.refuses("orders_get", `{"id":"7","expand":"yes"}`, "boolean")
}

func TestBodiesAreSentAsDescribed(t *testing.T) {
	b := serveShop(t)
	b.sends("refund", `{"amount":9007199254740993,"id":"7","note":null,"lines":[{"sku":"007","parts":[{"sku":"a"}]}]}`,
		`POST /v1/orders/7/refunds?key=k {"amount":9007199254740993,"note":null,"lines":[{"sku":"007","parts":[{"sku":"a"}]}]}`,
		"Content-Type", "application/json")
	b.refuses("refund", `{"id":"7"}`, "amount")
	b.refuses("refund", `{"id":"7","amount":0}`, "amount")
	b.refuses("refund", `{"id":"7","amount":1,"created":"today"}`, "created")
	b.refuses("refund", `{"id":"7","amount":1,"lines":[{"sku":"a","parts":[{"sku":"b"}]}]}`, "sku")

	b.sends("replace", `{"id":"7","body":{"id":8}}`, `PUT /v1/orders/7?key=k {"id":8}`)
	b.sends("undo", `{"id":"7"}`, `DELETE /v1/orders/7/refunds?key=k`)
	b.sends("undo", `{"id":"7","why":"slip"}`, `DELETE /v1/orders/7/refunds?key=k {"why":"slip"}`, "Content-Type", "application/vnd.shop+json")
	b.refuses("undo", `{"id":"7","by":"me"}`, "why")

	b.sends("form", `{"name":"a b","tags":[1,2],"meta":{"x":{"y":["z"]}}}`, "POST /v1/forms?key=k name=a%20b&tags=1&tags=2&meta%5Bx%5D%5By%5D%5B0%5D=z",
		"Content-Type", "application/x-www-form-urlencoded")
	b.sends("text", `{"body":"# Hi"}`, "PATCH /v1/forms?key=k # Hi", "Content-Type", "text/plain")
	request, _ := b.call("multipart", `{"name":"a","meta":{"x":1}}`)
	_, boundary, _ := strings.Cut(b.header.Get("Content-Type"), "multipart/form-data; boundary=")
	contains(t, request, "name=\"name\"\r\n\r\na\r\n--"+boundary, "Content-Type: application/json\r\n\r\n{\"x\":1}\r\n--"+boundary+"--")
}

func TestStyles(t *testing.T) {
	for declaration, wants := range map[string][3]string{
		"in: path":                                   {"/x5", "/x3,4", "/xa,1,b,2"},
		"in: path, explode: true":                    {"/x5", "/x3,4", "/xa=1,b=2"},
		"in: path, style: label":                     {"/x.5", "/x.3,4", "/x.a,1,b,2"},
		"in: path, style: label, explode: true":      {"/x.5", "/x.3.4", "/x.a=1.b=2"},
		"in: path, style: matrix":                    {"/x;v=5", "/x;v=3,4", "/x;v=a,1,b,2"},
		"in: path, style: matrix, explode: true":     {"/x;v=5", "/x;v=3;v=4", "/x;a=1;b=2"},
		"in: query":                                  {"/x?v=5", "/x?v=3&v=4", "/x?a=1&b=2"},
		"in: query, explode: false":                  {"/x?v=5", "/x?v=3,4", "/x?v=a,1,b,2"},
		"in: query, style: spaceDelimited":           {"/x?v=5", "/x?v=3%204", "/x?v=a%201%20b%202"},
		"in: query, style: pipeDelimited":            {"/x?v=5", "/x?v=3%7C4", "/x?v=a%7C1%7Cb%7C2"},
		"in: query, style: deepObject":               {"/x?v=5", "/x?v%5B0%5D=3&v%5B1%5D=4", "/x?v%5Ba%5D=1&v%5Bb%5D=2"},
		"in: query, content: {application/json: {}}": {"/x?v=5", "/x?v=%5B3%2C4%5D", "/x?v=%7B%22a%22%3A1%2C%22b%22%3A2%7D"},
	} {
		path := "/x"
		if strings.HasPrefix(declaration, "in: path") {
			path += "{v}"
		}
		text := fmt.Sprintf("openapi: 3.1.0\npaths: {%q: {get: {operationId: x, parameters: [{name: v, %s}]}}}", path, declaration)
		b := serve(t, write(t, "api.yaml", text), openapi.Options{})
		for i, value := range []string{`5`, `[3, 4]`, `{"a":1, "b":2}`} {
			b.sends("x", `{"v":`+value+`}`, "GET "+wants[i])
		}
	}
}

func TestAnOperationThatCannotBeExpressedIsNamed(t *testing.T) {
	outside := write(t, "secret.yaml", "type: string")
	operations := map[string][2]string{
		"url":      {`parameters: [{$ref: "http://127.0.0.1:9/p.yaml"}]`, "no URL is ever loaded"},
		"up":       {`parameters: [{name: a, in: query, schema: {$ref: "../secret.yaml"}}]`, "leaves the description's folder"},
		"absolute": {fmt.Sprintf(`parameters: [{name: a, in: query, schema: {$ref: %q}}]`, outside), "folder"},
		"link":     {`parameters: [{name: a, in: query, schema: {$ref: link.yaml}}]`, "escapes"},
		"nowhere":  {`requestBody: {content: {application/json: {schema: {$ref: "#/no"}}}}`, "nothing is there"},
		"circle":   {`parameters: [{$ref: "#/x-loop"}]`, "in a circle"},
		"xml":      {`requestBody: {content: {application/xml: {}}}`, "its body is application/xml"},
		"upload":   {`requestBody: {content: {multipart/form-data: {schema: {properties: {f: {format: binary}}}}}}`, `"f" is a file`},
		"stray":    {`parameters: [{name: a, in: path}]`, "does not fit its path parameters"},
		"style":    {`parameters: [{name: a, in: header, style: form}]`, "the style"},
		"schema":   {`parameters: [{name: a, in: query, schema: {type: text}}]`, "invalid schema"},
	}
	text := "openapi: 3.1.0\nservers: [{url: 'http://127.0.0.1:9'}]\nx-loop: {$ref: '#/x-loop'}\npaths:\n  /good: {get: {}}\n"
	for name, operation := range operations {
		text += fmt.Sprintf("  /%s: {post: {operationId: %[1]s, %s}}\n", name, operation[0])
	}
	path := write(t, "api.yaml", text)
	must(t, os.Symlink(outside, filepath.Join(filepath.Dir(path), "link.yaml")))
	b := serve(t, path, openapi.Options{})
	if got := names(b.tools); got != "get_good:read" {
		t.Error(got)
	}
	for name, operation := range operations {
		contains(t, b.skipped, fmt.Sprintf("%q (POST /%[1]s) is left out", name))
		_, err := openapi.Load(path, openapi.Options{Include: []string{name}})
		contains(t, err, operation[1])
	}
}

func TestIncludeAndExclude(t *testing.T) {
	path := write(t, "shop.yaml", shop, "parts/order.yaml", orderParts)
	b := serve(t, path, openapi.Options{Include: []string{"orders.get", "re*"}, Exclude: []string{"replace"}})
	if got := names(b.tools); got != "orders_get:read refund:write" {
		t.Error(got)
	}
	_, err := openapi.Load(path, openapi.Options{BaseURL: "http://127.0.0.1:9", Exclude: []string{"refnud"}})
	contains(t, err, `exclude has "refnud", which matches none of its operations`, "refund")
}

func TestARepeatedOperationIDNamesNoTool(t *testing.T) {
	b := serve(t, write(t, "api.json", `{"openapi":"3.1.0", // a comment
		"paths":{"/a":{"get":{"operationId":"x"},"post":{"operationId":"x"}}},}`), openapi.Options{})
	if got := names(b.tools); got != "get_a:read post_a:write" {
		t.Error(got)
	}
}

func TestTheDescriptionsOwnServerIsUsed(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.RequestURI) }))
	defer server.Close()
	tools, err := openapi.Load(write(t, "api.yaml", fmt.Sprintf(`
openapi: 3.1.0
servers: [{url: "%s/{version}", variables: {version: {default: v2}}}]
paths: {/a: {get: {}}, /b: {servers: [{url: "%[1]s/other"}], get: {}}}`, server.URL)), openapi.Options{})
	must(t, err)
	b := &backend{t: t}
	b.gate, err = toolgate.NewGate(tools...)
	must(t, err)
	for tool, want := range map[string]string{"get_a": "/v2/a", "get_b": "/other/b"} {
		if _, got := b.call(tool, `{}`); got != want {
			t.Error(tool, got)
		}
	}
}

func TestADescriptionThatCannotBeUsed(t *testing.T) {
	aliases := "a0: &a0 [x, x, x, x, x, x, x, x]\n"
	for i := range 20 {
		aliases += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d, *a%[2]d, *a%[2]d]\n", i+1, i)
	}
	for text, want := range map[string]string{
		`swagger: "2.0"`:                         "convert it to OpenAPI 3",
		`openapi: 4.0.0`:                         "versions 3.0 and 3.1",
		`name: shop`:                             "not an OpenAPI description",
		"{\n\"openapi\": 3.1.0}":                 "invalid JSON on line 2",
		"openapi: 3.1.0\nopenapi: 3.0.0":         "openapi",
		"openapi: 3.1.0":                         "no operation",
		"openapi: 3.1.0\npaths: {/a: {get: {}}}": "set a base URL",
		aliases:                                  "alias",
	} {
		_, err := openapi.Load(write(t, "api", text), openapi.Options{})
		contains(t, err, want)
	}
}

// BenchmarkLoad reports the time for each operation, which stays level if loading grows linearly.
func BenchmarkLoad(b *testing.B) {
	for _, count := range []int{250, 1000, 4000} {
		var paths, schemas strings.Builder
		for i := range count {
			fmt.Fprintf(&paths, "  /things%d/{id}: {post: {operationId: op%[1]d, parameters: [{$ref: '#/components/parameters/id'}], "+
				"requestBody: {content: {application/json: {schema: {$ref: '#/components/schemas/s%[1]d'}}}}}}\n", i)
			fmt.Fprintf(&schemas, "    s%d: {properties: {name: {type: string}, price: {$ref: '#/components/schemas/money'}}}\n", i)
		}
		path := write(b, "api.yaml", "openapi: 3.1.0\npaths:\n"+paths.String()+
			"components:\n  parameters: {id: {name: id, in: path}}\n  schemas:\n    money: {type: number}\n"+schemas.String())
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			for b.Loop() {
				_, err := openapi.Load(path, openapi.Options{BaseURL: "http://127.0.0.1:9"})
				must(b, err)
			}
			b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*count), "µs/operation")
		})
	}
}
