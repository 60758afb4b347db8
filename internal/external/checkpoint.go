package external

import (
	"context"
	"fmt"
	"slices"

	jsonv2 "github.com/go-json-experiment/json"

	"github.com/toolgate/toolgate/journal"
)

// A process that lives for one call, as a hook does, would read the whole run each time. So the run
// holds a checkpoint: its records up to some point, without what no verdict can depend on. A process
// reads that, and then only the records after it. A checkpoint that does not suit the policy, or cannot
// be read, is passed over.

const (
	checkpointName  = "checkpoint"
	checkpointEvery = 64 // records
)

type checkpoint struct {
	Log     journal.Log       `json:"log"` // with no records
	Entries []checkpointEntry `json:"entries"`
}

// A checkpointEntry is a record, or else all that is left of a call that has ended and that no rule reads.
// Such a call still has its id, and its place in the numbering of the history.
type checkpointEntry struct {
	Record []byte         `json:"r,omitempty"`
	ID     string         `json:"i,omitempty"`
	Tool   string         `json:"t,omitempty"`
	Status journal.Status `json:"s,omitempty"`
}

// UseCheckpoint starts a run that has not been read from its checkpoint, if it has one. From then on the
// run suits only that policy.
func (r *Run) UseCheckpoint(ctx context.Context, policy *Policy) error {
	data, err := r.Held(ctx, checkpointName)
	var stored checkpoint
	if err != nil || jsonv2.Unmarshal(data, &stored) != nil || stored.Log.Summary.Owner != r.Owner {
		return err
	}
	log := stored.Log
	isRead := map[string]bool{}
	for _, entry := range stored.Entries {
		if entry.Record != nil {
			record, err := journal.Decode(entry.Record)
			if err != nil {
				return nil
			}
			log.Records = append(log.Records, record)
			continue
		}
		if _, isKnown := isRead[entry.Tool]; !isKnown {
			isRead[entry.Tool] = policy.readsHistoryOf(entry.Tool)
		}
		if isRead[entry.Tool] {
			return nil
		}
		log.Records = entry.appendRecords(log.Records, &log.Summary)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.log = log
	return nil
}

func (p *Policy) readsHistoryOf(tool string) bool {
	task := p.taskFor(tool)
	return p.OutputIsReadLater(tool) || task != nil && task.IsCounted()
}

func (e checkpointEntry) appendRecords(records []journal.Record, run *journal.Summary) []journal.Record {
	call := &journal.Call{ID: e.ID, Tool: e.Tool, Verdict: journal.Admitted, Effect: journal.Read, Direct: true, External: &journal.External{}}
	if e.Status == journal.StatusRefused {
		call.Verdict = journal.Refused
	}
	result := &journal.Result{ID: e.ID, Tool: e.Tool, Status: e.Status, Unkept: true}
	return append(records, journal.Record{Kind: journal.KindCall, Time: run.Started, Call: call}, journal.Record{Kind: journal.KindResult, Result: result})
}

// AddCheckpoint has an extension hold a new checkpoint, of the log that it follows, if one is due.
func (p *Policy) AddCheckpoint(extension *journal.Extension, log journal.Log) error {
	if log.Length/checkpointEvery == (log.Length+int64(len(extension.Records)))/checkpointEvery {
		return nil
	}
	next := checkpoint{Log: log}
	next.Log.Records = nil
	state, traced := journal.Replay(log.Records), map[string]bool{}
	for _, record := range log.Records {
		switch {
		case record.Call != nil && p.mayOmit(state.Direct(record.Call.ID)):
			status := state.Direct(record.Call.ID).Result.Status
			next.Entries = append(next.Entries, checkpointEntry{ID: record.Call.ID, Tool: record.Call.Tool, Status: status})
			continue
		case record.Result != nil && p.mayOmit(state.Direct(record.Result.ID)):
			continue
		case record.Passage != nil:
			if record.Passage = newsOf(record.Passage, traced); record.Passage == nil {
				continue
			}
		}
		encoded, err := record.Encode()
		if err != nil {
			return err
		}
		next.Entries = append(next.Entries, checkpointEntry{Record: encoded})
	}
	data, err := jsonv2.Marshal(next)
	if extension.Hold == nil {
		extension.Hold = map[string][]byte{}
	}
	extension.Hold[checkpointName] = data
	return err
}

// mayOmit keeps a call that may have taken effect without succeeding, and its repeats. See [journal.State.Doubt].
func (p *Policy) mayOmit(slot *journal.Slot) bool {
	settled := []journal.Status{journal.StatusOK, journal.StatusRefused, journal.StatusNotRun}
	return slot.Result != nil && slices.Contains(settled, slot.Result.Status) && slot.Decision == nil && slot.First() == slot &&
		!p.readsHistoryOf(slot.Call.Tool)
}

// newsOf returns what a passage adds to those that have been traced, or nil if that is nothing. A result
// that has no text and vouches for no value says only that the run is tainted, and where addresses first appeared.
func newsOf(p *journal.Passage, traced map[string]bool) *journal.Passage {
	if p.Author != journal.ByTool || len(p.Content) > 0 || len(p.Trace.Trusted) > 0 {
		return p
	}
	news, trace := *p, *p.Trace
	news.Trace, trace.Seen = &trace, nil
	for _, digest := range p.Trace.Seen {
		if !traced[digest] {
			traced[digest], trace.Seen = true, append(trace.Seen, digest)
		}
	}
	taint := fmt.Sprint(trace.Key, trace.Partial, trace.Harmless)
	if traced[taint] && len(trace.Seen) == 0 {
		return nil
	}
	traced[taint] = true
	return &news
}
