package cli

import (
	"encoding/csv"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/toolgate/toolgate/internal/escape"
	"github.com/toolgate/toolgate/spend"
)

// A table is rows of text under headings.
type table struct {
	headings []string
	right    []int // the columns that hold numbers
	rows     [][]string
	footer   []string // optional
}

// table prints t in aligned columns.
func (s *screen) table(t table) {
	rows := slices.Concat([][]string{t.headings}, t.rows)
	if t.footer != nil {
		rows = append(rows, t.footer)
	}
	widths := make([]int, len(t.headings))
	for _, row := range rows {
		for i := range row {
			row[i] = excerpt(row[i], 256)
			widths[i] = max(widths[i], utf8.RuneCountInString(row[i]))
		}
	}
	for n, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			padding := strings.Repeat(" ", widths[i]-utf8.RuneCountInString(cell))
			if cells[i] = cell + padding; slices.Contains(t.right, i) {
				cells[i] = padding + cell
			}
		}
		style := plain
		if n == 0 {
			style = dim
		} else if n > len(t.rows) {
			style = bold
		}
		s.line(style(strings.TrimRight(strings.Join(cells, "  "), " ")))
	}
}

// csv prints t as CSV.
func (s *screen) csv(t table) error {
	s.print(plain(t.csv()))
	return s.failure()
}

// csv returns t's headings and rows so that a spreadsheet takes no cell for a formula.
func (t table) csv() string {
	var out strings.Builder
	writer := csv.NewWriter(&out)
	writer.Write(t.headings)
	for _, row := range t.rows {
		for i, cell := range row {
			_, err := strconv.ParseFloat(cell, 64)
			if number := err == nil && slices.Contains(t.right, i); !number {
				row[i] = escape.Cell(cell)
			}
		}
		writer.Write(row)
	}
	writer.Flush()
	return out.String()
}

// costCell is a cost for a spreadsheet: a plain number with upper bounds included, or "unknown".
func costCell(cost spend.Cost) string {
	if total := cost.Total(); total != nil {
		return total.String()
	}
	return "unknown"
}
