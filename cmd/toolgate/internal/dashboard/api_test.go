package dashboard_test

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/tidwall/gjson"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/cmd/toolgate/internal/dashboard"
	"github.com/toolgate/toolgate/spend"
	"github.com/toolgate/toolgate/store"
	"github.com/toolgate/toolgate/toolgatetest"
	"github.com/toolgate/toolgate/tools/openapi"
)

// An api checks each request that succeeds, and each answer, against the server's own description.
type api struct {
	client
	description gjson.Result
}

func (s *shop) api(name string, role store.Role) api {
	c := s.bearer(s.newUser(name, role))
	_, description := c.do("GET", "api/v1/openapi.json", "")
	return api{c, gjson.Parse(description)}
}

// call takes a method and a path as the description has them, with a query, and the values of the path's parameters.
func (a api) call(want int, operation, body string, values ...string) gjson.Result {
	a.t.Helper()
	method, path, _ := strings.Cut(operation, " ")
	template, _, _ := strings.Cut(path, "?")
	for _, value := range values {
		path = path[:strings.Index(path, "{")] + url.PathEscape(value) + path[strings.Index(path, "}")+1:]
	}
	status, answer := a.do(method, "api/v1"+path, body)
	if status != want {
		a.t.Fatalf("%s %s: %d\n%s", operation, body, status, answer)
	}
	described := a.description.Get("paths." + gjson.Escape(template) + "." + strings.ToLower(method))
	response := described.Get("responses." + strconv.Itoa(status))
	if status >= 400 {
		response = a.description.Get("components.responses.Problem")
	} else if body != "" {
		a.check(described.Get("requestBody"), body)
	}
	a.check(response, answer)
	return gjson.Parse(answer)
}

func (a api) check(described gjson.Result, body string) {
	a.t.Helper()
	parse := func(text string) any { return must(jsonschema.UnmarshalJSON(strings.NewReader(text)))(a.t) }
	compiler := jsonschema.NewCompiler()
	compiler.AddResource("urn:body", parse(described.Get("content.application/json.schema").Raw))
	if err := must(compiler.Compile("urn:body"))(a.t).Validate(parse(body)); err != nil {
		a.t.Errorf("%v\n%s", err, body)
	}
}

func wantMembers(t *testing.T, answer gjson.Result, pathsAndValues ...string) {
	t.Helper()
	for i := 0; i < len(pathsAndValues); i += 2 {
		if got := answer.Get(pathsAndValues[i]).String(); got != pathsAndValues[i+1] {
			t.Errorf("%s is %q, not %q, in %s", pathsAndValues[i], got, pathsAndValues[i+1], answer.Raw)
		}
	}
}

func TestTheAPIListsAndDecides(t *testing.T) {
	eachShop(t, func(s *shop) {
		const run, decide = "a/b c", "POST /runs/{run}/calls/{call}/decision"
		s.run("done", "Hello", refund(500), toolgatetest.Text("Hi."))
		s.run(run, "Refund to 4242-4242", toolgatetest.Call("get_order", `{"order":"A"}`), toolgatetest.Call("refund", `{"amount":5,"card":"4242-4242"}`), toolgatetest.Text("Paid."))
		ann, bob := s.api("ann", store.Approver), s.api("bob", store.Approver)
		wantMembers(s.T, ann.call(200, "GET /me", ""), "name", "ann", "role", "approver")

		page := ann.call(200, "GET /runs?limit=1", "")
		wantMembers(s.T, page, "runs.#.status", `["approval"]`, "runs.0.prompt", "Refund to [redacted]")
		wantMembers(s.T, ann.call(200, "GET /runs?cursor="+url.QueryEscape(page.Get("next_cursor").Str), ""), "runs.#.run", `["done"]`, "next_cursor", "")
		wantMembers(s.T, ann.call(200, "GET /runs?rule=within-total", ""), "runs.#.run", `["done"]`)
		for _, bad := range []string{"GET /runs?ruel=x", "GET /runs?stop=x", "GET /runs?limit=0", "GET /approvals?state=x", "GET /spend?since=x", "GET /spend?by=x"} {
			ann.call(400, bad, "")
		}

		waiting := ann.call(200, "GET /approvals", "").Get("approvals.0")
		wantMembers(s.T, waiting, "run", run, "input.card", "[redacted]", "masked", "true", "briefing.lookups.0.tool", "get_order")
		call := waiting.Get("call").Str
		for _, bad := range []string{`{}`, `{"approved":"yes"}`, `{"approved":true,"by":"bob"}`, `{"approved":false,"approved":true}`, `{"approved":true} {}`} {
			ann.call(400, decide, bad, run, call)
		}
		ann.call(413, decide, `{"reason":"`+strings.Repeat("x", 70_000)+`"}`, run, call)
		ann.call(404, decide, `{"approved":true,"request":"1"}`, run, call)
		s.broken.Store(true)
		decided := ann.call(200, decide, fmt.Sprintf(`{"approved":true,"reason":"Checked","request":%s}`, waiting.Get("request").Raw), run, call)
		wantMembers(s.T, decided, "decision.by", "ann", "decision.reason", "Checked")
		wantMembers(s.T, bob.call(409, decide, `{"approved":false}`, run, call), "error.code", "not_pending",
			"error.approval.decision.by", "ann", "error.approval.decided", decided.Get("decided").Str)
		wantMembers(s.T, ann.call(200, "GET /approvals?state=approved", ""), "approvals.0.call", call)

		eventually(s.T, func() bool {
			_, page := ann.do("GET", "approvals", "")
			return strings.Contains(page, "the config is broken")
		})
		s.broken.Store(false)
		ann.call(409, "POST /runs/{run}/resume", "", "done")
		ann.call(202, "POST /runs/{run}/resume", "", run)
		<-s.rested
		whole := ann.call(200, "GET /runs/{run}", "", run)
		wantMembers(s.T, whole, "status", "done", `steps.#(call.tool=="refund").result.status`, "ok")
		wantNone(s.T, whole.Raw, "4242-")
		ann.call(404, "GET /runs/{run}", "", "none")
		wantMembers(s.T, ann.call(200, "GET /spend?by=run&until="+time.Now().UTC().Format(time.DateOnly), ""), "rows.0.run", run, "rows.0.cost.exact_usd", whole.Get("cost.exact_usd").Str)
	})
}

func TestTheAPIManagesKeysAndUsers(t *testing.T) {
	eachShop(t, func(s *shop) {
		s.settings.Store(&dashboard.Settings{Policies: []string{"trial"}})
		ann := s.api("ann", store.Admin)
		works := func(key gjson.Result) bool {
			_, err := s.db.Keys().Find(s.Context(), key.Get("secret").Str)
			return err == nil
		}
		const create, update, rotate = "POST /keys", "PATCH /keys/{name}", "POST /keys/{name}/rotate"
		first := ann.call(201, create, `{"name":"shop","budget":{"day":"5","total":"20"},"models":["claude-*"],"policy":"trial"}`)
		ann.call(409, create, `{"name":"shop"}`)
		ann.call(400, create, `{}`)
		for _, bad := range []string{`{"budget":{"dya":"1"}}`, `{"budgte":{}}`, `{"name":"other"}`, `{"policy":"trail"}`, `{"Revoked":null}`, `{"budget":{"day":"-1"}}`, `{"expires":"2001-01-01T00:00:00Z"}`} {
			ann.call(400, update, bad, "shop")
		}
		wantMembers(s.T, ann.call(200, update, `{"budget":{"day":null},"models":null}`, "shop"), "budget.day", "", "remaining_usd", "20.00", "models", "", "secret", "")

		second := ann.call(200, rotate, `{"grace_seconds":3600}`, "shop")
		if !works(first) || !works(second) {
			s.Error("both secrets should work during the grace")
		}
		third := ann.call(200, rotate, "", "shop")
		if works(first) || works(second) || !works(third) {
			s.Error("only the newest secret should work")
		}
		ann.call(200, update, fmt.Sprintf(`{"expires":%q}`, time.Now().Add(time.Second).Format(time.RFC3339Nano)), "shop")
		eventually(s.T, func() bool { return !works(third) })
		ann.call(200, "DELETE /keys/{name}", "", "shop")
		ann.call(409, rotate, "", "shop")
		ann.call(404, "GET /keys/{name}", "", "none")
		ann.call(201, create, `{"name":"uncapped"}`)
		wantMembers(s.T, ann.call(200, "GET /keys", ""), "keys.#.name", `["shop","uncapped"]`, "keys.#.secret", "[]")

		bob := s.api("bob", store.Viewer)
		ann.call(200, "POST /users/{name}/sign-out", "", "bob")
		ann.call(400, "DELETE /users/{name}", "", "ann")
		ann.call(200, "DELETE /users/{name}", "", "bob")
		bob.call(401, "GET /me", "")
		wantMembers(s.T, ann.call(200, "GET /users", ""), "users.#(revoked).name", "bob")
		wantMembers(s.T, ann.call(200, "GET /changes", ""), "changes.0.action", "user.revoke", "changes.0.by", "ann", "changes.0.subject", "bob")
	})
}

func TestTheAPITotalsSpendForEachCustomer(t *testing.T) {
	s, budget := newShop(t), spend.Budget{Per: "customer", Day: spend.Dollar}
	s.settings.Store(&dashboard.Settings{Budgets: []spend.Budget{budget}})
	for i, customer := range []string{"c-2", "c-1", "c-2"} {
		s.runWith(fmt.Sprint(i), []toolgatetest.Reply{toolgatetest.Text("Hi.")}, toolgate.WithBudgets(budget), toolgate.WithContext(toolgate.Context{"customer": customer}))
	}
	ann := s.api("ann", store.Viewer)
	wantMembers(t, ann.call(200, "GET /spend?per=customer", ""), "rows.#.budget", `["c-1","c-2"]`, "rows.#.calls", "[1,2]", "budgets.#", "2")
	ann.call(400, "GET /spend?per=region", "")
	wantMembers(t, ann.call(200, "GET /runs?context=customer%3Dc-1", ""), "runs.#.run", `["1"]`)
}

func TestAFilterOnTheContextCannotConfirmAMaskedValue(t *testing.T) {
	s := newShop(t)
	s.runWith("r", []toolgatetest.Reply{toolgatetest.Text("Hi.")}, toolgate.WithContext(toolgate.Context{"card": "4242-4242"}))
	wantMembers(t, s.api("ann", store.Viewer).call(200, "GET /runs?context=card%3D4242-4242", ""), "runs", "[]")
}

func TestTheDescriptionIsOneThatOurOwnToolsRead(t *testing.T) {
	s, path := newShop(t), filepath.Join(t.TempDir(), "openapi.json")
	description := get(t, s.url+"api/v1/openapi.json")
	if err := os.WriteFile(path, []byte(description), 0o600); err != nil {
		t.Fatal(err)
	}
	tools := must(openapi.Load(path, openapi.Options{BaseURL: s.url + "api/v1", OnSkip: func(why error) { t.Error(why) }}))(t)
	if operations := strings.Count(description, `"operationId"`); len(tools) != operations || operations == 0 {
		t.Errorf("%d tools for %d operations", len(tools), operations)
	}
}
