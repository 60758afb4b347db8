package store

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/toolgate/toolgate/spend"
)

// spending is what a transaction adds to the ledger's daily sums.
type spending map[spendingKey]*spendingSum

type spendingKey struct {
	byBudget, midnight int64
	budgets            list
	model, tool        string
}

type spendingSum struct {
	entries int64
	amounts amounts
}

// add counts a finished row, or with a sign of -1 takes it out.
func (s *spending) add(r *spend.Row, sign int64) {
	if *s == nil {
		*s = spending{}
	}
	midnight := r.Time.Truncate(24 * time.Hour).UnixMicro()
	for _, key := range []spendingKey{{0, midnight, "", r.Model, r.Tool}, {1, midnight, listOf(r.Budgets), r.Model, r.Tool}} {
		sum := (*s)[key]
		if sum == nil {
			sum = new(spendingSum)
			(*s)[key] = sum
		}
		sum.entries += sign
		for i, n := range amountsOf(&r.Amounts) {
			sum.amounts[i] += sign * n
		}
	}
}

func (s spending) flush(c *conn) error {
	for _, key := range slices.SortedFunc(maps.Keys(s), func(a, b spendingKey) int {
		return cmp.Or(cmp.Compare(b.byBudget, a.byBudget), // the row that everyone wants is locked last
			cmp.Compare(a.midnight, b.midnight), cmp.Compare(a.budgets, b.budgets), cmp.Compare(a.model, b.model), cmp.Compare(a.tool, b.tool))
	}) {
		args := []any{key.byBudget, key.midnight, key.budgets, key.model, key.tool, s[key].entries}
		if err := c.exec(addSpending(), s[key].amounts.appendTo(args)...); err != nil {
			return err
		}
	}
	return nil
}

var addSpending = sync.OnceValue(func() string {
	return `INSERT INTO toolgate_ledger_days AS d VALUES (?, ?, ?, ?, ?, ?, ` + amountParameters + `)
		ON CONFLICT (by_budget, time, budgets, model, tool) DO UPDATE SET entries = d.entries + excluded.entries, ` +
		eachAmount(`%[1]s = d.%[1]s + excluded.%[1]s`)
})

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

// Totals reads the daily sums, unless it is asked about runs or owners, which they leave out.
func (l ledger) Totals(ctx context.Context, f spend.Filter, by ...spend.Group) ([]spend.Total, error) {
	f = f.WholeDays()
	has := func(g spend.Group) bool { return slices.Contains(by, g) }
	open, finished, table := selecting(f), selecting(f), `toolgate_ledger`
	if f.Run == "" && f.Owner == "" && !has(spend.ByRun) && !has(spend.ByOwner) && !has(spend.ByPart) {
		table = `toolgate_ledger_days`
		finished.and(true, `by_budget = ? AND entries > 0`, bit(f.Budget != "" || has(spend.ByBudget)))
	}
	rows, err := l.query(ctx, sumsOf(`toolgate_holds`, open, has)+` UNION ALL `+sumsOf(table, finished, has), slices.Concat(open.args, finished.args))
	return spend.Sum(rows, by...), err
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
		return query + ` HAVING count(*) > 0`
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
