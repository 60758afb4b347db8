package dashboard

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate/cmd/toolgate/internal/report"
	"github.com/toolgate/toolgate/internal/redact"
	"github.com/toolgate/toolgate/internal/timeline"
	"github.com/toolgate/toolgate/spend"
)

var spendParameters = []parameter{
	{"by", "What to total by: " + strings.Join(report.Groups, ", ") + ". The default is day."},
	{"per", "In place of by, a field of the context that a budget names as its per, such as customer."},
	{"since", "The first date to count, in UTC, such as 2027-01-31."},
	{"until", "The last date to count."},
	{"run", "Count only this run."},
	{"owner", "Count only this owner or key."},
	{"model", "Count only this model."},
	{"budget", "Count only the budget with this name."},
}

func (s *Server) getSpend(r *request) (*report.Spend, error) {
	query := r.URL.Query()
	by := cmp.Or(query.Get("by"), "day")
	if !slices.Contains(report.Groups, by) {
		return nil, badRequest("by must be one of %s.", strings.Join(report.Groups, ", "))
	}
	since, sinceErr := parseDate(query.Get("since"), 0)
	until, untilErr := parseDate(query.Get("until"), 1)
	if sinceErr != nil || untilErr != nil {
		return nil, badRequest("since and until must be dates, such as 2027-01-31.")
	}
	filter := spend.Filter{Run: query.Get("run"), Owner: query.Get("owner"), Model: query.Get("model"), Budget: query.Get("budget"), Since: since, Until: until}
	if timeline.BudgetName(r.Policy, filter.Budget) != filter.Budget { // the answer would confirm the value
		return nil, badRequest("budget cannot name a value that is masked.")
	}
	if field := query.Get("per"); field != "" {
		if query.Has("by") {
			return nil, badRequest("per cannot go with by.")
		}
		return s.spendPer(r, filter, field)
	}
	spent, err := report.NewSpend(r.Context(), s.config.Store.Ledger(), filter, spend.Group(by))
	if err != nil {
		return nil, err
	}
	spent.Rename(func(name string) string { return timeline.BudgetName(r.Policy, name) })
	spent.Budgets, err = s.balances(r)
	return spent, err
}

// spendPer totals by the values of a field, each beside today's caps. The values of a masked field make one row.
func (s *Server) spendPer(r *request, filter spend.Filter, field string) (*report.Spend, error) {
	per, found := report.BudgetPer(r.Budgets, field)
	if !found && !r.NoConfig {
		return nil, badRequest("per must be a field that a budget of the config names.")
	}
	spent, err := report.NewSpendPer(r.Context(), s.config.Store.Ledger(), filter, per)
	if err != nil {
		return nil, err
	}
	spent.Rename(func(value string) string { return r.Policy.Field(field, value) })
	spent.Budgets = slices.DeleteFunc(spent.Budgets, func(b spend.Balance) bool {
		return timeline.BudgetName(r.Policy, b.Budget.Name) != b.Budget.Name
	})
	for i := 0; found && i < len(spent.Budgets); i++ {
		stored := &spent.Budgets[i].Budget
		stored.Day, stored.Month, stored.Total = per.Day, per.Month, per.Total
	}
	return spent, nil
}

// parseDate returns the midnight that is some days after a date's start, or the zero time for "".
func parseDate(text string, daysLater int) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	date, err := time.Parse(time.DateOnly, text)
	return date.AddDate(0, 0, daysLater), err
}

const shownValues = 100

// A spendPage shows what was spent for each value of a field of the context.
type spendPage struct {
	Field  string
	Values []spentValue
	Others int // how many values are left out
}

type spentValue struct {
	spend.Total // its Budget is the value
	Masked      bool
	Caps        []gauge
}

func (s *Server) spend(r *request) (*view, error) {
	field := r.FormValue("per")
	if field == "" {
		return nil, errNoPage
	}
	spent, err := s.spendPer(r, spend.Filter{Since: firstChartDay()}, field)
	if err != nil {
		return nil, err
	}
	per, _ := report.BudgetPer(r.Budgets, field)
	balances := map[string]spend.Balance{}
	for _, balance := range spent.Budgets {
		value, _ := per.ValueOf(balance.Budget.Name)
		balances[value] = balance
	}
	slices.SortStableFunc(spent.Rows, func(a, b spend.Total) int {
		return cmp.Compare(b.Cost.Exact+b.Cost.UpperBound, a.Cost.Exact+a.Cost.UpperBound)
	})
	page := &spendPage{Field: field, Others: max(len(spent.Rows)-shownValues, 0)}
	for _, row := range spent.Rows[:len(spent.Rows)-page.Others] {
		page.Values = append(page.Values, spentValue{row, strings.Contains(row.Budget, redact.Mask), newBudget(balances[row.Budget]).Caps})
	}
	return &view{template: "spend", Title: "Spend for each " + field, Section: "overview", Data: page}, nil
}

// perFields returns the fields of the context whose values have budgets.
func perFields(budgets []spend.Budget) (fields []string) {
	for _, b := range budgets {
		if b.Per != "" && !slices.Contains(fields, b.Per) {
			fields = append(fields, b.Per)
		}
	}
	return fields
}
