package dashboard_test

import (
	"net/http"
	"testing"

	"github.com/toolgate/toolgate/store"
	"github.com/toolgate/toolgate/toolgatetest"
)

func TestARequestThatCanBeReadInTwoWaysIsRefused(t *testing.T) {
	s := newShop(t)
	s.run("r", "Refund", toolgatetest.Call("refund", `{"amount":5}`))
	ann := s.api("ann", store.Approver)
	call := ann.call(200, "GET /approvals", "").Get("approvals.0.call").Str
	ann.call(400, "POST /runs/r/calls/"+call+"/decision", `{"approved":false,"Approved":true}`)
	ann.call(400, "GET /runs?owner=a;b", "")
	ann.call(400, "GET /spend?owner=100%", "")
	if status, _ := s.bearer("").do("GET", "static/..%2fpages%2fadmin.html", ""); status != http.StatusNotFound {
		t.Errorf("a template was answered with %d", status)
	}
}
