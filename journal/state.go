package journal

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/spend"
)

// State is where a run stands. The zero value is a run with no records.
type State struct {
	Start   Start
	Seq     int64 // of the last record applied
	Stop    *Stop // set while the run is at rest
	History History
	Cached  []spend.Total // what the replies from the response cache would have cost, by model

	threads map[string]*Thread
	direct  map[string]*Slot // the host's own calls, by id
	unknown map[string]int64 // by tool, the record that last reported an unknown outcome
	doubted map[string]*Slot // idempotent calls with an unknown outcome, by what they ask
}

// A Slot follows one tool call from the model's request to its result.
type Slot struct {
	Use      llm.ToolUse
	Thread   string
	Turn     int // the number of replies in the thread before the one that made the call
	Call     *Call
	Decision *Decision
	Result   *Result

	judged, decided int64 // the records that set Call and Decision
	entry           *Entry
	first           *Slot
}

// First returns the call that this one tries again: an idempotent call with the same tool and
// input, whose outcome was unknown. If there is none, it returns s.
func (s *Slot) First() *Slot { return cmp.Or(s.first, s) }

// ask returns the tool and input, whatever the input's spacing and order of keys.
func (s *Slot) ask() string {
	input := jsontext.Value(bytes.Clone(s.Call.Input))
	input.Format(jsontext.ReorderRawObjects(true)) // input that it cannot format stays as it is
	return s.Call.Tool + " " + string(input)
}

// Started reports whether the call was admitted and has no result yet.
func (s *Slot) Started() bool { return s.Result == nil && s.Call != nil && s.Call.Verdict == Admitted }

// Pending reports whether the call is waiting for a decision.
func (s *Slot) Pending() bool {
	return s.Result == nil && s.Decision == nil && s.Call != nil && s.Call.Verdict == Pending
}

// Is reports whether use asks for the same thing as the slot's call, white space apart.
func (s *Slot) Is(use llm.ToolUse) bool {
	return s.Use.Name == use.Name && (bytes.Equal(s.Use.Input, use.Input) ||
		gjson.GetBytes(s.Use.Input, "@ugly").Raw == gjson.GetBytes(use.Input, "@ugly").Raw)
}

// Replay returns the state that records lead to.
func Replay(records []Record) *State {
	s := new(State)
	for i := range records {
		s.Apply(&records[i])
	}
	return s
}

// Apply advances the state by one record.
func (s *State) Apply(r *Record) {
	s.Seq = r.Seq
	if r.Kind != KindDecision { // a run that waits for approval is decided while at rest
		s.Stop = r.Stop
	}
	switch r.Kind {
	case KindStart:
		s.Start = *r.Start
	case KindSetup:
		s.Thread(r.Thread).setup(r.Text)
	case KindMessage:
		s.Thread(r.Thread).hear(r.Content)
	case KindAttempt:
		s.noteCached(&r.Attempt.Charge)
	case KindRetract:
		s.withdraw(s.Thread(r.Thread).retract())
	case KindReply:
		s.withdraw(s.Thread(r.Thread).reply(r.Reply))
	case KindCall:
		s.judge(r)
	case KindDecision:
		if slot := s.find(r.Thread, r.Decision.ID); slot != nil {
			slot.Decision, slot.decided = r.Decision, r.Seq
		}
	case KindResult:
		s.finish(r)
	case KindAmend:
		s.Thread(r.Thread).amend(r.Back, r.Content)
	case KindUnthink:
		s.Thread(r.Thread).unthink()
	case KindStop:
		for _, t := range s.threads {
			t.rest(r.Stop.Reason)
		}
	}
}

func (s *State) noteCached(charge *spend.Charge) {
	if charge.Cached == nil {
		return
	}
	i := slices.IndexFunc(s.Cached, func(t spend.Total) bool { return t.Model == charge.Model })
	if i < 0 {
		i, s.Cached = len(s.Cached), append(s.Cached, spend.Total{Key: spend.Key{Model: charge.Model}})
	}
	s.Cached[i].Amounts = s.Cached[i].Add(*charge.Cached)
}

// Thread returns the transcript of that name, which is empty if nothing was said in it.
func (s *State) Thread(name string) *Thread {
	t := s.threads[name]
	if t == nil {
		if s.threads == nil {
			s.threads = map[string]*Thread{}
		}
		t = &Thread{Name: name}
		s.threads[name] = t
	}
	return t
}

// Unfinished returns the calls that have a verdict and no result, oldest first.
func (s *State) Unfinished() []*Slot {
	var slots []*Slot
	add := func(slot *Slot) {
		if slot.Call != nil && slot.Result == nil {
			slots = append(slots, slot)
		}
	}
	for _, t := range s.threads {
		for _, slot := range t.Open {
			add(slot)
		}
	}
	for _, slot := range s.direct {
		add(slot)
	}
	slices.SortFunc(slots, func(a, b *Slot) int { return cmp.Compare(a.judged, b.judged) })
	return slots
}

// Pending returns the calls that are waiting for a decision, oldest first.
func (s *State) Pending() []Call {
	var calls []Call
	for _, slot := range s.Unfinished() {
		if slot.Pending() {
			calls = append(calls, *slot.Call)
		}
	}
	return calls
}

// InDoubt reports whether an earlier write by the slot's tool has an unknown outcome that
// whoever decided the slot, if anyone did, could not have known about.
func (s *State) InDoubt(slot *Slot) bool { return s.unknown[slot.Use.Name] > slot.decided }

func (s *State) find(thread, id string) *Slot {
	if slot := s.Thread(thread).byID[id]; slot != nil {
		return slot
	}
	return s.direct[id]
}

func (s *State) judge(r *Record) {
	slot := s.Slot(r.Thread, r.Call.Use(), r.Call.Direct)
	slot.Call, slot.judged = r.Call, r.Seq
	switch {
	case r.Call.Verdict == Pending:
		slot.Decision = nil
	case r.Call.Verdict == Admitted && slot.entry == nil: // a call that is run again counts once
		slot.entry = s.History.Admit(r.Call.Tool, r.Call.Input)
		if r.Call.Effect == Idempotent && len(s.doubted) > 0 {
			ask := slot.ask()
			slot.first = s.doubted[ask]
			delete(s.doubted, ask)
		}
	}
}

// Slot returns the slot of a call, making one if the call is direct or its reply has not ended.
func (s *State) Slot(thread string, use llm.ToolUse, direct bool) *Slot {
	if !direct {
		return s.Thread(thread).slot(use)
	}
	slot := s.direct[use.ID]
	if slot == nil {
		if s.direct == nil {
			s.direct = map[string]*Slot{}
		}
		slot = &Slot{Use: use, Thread: thread}
		s.direct[use.ID] = slot
	}
	return slot
}

func (s *State) finish(r *Record) {
	slot, result := s.find(r.Thread, r.Result.ID), r.Result
	if slot == nil || slot.Result != nil {
		return
	}
	slot.Result = result
	switch {
	case slot.entry == nil:
	case result.Status == StatusOK && (!result.Cut || result.Output != ""):
		s.History.succeed(slot.entry, result.Text)
	case result.Status == StatusNotRun:
		s.History.Withdraw(slot.entry)
	case result.Status == StatusUnknown && slot.Call.Effect == Write:
		if s.unknown == nil {
			s.unknown = map[string]int64{}
		}
		s.unknown[result.Tool] = r.Seq
	}
	s.noteDoubt(slot)
	s.Thread(r.Thread).collect(slot)
}

// noteDoubt remembers an idempotent call until it, or a repeat of it, is known to have taken effect.
func (s *State) noteDoubt(slot *Slot) {
	status := slot.Result.Status
	if slot.entry == nil || slot.Call.Effect != Idempotent || status == StatusOK || status == StatusInvalid ||
		status != StatusUnknown && slot.first == nil {
		return
	}
	if s.doubted == nil {
		s.doubted = map[string]*Slot{}
	}
	s.doubted[slot.ask()] = slot.First()
}

// withdraw takes reads whose turn was dropped out of history: the model never saw their results.
func (s *State) withdraw(dropped []*Slot) {
	for _, slot := range dropped {
		if slot.entry != nil {
			s.History.Withdraw(slot.entry)
		}
	}
}
