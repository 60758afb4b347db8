package syntax

import "slices"

func (p *parser) declaration() {
	previous := p.decl
	p.decl = nil
	p.refuseUnsupported()
	f := p.file
	switch word := p.name("a declaration"); word.Text {
	case "module":
		p.path("the module's name")
	case "import":
		f.Imports = append(f.Imports, p.path("a module's name"))
	case "enum":
		e := &Enum{Name: p.name("the enum's name")}
		f.Enums = append(f.Enums, e)
		p.items(func() { e.Values = append(e.Values, p.nameOrString("a value")) })
	case "context":
		p.fields(&f.Context)
	case "trusted":
		p.items(p.trustedSource)
	case "entity":
		p.declare(&f.Entities, "the entity's name")
		p.items(p.entityItem)
	case "constraints":
		if n := len(f.Entities); n == 0 || f.Entities[n-1] != previous {
			p.fail(word.Pos, "indent them under their task", "these constraints belong to no task or entity")
		}
		p.decl = previous
		p.constraints()
	case "fn":
		p.declare(&f.Fns, "the function's name")
		p.fn()
	case "task":
		p.declare(&f.Tasks, "the task's name")
		p.accept(":")
		p.blockUsed = true
		seen := map[string]bool{}
		p.block(p.line.block, func() { p.section(seen) })
	case "rule":
		p.sharedRule(word.Pos)
	default:
		hint := DidYouMean(word.Text, []string{"module", "import", "enum", "context", "entity", "fn", "task", "rule", "trusted"})
		if slices.Contains(sections, word.Text) {
			hint = "indent it under its task"
		}
		p.fail(word.Pos, hint, "expected task, rule, fn, entity, enum, context or import, found %s", word.Text)
	}
}

func (p *parser) declare(list *[]*Decl, what string) {
	p.decl = &Decl{Name: p.name(what)}
	*list = append(*list, p.decl)
}

func (p *parser) refuseUnsupported() {
	switch pos := p.peek(0).pos; {
	case p.is("flow"):
		p.fail(pos, "write a task whose steps call other tasks", "flow is unsupported")
	case p.is("policy"):
		p.fail(pos, "state its rules as constraints of the tasks that they govern, or under rule on PATTERNS", "policy is unsupported")
	}
	p.refuseDeviation()
}

func (p *parser) refuseDeviation() {
	if p.is("allow") && p.peek(1).text == "deviation" {
		p.fail(p.peek(0).pos, "state what is allowed as a constraint", "allow deviation is unsupported")
	}
}

func (p *parser) entityItem() {
	if p.accept("constraints") {
		p.constraints()
	} else {
		p.decl.Inputs = append(p.decl.Inputs, p.field())
	}
}

var sections = []string{"description", "inputs", "outputs", "constraints", "steps"}

func (p *parser) section(seen map[string]bool) {
	p.refuseUnsupported()
	d, word := p.decl, p.name("description, inputs, outputs, constraints or steps")
	if seen[word.Text] {
		p.fail(word.Pos, "merge the two", "the task already has %s", word.Text)
	}
	seen[word.Text] = true
	switch word.Text {
	case "description":
		p.accept(":")
		d.Description = p.quoted("the description").Text
	case "inputs":
		p.fields(&d.Inputs)
	case "outputs":
		p.fields(&d.Outputs)
	case "constraints":
		p.constraints()
	case "steps":
		d.HasSteps = true
		d.Steps = p.body()
	default:
		p.fail(word.Pos, DidYouMean(word.Text, sections), "expected description, inputs, outputs, constraints or steps, found %s", word.Text)
	}
}

func (p *parser) fn() {
	d := p.decl
	d.HasSteps = true
	p.expect("(")
	p.until(")", func() {
		f := &Field{Name: p.name("a parameter")}
		if p.accept(":") {
			f.Type = p.typ()
		}
		d.Inputs = append(d.Inputs, f)
	})
	if p.accept("->") {
		d.Result = p.typ()
	}
	d.Steps = p.body()
}

func (p *parser) fields(list *[]*Field) {
	p.items(func() { *list = append(*list, p.field()) })
}

func (p *parser) field() *Field {
	f := &Field{Name: p.name("a field's name")}
	if !p.accept(":") {
		p.expected("a colon and a type")
	}
	f.Type = p.typ()
	if p.accept("=") {
		f.Default = p.expr()
	}
	if p.peek(0).kind == stringToken {
		f.Description = p.next().value
	}
	return f
}

func (p *parser) typ() *Type {
	p.nest()
	t := &Type{Name: p.path("a type")}
	if p.is("[") {
		p.fail(p.peek(0).pos, "write "+t.Name.Text+"<...>", "a type's arguments go in angle brackets")
	}
	if p.accept("<") {
		p.until(">", func() { t.Args = append(t.Args, p.typ()) })
	}
	t.Optional = p.accept("?")
	p.depth--
	return t
}

func (p *parser) constraints() {
	header := p.line
	p.items(func() {
		if p.line != header {
			p.joinContinuations()
		}
		p.inConstraint = true
		p.decl.Constraints = append(p.decl.Constraints, p.constraint())
	})
}

// joinContinuations takes in the indented lines that can only go on with this constraint.
func (p *parser) joinContinuations() {
	for l := p.line; len(l.block) > 0; l.block = l.block[1:] {
		next := l.block[0]
		if next.bullet || len(next.block) > 0 || !slices.Contains([]string{"else", "and", "or", "implies"}, next.tokens[0].text) {
			return
		}
		l.tokens = append(l.tokens, next.tokens...)
	}
}

func (p *parser) constraint() *Constraint {
	p.refuseDeviation()
	c := &Constraint{Pos: p.peek(0).pos}
	following := p.peek(1)
	switch {
	case p.is("note") && following.kind == stringToken:
		p.at++
		c.Message = p.quoted("the note")
		return c
	case p.is("deterministic") && (following.kind == endToken || following.text == ","):
		p.at++
		c.Deterministic = true
		return c
	case p.peek(0).kind == labelToken:
		c.Label = p.next().text[1:]
	}
	if p.is("let") && p.peek(2).text == "=" {
		p.at++
		c.Let = p.name("a name")
		p.at++
	}
	start := p.at
	c.Expr = p.expr()
	c.Source = p.source(start)
	if p.accept("else") {
		c.Skip = c.Let.Text != "" && p.accept("skip")
		if !c.Skip {
			c.Ask = p.accept("ask")
			c.Message = p.quoted("a message")
		}
	}
	if !p.atEnd() && !p.is(",") {
		p.expected("an operator, else or the end of the line")
	}
	return c
}
