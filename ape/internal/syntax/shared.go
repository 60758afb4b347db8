package syntax

import "strings"

// A SharedRule is a "rule on" block: constraints for every tool whose name matches. Its Decl has
// only inputs and constraints, and is named by its header.
type SharedRule struct {
	*Decl
	On, Except []Name
}

func (p *parser) sharedRule(pos Pos) {
	p.decl = &Decl{Name: Name{Pos: pos}}
	rule := &SharedRule{Decl: p.decl}
	p.expect("on")
	rule.On = p.patterns()
	if p.accept("except") {
		rule.Except = p.patterns()
	}
	rule.Name.Text = p.source(0)
	if !p.accept(":") && !p.atEnd() {
		p.expected("a comma, except or a colon")
	}
	p.file.SharedRules = append(p.file.SharedRules, rule)
	p.blockUsed = true
	seen := map[string]bool{}
	p.block(p.line.block, func() {
		if !p.is("inputs", "constraints") {
			p.expected("inputs or constraints")
		}
		p.section(seen)
	})
}

// patterns reads a list, which may be in parentheses so that it can go on over several lines.
func (p *parser) patterns() (list []Name) {
	add := func() { list = append(list, p.pattern()) }
	if !p.accept("(") {
		p.commas(add)
		return list
	}
	if p.is(")") {
		p.expected("a tool's name or a pattern")
	}
	p.until(")", add)
	return list
}

// pattern reads a tool's name, in which * stands for any text. The scanner has cut it at each
// * and -, so it joins the tokens that touch. A name with other characters needs quotes.
func (p *parser) pattern() Name {
	first := p.peek(0)
	if first.kind == stringToken && first.value != "" {
		return p.quoted("a pattern")
	}
	var text strings.Builder
	for end := first.pos; p.peek(0).pos == end && p.isPatternPart(); {
		part := p.next()
		text.WriteString(part.text)
		end = part.end()
	}
	if text.Len() == 0 {
		p.expected("a tool's name or a pattern")
	}
	return Name{first.pos, text.String()}
}

func (p *parser) isPatternPart() bool {
	kind := p.peek(0).kind
	return kind == nameToken || kind == numberToken || p.is("*", "**", "-")
}
