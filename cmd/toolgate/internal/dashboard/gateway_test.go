package dashboard_test

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/ape"
	"github.com/toolgate/toolgate/cmd/toolgate/internal/dashboard"
	"github.com/toolgate/toolgate/gateway"
	"github.com/toolgate/toolgate/internal/testkit/storetest"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/store"
	"github.com/toolgate/toolgate/toolgatetest"
)

const refundRequest = `{"model":"claude-sonnet-5-6","max_tokens":100,
	"tools":[{"name":"get_order","input_schema":{"type":"object"}},{"name":"refund","input_schema":{"type":"object","properties":{"amount":{"type":"integer"}}}}],
	"messages":[{"role":"user","content":"My kettle leaks"},
		{"role":"assistant","content":[{"type":"tool_use","id":"toolu_0","name":"get_order","input":{"order":"A-1"}}]},
		{"role":"user","content":[{"type":"tool_result","tool_use_id":"toolu_0","content":"a kettle for 240"}]}]}`

func TestAClientsCallIsBriefedAndNeverResumedHere(t *testing.T) {
	db, api := storetest.Open(t, storetest.SQLite(t)), toolgatetest.New(t)
	program, err := ape.Load("testdata/shop.ape")
	if err != nil {
		t.Fatal(err)
	}
	g, err := gateway.New(gateway.Config{Store: db, APIKey: api.Key, BaseURL: api.URL, ApprovalWait: -1,
		Policy: gateway.Policy{Contracts: program}, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	defer g.Close()
	front := httptest.NewServer(g)
	defer front.Close()
	key, err := db.Keys().Create(t.Context(), store.Key{Name: "shop", Context: map[string]string{"customer": "c-17"}})
	if err != nil {
		t.Fatal(err)
	}
	ask := func(want int) {
		t.Helper()
		req, _ := http.NewRequest("POST", front.URL+"/v1/messages", strings.NewReader(refundRequest))
		req.Header = http.Header{"X-Api-Key": {key}, "Toolgate-Run": {"r"}, "Anthropic-Version": {"2023-06-01"}}
		if status, body := send(t, req); status != want {
			t.Fatalf("%d: %s", status, body)
		}
	}
	s := &shop{T: t, url: serve(t, dashboard.Config{Store: db, Settings: fixed(dashboard.Settings{}), Operator: "operator",
		Resume: func(context.Context, string, string) error {
			t.Error("a client's run was resumed")
			return nil
		}})}
	api.Add(toolgatetest.Text("It is faulty.").Call("refund", `{"amount":240}`))
	ask(http.StatusConflict)
	wantAll(t, get(t, s.url+"approvals"), "My kettle leaks", "a kettle for 240", "It is faulty.", "customer <b>c-17", "rule large: Over 100.",
		`gateway, key <a href="runs?owner=shop"`, "cost $0.00")

	runs, err := db.Journal().List(t.Context(), journal.Filter{})
	if err != nil {
		t.Fatal(err)
	}
	run := runs[0].Run
	s.post("decide", s.forms(run, "approve")[0], "")
	s.post("resume", url.Values{"run": {run}}, "")
	page := get(t, s.url+"run?id="+run)
	wantAll(t, page, "The client has not fetched it yet.", `<span id="status"><span class="badge warn">decided`)
	wantAll(t, get(t, s.url+"approvals"), "1 approved and not run")
	if strings.Contains(page, `action="resume"`) {
		t.Error("the page offers to resume a client's run")
	}
	ask(http.StatusOK)
	wantAll(t, get(t, s.url+"run?id="+run), "delivered", "approved by operator", "Decided at")
}

func TestACardShowsWhatLedToTheCall(t *testing.T) {
	s := newShop(t)
	s.run("r", "My kettle leaks", toolgatetest.Call("get_order", `{"order":"A-1"}`), toolgatetest.Text("It is faulty.").Call("refund", `{"amount":5}`))
	wantAll(t, get(t, s.url+"approvals"), `<p class="said">My kettle leaks`, `{"order":"A-1"}`, markup, "It is faulty.", "The tool's settings ask")
}
