package main

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/bench/internal/workload"
)

// A row is one measure of one workload.
type row struct {
	title   string
	measure workload.Measure
	medians map[string]float64 // by driver
}

func newRow(w workload.Workload, measure workload.Measure, reports map[string][]workload.Report) row {
	r := row{w.ID + ": " + w.Title, measure, map[string]float64{}}
	for name, runs := range reports {
		var values []float64
		for _, run := range runs {
			values = append(values, run.Figures[measure])
		}
		slices.Sort(values)
		r.medians[name] = (values[(len(values)-1)/2] + values[len(values)/2]) / 2
	}
	return r
}

// table lists each driver's figure and, if peers ran, how far toolgate and the floor are ahead of the best.
func table(drivers []driver, rows []row) string {
	var out strings.Builder
	line := func(cells []string) { fmt.Fprintf(&out, "| %s |\n", strings.Join(cells, " | ")) }
	compared := len(drivers) > 1

	header := []string{"Workload", "Measure"}
	for _, d := range drivers {
		header = append(header, d.name)
	}
	if compared {
		header = append(header, "best peer ÷ toolgate", "best peer ÷ floor")
	}
	line(header)
	line(append([]string{"---", "---"}, slices.Repeat([]string{"--:"}, len(header)-2)...))
	for _, r := range rows {
		cells, best := []string{r.title, string(r.measure)}, math.Inf(1)
		for _, d := range drivers {
			value, decimals := r.medians[d.name], 0
			if value < 10 {
				decimals = 1
			}
			cells = append(cells, fmt.Sprintf("%.*f", decimals, value))
			if d.peer {
				best = min(best, value)
			}
		}
		if compared {
			cells = append(cells, fmt.Sprintf("**%.2fx**", best/r.medians[toolgate.name]), fmt.Sprintf("%.2fx", best/r.medians[floor.name]))
		}
		line(cells)
	}
	return out.String()
}
