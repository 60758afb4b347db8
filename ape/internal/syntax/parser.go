package syntax

import (
	"fmt"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/internal/suggest"
)

// Parse reads one file, whose lines end in \n, and records its errors in sources.
func Parse(sources *Sources, name, text string, maxDepth int) *File {
	s := scanner{sources: sources, text: text, base: sources.Add(name, text)}
	p := parser{sources: sources, maxDepth: maxDepth, file: &File{}}
	p.block(s.lines(maxDepth), p.declaration)
	return p.file
}

// A parser works a line at a time. An error abandons that line and its block, and no more.
type parser struct {
	sources  *Sources
	maxDepth int
	file     *File
	decl     *Decl // the one being read
	cursor
}

type cursor struct {
	line          *line
	at            int
	depth, height int
	blockUsed     bool
	inConstraint  bool
}

type abandon struct{}

// DidYouMean returns a hint that names the candidate nearest to name, or "".
func DidYouMean(name string, candidates []string) string {
	if closest := suggest.Closest(name, candidates); closest != "" {
		return fmt.Sprintf("did you mean %s?", closest)
	}
	return ""
}

func (p *parser) fail(pos Pos, hint, format string, args ...any) {
	p.sources.Errorf(pos, hint, format, args...)
	panic(abandon{})
}

var foreignSymbols = map[string]string{
	"&&": "write and", "||": "write or", "!": "write not", "**": "write pow(x, n)", "=": "compare with ==",
	"+=": "write x = x + y", "-=": "write x = x - y", "*=": "write x = x * y", "is": "compare with == or !=",
}

func (p *parser) expected(what string) {
	t := p.peek(0)
	switch {
	case p.inConstraint && p.isProse():
		p.fail(p.line.tokens[p.proseStart()].pos, `write an expression, or note "..." to tell the model without enforcing it`, "prose cannot be enforced")
	case t.kind == badToken:
		p.fail(t.pos, "", "%s", t.value)
	case t.kind == endToken:
		p.fail(t.pos, "", "expected %s before the end of the line", what)
	}
	p.fail(t.pos, foreignSymbols[t.text], "expected %s, found %.40s", what, t.text)
}

// isProse reports whether the parser stopped at a word that follows another plain word.
func (p *parser) isProse() bool {
	return p.at > 0 && p.peek(0).kind == nameToken && p.peek(-1).kind == nameToken && p.peek(-1).text != "else" && p.peek(1).text != "null"
}

func (p *parser) proseStart() int {
	start := p.at
	for start > 0 && p.line.tokens[start-1].kind == nameToken {
		start--
	}
	return start
}

func (p *parser) peek(ahead int) token {
	tokens := p.line.tokens
	if p.at+ahead < len(tokens) {
		return tokens[p.at+ahead]
	}
	return token{pos: tokens[len(tokens)-1].end()}
}

func (p *parser) next() token {
	p.at++
	return p.peek(-1)
}

func (p *parser) atEnd() bool { return p.at >= len(p.line.tokens) }

func (p *parser) is(texts ...string) bool {
	t := p.peek(0)
	return t.kind != badToken && slices.Contains(texts, t.text)
}

func (p *parser) accept(texts ...string) bool {
	if !p.is(texts...) {
		return false
	}
	p.at++
	return true
}

func (p *parser) expect(text string) {
	if !p.accept(text) {
		p.expected(text)
	}
}

func (p *parser) name(what string) Name {
	if p.peek(0).kind != nameToken {
		p.expected(what)
	}
	t := p.next()
	return Name{t.pos, t.text}
}

func (p *parser) path(what string) Name {
	first := p.name(what)
	parts := []string{first.Text}
	for p.accept(".") {
		parts = append(parts, p.name("a name").Text)
	}
	return Name{first.Pos, strings.Join(parts, ".")}
}

func (p *parser) quoted(what string) Name {
	if p.peek(0).kind != stringToken {
		p.expected(what + " in quotes")
	}
	t := p.next()
	return Name{t.pos, t.value}
}

func (p *parser) nameOrString(what string) Name {
	if p.peek(0).kind == stringToken {
		return p.quoted(what)
	}
	return p.name(what)
}

// nest counts a level of nesting, which the caller ends with p.depth--.
func (p *parser) nest() {
	if p.depth++; p.depth > p.maxDepth {
		p.fail(p.peek(0).pos, "", "this is nested more than %d deep", p.maxDepth)
	}
}

// block calls parse on each line, which must use it up.
func (p *parser) block(lines []*line, parse func()) {
	outer := p.cursor
	for _, l := range lines {
		p.cursor = cursor{line: l}
		p.try(parse)
	}
	p.cursor = outer
}

func (p *parser) try(parse func()) {
	defer func() {
		if r := recover(); r != nil {
			if _, ok := r.(abandon); !ok {
				panic(r)
			}
			if p.decl != nil {
				p.decl.Broken = true
			}
		}
	}()
	parse()
	if !p.atEnd() {
		p.expected("the end of the line")
	}
	if len(p.line.block) > 0 && !p.blockUsed {
		p.fail(p.line.block[0].tokens[0].pos, "to break a long line, put it in brackets", "this line is indented, but the one above opens no block")
	}
}

// items reads what follows a header: a list on its line, a block, or both.
func (p *parser) items(item func()) {
	p.accept(":")
	bulleted := func() {
		ownBullet := p.at > 0 || !p.line.bullet // the scanner takes the one that starts a line
		if ownBullet && p.is("-") && p.peek(1).pos > p.peek(0).end() {
			p.at++
		}
		item()
	}
	if !p.atEnd() {
		p.commas(bulleted)
	}
	p.blockUsed = true
	p.block(p.line.block, func() { p.commas(bulleted) })
}

func (p *parser) commas(item func()) {
	for item(); p.accept(",") && !p.atEnd(); {
		item()
	}
}

// source returns the tokens from start to here on one line.
func (p *parser) source(start int) string {
	var b strings.Builder
	for i, t := range p.line.tokens[start:p.at] {
		if i > 0 && t.pos > p.line.tokens[start+i-1].end() {
			b.WriteByte(' ')
		}
		b.WriteString(t.text)
	}
	return b.String()
}
