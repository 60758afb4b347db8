package journal

import "slices"

// decide settles the slot's pending verdict, and notes what the approver was shown.
func (s *Slot) decide(d *Decision) {
	s.Decision, s.asked = d, s.judged
	if s.Call != nil {
		s.shown = s.Call.Faults
	}
}

// DecisionCovers reports whether the call has a decision, and its approver was shown each of the
// rules that ask now. A rule is the same although the values in its message have changed.
func (s *Slot) DecisionCovers(asks []Fault) bool {
	wasNotShown := func(ask Fault) bool {
		return !slices.ContainsFunc(s.shown, func(f Fault) bool { return f.Rule == ask.Rule && f.Source == ask.Source })
	}
	return s.Decision != nil && !slices.ContainsFunc(asks, wasNotShown)
}
