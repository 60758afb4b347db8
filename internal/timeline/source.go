package timeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync"

	"github.com/toolgate/toolgate/internal/redact"
	"github.com/toolgate/toolgate/journal"
)

// A Source reads the runs of a store, of any owner, for display and export. All that it returns
// is redacted. It is safe for concurrent use.
type Source struct {
	Journal journal.Store
	Policy  redact.Policy
	// FilterMasked has filters see a run as it is shown, so that a search cannot confirm a masked value.
	FilterMasked bool

	mu      sync.Mutex
	prompts map[promptKey]string
}

type promptKey struct {
	run     string
	updated int64
}

const (
	pageSize    = 500
	keptPrompts = 10_000
)

// Summaries yields the runs that match, as the store has them, reading a page at a time.
func Summaries(ctx context.Context, store journal.Store, filter journal.Filter) iter.Seq2[journal.Summary, error] {
	return pages(ctx, store, filter, pageSize)
}

func pages(ctx context.Context, store journal.Store, filter journal.Filter, size int) iter.Seq2[journal.Summary, error] {
	return func(yield func(journal.Summary, error) bool) {
		for page, seen := filter, 0; filter.Limit == 0 || seen < filter.Limit; {
			if page.Limit = size; filter.Limit > 0 {
				page.Limit = min(size, filter.Limit-seen)
			}
			runs, err := store.List(ctx, page)
			if err != nil {
				yield(journal.Summary{}, err)
				return
			}
			for _, run := range runs {
				if !yield(run, nil) {
					return
				}
				page.After = run.Cursor()
			}
			if seen += len(runs); len(runs) < page.Limit {
				return
			}
		}
	}
}

// Find returns the summary of a run, whoever owns it, as the store has it.
func Find(ctx context.Context, store journal.Store, run string) (journal.Summary, error) {
	found, err := store.List(ctx, journal.Filter{Run: run, Limit: 1})
	if err != nil {
		return journal.Summary{}, err
	}
	if run == "" || len(found) == 0 {
		return journal.Summary{}, fmt.Errorf("%w: %q", journal.ErrNotFound, run)
	}
	return found[0], nil
}

// Records returns the exact records of a run, whoever owns it.
func Records(ctx context.Context, store journal.Store, run string) ([]journal.Record, error) {
	found, err := Find(ctx, store, run)
	if err != nil {
		return nil, err
	}
	return store.Read(ctx, run, found.Owner, 0)
}

// Run reads one run.
func (s *Source) Run(ctx context.Context, id string) (*Run, error) {
	summary, err := Find(ctx, s.Journal, id)
	if err != nil {
		return nil, err
	}
	records, err := s.Journal.Read(ctx, id, summary.Owner, 0)
	if err != nil {
		return nil, err
	}
	briefings, err := s.briefings(ctx, summary, records)
	if err != nil {
		return nil, err
	}
	policy := s.Policy
	for _, briefing := range briefings {
		policy = LearnBriefing(policy, briefing)
	}
	run := Read(Redact(policy, records))
	run.Stalled = summary.Stalled && run.Stop == ""
	if len(briefings) > 0 {
		policy = Learn(policy, records...)
	}
	for _, step := range run.Waiting() {
		exact := records[slices.IndexFunc(records, func(r journal.Record) bool { return r.Seq == step.Judged })]
		step.Request = new(Request)
		step.Request.Input, step.Request.Masked = s.Policy.Request(exact.Call.Input)
		if briefing := briefings[step.Judged]; briefing != nil {
			step.Request.Briefing = redactBriefing(policy, briefing)
		}
	}
	return run, nil
}

// Summary returns one run's line in a list.
func (s *Source) Summary(ctx context.Context, id string) (journal.Summary, error) {
	run, err := Find(ctx, s.Journal, id)
	if run.Prompt != "" {
		run.Prompt = s.prompt(ctx, run)
	}
	return run, err
}

// ReadsMaskable reports whether a filter selects by what a policy may mask.
func ReadsMaskable(filter journal.Filter) bool { return filter.Text != "" || len(filter.Context) > 0 }

// All yields the runs that match, newest first.
func (s *Source) All(ctx context.Context, filter journal.Filter) iter.Seq2[journal.Summary, error] {
	return func(yield func(journal.Summary, error) bool) {
		// The store's matches are only candidates, so more than the limit may have to be read.
		candidates, yielded := filter, 0
		candidates.Limit = 0
		for run, err := range pages(ctx, s.Journal, candidates, min(cmp.Or(filter.Limit, pageSize), pageSize)) {
			if err == nil && s.FilterMasked && ReadsMaskable(filter) && !s.matchesMasked(ctx, run, filter) {
				continue
			}
			if run.Prompt != "" {
				run.Prompt = s.prompt(ctx, run)
			}
			if yielded++; !yield(run, err) || yielded == filter.Limit {
				return
			}
		}
	}
}

// matchesMasked leaves out a run that cannot be read, since what it would mask is not known.
func (s *Source) matchesMasked(ctx context.Context, run journal.Summary, filter journal.Filter) bool {
	records, err := s.Journal.Read(ctx, run.Run, run.Owner, 0)
	return err == nil && filter.MatchesRecords(run.Run, Redact(s.Policy, records))
}

// List is [Source.All] as a slice, which is never nil.
func (s *Source) List(ctx context.Context, filter journal.Filter) ([]journal.Summary, error) {
	runs := []journal.Summary{}
	for run, err := range s.All(ctx, filter) {
		if err != nil {
			return nil, err
		}
		runs = append(runs, run)
	}
	return runs, nil
}

// prompt reads the whole run, since a value in its prompt may be known as sensitive only from the
// field that a later call puts it in.
func (s *Source) prompt(ctx context.Context, run journal.Summary) string {
	key := promptKey{run.Run, run.Updated.UnixNano()}
	s.mu.Lock()
	prompt, known := s.prompts[key]
	s.mu.Unlock()
	if known {
		return prompt
	}
	records, err := s.Journal.Read(ctx, run.Run, run.Owner, 0)
	if errors.Is(err, journal.ErrNotFound) {
		return ""
	} else if err != nil { // one damaged run must not hide the list
		return "(this run cannot be read)"
	}
	// Masked before it is shortened, so that the cut leaves no part of a secret.
	var masked journal.Summary
	policy := Learn(s.Policy, records...)
	for i := 0; i < len(records) && masked.Prompt == ""; i++ {
		masked.Apply(new(RedactRecord(policy, records[i])))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.prompts == nil || len(s.prompts) >= keptPrompts {
		s.prompts = map[promptKey]string{}
	}
	s.prompts[key] = masked.Prompt
	return masked.Prompt
}
