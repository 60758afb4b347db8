package store

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/toolgate/toolgate/spend"
)

// spending is what a transaction adds to the ledger's daily sums.
type spending map[spendingKey]*spendingSum

type spendingKey struct {
	kind, midnight int64
	names          list
	model, tool    string
}

// The kinds of daily sum. The kind is in the column by_budget, and the names that tell its sums apart
// are in the column budgets. A transaction, and so each recent sum, has only those of budgets and of
// owners. The others are made from them by [spending.asStored].
const (
	sumsOfAll     = 0
	sumsOfBudgets = 1
	sumsOfOwners  = 2
	// There may be a narrow budget for each run or customer. Sums that name one are kept apart, and again
	// under their other budgets alone, so that a total of one of those need not read them all.
	sumsOfNarrowBudgets = 3
	sumsOfOtherBudgets  = 4
)

func isNarrow(budget string) bool {
	return strings.HasPrefix(budget, RunBudgetPrefix) || spend.IsOfValue(budget)
}

type spendingSum struct {
	entries int64
	amounts amounts
}

// add counts a finished row, or with a sign of -1 takes it out.
func (s *spending) add(r *spend.Row, sign int64) {
	midnight, sum := r.Time.Truncate(24*time.Hour).UnixMicro(), spendingSum{1, amountsOf(&r.Amounts)}
	s.addSum(spendingKey{sumsOfOwners, midnight, list(storable(r.Owner)), r.Model, r.Tool}, &sum, sign)
	s.addSum(spendingKey{sumsOfBudgets, midnight, listOf(r.Budgets), r.Model, r.Tool}, &sum, sign)
}

func (s *spending) addSum(key spendingKey, added *spendingSum, sign int64) {
	if *s == nil {
		*s = spending{}
	}
	sum := (*s)[key]
	if sum == nil {
		sum = new(spendingSum)
		(*s)[key] = sum
	}
	sum.entries += sign * added.entries
	for i, n := range added.amounts {
		sum.amounts[i] += sign * n
	}
}

const (
	spendingColumns    = `by_budget, time, budgets, model, tool, entries, ` + amountColumns
	spendingParameters = `?, ?, ?, ?, ?, ?, ` + amountParameters
)

func (k spendingKey) args() []any {
	return append(make([]any, 0, 16), k.kind, k.midnight, k.names, k.model, k.tool)
}

func (s spending) insertEach(c *conn, statement string) error {
	for key, sum := range s {
		if *sum == (spendingSum{}) {
			continue
		}
		if err := c.exec(statement, sum.amounts.appendTo(append(key.args(), sum.entries))...); err != nil {
			return err
		}
	}
	return nil
}

func (s spending) addToRecent(c *conn) error {
	return s.insertEach(c, `INSERT INTO toolgate_recent_spending (`+spendingColumns+`) VALUES (`+spendingParameters+`)`)
}

// asStored returns the sums of every kind, given those of budgets and of owners.
func (s spending) asStored() (stored spending) {
	for key, sum := range s {
		add := func(kind int64, names list) {
			stored.addSum(spendingKey{kind, key.midnight, names, key.model, key.tool}, sum, 1)
		}
		switch {
		case key.kind == sumsOfOwners:
			add(sumsOfOwners, key.names)
			add(sumsOfAll, "")
		case slices.ContainsFunc(key.names.names(), isNarrow):
			add(sumsOfNarrowBudgets, key.names)
			add(sumsOfOtherBudgets, listOf(slices.DeleteFunc(key.names.names(), isNarrow)))
		default:
			add(sumsOfBudgets, key.names)
		}
	}
	return stored
}

func (s spending) addToDays(c *conn) error {
	s = s.asStored()
	if err := s.insertEach(c, addSpending()); err != nil {
		return err
	}
	for key, sum := range s {
		if sum.entries >= 0 {
			continue
		}
		err := c.exec(`DELETE FROM toolgate_ledger_days WHERE by_budget = ? AND time = ? AND budgets = ? AND model = ? AND tool = ? AND `+
			isEmptySum(), key.args()...)
		if err != nil {
			return err
		}
	}
	return nil
}

var addSpending = sync.OnceValue(func() string {
	return `INSERT INTO toolgate_ledger_days AS d VALUES (` + spendingParameters + `)
		ON CONFLICT (by_budget, time, budgets, model, tool) DO UPDATE SET entries = d.entries + excluded.entries, ` +
		eachAmount(`%[1]s = d.%[1]s + excluded.%[1]s`)
})

var isEmptySum = sync.OnceValue(func() string { return `(entries, ` + amountColumns + `) = (0, ` + eachAmount(`0%.0s`) + `)` })

func takeRecentSpending(t *tx) (taken spending, rows int, err error) {
	var key spendingKey
	var sum spendingSum
	into := []any{&key.kind, &key.midnight, (*string)(&key.names), &key.model, &key.tool, &sum.entries}
	for i := range sum.amounts {
		into = append(into, &sum.amounts[i])
	}
	err = t.each(takeRecent(`toolgate_recent_spending`, spendingColumns), []any{rowsPerFold}, into, func() error {
		taken.addSum(key, &sum, 1)
		rows++
		return nil
	})
	return taken, rows, err
}

// eachAmount formats each of amountColumns.
func eachAmount(format string) string {
	columns := strings.Split(amountColumns, ", ")
	for i, column := range columns {
		columns[i] = fmt.Sprintf(format, column)
	}
	return strings.Join(columns, ", ")
}

func selecting(f spend.Filter) *where {
	w := new(where)
	// The second halves let the partial indexes be used.
	w.and(f.Run != "", `run = ? AND run <> ''`, f.Run)
	w.and(f.Owner != "", `owner = ? AND owner <> ''`, f.Owner)
	w.and(f.Model != "", `model = ?`, f.Model)
	w.and(f.Budget != "", "{find}('\n' || budgets || '\n', ?) > 0", "\n"+f.Budget+"\n")
	w.and(!f.Since.IsZero(), `time >= ?`, microsUp(f.Since))
	w.and(!f.Until.IsZero(), `time < ?`, microsUp(f.Until))
	return w
}

func microsUp(t time.Time) int64 { return t.Add(time.Microsecond - 1).UnixMicro() }

func (l ledger) Rows(ctx context.Context, f spend.Filter) ([]spend.Row, error) {
	w := selecting(f)
	newest := ` ORDER BY time DESC, id DESC LIMIT ?`
	args := append(w.args, atMost(f.Limit))
	return l.query(ctx, `SELECT * FROM (SELECT `+rowColumns+` FROM toolgate_holds`+w.String()+newest+`) AS holds
		UNION ALL SELECT * FROM (SELECT `+rowColumns+` FROM toolgate_ledger`+w.String()+newest+`) AS finished`+newest,
		slices.Concat(args, args, []any{atMost(f.Limit)}))
}

// Totals reads the daily sums if one kind of them can answer, and otherwise each row.
func (l ledger) Totals(ctx context.Context, f spend.Filter, by ...spend.Group) ([]spend.Total, error) {
	f = f.WholeDays()
	has := func(g spend.Group) bool { return slices.Contains(by, g) }
	ofRuns := f.Run != "" || has(spend.ByRun) || has(spend.ByPart)
	ofOwners := f.Owner != "" || has(spend.ByOwner)
	ofBudgets := f.Budget != "" || has(spend.ByBudget)
	table, entries := dailySums(sumsOfOwners, sumsOfAll), `sum(entries)`
	switch {
	case ofRuns, ofOwners && ofBudgets:
		table, entries = `toolgate_ledger`, `count(*)`
	case ofOwners:
		table = dailySums(sumsOfOwners, sumsOfOwners)
	case has(spend.ByBudget), isNarrow(f.Budget):
		table = dailySums(sumsOfBudgets, sumsOfBudgets, sumsOfNarrowBudgets)
	case ofBudgets:
		table = dailySums(sumsOfBudgets, sumsOfBudgets, sumsOfOtherBudgets)
	}
	w := selecting(f)
	query := sumsOf(`toolgate_holds`, w, has) + ` HAVING count(*) > 0 UNION ALL ` + sumsOf(table, w, has) + ` HAVING ` + entries + ` > 0`
	rows, err := l.query(ctx, query, slices.Concat(w.args, w.args))
	return spend.Sum(rows, by...), err
}

// dailySums returns a table of the recent sums of one kind, and the stored sums that are made from that kind.
func dailySums(recent int, stored ...int) string {
	const from = `SELECT ` + spendingColumns + `, budgets AS owner FROM `
	parts := []string{fmt.Sprint(from, `toolgate_recent_spending WHERE by_budget = `, recent)}
	for _, kind := range stored {
		parts = append(parts, fmt.Sprint(from, `toolgate_ledger_days WHERE by_budget = `, kind))
	}
	return `(` + strings.Join(parts, ` UNION ALL `) + `) AS sums`
}

// sumsOf returns a query for a table's sums, each in the form of a row.
func sumsOf(table string, w *where, has func(spend.Group) bool) string {
	var keys []string
	key := func(group spend.Group, column, otherwise string) string {
		if !has(group) {
			return otherwise
		}
		keys = append(keys, column)
		return column
	}
	const blank = `''`
	query := `SELECT ` + strings.Join([]string{
		blank, key(spend.ByDay, `time - time % 86400000000`, `0`), blank,
		key(spend.ByRun, `run`, blank), key(spend.ByPart, `part`, blank), key(spend.ByOwner, `owner`, blank), `0`,
		key(spend.ByBudget, `budgets`, blank), key(spend.ByModel, `model`, blank), key(spend.ByModel, `tool`, blank), blank,
		eachAmount(`CAST(sum(%s) AS bigint)`),
	}, ", ") + ` FROM ` + table + w.String()
	if len(keys) == 0 {
		return query
	}
	return query + ` GROUP BY ` + strings.Join(keys, ", ")
}

func (l ledger) query(ctx context.Context, query string, args []any) (rows []spend.Row, err error) {
	err = l.db.read(ctx, func(c *conn) (err error) {
		rows, err = selectRows(c, query, args...)
		return err
	})
	if err != nil {
		return nil, err
	}
	return rows, nil
}
