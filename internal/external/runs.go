package external

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/toolgate/toolgate/internal/lru"
	"github.com/toolgate/toolgate/internal/retry"
	"github.com/toolgate/toolgate/journal"
)

const (
	cachedBytes   = 64 << 20
	cachedAnchors = 100_000
)

// Runs reads and extends external runs. Records never change, so it keeps those of the runs in use
// and asks the store only for newer ones. No verdict rests on what is kept, because the store
// refuses an append that does not follow its latest record. It is safe for concurrent use.
type Runs struct {
	store journal.ExternalStore
	cache lru.Cache[[2]string, *Run] // by owner and id

	runOf lru.Cache[[2]string, string] // by owner and anchor; it only says which records need not be read
}

// NewRuns returns the external runs of a store.
func NewRuns(store journal.ExternalStore) *Runs {
	runs := &Runs{store: store}
	runs.cache.Limit, runs.runOf.Limit = cachedBytes, cachedAnchors
	return runs
}

// Sweep removes the runs that have expired, and forgets those that were idle since the last sweep.
func (rs *Runs) Sweep(ctx context.Context) error {
	rs.cache.Age()
	rs.runOf.Age()
	return rs.store.Sweep(ctx)
}

// A Run is an external run, which need not exist yet.
type Run struct {
	ID, Owner string

	runs     *Runs
	mu       sync.Mutex // held from judging to recording, so that this process's requests take turns
	log      journal.Log
	prefixes []sentPrefix
	size     int                 // of the log
	kept     *keptConversation   // may be nil
	folded   *foldedConversation // may be nil
}

// Open returns a run without reading it.
func (rs *Runs) Open(owner, id string) *Run {
	return rs.cache.GetOrPut([2]string{owner, id}, emptyRunBytes, func() *Run {
		return &Run{ID: id, Owner: owner, runs: rs, log: journal.Log{Summary: journal.Summary{Run: id, Owner: owner}}}
	})
}

const emptyRunBytes = 1 << 10

// Follow returns the run that the last of a conversation's anchors leads to, and its log, or a nil run.
// It asks the store once, whichever process has last added to the run.
func (rs *Runs) Follow(ctx context.Context, owner string, anchors []string) (*Run, journal.Log, error) {
	tail, err := rs.store.Follow(ctx, owner, anchors[len(anchors)-1], rs.likelyHead(owner, anchors))
	if tail == nil {
		return nil, journal.Log{}, err
	}
	r := rs.Open(owner, tail.Run)
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.log.IsAt(tail.Head) {
		err = r.change(func(log *journal.Log) error {
			if log.Join(tail) {
				return nil
			}
			return rs.store.Refresh(ctx, log)
		})
	}
	if err == nil {
		err = r.checkExternal()
	}
	return r, r.snapshot(), err
}

// likelyHead says how much this process has of the run that the anchors last led to.
func (rs *Runs) likelyHead(owner string, anchors []string) journal.Head {
	for _, anchor := range slices.Backward(anchors) {
		if id, ok := rs.runOf.Get([2]string{owner, anchor}); ok {
			r := rs.Open(owner, id)
			r.mu.Lock()
			defer r.mu.Unlock()
			return journal.Head{Run: id, Started: r.log.Summary.Started, Length: r.log.Length}
		}
	}
	return journal.Head{}
}

// Read returns the run as it is now. The log has only the records that verdicts depend on. If the
// caller has just been given the run's head, the store may not have to be asked again.
func (r *Run) Read(ctx context.Context, head *journal.Head) (journal.Log, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if head != nil && r.log.IsAt(*head) {
		return r.snapshot(), nil
	}
	err := r.refresh(ctx)
	return r.snapshot(), err
}

func (r *Run) snapshot() journal.Log {
	log := r.log
	log.Records = slices.Clip(log.Records)
	return log
}

// Update appends what plan makes of the run, as one step across all processes. If another process
// appends first, to this run or to a key that a verdict read, plan is called again. An extension with no records is dropped.
func (r *Run) Update(ctx context.Context, plan func(journal.Log) (journal.Extension, error)) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.updateLocked(ctx, plan)
}

func (r *Run) updateLocked(ctx context.Context, plan func(journal.Log) (journal.Extension, error)) error {
	for conflicts := 0; ; {
		extension, err := plan(r.snapshot())
		if err != nil || len(extension.Records) == 0 {
			return err
		}
		err = r.change(func(log *journal.Log) error { return r.runs.store.Extend(ctx, log, extension) })
		if errors.Is(err, journal.ErrNoRoom) { // only a first draft assumes room; see [Admission]
			continue
		}
		if !errors.Is(err, journal.ErrOvertaken) {
			return err
		}
		catchUp := r.refresh
		if errors.Is(err, journal.ErrKeyOvertaken) { // it was another run, which plan reads for itself
			conflicts++
			catchUp = func(ctx context.Context) error { return retry.AfterConflict(ctx, conflicts) }
		}
		if err := catchUp(ctx); err != nil {
			return err
		}
	}
}

// Held returns a piece of the run's held data, or nil if there is none.
func (r *Run) Held(ctx context.Context, name string) ([]byte, error) {
	return r.runs.store.Held(ctx, r.ID, name)
}

func (r *Run) refresh(ctx context.Context) error {
	if err := r.change(func(log *journal.Log) error { return r.runs.store.Refresh(ctx, log) }); err != nil {
		return err
	}
	return r.checkExternal()
}

func (r *Run) checkExternal() error {
	if r.log.Length > 0 && r.log.Summary.Via == "" {
		r.log = journal.Log{Summary: journal.Summary{Run: r.ID, Owner: r.Owner}}
		return fmt.Errorf("%w, and is not one whose tools a client runs: %q", journal.ErrExists, r.ID)
	}
	return nil
}

// change lets the store add to the log, and keeps those of the new records that verdicts depend on.
func (r *Run) change(add func(*journal.Log) error) error {
	log := r.log
	log.Records = nil
	if err := add(&log); err != nil {
		return err
	}
	kept := r.log.Records
	if !log.Summary.Started.Equal(r.log.Summary.Started) { // it is another run of the same id
		kept, r.prefixes, r.size, r.folded = nil, nil, 0, nil
	}
	for _, record := range log.Records {
		for _, anchor := range record.Anchors() {
			r.runs.runOf.Put([2]string{r.Owner, anchor}, r.ID, 1)
		}
		switch record.Kind {
		case journal.KindStart, journal.KindCall, journal.KindDecision, journal.KindResult, journal.KindTurn, journal.KindPassage, journal.KindMasked:
			kept = append(kept, record)
			r.size += record.Size()
		case journal.KindAttempt: // the next request's prompt is compared with this one's
			if prefix := record.Attempt.Prefix; prefix != nil {
				r.prefixes = append(r.prefixes, sentPrefix{*prefix, len(kept)})
				r.size += sentPrefixBytes
			}
		}
	}
	if log.Length != r.log.Length || !log.Summary.Started.Equal(r.log.Summary.Started) {
		r.kept = nil
	}
	r.log = log
	r.log.Records = kept
	r.updateCache()
	return nil
}

func (r *Run) updateCache() {
	size := emptyRunBytes + r.size
	if r.kept != nil {
		size += r.kept.size
	}
	if r.folded != nil {
		size += (foldedCopies - 1) * r.size
	}
	r.runs.cache.Put([2]string{r.Owner, r.ID}, r, size)
}

// A sentPrefix is all that is kept of an attempt.
type sentPrefix struct {
	journal.Prefix
	records int // how many of the log's came before it
}

const sentPrefixBytes = 100

// PrefixesFrom returns, latest first, those of the attempt that led to the log's record at that index,
// and of all later attempts.
func (r *Run) PrefixesFrom(record int) (prefixes []*journal.Prefix) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, sent := range slices.Backward(r.prefixes) {
		prefixes = append(prefixes, &sent.Prefix)
		if sent.records <= record {
			break
		}
	}
	return prefixes
}
