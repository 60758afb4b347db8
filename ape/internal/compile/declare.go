package compile

import (
	"github.com/toolgate/toolgate/ape/internal/syntax"
	"github.com/toolgate/toolgate/ape/internal/value"
)

// maxTypeSize bounds a type once every entity in it is written out, as its schema does.
const maxTypeSize = 100_000

// A namedType is an enum or an entity.
type namedType struct {
	typ         *value.Type
	decl        *syntax.Decl
	module      *Module
	progress    progress
	size, depth int
}

type pendingDefault struct {
	module *Module
	field  *value.Field
	expr   *syntax.Expr
}

func builtinType(name string) *value.Type {
	switch name {
	case "String", "str", "string":
		return value.StringType
	case "Integer", "int", "integer":
		return value.IntegerType
	case "Float", "float":
		return value.FloatType
	case "Decimal", "decimal":
		return value.DecimalType
	case "Boolean", "bool", "boolean":
		return value.BooleanType
	case "Date":
		return value.DateType
	case "DateTime":
		return value.DateTimeType
	case "Any":
		return value.AnyType
	case "List", "list":
		return value.ListOf(value.AnyType)
	case "Dict", "dict", "Map":
		return value.DictOf(value.AnyType)
	}
	return nil
}

var builtinTypeNames = []string{"String", "Integer", "Float", "Decimal", "Boolean", "Date", "DateTime", "List", "Dict", "Any"}

func (c *compiler) declareTypes(m *Module) {
	m.types = map[string]*namedType{}
	add := func(name syntax.Name, n *namedType) {
		if m.types[name.Text] != nil || builtinType(name.Text) != nil {
			c.errorf(name.Pos, "", "there is already a type named %s", name.Text)
			return
		}
		n.typ.Name, n.module = name.Text, m
		m.types[name.Text], c.named[n.typ] = n, n
	}
	for _, e := range m.File.Enums {
		t := &value.Type{Kind: value.Enum}
		for _, v := range e.Values {
			if !t.AddName(v.Text) {
				c.errorf(v.Pos, "", "%s lists %q twice", e.Name.Text, v.Text)
			}
		}
		if len(e.Values) == 0 {
			c.errorf(e.Name.Pos, "", "the enum %s has no values", e.Name.Text)
		}
		add(e.Name, &namedType{typ: t, progress: done, size: len(t.Names)})
	}
	for _, d := range m.File.Entities {
		add(d.Name, &namedType{typ: &value.Type{Kind: value.Entity}, decl: d})
	}
}

func (c *compiler) declareRest(m *Module) {
	m.routines, m.context = map[string]*routine{}, map[string]*ContextField{}
	for _, d := range m.File.Entities {
		if n := m.types[d.Name.Text]; n != nil {
			c.complete(n, d.Name.Pos)
		}
	}
	for _, f := range c.entity(m, "context", m.File.Context).Fields {
		m.context[f.Name] = &ContextField{f, len(c.Context)}
		c.Context = append(c.Context, m.context[f.Name])
	}
	for _, d := range m.File.Fns {
		if r := c.declareRoutine(m, d, fnRoutine); d.Result != nil {
			r.result = c.resolve(m, d.Result)
		}
	}
	for _, d := range m.File.Tasks {
		c.declareTask(c.declareRoutine(m, d, taskRoutine))
	}
	for _, d := range m.File.SharedRules {
		c.declareSharedRule(m, d)
	}
}

func (c *compiler) declareRoutine(m *Module, d *syntax.Decl, kind routineKind) *routine {
	name := d.Name.Text
	r := &routine{kind: kind, decl: d, module: m, inputs: c.entity(m, name+".input", d.Inputs), outputs: c.entity(m, name+".output", d.Outputs)}
	if other := m.routines[name]; other != nil {
		c.errorf(max(d.Name.Pos, other.decl.Name.Pos), "", "there is already a task or fn named %s", name)
	} else {
		m.routines[name] = r
	}
	c.routines = append(c.routines, r)
	return r
}

func (c *compiler) declareTask(r *routine) {
	d := r.decl
	for _, f := range d.Outputs {
		if _, clash := r.inputs.Index(f.Name.Text); clash {
			c.errorf(f.Name.Pos, "rename one, so that constraints can tell them apart", "%s is both an input and an output", f.Name.Text)
		}
	}
	if outputs := r.outputs.Fields; len(outputs) == 1 {
		r.result = outputs[0].Type
	} else if len(outputs) > 1 {
		r.result, r.parts = r.outputs, fieldTypes(r.outputs)
	}
	r.task = &Task{Name: d.Name.Text, Description: d.Description, Pos: d.Name.Pos, Module: r.module, Input: r.inputs, Output: r.result,
		Contract: !d.HasSteps, program: c.Program, routine: r, entry: entryType("a result", r.inputs, value.AnyType)}
	c.Tasks = append(c.Tasks, r.task)
}

func fieldTypes(t *value.Type) []*value.Type {
	types := make([]*value.Type, len(t.Fields))
	for i, f := range t.Fields {
		types[i] = f.Type
	}
	return types
}

// complete gives an entity its fields, and reports whether it can be used.
func (c *compiler) complete(n *namedType, usedAt syntax.Pos) bool {
	switch {
	case n.progress == done:
		return n.size <= maxTypeSize
	case n.progress == underway:
		c.errorf(usedAt, "entities are not recursive; use Any for data of unknown depth", "%s contains itself", n.typ.Name)
		return false
	case c.active >= c.settings.Depth:
		c.errorf(usedAt, "", "entities are nested more than %d deep", c.settings.Depth)
		return false
	}
	n.progress = underway
	c.active++
	n.size, n.depth = c.addFields(n.module, n.typ, n.decl.Inputs)
	c.active--
	n.progress = done
	n.typ.Constrained = len(n.decl.Constraints) > 0
	r := &routine{kind: entityRoutine, decl: n.decl, module: n.module, inputs: n.typ, outputs: &value.Type{}}
	c.entities[n.typ], c.routines = r, append(c.routines, r)
	return n.size <= maxTypeSize
}

func (c *compiler) entity(m *Module, name string, fields []*syntax.Field) *value.Type {
	t := &value.Type{Kind: value.Entity, Name: name}
	c.addFields(m, t, fields)
	return t
}

func (c *compiler) addFields(m *Module, t *value.Type, fields []*syntax.Field) (size, depth int) {
	for _, f := range fields {
		field := &value.Field{Name: f.Name.Text, Description: f.Description, Type: value.AnyType, HasDefault: f.Default != nil}
		if field.Required = f.Default == nil; f.Type != nil {
			field.Type, field.Required = c.resolve(m, f.Type), field.Required && !f.Type.Optional
		}
		if !t.AddField(field) {
			c.errorf(f.Name.Pos, "", "%s is declared twice", f.Name.Text)
		}
		if f.Default != nil {
			c.defaults = append(c.defaults, pendingDefault{m, field, f.Default})
		}
		fieldSize, fieldDepth := c.measure(field.Type)
		if size, depth = size+fieldSize, max(depth, fieldDepth+1); size > maxTypeSize || depth > c.settings.Depth {
			c.errorf(f.Name.Pos, "", "%s is nested more than %d deep or has more than %d parts", t.Name, c.settings.Depth, maxTypeSize)
			return maxTypeSize + 1, 0
		}
	}
	return size, depth
}

func (c *compiler) measure(t *value.Type) (size, depth int) {
	for t = t.NotNull(); t.Elem != nil; t = t.Elem.NotNull() {
		depth++
	}
	if n := c.named[t]; n != nil {
		return n.size + 1, depth + n.depth
	}
	return 1, depth
}

func (c *compiler) resolve(m *Module, written *syntax.Type) *value.Type {
	name, args := written.Name, written.Args
	t := builtinType(name.Text)
	if t == nil {
		n := m.findType(name.Text)
		if n == nil {
			c.unknown(name, "type", func() []string { return append(m.typeNames(), builtinTypeNames...) })
		}
		if n == nil || !c.complete(n, name.Pos) {
			return value.InvalidType
		}
		t = n.typ
	}
	if t.Kind == value.Dict && len(args) == 2 {
		if key := c.resolve(m, args[0]); key.Kind != value.String {
			c.errorf(args[0].Name.Pos, "", "a %s's keys are Strings", name.Text)
		}
		args = args[1:]
	}
	if len(args) == 1 && t.Elem != nil {
		t.Elem = c.resolve(m, args[0])
	} else if len(args) > 0 {
		c.errorf(name.Pos, "write List<T> or Dict<T>", "%s cannot take these type arguments", name.Text)
	}
	if written.Optional {
		return t.OrNull()
	}
	return t
}

// evaluateDefaults runs the defaults, those of inner entities first. They share one budget.
func (c *compiler) evaluateDefaults() {
	m := c.machine(&Env{})
	for _, d := range c.defaults {
		s := c.newScope(&routine{module: d.module, decl: &syntax.Decl{}})
		s.constant = true
		e := s.convert(s.expr(d.expr), d.field.Type)
		if c.sources.Failed() {
			continue
		}
		faults := m.protect(func() {
			m.vars = m.push(s.slots)
			d.field.Default = e.eval(m)
			m.AppendJSON(nil, d.field.Default)
		})
		if len(faults) > 0 {
			c.errorf(d.expr.Start(), "", "the default of %s is not valid: %s", d.field.Name, faults[0].Message)
		}
	}
}
