package store

import "strings"

// RunBudgetPrefix and a run's id name the budget that keeps the cap of a gateway's run.
const RunBudgetPrefix = "run:"

func isBudgetOfRun(name, run string) bool {
	rest, ok := strings.CutPrefix(name, RunBudgetPrefix)
	return ok && rest == run
}
