package spend

import (
	"errors"
	"fmt"
)

var (
	// ErrBudget means that a cap leaves no room for a call. Nothing was sent.
	ErrBudget = errors.New("over budget")

	// ErrUnbounded means that a cap applies and a request has no worst case. Nothing was sent.
	ErrUnbounded = errors.New("the cost of this request cannot be bounded")

	// ErrLeaseLost means that another process has taken the run over. Nothing was sent.
	ErrLeaseLost = errors.New("another process has taken over the run")
)

// A Shortfall is a cap that has no room for a hold. It matches [ErrBudget].
type Shortfall struct {
	Budget string
	Period Period
	Cap    USD
	Spent  USD // with the prices of the tools that are running
	Held   USD // for other model calls, which may give some of it back
	Need   USD
}

func (s *Shortfall) Error() string {
	if s.Period == PerCall {
		return fmt.Sprintf("%v: this call may cost $%s and %s has a call cap of $%s; raise the cap to go on",
			ErrBudget, s.Need, describe(s.Budget), s.Cap)
	}
	return fmt.Sprintf("%v: this call may cost $%s and %s has $%s left of its %s cap of $%s; raise the cap to go on",
		ErrBudget, s.Need, describe(s.Budget), max(s.room(), 0), s.Period, s.Cap)
}

// Unwrap returns [ErrBudget].
func (s *Shortfall) Unwrap() error { return ErrBudget }

// room is the most that could be held once the other holds have gone.
func (s *Shortfall) room() USD { return s.Cap - s.Spent }

// tighter returns whichever has less room: worst, which may be nil, or s if s is a cap that falls short.
func tighter(worst *Shortfall, s Shortfall) *Shortfall {
	if s.Cap == 0 || s.Need == 0 {
		return worst
	}
	s.Cap = max(s.Cap, 0)
	if s.Need.plus(s.Held) <= s.room() || worst != nil && worst.room() <= s.room() {
		return worst
	}
	return new(s)
}
