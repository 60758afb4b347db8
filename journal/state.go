package journal

import (
	"cmp"
	"slices"
	"time"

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
	// InterruptedUntil is the latest deadline of the calls with an Interrupted result. Until then,
	// one of them may still be running.
	InterruptedUntil time.Time

	threads map[string]*Thread
	direct  map[string]*Slot // the host's own calls, by id
	open    map[string]*Slot // those of them that have no result

	unknown     map[string]int64 // by tool, the record that last reported a write's outcome as unknown
	unconfirmed map[callKey]unconfirmedCall
	lastChange  int64 // the record that last admitted a call which is not a read
}

// A Slot follows one tool call from the model's request to its result.
type Slot struct {
	Use      llm.ToolUse
	Thread   string
	Turn     int // the number of replies in the thread before the one that made the call
	Call     *Call
	Decision *Decision
	Result   *Result
	Deadline time.Time // when its Call.Timeout ends; zero if it has none

	judged int64   // the record that set Call
	asked  int64   // the record of the pending verdict that was last decided
	shown  []Fault // the rules that asked in that verdict
	entry  *Entry
	first  *Slot
}

// Started reports whether the call was admitted and has no result yet.
func (s *Slot) Started() bool { return s.Result == nil && s.Call != nil && s.Call.Verdict == Admitted }

// Pending reports whether the call is waiting for a decision.
func (s *Slot) Pending() bool {
	return s.Result == nil && s.Decision == nil && s.Call != nil && s.Call.Verdict == Pending
}

// Is reports whether use has the same tool and input as the slot's call. See [CanonicalInput].
func (s *Slot) Is(use llm.ToolUse) bool {
	return s.Use.Name == use.Name && sameInput(s.Use.Input, use.Input)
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
	s.readPassages(r)
	if r.Kind != KindDecision { // a run that waits for approval is decided while at rest
		s.Stop = r.Stop
	}
	switch r.Kind {
	case KindStart:
		s.Start = *r.Start
	case KindSetup:
		s.Thread(r.Thread).setup(r.Text)
	case KindMessage:
		if s.Start.Via == "" { // an external run's transcript is its client's
			s.Thread(r.Thread).hear(r.Content)
		}
	case KindAttempt:
		s.noteCached(&r.Attempt.Charge)
		if r.Attempt.Upstream != "" && r.Attempt.Error == "" {
			s.Thread(r.Thread).Upstream = r.Attempt.Upstream
		}
	case KindRetract:
		s.withdraw(s.Thread(r.Thread).retract())
	case KindReply:
		if s.Start.Via == "" {
			s.withdraw(s.Thread(r.Thread).reply(r.Reply))
		}
	case KindCall:
		s.applyCall(r)
	case KindDecision:
		if slot := s.find(r.Thread, r.Decision.ID); slot != nil {
			slot.decide(r.Decision)
		}
	case KindResult:
		s.applyResult(r)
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
	for _, slot := range s.open {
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

// Direct returns the slot of the host's or a client's call with that id, or nil if there is none.
func (s *State) Direct(id string) *Slot { return s.direct[id] }

// Suspend takes an admitted direct call out of the history until restore is called. It is for
// asking what a verdict would be if that call had not run.
func (s *State) Suspend(id string) (restore func()) {
	entry := s.direct[id].entry
	s.History.Withdraw(entry)
	return func() { s.History.reinstate(entry) }
}

func (s *State) find(thread, id string) *Slot {
	if slot := s.Thread(thread).byID[id]; slot != nil {
		return slot
	}
	return s.direct[id]
}

func (s *State) applyCall(r *Record) {
	slot := s.Slot(r.Thread, r.Call.Use(), r.Call.Direct)
	slot.Call, slot.judged = r.Call, r.Seq
	if slot.entry == nil {
		s.linkRepeat(slot)
	}
	switch r.Call.Verdict {
	case Pending:
		slot.Decision = nil
	case Admitted:
		if r.Call.Effect != Read {
			s.lastChange = r.Seq
		}
		if r.Call.Timeout > 0 {
			slot.Deadline = r.Time.Add(time.Duration(r.Call.Timeout))
		}
		if slot.entry == nil { // a call that is run again counts once
			slot.entry = s.History.Admit(r.Call.Tool, r.Call.Input)
			s.History.noteRecord(slot.entry, r)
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
			s.direct, s.open = map[string]*Slot{}, map[string]*Slot{}
		}
		slot = &Slot{Use: use, Thread: thread}
		s.direct[use.ID], s.open[use.ID] = slot, slot
	}
	return slot
}

func (s *State) applyResult(r *Record) {
	slot, result := s.find(r.Thread, r.Result.ID), r.Result
	if slot == nil || slot.Result != nil {
		return
	}
	slot.Result = result
	if s.open[result.ID] == slot {
		delete(s.open, result.ID)
	}
	if result.Interrupted && slot.Deadline.After(s.InterruptedUntil) {
		s.InterruptedUntil = slot.Deadline
	}
	if slot.entry != nil {
		switch {
		case result.Status == StatusOK && result.Whole():
			s.History.succeed(slot.entry, result.Text)
		case result.Status == StatusOK:
			s.History.succeedUnkept(slot.entry)
		case result.Status == StatusInvalid && len(result.Faults) > 0 && result.Faults[0].Rule == RuleResultForm:
			s.History.returnMalformed(slot.entry)
		case result.Status == StatusNotRun:
			s.History.Withdraw(slot.entry)
		}
		s.noteOutcome(slot, r.Seq)
	}
	s.Thread(r.Thread).collect(slot)
}

// withdraw takes reads whose turn was dropped out of history: the model never saw their results.
func (s *State) withdraw(dropped []*Slot) {
	for _, slot := range dropped {
		if slot.entry != nil {
			s.History.Withdraw(slot.entry)
		}
	}
}
