package store

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/toolgate/toolgate/journal"
)

const (
	tagsPerRead        = 2000
	runsPerTransaction = 25
)

// fill puts into a new index the calls of the runs whose numbers are above after. It works a few runs
// at a time, so that others do not wait for it, and records its progress. To fill from a run twice is
// harmless, so several processes may do it at once.
func (x *indexes) fill(ctx context.Context, id string, index journal.Index, after int64) error {
	from := tagRow{run: after + 1}
	for progress := after; progress != filledWhole; {
		tags, err := x.tagsAfter(ctx, from)
		if err != nil {
			return err
		}
		var numbers []int64
		for _, row := range tags {
			if index.MayHold(row.tag) {
				numbers = append(numbers, row.run)
			}
		}
		for chunk := range slices.Chunk(slices.Compact(numbers), runsPerTransaction) {
			if err := x.fillFrom(ctx, chunk); err != nil {
				return err
			}
		}
		progress = filledWhole
		if len(tags) == tagsPerRead {
			from = tags[len(tags)-1]
			progress = from.run - 1
		}
		err = x.db.write(ctx, func(t *tx) error {
			return t.exec(`UPDATE toolgate_indexes SET filled = ? WHERE id = ? AND filled < ?`, progress, id, progress)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

type tagRow struct {
	run int64
	tag string
}

func (x *indexes) tagsAfter(ctx context.Context, from tagRow) (tags []tagRow, err error) {
	err = x.db.read(ctx, func(c *conn) error {
		tags = nil
		var row tagRow
		return c.each(`SELECT run, tag FROM toolgate_tags WHERE (run, tag) > (?, ?) ORDER BY run, tag LIMIT ?`,
			[]any{from.run, from.tag, tagsPerRead}, []any{&row.run, &row.tag}, func() error {
				tags = append(tags, row)
				return nil
			})
	})
	return tags, err
}

// fillFrom indexes some runs afresh. It uses every definition, since several may share a key.
func (x *indexes) fillFrom(ctx context.Context, numbers []int64) error {
	return x.withDefinitions(ctx, func(known *definitions) error {
		return x.db.write(ctx, func(t *tx) error {
			ids := make([]string, len(numbers))
			for i, number := range numbers {
				if _, err := t.get(`SELECT id FROM toolgate_runs WHERE number = ? {lock}`, []any{number}, &ids[i]); err != nil {
					return err
				}
			}
			if err := known.confirm(t); err != nil {
				return err
			}
			added := map[journal.Key]bool{}
			for i, number := range numbers {
				records, err := allRecords(t, ids[i], number)
				if err != nil {
					return err
				}
				update := journal.RunState{Run: ids[i]}.UpdateFor(records, known.all)
				if err := replaceIndexed(t, update.Steps); err != nil {
					return err
				}
				maps.Copy(added, update.AddedKeys())
			}
			return claimKeys(t, nil, added)
		})
	})
}

// allRecords fails on a damaged record, which could be the call that a rule is meant to find.
func allRecords(t *tx, id string, number int64) (records []journal.Record, err error) {
	var row recordRow
	err = t.each(`SELECT seq, checksum, data FROM toolgate_records WHERE run = ? ORDER BY seq`, []any{number},
		[]any{&row.seq, &row.checksum, &row.data}, func() error {
			record, err := row.decode()
			if err != nil {
				return damaged(fmt.Sprintf("record %d of run %q", row.seq, id), err)
			}
			records = append(records, record)
			return nil
		})
	return records, err
}

// replaceIndexed applies the steps of a whole run, in place of what the indexes had of it.
func replaceIndexed(t *tx, steps []journal.IndexStep) error {
	var rows []callRow
	for _, step := range steps {
		for i := range step.Calls {
			rows = append(rows, rowOf(&step.Calls[i]))
		}
	}
	if err := deleteCalls(t, rows, ""); err != nil {
		return err
	}
	if err := applySteps(t, steps); err != nil {
		return err
	}
	return deleteCalls(t, rows, ` AND EXISTS (SELECT 1 FROM toolgate_released_calls r WHERE r.slot = c.slot AND r.seq = c.seq)`)
}
