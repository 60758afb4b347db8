package syntax

import "strings"

// maxHeight bounds chains such as a + b + c, which nest the tree though not the text.
const maxHeight = 1000

func (p *parser) expr() *Expr {
	p.nest()
	outer := p.height
	p.height = 0
	var e *Expr
	if pos := p.peek(0).pos; p.accept("if") {
		e = &Expr{Kind: Conditional, Pos: pos, Args: []*Expr{p.expr(), nil, nil}}
		p.expect("then")
		e.Args[1] = p.expr()
		p.expect("else")
		e.Args[2] = p.expr()
	} else if e = p.or(); p.is("implies") {
		e = p.join(Binary, p.next(), e, p.expr())
	}
	p.height = max(outer, p.height)
	p.depth--
	return e
}

func (p *parser) grow(at Pos) {
	if p.height++; p.height > maxHeight {
		p.fail(at, "split it up", "this expression chains more than %d operations", maxHeight)
	}
}

func (p *parser) join(kind ExprKind, op token, args ...*Expr) *Expr {
	p.grow(op.pos)
	return &Expr{Kind: kind, Pos: op.pos, Text: op.text, Args: args}
}

func (p *parser) chain(operand func(*parser) *Expr, ops ...string) *Expr {
	e := operand(p)
	for p.is(ops...) {
		e = p.join(Binary, p.next(), e, operand(p))
	}
	return e
}

func (p *parser) or() *Expr       { return p.chain((*parser).and, "or") }
func (p *parser) and() *Expr      { return p.chain((*parser).not, "and") }
func (p *parser) not() *Expr      { return p.prefix("not", (*parser).comparison) }
func (p *parser) coalesce() *Expr { return p.chain((*parser).sum, "??") }
func (p *parser) sum() *Expr      { return p.chain((*parser).product, "+", "-") }
func (p *parser) product() *Expr  { return p.chain((*parser).negation, "*", "/", "//", "%") }
func (p *parser) negation() *Expr { return p.prefix("-", (*parser).postfix) }

func (p *parser) prefix(op string, operand func(*parser) *Expr) *Expr {
	if !p.is(op) {
		return operand(p)
	}
	p.nest()
	pos, e := p.next().pos, p.prefix(op, operand)
	p.depth--
	if op == "-" && e.Kind == Number && e.Text[0] != '-' {
		return &Expr{Kind: Number, Pos: pos, Text: "-" + e.Text}
	}
	return &Expr{Kind: Unary, Pos: pos, Text: op, Args: []*Expr{e}}
}

func (p *parser) comparison() *Expr {
	e := p.coalesce()
	op := p.comparator()
	if op.Text == "" {
		return e
	}
	e = &Expr{Kind: Compare, Pos: op.Pos, Args: []*Expr{e}}
	for ; op.Text != ""; op = p.comparator() {
		if len(e.Names) > 0 && !(IsOrdering(op.Text) && IsOrdering(e.Names[0].Text)) {
			p.fail(op.Pos, "join the comparisons with and", "only <, <=, > and >= can be chained")
		}
		p.grow(op.Pos)
		e.Names, e.Args = append(e.Names, op), append(e.Args, p.coalesce())
	}
	return e
}

// IsOrdering reports whether a comparison's operator is <, <=, > or >=.
func IsOrdering(op string) bool { return op[0] == '<' || op[0] == '>' }

func (p *parser) comparator() Name {
	t := p.peek(0)
	switch {
	case p.accept("equals"):
		return Name{t.pos, "=="}
	case p.accept("==", "!=", "<", "<=", ">", ">=", "in"):
		return Name{t.pos, t.text}
	case t.text == "not" && p.peek(1).text == "in":
		p.at += 2
		return Name{t.pos, "not in"}
	}
	return Name{}
}

func (p *parser) postfix() *Expr {
	e := p.primary()
	for {
		switch t := p.peek(0); {
		case p.accept(".", "?."):
			kind, name := Member, p.name("a field's name")
			if t.text == "?." {
				kind = SafeMember
			}
			e = p.join(kind, token{pos: name.Pos, text: name.Text}, e)
		case p.accept("["):
			e = p.join(Index, t, e, p.expr())
			p.expect("]")
		case p.is("with") && p.peek(1).text == "{":
			e = p.join(With, p.next(), e, p.primary())
		case p.accept("("):
			if e.Path() == "" {
				p.fail(t.pos, "functions take their subject as an argument: f(x)", "only a named function can be called")
			}
			e = &Expr{Kind: Call, Pos: e.Start(), Text: e.Path()}
			p.until(")", func() { p.argument(e) })
		default:
			return e
		}
	}
}

func (p *parser) argument(call *Expr) {
	var name Name
	if p.peek(1).text == ":" {
		name = p.name("a parameter's name")
		p.at++
	}
	arg := p.expr()
	if p.is("for") {
		if arg = p.comprehension(arg.Start(), arg); len(call.Args) > 0 || !p.is(")") {
			p.fail(arg.Pos, "put it in [ ]", "a comprehension drops its brackets only as a sole argument")
		}
	}
	call.Names, call.Args = append(call.Names, name), append(call.Args, arg)
}

// until reads comma-separated items and the bracket that closes them.
func (p *parser) until(closer string, item func()) {
	for !p.accept(closer) {
		if item(); !p.is(closer) && !p.accept(",") {
			p.expected("a comma or " + closer)
		}
	}
}

func (p *parser) primary() *Expr {
	t := p.peek(0)
	e := &Expr{Pos: t.pos, Text: t.text}
	switch {
	case t.kind == numberToken:
		p.at++
	case t.kind == stringToken:
		e.Kind, e.Text = String, p.next().value
	case p.accept("true", "True", "false", "False", "null"):
		e.Kind, e.Text = Keyword, strings.ToLower(t.text)
	case p.is("if", "not") && (p.peek(1).kind == nameToken || p.peek(1).text == "("):
		p.fail(t.pos, "put it in parentheses", "%s binds more loosely than the operator before it", t.text)
	case t.kind == nameToken:
		e.Kind = Ident
		p.at++
	case p.accept("("):
		e = p.expr()
		p.expect(")")
	case p.accept("["):
		return p.list(t.pos)
	case p.accept("{"):
		return p.dict(t.pos)
	default:
		p.expected("a value")
	}
	return e
}

func (p *parser) list(pos Pos) *Expr {
	e := &Expr{Kind: List, Pos: pos}
	p.until("]", func() {
		if e.Args = append(e.Args, p.expr()); len(e.Args) == 1 && p.is("for") {
			if e = p.comprehension(pos, e.Args[0]); !p.is("]") {
				p.expected("]")
			}
		}
	})
	return e
}

func (p *parser) comprehension(pos Pos, element *Expr) *Expr {
	e := &Expr{Kind: Comprehension, Pos: pos, Args: []*Expr{element}, Vars: [][]Name{nil}}
	depth := p.depth
	for p.is("for", "if") {
		p.nest()
		var names []Name
		if p.next().text == "for" {
			names = p.loopVariables()
		}
		e.Vars, e.Args = append(e.Vars, names), append(e.Args, p.expr())
	}
	p.depth = depth
	return e
}

// loopVariables reads what stands between "for" and the list.
func (p *parser) loopVariables() (names []Name) {
	inParentheses := p.accept("(")
	p.commas(func() { names = append(names, p.name("a variable")) })
	if inParentheses {
		p.expect(")")
	}
	p.expect("in")
	return names
}

// dict reads a literal, whose keys are names or strings, or a comprehension, whose key is any expression.
func (p *parser) dict(pos Pos) *Expr {
	e := &Expr{Kind: Dict, Pos: pos}
	p.until("}", func() {
		key := p.key()
		p.expect(":")
		value := p.expr()
		switch {
		case len(e.Args) == 0 && p.is("for"):
			e = p.comprehension(pos, &Expr{Kind: List, Pos: key.Start(), Args: []*Expr{key, value}})
			e.Kind = DictComprehension
			if !p.is("}") {
				p.expected("}")
			}
		case key.Kind == Ident || key.Kind == String:
			e.Names, e.Args = append(e.Names, Name{key.Pos, key.Text}), append(e.Args, value)
		default:
			p.fail(key.Start(), "only a comprehension computes its keys", "expected a key, which is a name or a string")
		}
	})
	return e
}

// key takes any word before a colon for a name, also one such as "not" or "null".
func (p *parser) key() *Expr {
	if t := p.peek(0); t.kind == nameToken && p.peek(1).text == ":" {
		p.at++
		return &Expr{Kind: Ident, Pos: t.pos, Text: t.text}
	}
	return p.expr()
}
