package compile

import (
	"github.com/toolgate/toolgate/ape/internal/value"
	"github.com/toolgate/toolgate/internal/feedback"
)

// check runs rules in the current frame and returns all that fail. It quotes the values of
// inputs only if asked, since those of a nested call may come from the context or the history.
func (m *machine) check(rules []*rule, kind FaultKind, quote bool) (faults []Fault) {
	for next := 0; next < len(rules); {
		m.checkFrom(rules, &next, &faults, kind, quote)
	}
	return faults
}

// checkFrom stops early after a rule that could not be evaluated.
func (m *machine) checkFrom(rules []*rule, next *int, faults *[]Fault, kind FaultKind, quote bool) {
	vars, top, finished := m.vars, m.top, false
	defer func() {
		if finished {
			return
		}
		r, cause := rules[*next-1], m.faultsOf(recover())
		if cause[0].Kind == Limit {
			panic(refusal(cause))
		}
		m.vars, m.top = vars, top
		message := cause[0].Message
		if message != feedback.ResultUnread(m.unreadTool) {
			message = r.source + " could not be checked: " + message
		}
		*faults = append(*faults, Fault{Kind: kind, Rule: r.label, Path: r.path, Message: message, Pos: r.pos})
	}()
	for *next < len(rules) {
		r := rules[*next]
		*next++
		if r.binds >= 0 {
			vars[r.binds] = value.Unknown()
		}
		if anyUnset(vars, r.needs) || r.asks != "" && m.env.Checked {
			continue
		}
		m.at = r.pos
		if m.Step(r.cost); !r.holds(m) && !r.skip {
			message := m.explain(r, quote)
			m.Alloc(len(message))
			fault := Fault{Kind: kind, Rule: r.label, Path: r.path, Message: message, Pos: r.pos, Asks: r.asks}
			*faults = append(*faults, fault)
			if tell := m.program.settings.OnFailure; tell != nil {
				tell(fault)
			}
		}
	}
	finished = true
}

// anyUnset reports whether one of the slots is that of a let which failed or was skipped.
func anyUnset(vars []value.Value, slots []int) bool {
	for _, slot := range slots {
		if vars[slot].Kind() == value.Invalid {
			return true
		}
	}
	return false
}

func (m *machine) checkEntity(t *value.Type, fields []value.Value, kind FaultKind, quote bool) []Fault {
	r, caller, top := m.program.entities[t], m.vars, m.top
	m.vars = m.push(r.slots)
	for i, v := range fields {
		m.vars[i] = m.known(v, t.Names[i], m.at)
	}
	faults := m.check(r.pre, kind, quote)
	m.vars, m.top = caller, top
	return faults
}

// checkDecoded runs the constraints of entities that were read from JSON.
func (m *machine) checkDecoded(entities []value.Located, kind FaultKind, quote bool) (faults []Fault) {
	const most = 50
	for _, e := range entities {
		for _, f := range m.checkEntity(e.Type, e.Value.Values(), kind, quote) {
			f.Path = e.Path + f.Path
			faults = append(faults, f)
		}
		if len(faults) >= most {
			break
		}
	}
	return faults
}
