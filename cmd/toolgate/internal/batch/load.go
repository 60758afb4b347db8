package batch

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/spend"
)

// A Submission says where a batch is submitted, and how.
type Submission struct {
	Store   toolgate.Store
	Project journal.Project
	// Cap is the most that the batch may spend, over all its submissions. With 0, the batch keeps
	// the cap that it was last given, if any.
	Cap spend.USD
	// ContextKeys are the keys of the context that were given on the command line.
	ContextKeys []string
	// NamedAfterFile means that the user did not choose the batch's name.
	NamedAfterFile bool
	// RunEdited allows a line to run although an earlier version of it has run.
	RunEdited bool
	// OnTemporal means that a run which a cap has stopped may go on without being submitted again.
	OnTemporal bool
}

// A ConflictError refuses a submission that would repeat earlier work, or report an earlier
// result for a different request. Its text says how to go on.
type ConflictError string

func (e ConflictError) Error() string { return string(e) }

func conflictf(format string, args ...any) error { return ConflictError(fmt.Sprintf(format, args...)) }

// A loader matches a batch with what earlier submissions stored.
//
// It finds the batch's runs with one query of the ledger and one listing of the journal, so a new
// line costs no query of its own. A legacy run has no project, and counts as this project's.
type loader struct {
	*Batch
	Submission
	projectDigest string

	stored   []storedRun              // this project's runs of this batch, newest first
	foreign  []storedRun              // other projects' runs of a batch with this name
	deleted  map[runID]bool           // this project's runs of this batch that only the ledger still has
	balances map[string]spend.Balance // of the budgets that the batch may have used, by name
}

// A storedRun is the summary of a run that belongs to some batch.
type storedRun struct {
	id runID
	journal.Summary
}

// Load gives each item its run, with the state in which earlier submissions left it, and settles
// the batch's cap. It returns a [ConflictError] if the submission must not go ahead.
func (b *Batch) Load(ctx context.Context, s Submission) error {
	b.store, b.project = s.Store, s.Project
	l := &loader{Batch: b, Submission: s, projectDigest: digest([]byte(s.Project.ID), projectDigits)}
	for _, step := range []func(context.Context) error{l.findRuns, l.loadItems, l.checkRepeats, l.settleBudget} {
		err := step(ctx)
		if err != nil {
			return err
		}
	}
	return nil
}

func (l *loader) isOwn(id runID) bool { return id.isLegacy() || id.project == l.projectDigest }

// findRuns reads the ledger before the journal. In the other order, a run that another process
// started between the two would seem to have been deleted.
func (l *loader) findRuns(ctx context.Context) error {
	balances, err := l.store.Ledger().Balances(ctx, l.budgetName(), l.legacyBudgetName())
	if err != nil {
		return err
	}
	l.balances, l.deleted = map[string]spend.Balance{}, map[runID]bool{}
	for _, balance := range balances {
		l.balances[balance.Budget.Name] = balance
		totals, err := l.store.Ledger().Totals(ctx, spend.Filter{Budget: balance.Budget.Name}, spend.ByRun)
		if err != nil {
			return err
		}
		for _, total := range totals {
			id, ok := parseRunID(total.Run)
			if ok && id.batch == l.Name && l.isOwn(id) {
				l.deleted[id] = true // until the journal shows otherwise
			}
		}
	}
	for run, err := range l.listRuns(ctx, l.Name+"-") {
		switch {
		case err != nil:
			return err
		case run.id.batch != l.Name:
		case l.isOwn(run.id):
			l.stored = append(l.stored, run)
			delete(l.deleted, run.id)
		default:
			l.foreign = append(l.foreign, run)
		}
	}
	return nil
}

// listRuns yields the runs of any batch whose id or prompt contains text, newest first.
func (l *loader) listRuns(ctx context.Context, text string) iter.Seq2[storedRun, error] {
	return func(yield func(storedRun, error) bool) {
		filter := journal.Filter{Text: text, Limit: 5000}
		for {
			page, err := l.store.Journal().List(ctx, filter)
			if err != nil {
				yield(storedRun{}, err)
				return
			}
			for _, summary := range page {
				id, ok := parseRunID(summary.Run)
				if ok && summary.Owner == "" && !yield(storedRun{id, summary}, nil) {
					return
				}
			}
			if len(page) < filter.Limit {
				return
			}
			filter.After = page[len(page)-1].Cursor()
		}
	}
}

// loadItems gives each item the id of its run, and reads the runs that exist.
func (l *loader) loadItems(ctx context.Context) error {
	exists := make(map[runID]bool, len(l.stored))
	for _, run := range l.stored {
		exists[run.id] = true
	}
	lines := make([]Line, len(l.Items))
	for i := range l.Items {
		lines[i] = l.Items[i].Line
	}
	for i, id := range runIDs(l.Name, l.projectDigest, lines) {
		item := &l.Items[i]
		if !exists[id] && (exists[id.legacy()] || l.deleted[id.legacy()]) {
			id = id.legacy()
		}
		if l.deleted[id] {
			return conflictf("line %d has run before, as %s, but that run was deleted, and what it changed would be done again. "+
				"Nothing was run; remove the line or, to run every line anew, name another batch with --batch", item.Number, id)
		}
		item.id, item.Stop.Run = id, id.String()
	}
	return l.eachUnfinished(ctx, storeConcurrency, func(item *Item) error {
		if !exists[item.id] {
			return nil
		}
		return l.loadItem(ctx, item)
	})
}

// loadItem reads an item's run. The run keeps the context that it began with, so a different
// value on the command line is refused: the old result would be reported as the result for it.
func (l *loader) loadItem(ctx context.Context, item *Item) error {
	records, err := l.refresh(ctx, item)
	if len(records) == 0 {
		return err
	}
	began := startOf(records).Context
	if key, differs := firstDifference(began, item.Context, l.ContextKeys); differs {
		return conflictf("line %d was submitted before with %s as %s, and now it is %s; to run every line anew, name another batch with --batch",
			item.Number, key, encode(began[key]), encode(item.Context[key]))
	}
	item.Context, item.EndedEarlier = began, item.Stop.Reason.Ended()
	return nil
}

// startOf returns what a run was given when it began.
func startOf(records []journal.Record) journal.Start {
	if len(records) == 0 || records[0].Start == nil {
		return journal.Start{}
	}
	return *records[0].Start
}

// firstDifference returns the first of the keys for which two contexts have different values.
func firstDifference(a, b toolgate.Context, keys []string) (key string, found bool) {
	for _, key := range keys {
		if encode(a[key]) != encode(b[key]) {
			return key, true
		}
	}
	return "", false
}

func encode(value any) string {
	data, _ := json.Marshal(value) // a context that is not JSON is refused when its run starts
	return string(data)
}
