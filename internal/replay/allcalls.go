package replay

import (
	"context"
	"slices"

	"github.com/toolgate/toolgate/internal/toolname"
	"github.com/toolgate/toolgate/journal"
)

// AllCalls shows each replayed call the calls that all runs had made by then. It builds its indexes
// in memory, so that to try a rule changes nothing in the store. It is not safe for concurrent use.
type AllCalls struct {
	Store journal.Store

	index journal.MemoryIndex
}

// add fills a new index from the store's runs, and from what its own indexes keep of deleted runs.
func (a *AllCalls) add(ctx context.Context, index journal.Index) error {
	if !a.index.Add(index) {
		return nil
	}
	runs, err := a.Store.List(ctx, journal.Filter{})
	if err != nil {
		return err
	}
	for _, run := range runs {
		if !slices.ContainsFunc(run.Tools, func(tool string) bool { return toolname.Matches(index.Tool, tool) }) {
			continue
		}
		records, err := a.Store.Read(ctx, run.Run, run.Owner, 0)
		if err != nil {
			return err
		}
		a.index.Fill(run.Run, records)
	}
	indexes, ok := a.Store.(journal.IndexStore)
	if !ok {
		return nil
	}
	kept, err := indexes.IndexedCalls(ctx, journal.CallFilter{Tool: index.Tool})
	for _, call := range kept {
		a.index.Put(call)
	}
	return err
}

// earlierCalls reads the calls that were admitted before a record of a run.
type earlierCalls struct {
	all    *AllCalls
	run    string
	record *journal.Record
}

func (e earlierCalls) ReadIndex(ctx context.Context, queries []journal.KeyQuery) ([]journal.KeyCalls, error) {
	for _, q := range queries {
		if err := e.all.add(ctx, q.Index); err != nil {
			return nil, err
		}
	}
	answers, err := e.all.index.ReadUntil(queries, e.record.Time)
	for i := range answers {
		answers[i].Calls = slices.DeleteFunc(answers[i].Calls, func(c journal.IndexedCall) bool {
			return c.Run == e.run && c.Seq >= e.record.Seq && c.At.Equal(e.record.Time)
		})
	}
	return answers, err
}
