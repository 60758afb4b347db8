package gateway

import (
	"context"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/toolgate/toolgate/spend"
	"github.com/toolgate/toolgate/store"
)

var (
	capMetric  = prometheus.NewDesc("toolgate_budget_cap_usd", "Each day, month and total cap of the config and the keys.", capLabels, nil)
	leftMetric = prometheus.NewDesc("toolgate_budget_remaining_usd", "What is left of the cap after spending and holds, on all instances.", capLabels, nil)
	capLabels  = []string{"budget", "key", "period"}
)

// A capCollector reads the caps as they stand when the metrics are fetched. It leaves out those for each
// run and each value of a context field, which have no bound on their number.
type capCollector struct{ *Gateway }

func (capCollector) Describe(descriptions chan<- *prometheus.Desc) {
	descriptions <- capMetric
	descriptions <- leftMetric
}

func (c capCollector) Collect(metrics chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	balances, keyOf, err := c.balances(ctx)
	if err != nil { // the other metrics matter most when the store is down
		c.log.Warn("the metrics lack the budgets", "error", err)
		return
	}
	for _, b := range balances {
		add := func(period spend.Period, limit spend.USD, tally spend.Tally) {
			if limit == 0 {
				return
			}
			labels := []string{b.Budget.Name, keyOf[b.Budget.Name], string(period)}
			metrics <- prometheus.MustNewConstMetric(capMetric, prometheus.GaugeValue, dollars(limit), labels...)
			metrics <- prometheus.MustNewConstMetric(leftMetric, prometheus.GaugeValue, dollars(limit-tally.Spent-b.Held), labels...)
		}
		add(spend.PerDay, b.Budget.Day, b.Day)
		add(spend.PerMonth, b.Budget.Month, b.Month)
		add(spend.InTotal, b.Budget.Total, b.Total)
	}
}

func dollars(amount spend.USD) float64 { return float64(max(amount, 0)) / float64(spend.Dollar) }

// balances also returns the keys' names, by the names of their budgets.
func (c capCollector) balances(ctx context.Context) (_ []spend.Balance, keyOf map[string]string, _ error) {
	keys, err := c.keys.List(ctx)
	if err != nil {
		return nil, nil, err
	}
	budgets := slices.Clone(c.settings.Load().Budgets)
	keyOf = map[string]string{}
	for _, key := range keys {
		if key.State() == store.Active {
			budgets, keyOf[key.BudgetName()] = append(budgets, key.Budget), key.Name
		}
	}
	balances, err := spend.Balances(ctx, c.store.Ledger(), spend.Lasting(budgets))
	return balances, keyOf, err
}
