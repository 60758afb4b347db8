package openapi_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/testkit/testenv"
	"github.com/toolgate/toolgate/toolgatetest"
	"github.com/toolgate/toolgate/tools/openapi"
)

// servePublished loads a description that .ci/services/openapi.sh installs. It checks that each
// operation is either a tool or named as left out, and that the API would accept the tools.
func servePublished(t *testing.T, name string) *backend {
	path := filepath.Join(testenv.Variable(t, "TOOLGATE_TEST_OPENAPI"), name)
	b := serve(t, path, openapi.Options{})
	text, err := os.ReadFile(path)
	must(t, err)
	operations := 0
	for _, item := range gjson.GetBytes(text, "paths").ForEach {
		operations += len(item.Map())
	}
	if len(b.tools)+len(b.skipped) != operations {
		t.Errorf("%d tools and %d left out, of %d operations", len(b.tools), len(b.skipped), operations)
	}
	api := toolgatetest.New(t, toolgatetest.Text("Done."))
	agent, err := toolgate.NewAgent(toolgate.Config{Model: api.Model(), Tools: b.tools})
	must(t, err)
	_, err = agent.Run(t.Context(), "Hello.")
	must(t, err)
	return b
}

func TestNotion(t *testing.T) {
	b := servePublished(t, "notion-openapi.json")
	if b.skipped != nil {
		t.Error(b.skipped)
	}
	const id = "59833787-2cf9-4fdf-8782-e53db20768a5"
	b.sends("get-block-children", `{"block_id":"`+id+`","page_size":5}`, "GET /v1/blocks/"+id+"/children?page_size=5", "Notion-Version", "2025-09-03")
	b.sends("retrieve-page-markdown", `{"page_id":"`+id+`"}`, "GET /v1/pages/"+id+"/markdown", "Notion-Version", "2026-03-11")
	b.sends("query-data-source", `{"data_source_id":"`+id+`","filter_properties":["a","b"],"page_size":2}`,
		"POST /v1/data_sources/"+id+`/query?filter_properties=a&filter_properties=b {"page_size":2}`)
	page := `{"parent":{"page_id":"` + id + `"},"properties":{"title":[]}}`
	b.sends("post-page", page, "POST /v1/pages "+page, "Content-Type", "application/json")
	b.refuses("post-page", `{"properties":{}}`, "parent")
}

func TestGitHub(t *testing.T) {
	b := servePublished(t, "api.github.com.json")
	if len(b.skipped) != 1 {
		t.Error(b.skipped)
	}
	contains(t, b.skipped, `"repos/upload-release-asset"`, "application/octet-stream")
	const repo = `{"owner":"o","repo":"r",`
	b.sends("issues_list-for-repo", repo+`"state":"closed","labels":"a,b"}`, "GET /repos/o/r/issues?state=closed&labels=a%2Cb")
	b.sends("issues_create", repo+`"title":"T","body":"B","milestone":null}`, `POST /repos/o/r/issues {"title":"T","body":"B","milestone":null}`)
	b.sends("repos_delete-file", repo+`"path":"a/b.md","message":"m","sha":"s"}`, `DELETE /repos/o/r/contents/a%2Fb.md {"message":"m","sha":"s"}`)
	b.sends("actions_update-repo-variable", repo+`"name":"OLD","body":{"name":"NEW"}}`, `PATCH /repos/o/r/actions/variables/OLD {"name":"NEW"}`)
	b.sends("users_add-email-for-authenticated-user", `{"body":{"emails":["a@example.com"]}}`, `POST /user/emails {"emails":["a@example.com"]}`)
	b.sends("markdown_render-raw", `{"body":"# Hi"}`, "POST /markdown/raw # Hi", "Content-Type", "text/plain")
	b.refuses("issues_list-for-repo", repo+`"state":"ajar"}`, "state")
	sendEveryOperation(t, b, "api.github.com.json")
}

// sendEveryOperation calls each tool whose required arguments it can make up, with the description's
// own example as the body, and compares the request with the description.
func sendEveryOperation(t *testing.T, b *backend, name string) {
	text, err := os.ReadFile(filepath.Join(testenv.Variable(t, "TOOLGATE_TEST_OPENAPI"), name))
	must(t, err)
	schemas := map[string]gjson.Result{}
	for _, tool := range b.tools {
		schemas[tool.Name] = gjson.ParseBytes(tool.Schema)
	}
	sent := 0
	for path, item := range gjson.GetBytes(text, "paths").ForEach {
		for method, operation := range item.ForEach {
			tool := strings.ReplaceAll(operation.Get("operationId").Str, "/", "_")
			input, want := exampleCall(schemas[tool], path.Str, operation.Get("requestBody.content.application/json.examples.default.value|@ugly"))
			got, _ := b.call(tool, input)
			if got == "" { // the schema wants more than was made up, or refuses the example
				continue
			}
			sent++
			if want = strings.ToUpper(method.Str) + " " + want; got != want && got != want+" {}" {
				t.Errorf("%s sent %s, want %s", tool, got, want)
			}
		}
	}
	t.Logf("%d of %d tools were called", sent, len(b.tools))
	if sent < len(b.tools)*8/10 {
		t.Errorf("only %d of %d tools could be called", sent, len(b.tools))
	}
}

// exampleCall returns an input, and the target and body that it should be sent as.
func exampleCall(schema gjson.Result, path string, body gjson.Result) (input, want string) {
	var members []string
	properties := schema.Get("properties").Map()
	for name, property := range properties {
		if !strings.Contains(path, "{"+name+"}") {
			continue
		}
		value := gjson.Parse(`"` + name + `"`)
		if property.Get("enum").Exists() {
			value = property.Get("enum.0")
		} else if property.Get("type").Str != "string" {
			value = gjson.Parse("42")
		}
		members = append(members, `"`+name+`":`+value.Raw)
		path = strings.ReplaceAll(path, "{"+name+"}", value.String())
	}
	switch isWhole := properties["body"].Exists() && properties["body"].Get("type").Str != "string"; {
	case !body.Exists():
	case isWhole:
		members = append(members, `"body":`+body.Raw)
	case body.IsObject() && body.Raw != "{}":
		members = append(members, body.Raw[1:len(body.Raw)-1])
	default:
		body = gjson.Result{}
	}
	return "{" + strings.Join(members, ",") + "}", strings.TrimSpace(path + " " + body.Raw)
}
