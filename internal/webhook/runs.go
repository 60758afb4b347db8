package webhook

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/toolgate/toolgate/internal/lru"
	"github.com/toolgate/toolgate/internal/redact"
	"github.com/toolgate/toolgate/internal/timeline"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/store"
)

// A payload is masked by what the whole of its run shows to be sensitive. So that a long run is not read
// again for each of its events, a courier keeps what it needs of the runs in use, and reads only their new records.

const keptRunBytes = 32 << 20

// A run is what payloads need of one. The zero value stands for a run that is deleted or damaged.
type run struct {
	policy redact.Policy // with the values that the run's fields show to be sensitive

	starts []journal.Record
	ofCall map[string][]journal.Record // by the call's id: its decisions, and the verdicts that were not admissions
	size   int

	// These are of the last record. The time tells it from one of a later run with the same id.
	lastSeq  int64
	lastTime time.Time
}

func (r *run) exists() bool { return r.lastSeq > 0 }

func (r *run) add(records []journal.Record) {
	r.policy = timeline.Learn(r.policy, records...)
	for _, record := range records {
		r.lastSeq, r.lastTime = record.Seq, record.Time
		switch {
		case record.Start != nil:
			r.starts = append(r.starts, record)
		case record.Decision != nil:
			r.ofCall[record.Decision.ID] = append(r.ofCall[record.Decision.ID], record)
		case record.Call != nil && record.Call.Verdict != journal.Admitted:
			r.ofCall[record.Call.ID] = append(r.ofCall[record.Call.ID], record)
		default:
			continue
		}
		r.size += record.Size()
	}
}

// startBefore returns the start that was in force at a record, or nil.
func (r *run) startBefore(seq int64) *journal.Record {
	after, _ := slices.BinarySearchFunc(r.starts, seq, func(start journal.Record, seq int64) int { return cmp.Compare(start.Seq, seq) })
	if after == 0 {
		return nil
	}
	return &r.starts[after-1]
}

// runs reads runs for one courier.
type runs struct {
	journal journal.Store
	policy  redact.Policy
	kept    lru.Cache[[2]string, *run] // by owner and id

	// The latest run is kept however large it is.
	latestKey [2]string
	latest    *run
}

func newRuns(store journal.Store, policy redact.Policy) *runs {
	rs := &runs{journal: store, policy: policy}
	rs.kept.Limit = keptRunBytes
	return rs
}

// forgetIdle drops the runs that have had no event since it was last called.
func (rs *runs) forgetIdle() {
	rs.kept.Age()
	rs.latest = nil
}

// read returns a run as it is now.
func (rs *runs) read(ctx context.Context, id, owner string) (*run, error) {
	key := [2]string{owner, id}
	known, _ := rs.kept.Get(key)
	if rs.latest != nil && rs.latestKey == key {
		known = rs.latest
	}
	r, err := rs.catchUp(ctx, known, id, owner)
	if errors.Is(err, journal.ErrNotFound) || errors.Is(err, store.ErrDamaged) {
		r, err = &run{policy: rs.policy}, nil
	}
	if err != nil {
		return nil, err
	}
	const emptyRunBytes = 1 << 10
	rs.kept.Put(key, r, emptyRunBytes+r.size)
	rs.latestKey, rs.latest = key, r
	return r, nil
}

func (rs *runs) catchUp(ctx context.Context, known *run, id, owner string) (*run, error) {
	if known != nil && known.exists() {
		records, err := rs.journal.Read(ctx, id, owner, known.lastSeq-1)
		if err != nil {
			return nil, err
		}
		if len(records) > 0 && records[0].Seq == known.lastSeq && records[0].Time.Equal(known.lastTime) {
			known.add(records[1:])
			return known, nil
		}
	}
	records, err := rs.journal.Read(ctx, id, owner, 0)
	r := &run{policy: rs.policy, ofCall: map[string][]journal.Record{}}
	r.add(records)
	return r, err
}
