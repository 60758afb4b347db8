package journal

import (
	"cmp"
	"fmt"
	"slices"
)

// A call that changes something may have taken effect although it did not succeed: it failed, its
// outcome is unknown, or its result was withheld. A later call with the same tool and input is a
// repeat of it, and shares its idempotency key. A repeat of a write also waits for a person. This
// lasts until a repeat succeeds.

// A callKey is shared by calls with the same tool and input.
type callKey struct{ tool, input string }

func keyOf(call *Call) callKey { return callKey{call.Tool, CanonicalInput(call.Input)} }

// An unconfirmedCall may have taken effect, and has not been seen to succeed.
type unconfirmedCall struct {
	first   *Slot  // the first try, from which the idempotency key is made
	status  Status // of the latest try that may have taken effect
	seq     int64  // of the record that holds that status
	failure Failure
}

// earlierTry returns the unconfirmed call that key repeats, or the zero value if there is none.
func (s *State) earlierTry(key callKey) unconfirmedCall {
	earlier := s.unconfirmed[key]
	if earlier.failure == FailedInSandbox && s.lastChange > earlier.seq {
		return unconfirmedCall{}
	}
	return earlier
}

// First returns the call that this one repeats: an earlier one with the same tool and input, which
// did not succeed but may have taken effect. If there is none, it returns s.
func (s *Slot) First() *Slot { return cmp.Or(s.first, s) }

// Doubt returns why a valid call must wait for a person because of an earlier write, or "" if it
// need not. The call is the verdict that is about to be recorded for the slot. An approval covers
// only the outcomes that were known when the approver was asked.
func (s *State) Doubt(slot *Slot, call *Call) string {
	if s.unknown[call.Tool] > slot.asked {
		return fmt.Sprintf("an earlier call to %s may or may not have taken effect; find out before approving another", call.Tool)
	}
	if len(s.unconfirmed) == 0 || call.Effect != Write && call.Effect != Unstated {
		return ""
	}
	switch earlier := s.earlierTry(keyOf(call)); {
	case earlier.seq <= slot.asked, call.Effect == Unstated && earlier.failure != FailedUnconfined:
		return ""
	case earlier.status == StatusInvalid:
		return fmt.Sprintf("the same call to %s has already run, and its result was withheld; approve it only if it should run again", call.Tool)
	}
	return fmt.Sprintf("the same call to %s failed earlier, and may have taken effect; find out before approving it again", call.Tool)
}

// HasUnansweredRepeat reports whether another call with the slot's tool and input was admitted and has
// no result. One that was admitted before the slot's approver was asked does not count.
func (s *State) HasUnansweredRepeat(slot *Slot) bool {
	return slices.ContainsFunc(s.Unfinished(), func(other *Slot) bool {
		return other != slot && other.Started() && other.judged > slot.asked && other.Is(slot.Use)
	})
}

// linkRepeat gives a call that was just judged the first try that it repeats, if there is one.
func (s *State) linkRepeat(slot *Slot) {
	call := slot.Call
	if len(s.unconfirmed) == 0 || call.Effect == Read || call.Verdict == Refused || call.Verdict == Pending && call.Effect == Idempotent {
		return
	}
	key := keyOf(call)
	slot.first = cmp.Or(slot.first, s.earlierTry(key).first)
	if call.Effect == Idempotent {
		// Only one call at a time may take up the first try, since a sub-agent's transcript goes
		// with the key. noteOutcome puts the entry back unless this call succeeds.
		delete(s.unconfirmed, key)
	}
}

// noteOutcome updates what is unconfirmed, once an admitted call has its result.
func (s *State) noteOutcome(slot *Slot, seq int64) {
	call, status := slot.Call, slot.Result.Status
	if status == StatusOK && slot.Result.Failure != "" {
		status = StatusFailed
	}
	if call.Effect == Read || slot.first == nil && (status == StatusOK || status == StatusNotRun) {
		return
	}
	if s.unconfirmed == nil {
		s.unconfirmed, s.unknown = map[callKey]unconfirmedCall{}, map[string]int64{}
	}
	key := keyOf(call)
	earlier := s.unconfirmed[key]
	earlier.first = slot.First()
	switch status {
	case StatusOK:
		delete(s.unconfirmed, key)
		return
	case StatusNotRun: // the first try is as uncertain as before
	default:
		earlier.status, earlier.seq, earlier.failure = status, seq, slot.Result.Failure
	}
	s.unconfirmed[key] = earlier
	if status == StatusUnknown && call.Effect == Write {
		s.unknown[call.Tool] = seq
	}
}
