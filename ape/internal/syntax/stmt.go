package syntax

// body reads the statements after a header, on its line or in its block.
func (p *parser) body() []*Stmt {
	var list []*Stmt
	p.nest()
	header := p.line
	p.accept(":")
	if p.is("-") {
		p.at++
	}
	if !p.atEnd() {
		p.commas(func() { list = p.stmt(list, true) })
	}
	if !p.blockUsed {
		p.blockUsed = true
		p.block(header.block, func() { p.commas(func() { list = p.stmt(list, false) }) })
	}
	if len(list) == 0 && len(header.block) == 0 {
		p.expected("a step")
	}
	p.depth--
	return list
}

// stmt adds a statement to list, or a branch to the if that ends it.
func (p *parser) stmt(list []*Stmt, inline bool) []*Stmt {
	s := &Stmt{Pos: p.peek(0).pos}
	following := p.peek(1)
	switch {
	case following.text == "=" || following.text == "," && !p.is("return"):
		p.assignment(s, inline)
	case p.accept("set"):
		p.assignment(s, inline)
	case p.accept("return"):
		if s.Kind = Return; !p.atEnd() {
			p.commas(func() { s.Exprs = append(s.Exprs, p.expr()) })
		}
	case p.accept("fail"):
		s.Kind, s.Names = Fail, []Name{p.quoted("a message")}
	case p.accept("call"):
		p.callStmt(s)
	case p.accept("if"):
		s.Kind = If
		p.branch(s)
	case p.is("else", "elif"):
		p.elseBranch(list)
		return list
	case p.accept("for"):
		s.Kind, s.Names = For, p.loopVariables()
		p.branch(s)
	case p.accept("while"):
		s.Kind = While
		p.branch(s)
	case foreignSymbols[following.text] != "" && following.kind == symbolToken:
		p.at++
		p.expected("=")
	default:
		p.fail(s.Pos, "a step is an assignment, return, fail, call, if, for or while; prose belongs in a # comment", "this is not a step that can run")
	}
	return append(list, s)
}

func (p *parser) branch(s *Stmt) {
	s.Exprs = append(s.Exprs, p.expr())
	if !p.atEnd() && !p.is(":") {
		p.expected("an operator or a colon")
	}
	s.Blocks = append(s.Blocks, p.body())
}

func (p *parser) elseBranch(list []*Stmt) {
	word, s := p.next(), &Stmt{}
	if n := len(list); n > 0 && list[n-1].Kind == If && len(list[n-1].Blocks) == len(list[n-1].Exprs) {
		s = list[n-1]
	} else if !p.decl.Broken {
		p.fail(word.pos, "", "this %s follows no if", word.text)
	}
	// The branch is built apart, so that an error in it leaves the if whole.
	var branch Stmt
	if word.text == "elif" || p.accept("if") {
		p.branch(&branch)
	} else {
		branch.Blocks = [][]*Stmt{p.body()}
	}
	s.Exprs, s.Blocks = append(s.Exprs, branch.Exprs...), append(s.Blocks, branch.Blocks...)
}

func (p *parser) assignment(s *Stmt, inline bool) {
	p.commas(func() { s.Names = append(s.Names, p.name("a variable")) })
	if len(s.Names) > 1 && inline {
		p.fail(s.Pos, "put the steps in an indented block", "several names cannot be assigned on a header's line")
	}
	if !p.accept("to") {
		p.expect("=")
	}
	s.Exprs = []*Expr{p.expr()}
}

func (p *parser) callStmt(s *Stmt) {
	name := p.path("a function or task")
	call := &Expr{Kind: Call, Pos: name.Pos, Text: name.Text}
	for more := p.accept("with"); more; more = p.accept("and") {
		call.Args, call.Names = append(call.Args, p.not()), append(call.Names, Name{})
	}
	if !p.accept("to") || !p.accept("get") {
		p.expected(`"to get" and a variable`)
	}
	s.Names, s.Exprs = []Name{p.name("a variable")}, []*Expr{call}
}
