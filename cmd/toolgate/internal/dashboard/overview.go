package dashboard

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate/gateway"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/spend"
	"github.com/toolgate/toolgate/store"
)

const (
	chartDays    = 30
	shownBudgets = 6
	shownRows    = 8
)

type overview struct {
	Empty         bool
	Today, Period spend.Amounts
	Cached        string // the share of input tokens that came from the cache
	Calls         int64
	Refused       int64
	Chart         *chart
	Budgets       []budget
	MoreBudgets   int
	PerFields     []string
	Tools         []journal.ToolStats
	Rules         []rule
}

type rule struct {
	journal.Refusals
	Width string
}

type budget struct {
	Name  string
	Caps  []gauge
	Chart *chart

	balance spend.Balance
	days    []spend.Total
	used    float64 // of its tightest cap
}

// A gauge is how much of one cap has gone.
type gauge struct {
	Period           string
	Spent, Held, Cap spend.USD
	Width, Tone      string
}

func firstChartDay() time.Time {
	return time.Now().UTC().Truncate(24*time.Hour).AddDate(0, 0, 1-chartDays)
}

func (s *Server) overview(r *request) (*view, error) {
	ctx, ledger := r.Context(), s.config.Store.Ledger()
	if err := ledger.Renew(ctx, nil, 0); err != nil { // a dead process's holds become upper bounds
		return nil, err
	}
	first := firstChartDay()
	days, err := ledger.Totals(ctx, spend.Filter{Since: first}, spend.ByDay)
	if err != nil {
		return nil, err
	}
	stats, err := s.config.Store.Journal().Stats(ctx, journal.Period{Since: first})
	if err != nil {
		return nil, err
	}
	newest, err := s.config.Store.Journal().List(ctx, journal.Filter{Limit: 1})
	if err != nil {
		return nil, err
	}
	o := &overview{Empty: len(newest) == 0 && len(days) == 0, Chart: newChart(first, days, 0), PerFields: perFields(r.Budgets)}
	o.addSpend(days)
	o.addStats(stats)
	o.Budgets, o.MoreBudgets, err = s.budgets(r, first)
	if err != nil {
		return nil, err
	}
	if len(o.Budgets) == 1 && slices.Equal(o.Budgets[0].days, days) { // the two charts would be the same
		o.Chart = nil
	}
	return &view{template: "overview", Title: "Overview", Section: "overview", Refresh: 5000, Data: o}, nil
}

func (o *overview) addSpend(days []spend.Total) {
	for _, day := range days {
		o.Period = o.Period.Add(day.Amounts)
		if day.Day == time.Now().UTC().Format(time.DateOnly) {
			o.Today = day.Amounts
		}
	}
	o.Cached = share(o.Period.CacheReadTokens, o.Period.InputTokens+o.Period.CacheReadTokens+o.Period.CacheWriteTokens)
}

func (o *overview) addStats(stats journal.Stats) {
	for _, tool := range stats.Tools {
		o.Calls += tool.Calls
		o.Refused += tool.Refused
	}
	slices.SortStableFunc(stats.Tools, func(a, b journal.ToolStats) int { return cmp.Compare(b.Refused, a.Refused) })
	o.Tools = stats.Tools[:min(len(stats.Tools), shownRows)]
	for _, refusals := range stats.Refusals[:min(len(stats.Refusals), shownRows)] {
		o.Rules = append(o.Rules, rule{refusals, percent(refusals.Calls, stats.Refusals[0].Calls)})
	}
}

// balances returns where the lasting caps stand: those of the config and of the active keys.
func (s *Server) balances(r *request) ([]spend.Balance, error) {
	keys, err := s.config.Store.Keys().List(r.Context())
	if err != nil {
		return nil, err
	}
	budgets := slices.Clone(r.Budgets)
	if r.NoConfig {
		if budgets, err = s.lastSeenBudgets(r, keys); err != nil {
			return nil, err
		}
	}
	for _, key := range keys {
		if key.State() == store.Active {
			budgets = append(budgets, key.Budget)
		}
	}
	return spend.Balances(r.Context(), s.config.Store.Ledger(), spend.Lasting(budgets))
}

// lastSeenBudgets returns the caps that programs last spent under, apart from those of keys and of single conversations.
func (s *Server) lastSeenBudgets(r *request, keys []*store.Key) (budgets []spend.Budget, _ error) {
	balances, err := s.config.Store.Ledger().Balances(r.Context())
	for _, balance := range balances {
		name := balance.Budget.Name
		if !strings.HasPrefix(name, gateway.RunBudgetPrefix) && !slices.ContainsFunc(keys, func(key *store.Key) bool { return key.BudgetName() == name }) {
			budgets = append(budgets, balance.Budget)
		}
	}
	return budgets, err
}

// budgets returns those nearest to a cap, and how many others there are.
func (s *Server) budgets(r *request, first time.Time) ([]budget, int, error) {
	balances, err := s.balances(r)
	if err != nil {
		return nil, 0, err
	}
	all := make([]budget, len(balances))
	for i, balance := range balances {
		all[i] = newBudget(balance)
	}
	slices.SortStableFunc(all, func(a, b budget) int { return cmp.Compare(b.used, a.used) })
	shown := all[:min(len(all), shownBudgets)]
	for i, b := range shown {
		days, err := s.config.Store.Ledger().Totals(r.Context(), spend.Filter{Since: first, Budget: b.Name}, spend.ByDay)
		if err != nil {
			return nil, 0, err
		}
		shown[i].days, shown[i].Chart = days, newChart(first, days, b.balance.Budget.Day)
	}
	return shown, len(all) - len(shown), nil
}

func newBudget(balance spend.Balance) budget {
	b := budget{Name: balance.Budget.Name, balance: balance}
	add := func(period string, tally spend.Tally, limit spend.USD) {
		if limit == 0 {
			return
		}
		g := gauge{Period: period, Spent: tally.Spent, Held: balance.Held, Cap: max(limit, 0), Tone: "busy"}
		used := 1.0
		if g.Cap > 0 {
			used = float64(g.Spent+g.Held) / float64(g.Cap)
		}
		if used >= 1 {
			g.Tone = "bad"
		} else if used >= 0.8 {
			g.Tone = "warn"
		}
		g.Width = percent(int(used*1e4), 1e4)
		b.Caps, b.used = append(b.Caps, g), max(b.used, used)
	}
	add("Today", balance.Day, balance.Budget.Day)
	add("This month", balance.Month, balance.Budget.Month)
	add("All time", balance.Total, balance.Budget.Total)
	return b
}
