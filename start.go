package toolgate

import "github.com/toolgate/toolgate/journal"

// StartOf returns the id, owner, project, context and budgets that options would record with a run. A
// [Session] keeps those that it was opened with, so a host that holds one open compares them to
// learn when it must open the run again.
func StartOf(options ...RunOption) journal.Start {
	o := newRunOptions(options)
	return journal.Start{Run: o.id, Owner: o.owner, Project: o.project, Context: o.context, Budgets: o.budgets}
}
