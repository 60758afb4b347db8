package timeline

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/toolgate/toolgate/internal/redact"
	"github.com/toolgate/toolgate/journal"
)

// ErrDamagedBriefing means that what is held for an approver cannot be decoded.
var ErrDamagedBriefing = errors.New("its briefing is damaged")

// ReadBriefing returns what is held for the approver of a client's call, with nothing masked, or nil if there is nothing.
func ReadBriefing(ctx context.Context, runs journal.Store, run, call string) (*journal.Briefing, error) {
	store, ok := runs.(journal.ExternalStore)
	if !ok {
		return nil, nil
	}
	data, err := store.Held(ctx, run, journal.BriefingName(call))
	if err != nil || data == nil {
		return nil, err
	}
	briefing := new(journal.Briefing)
	if err := json.Unmarshal(data, briefing); err != nil {
		return nil, fmt.Errorf("the call %q: %w: %w", call, ErrDamagedBriefing, err)
	}
	return briefing, nil
}

// briefings reads those of a client's calls that wait for a decision or for the client, by the record of their verdict.
func (s *Source) briefings(ctx context.Context, run journal.Summary, records []journal.Record) (map[int64]*journal.Briefing, error) {
	if run.Via == "" {
		return nil, nil
	}
	briefings := map[int64]*journal.Briefing{}
	for _, step := range Read(records).Steps {
		if step.Call == nil || step.Call.Verdict != journal.Pending || step.Result != nil {
			continue
		}
		briefing, err := ReadBriefing(ctx, s.Journal, run.Run, step.Call.ID)
		if err != nil {
			return nil, err
		}
		briefings[step.Judged] = briefing
	}
	return briefings, nil
}

// LearnBriefing is [Learn] for a briefing, which may be nil. A client's results are seldom recorded, so
// only the briefing may show that a value in a call's input came from a masked field.
func LearnBriefing(policy redact.Policy, briefing *journal.Briefing) redact.Policy {
	if briefing == nil {
		return policy
	}
	return policy.Learn(func(yield func(string) bool) {
		for _, text := range textsOf(briefing) {
			if !yield(*text) {
				return
			}
		}
	})
}

// redactBriefing masks a briefing in place, and returns it.
func redactBriefing(policy redact.Policy, briefing *journal.Briefing) *journal.Briefing {
	for _, text := range textsOf(briefing) {
		*text = policy.Text(*text)
	}
	return briefing
}

func textsOf(briefing *journal.Briefing) []*string {
	texts := []*string{&briefing.UserMessage, &briefing.Remark}
	for i := range briefing.Lookups {
		texts = append(texts, &briefing.Lookups[i].Input, &briefing.Lookups[i].Output)
	}
	return texts
}
