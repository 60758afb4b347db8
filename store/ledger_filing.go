package store

import (
	"sync/atomic"

	"github.com/toolgate/toolgate/spend"
)

// A commit in SQLite writes each page that it touches, and filing a finished row in the ledger touches
// six: the table, its four indexes and the daily sums. A large group shares them. A small one therefore
// leaves a settled row in toolgate_holds, on the page that its hold was on, to be filed later with others.
// Queries read that table too, so nothing depends on when that is.

const (
	smallGroup    = 2  // jobs: a settlement, and the records of its reply
	rowsPerFiling = 16 // about what a page of toolgate_holds takes
)

// isOpen is the condition for a row of toolgate_holds that is still a hold.
const isOpen = `state = '` + string(spend.Held) + `'`

// A filingCount counts a process's rows that could wait.
type filingCount struct{ atomic.Int64 }

// isDue holds for the first row too, so that short-lived processes do not pile rows up.
func (c *filingCount) isDue() bool { return c.Add(1)%rowsPerFiling == 1 }

// addFinished stores rows that are settled, or are upper bounds.
func (t *tx) addFinished(rows ...spend.Row) error {
	for _, row := range rows {
		row.Amounts = plausible(row.Amounts)
		var err error
		switch {
		case !t.filesLater || mayChange(&row):
			err = t.file(&row)
		case t.db.unfiled.isDue():
			if err = t.fileWaitingRows(); err == nil {
				err = t.file(&row)
			}
		default:
			err = t.fileLater(&row)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// mayChange holds for an upper bound, and for a tool's price, which may be given back. [tx.removeUnsettled]
// looks for those in the ledger.
func mayChange(row *spend.Row) bool { return row.State != spend.Settled || row.Tool != "" }

func (t *tx) file(row *spend.Row) error {
	t.spending.add(row, 1)
	return t.exec(`INSERT INTO toolgate_ledger VALUES (`+rowParameters+`)`, rowValues(row)...)
}

// fileLater lets a row whose id is taken fail now, or it would fail every later filing.
func (t *tx) fileLater(row *spend.Row) error {
	waits, err := t.change(`INSERT INTO toolgate_holds SELECT `+rowParameters+`, NULL WHERE NOT EXISTS (SELECT 1 FROM toolgate_ledger WHERE id = ?)`,
		append(rowValues(row), row.ID)...)
	if waits || err != nil {
		return err
	}
	return t.file(row)
}

// fileWaitingRows files those of every process.
func (t *tx) fileWaitingRows() error {
	rows, err := selectRows(&t.conn, `DELETE FROM toolgate_holds WHERE NOT `+isOpen+` RETURNING `+rowColumns)
	for i := 0; i < len(rows) && err == nil; i++ {
		err = t.file(&rows[i])
	}
	return err
}
