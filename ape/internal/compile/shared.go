package compile

import (
	"github.com/toolgate/toolgate/ape/internal/syntax"
	"github.com/toolgate/toolgate/ape/internal/value"
	"github.com/toolgate/toolgate/internal/toolname"
)

// A "rule on" block is compiled as a contract that no name refers to. It has two more variables
// than its inputs: input, which is the whole input, and tool.

// Shared is what a [Task] has in addition if it is a "rule on" block.
type Shared struct {
	On, Except []syntax.Name

	input, tool *variable
	compared    []string // the names that the constraints compare tool with
}

func (c *compiler) declareSharedRule(m *Module, d *syntax.SharedRule) {
	r := &routine{kind: taskRoutine, decl: d.Decl, module: m, inputs: c.entity(m, "rule.input", d.Inputs), outputs: &value.Type{}}
	shared := &Shared{On: d.On, Except: d.Except}
	r.task = &Task{Name: d.Name.Text, Pos: d.Name.Pos, Module: m, Input: r.inputs, Contract: true, Shared: shared, program: c.Program, routine: r}
	c.routines, c.SharedRules = append(c.routines, r), append(c.SharedRules, r.task)
	for _, f := range d.Inputs {
		if name := f.Name.Text; name == "input" || name == "tool" {
			c.errorf(f.Name.Pos, "read the field as input."+name, "the name %s is taken in a rule", name)
		}
	}
	if len(d.Constraints)+len(d.Inputs) == 0 && !d.Broken {
		c.errorf(d.Name.Pos, "indent constraints: under it", "this rule states nothing")
	}
	for _, constraint := range d.Constraints {
		if constraint.Expr != nil {
			shared.noteComparedNames(constraint.Expr)
		}
	}
}

func (sh *Shared) noteComparedNames(e *syntax.Expr) {
	for _, arg := range e.Args {
		sh.noteComparedNames(arg)
	}
	if e.Kind != syntax.Compare || e.Args[0].Path() != "tool" && e.Args[1].Path() != "tool" {
		return
	}
	for _, side := range e.Args {
		for _, item := range append([]*syntax.Expr{side}, side.Args...) {
			if item.Kind == syntax.String {
				sh.compared = append(sh.compared, item.Text)
			}
		}
	}
}

// spell returns the value of tool. A comparison such as tool == "refund" has to hold however a
// client spells that tool, so a name that the block compares with takes the block's spelling.
func (sh *Shared) spell(tool string) string {
	for _, name := range sh.compared {
		if toolname.Same(name, tool) {
			return name
		}
	}
	return toolname.Bare(tool)
}

func (s *scope) defineSharedVariables(sh *Shared) {
	sh.input = s.define("input", value.AnyDict, s.newSlot(), local)
	sh.tool = s.define("tool", value.StringType, s.newSlot(), local)
}

// ParseCall is [Task.Parse] for a call to the named tool, which is what a "rule on" block reads.
func (t *Task) ParseCall(tool string, data []byte, passed InputSchema) (Input, []Fault) {
	in, faults := t.Parse(data, passed)
	if faults != nil || t.Shared == nil {
		return in, faults
	}
	in.tool = t.Shared.spell(tool)
	if !t.Shared.input.isRead {
		return in, nil
	}
	m := t.program.machine(nil)
	defer m.release()
	whole, err := m.decoder.Decode(orEmpty(data), value.AnyDict, m.lenient())
	if err != nil {
		return Input{}, []Fault{{Kind: Malformed, Message: err.Error()}}
	}
	in.whole = whole
	return in, m.mismatches()
}

func (sh *Shared) setVariables(frame []value.Value, in *Input) {
	frame[sh.input.slot], frame[sh.tool.slot] = in.whole, value.OfString(in.tool)
}
