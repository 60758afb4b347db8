package gateway

import (
	"context"
	"slices"

	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/store"
)

// An assumingReader gives rules the calls of other runs. To save a round trip, it may answer that a key
// has none without asking; see [store.Store.LikelyUnused]. The store checks that when it appends an
// admission. Any other draft that rests on an assumption is planned again, with real answers.
type assumingReader struct {
	store     *store.Store
	mayAssume bool
	assumed   []journal.KeyQuery
}

func (r *assumingReader) ReadIndex(ctx context.Context, queries []journal.KeyQuery) ([]journal.KeyCalls, error) {
	if !r.mayAssume || !r.store.LikelyUnused(queries) {
		return r.store.Indexes().ReadIndex(ctx, queries)
	}
	r.assumed = append(r.assumed, queries...)
	return make([]journal.KeyCalls, len(queries)), nil
}

// isCheckedBy reports whether appending the records to a log checks all that was assumed.
func (r *assumingReader) isCheckedBy(log *journal.Log, records []journal.Record) bool {
	var indexes []journal.Index
	for _, q := range r.assumed {
		indexes = append(indexes, q.Index)
	}
	basis := log.State.UpdateFor(records, indexes).Basis
	return !slices.ContainsFunc(r.assumed, func(q journal.KeyQuery) bool {
		version, isChecked := basis[q.Key]
		return !isChecked || version != 0
	})
}
