package compile

import (
	"fmt"
	"slices"

	"github.com/toolgate/toolgate/ape/internal/syntax"
)

// ask makes a rule one that asks a person in place of refusing.
func (s *scope) ask(c *syntax.Constraint, r *rule, post bool) {
	switch {
	case s.routine.kind == entityRoutine:
		s.errorf(c.Pos, "move the constraint to a task or a rule", "an entity's constraints cannot ask a person")
	case post:
		s.errorf(c.Pos, "remove ask, so that the result is withheld", "a postcondition cannot ask a person, since the call has already run")
	case c.Let.Text != "":
		s.errorf(c.Pos, `write let x = e, then x != null else ask "...", and guard the other uses of x`,
			"a let cannot ask a person, since an approval would skip the constraints that use %s", c.Let.Text)
	}
	r.asks = fmt.Sprintf("%s else ask %q", c.Source, c.Message.Text)
}

func (r *routine) mayAsk() bool {
	return slices.ContainsFunc(r.pre, func(r *rule) bool { return r.asks != "" })
}

// Refuses reports whether any of the faults does more than ask a person.
func Refuses(faults []Fault) bool {
	return slices.ContainsFunc(faults, func(f Fault) bool { return f.Asks == "" })
}
