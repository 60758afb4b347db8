package compile

import (
	"slices"
	"strings"

	"github.com/toolgate/toolgate/ape/internal/syntax"
	"github.com/toolgate/toolgate/ape/internal/value"
)

func (s *scope) call(node *syntax.Expr) *expr {
	module, name := s.routine.module, node.Text
	r := module.findRoutine(name)
	// A task may share its name with the function that it offers as a tool.
	if r != nil && r.kind == taskRoutine && (r == s.routine || r.task.Contract) && s.findBuiltin(module, name) != nil {
		r = nil
	}
	if r == nil && (name == "calls" || name == "results") {
		return s.history(node)
	}
	if r == nil && name == "all_calls" {
		return s.allCalls(node)
	}
	args := s.exprs(node.Args)
	if r != nil {
		return s.callRoutine(r, node, args)
	}
	if n := module.findType(name); n != nil && n.typ.Kind == value.Entity {
		return s.construct(n.typ, node.Pos, node.Names, args)
	}
	if b := s.findBuiltin(module, name); b != nil {
		return s.callBuiltin(b, node, args)
	}
	if s.math[strings.TrimPrefix(name, "math.")] != nil && !module.Math {
		return s.reject(node.Pos, "add the line: import math", "unknown function %s", name)
	}
	if subject, function, dotted := strings.Cut(name, "."); dotted && s.vars[subject] != nil {
		return s.reject(node.Pos, "functions take their subject as an argument, as in len(x)", "%s has no method %s", subject, function)
	}
	s.unknown(syntax.Name{Pos: node.Pos, Text: name}, "function", func() []string {
		return slices.Concat(module.routineNames(), module.typeNames(), sortedKeys(s.library), []string{"all_calls", "calls", "results"})
	})
	return invalid()
}

func (s *scope) callRoutine(r *routine, node *syntax.Expr, args []*expr) *expr {
	pos := node.Pos
	switch {
	case s.constant:
		return s.reject(pos, "", "a default must be a constant")
	case !r.decl.HasSteps && !r.decl.Broken:
		return s.reject(pos, "to see what it returned earlier, use results("+node.Text+")", "%s is a contract, which has no steps to call", node.Text)
	case r.decl.Broken || !s.require(r, pos):
		return invalid()
	case r.mayAsk():
		return s.reject(pos, "move the steps that they share to a fn", "%s may ask a person, which it can do only when it is called as a tool", node.Text)
	}
	fill := s.fill(r.inputs, pos, node.Names, args)
	e := computed(r.result, func(m *machine) value.Value {
		caller, top := m.vars, m.top
		m.Step(1 + r.slots>>3)
		frame := m.push(r.slots)
		fill(m, frame)
		m.vars = frame
		result := m.invoke(r)
		m.vars, m.top = caller, top
		return result
	})
	e.parts = r.parts
	return e
}

type argument struct {
	index int
	eval  evaluator
}

// bind matches arguments, by place or by name, to the fields of t.
func (s *scope) bind(t *value.Type, pos syntax.Pos, names []syntax.Name, args []*expr, complete bool) []argument {
	var bound []argument
	given, required := map[int]bool{}, 0
	for i, arg := range args {
		index, known := i, i < len(t.Fields)
		if names[i].Text != "" {
			index, known = t.Index(names[i].Text)
		}
		switch {
		case !known && names[i].Text != "":
			s.noField(t, names[i])
			complete = false
		case !known:
			s.errorf(arg.pos, "it takes "+signature(t.Names), "too many arguments")
		case given[index]:
			s.errorf(arg.pos, "", "%s is given twice", t.Names[index])
		default:
			if given[index] = true; t.Fields[index].Required {
				required++
			}
			bound = append(bound, argument{index, s.convert(arg, t.Fields[index].Type).eval})
		}
	}
	for i := 0; complete && required < t.Required && i < len(t.Fields) && !s.sources.Full(); i++ {
		if t.Fields[i].Required && !given[i] {
			s.errorf(pos, "it takes "+signature(t.Names), "%s is missing", t.Names[i])
			break
		}
	}
	return bound
}

func signature(names []string) string { return "(" + strings.Join(names, ", ") + ")" }

// fill returns code that writes all of t's fields, from arguments and defaults.
func (s *scope) fill(t *value.Type, pos syntax.Pos, names []syntax.Name, args []*expr) func(*machine, []value.Value) {
	bound := s.bind(t, pos, names, args, true)
	return func(m *machine, fields []value.Value) {
		if len(bound) < len(t.Fields) {
			for i, f := range t.Fields {
				fields[i] = f.Default
			}
		}
		for _, arg := range bound {
			fields[arg.index] = arg.eval(m)
		}
	}
}
