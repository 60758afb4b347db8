package timeline

import (
	"slices"
	"time"

	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

// A Reader turns records into steps as they come. It keeps only the steps that are not over.
// The zero value is ready to use.
type Reader struct {
	context journal.Context
	calls   map[callKey]*Step
	asked   map[string]*Step   // by thread, the request whose reply comes next
	early   map[string][]*Step // by thread, the calls that no reply has made yet
	made    map[callKey]bool   // the calls that a reply has made and that have no result
}

type callKey struct{ thread, id string }

// Apply returns the step that a record begins or adds to, or nil if it shows in none.
// The step is new if its Seq is the record's.
func (r *Reader) Apply(record *journal.Record) *Step {
	if r.calls == nil {
		r.calls, r.asked, r.early, r.made = map[callKey]*Step{}, map[string]*Step{}, map[string][]*Step{}, map[callKey]bool{}
	}
	begin := func(kind Kind) *Step {
		return &Step{Kind: kind, Seq: record.Seq, Thread: record.Thread, Start: record.Time}
	}
	var step *Step
	switch record.Kind {
	case journal.KindStart:
		r.context = record.Start.Context
	case journal.KindMessage:
		step = begin(Message)
		step.Text, _ = describe(record.Content)
	case journal.KindAttempt:
		step = begin(Model)
		step.Attempt, step.Elapsed = record.Attempt, record.Attempt.Elapsed
		step.Start = record.Time.Add(-time.Duration(step.Elapsed))
		r.asked[record.Thread] = step
	case journal.KindReply:
		if step = r.asked[record.Thread]; step == nil {
			step = begin(Model)
		}
		r.reply(step, record.Reply)
	case journal.KindRetract:
		r.drop(record.Thread)
	case journal.KindCall:
		step = r.judge(record, begin(Call))
	case journal.KindDecision:
		if step = r.calls[callKey{record.Thread, record.Decision.ID}]; step != nil {
			step.Decision, step.Decided = record.Decision, record.Time
		}
	case journal.KindResult:
		step = r.finish(record, begin(Call))
	case journal.KindNote:
		if step = r.calls[callKey{record.Thread, record.Note.Call}]; step != nil {
			step.Notes = append(step.Notes, *record.Note)
		} else if title := noteTitle(record.Note); title != "" {
			step = begin(Note)
			step.Topic, step.Text = title, record.Note.Text
		}
	case journal.KindAmend, journal.KindUnthink:
		step = begin(Note)
		step.Topic, step.Text = "transcript mended", record.Text
	case journal.KindStop:
		step = begin(Stop)
		step.Stop, step.Text = record.Stop, record.Stop.Detail
	}
	return step
}

func (r *Reader) reply(step *Step, reply *llm.Reply) {
	delete(r.asked, step.Thread)
	step.Reply = reply
	step.Text, step.Thinking = describe(reply.Content)
	for _, use := range reply.Content.ToolUses() {
		early := r.early[step.Thread]
		if i := slices.IndexFunc(early, func(s *Step) bool { return s.Call.ID == use.ID }); i >= 0 {
			r.early[step.Thread] = slices.Delete(early, i, i+1)
		} else {
			r.made[callKey{step.Thread, use.ID}] = true
		}
	}
	r.drop(step.Thread)
}

func (r *Reader) drop(thread string) {
	for _, step := range r.early[thread] {
		step.Dropped = true
		delete(r.calls, callKey{thread, step.Call.ID})
	}
	delete(r.early, thread)
}

func (r *Reader) judge(record *journal.Record, fresh *Step) *Step {
	key := callKey{record.Thread, record.Call.ID}
	step := r.calls[key]
	if step == nil {
		step, r.calls[key] = fresh, fresh
		if !record.Call.Direct && !r.made[key] {
			r.early[key.thread] = append(r.early[key.thread], step)
		}
	}
	step.Call, step.Judged, step.Start, step.Context = record.Call, record.Seq, record.Time, r.context
	if record.Call.Verdict == journal.Pending {
		step.Decision, step.Decided = nil, time.Time{}
	}
	return step
}

func (r *Reader) finish(record *journal.Record, fresh *Step) *Step {
	result := record.Result
	key := callKey{record.Thread, result.ID}
	step := r.calls[key]
	if step == nil { // it was overtaken before the gate saw it
		step = fresh
		step.Call = &journal.Call{ID: result.ID, Tool: result.Tool}
	}
	delete(r.calls, key)
	delete(r.made, key)
	step.Result, step.Elapsed = result, result.Elapsed
	return step
}
