package ape

import (
	"cmp"
	"slices"

	"github.com/toolgate/toolgate/ape/internal/compile"
)

// A Constraint is one line that can refuse a call, ask a person or withhold a result.
type Constraint struct {
	Label    string // "" if it has none
	Source   string // of its expression
	Position Position
}

// Constraints returns those of the program's tasks, rules and entities, in source order.
func (p *Program) Constraints() (constraints []Constraint) {
	byPosition := func(a, b compile.Constraint) int { return cmp.Compare(a.Pos, b.Pos) }
	for _, c := range slices.SortedFunc(slices.Values(p.compiled.Constraints), byPosition) {
		constraints = append(constraints, Constraint{c.Label, c.Source, p.position(c.Pos)})
	}
	return constraints
}

// reportingTo adapts [Options.OnFailure], which may be nil.
func (p *Program) reportingTo(tell func(Fault)) func(compile.Fault) {
	if tell == nil {
		return nil
	}
	return func(f compile.Fault) { tell(Fault{gateFaults([]compile.Fault{f})[0], p.position(f.Pos)}) }
}
