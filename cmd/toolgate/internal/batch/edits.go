package batch

import (
	"context"
	"fmt"
	"regexp"
	"slices"

	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/spend"
)

// An EditError reports a new line that looks like an earlier one, whose run may have changed something.
type EditError struct {
	Line int
	Run  string
}

func (e *EditError) Error() string {
	return fmt.Sprintf("line %d has the prompt of run %s, but other fields, and would repeat what that run changed or may yet change", e.Line, e.Run)
}

// CheckEdits keeps a spreadsheet that respells a number, or a column that is added, from having
// every write done again: either makes new lines of the old ones. It follows [Batch.Load].
func (b *Batch) CheckEdits(ctx context.Context) error {
	current, fresh := map[string]bool{}, map[string]int{}
	for _, item := range slices.Backward(b.Items) {
		if current[item.Stop.Run] = true; item.Stop.Reason == NotStarted {
			fresh[item.Prompt] = item.Number
		}
	}
	if len(fresh) == 0 {
		return nil
	}
	runs, err := b.Store.Journal().List(ctx, journal.Filter{Text: b.Name + "-"})
	if err != nil {
		return err
	}
	ours := regexp.MustCompile(`^` + regexp.QuoteMeta(b.Name) + `-[0-9a-f]{20}(-\d+)?$`)
	for _, run := range runs {
		if current[run.Run] || !ours.MatchString(run.Run) {
			continue
		}
		records, err := b.Store.Journal().Read(ctx, run.Run, run.Owner, 0)
		if err != nil {
			return err
		}
		first := slices.IndexFunc(records, func(r journal.Record) bool { return r.Kind == journal.KindMessage })
		if first < 0 {
			continue
		}
		line, alike := fresh[records[first].Content.Text()]
		if alike && (run.Stop == "" || run.Stop == journal.StopPaused || slices.ContainsFunc(records, mayChange)) {
			return &EditError{line, run.Run}
		}
	}
	return nil
}

// A DeletedError reports a line that seems new only because its run was deleted.
type DeletedError struct {
	Line int
	Run  string
}

func (e *DeletedError) Error() string {
	return fmt.Sprintf("line %d has run before, as %s, but that run was deleted, and what it changed would be done again", e.Line, e.Run)
}

// checkDeleted asks the ledger about an item that has no journal, since its rows outlive one.
func (b *Batch) checkDeleted(ctx context.Context, item *Item) error {
	rows, err := b.Store.Ledger().Rows(ctx, spend.Filter{Run: item.Stop.Run, Limit: 1})
	if len(rows) == 0 {
		return err
	}
	// Another process with the same batch may have just started it.
	if records, err := b.refresh(ctx, item); len(records) > 0 || err != nil {
		return err
	}
	return &DeletedError{item.Number, item.Stop.Run}
}

func mayChange(r journal.Record) bool {
	return r.Call != nil && r.Call.Verdict != journal.Refused && r.Call.Effect != journal.Read
}
