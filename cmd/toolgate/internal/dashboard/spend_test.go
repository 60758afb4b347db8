package dashboard_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/cmd/toolgate/internal/dashboard"
	"github.com/toolgate/toolgate/internal/redact"
	"github.com/toolgate/toolgate/spend"
	"github.com/toolgate/toolgate/store"
	"github.com/toolgate/toolgate/toolgatetest"
)

func (s *shop) spendFor(budget spend.Budget, values ...string) {
	for i, value := range values {
		s.runWith(fmt.Sprint(i), []toolgatetest.Reply{toolgatetest.Text("Hi.")}, toolgate.WithBudgets(budget), toolgate.WithContext(toolgate.Context{budget.Per: value}))
	}
}

func TestAPageShowsEachCustomersSpendBesideTodaysCap(t *testing.T) {
	eachShop(t, func(s *shop) {
		s.spendFor(spend.Budget{Per: "customer", Day: spend.Dollar}, "c-2", "<i>a&b", "c-2")
		s.settings.Store(&dashboard.Settings{Budgets: []spend.Budget{{Per: "customer", Day: 50 * spend.Dollar}}})
		wantAll(s.T, get(s, s.url), `href="spend?per=customer"`)
		page := get(s, s.url+"spend?per=customer")
		wantAll(s.T, page, "of $50.00", `href="runs?context=customer%3D%3ci%3ea%26b"`)
		wantNone(s.T, page, "of $1.00", "<i>a")
		if strings.Index(page, ">c-2<") > strings.Index(page, "a&amp;b") {
			s.Errorf("the highest is not first:\n%s", page)
		}
		wantMembers(s.T, s.api("ann", store.Viewer).call(200, "GET /spend?per=customer", ""), "budgets.#.budget.day", `["50.00","50.00"]`)
	})
}

// The ledger keeps the names of budgets from before their field was masked, and those of other programs.
func TestSpendNeitherShowsNorConfirmsAMaskedValue(t *testing.T) {
	s := newShop(t)
	s.spendFor(spend.Budget{Per: "email", Day: spend.Dollar}, "ann@shop.example", "bo@shop.example")
	s.settings.Store(&dashboard.Settings{Policy: redact.NewPolicy(nil, []string{"email"}), NoConfig: true})
	for _, path := range []string{"", "spend?per=email", "api/v1/spend?per=email", "api/v1/spend?by=budget"} {
		wantNone(t, get(t, s.url+path), "shop.example")
	}
	ann := s.api("ann", store.Viewer)
	wantMembers(t, ann.call(200, "GET /spend?by=budget", ""), "rows.#.budget", `["per:email=[redacted]"]`, "rows.#.calls", "[2]")
	ann.call(400, "GET /spend?budget=per:email%3Dann@shop.example", "")
}
