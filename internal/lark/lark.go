// Package lark turns a Lark grammar, as OpenAI's custom tools state one, into a regular expression.
// That is possible when no rule refers to itself: each name is replaced by its definition.
// The expression allows every way of splitting a text into terminals, where Lark's lexer picks one.
package lark

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
)

const (
	maxBytes = 64 << 10 // of a grammar, and of its expression
	maxDepth = 64       // of brackets and names within each other
)

// Pattern returns an unanchored expression for the texts that the grammar's rule "start" allows.
func Pattern(text string) (string, error) {
	if len(text) > maxBytes {
		return "", fmt.Errorf("it is over %d bytes", maxBytes)
	}
	g := &grammar{definitions: map[string][]string{}, patterns: map[string]string{}, open: map[string]bool{}}
	if err := g.read(text); err != nil {
		return "", err
	}
	if g.ignoredTokens != nil {
		ignored, err := g.translate(g.ignoredTokens, "")
		if err != nil {
			return "", err
		}
		g.ignored = ignored + "*"
	}
	start, err := g.expand("start")
	return g.ignored + start, err
}

type grammar struct {
	definitions   map[string][]string // the tokens of each rule and terminal
	ignoredTokens []string            // the alternatives of every %ignore
	ignored       string              // the expression for what may stand between terminals

	patterns map[string]string // of the names that have been expanded
	open     map[string]bool   // the names that are being expanded
	depth    int
	size     int // of all patterns
}

// tokenPattern matches a comment, a string, a regular expression, a line break, a word or a sign.
var tokenPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?://|#).*|"(?:\\.|[^"\\\n])*"i?|/(?:\\.|[^/\\\n])+/[a-z]*|\n|%?\w+|->|\.\.|\S`)
})

// read splits the grammar into statements, one to a line unless the next line starts with "|".
func (g *grammar) read(text string) error {
	var statements [][]string
	lineStart := true
	for _, token := range tokenPattern().FindAllString(text, -1) {
		switch {
		case strings.HasPrefix(token, "//"), token[0] == '#':
		case token == "\n":
			lineStart = true
		case lineStart && (token != "|" || statements == nil):
			statements, lineStart = append(statements, []string{token}), false
		default:
			last := len(statements) - 1
			statements[last], lineStart = append(statements[last], token), false
		}
	}
	for _, statement := range statements {
		if err := g.addStatement(statement); err != nil {
			return err
		}
	}
	return nil
}

func (g *grammar) addStatement(tokens []string) error {
	switch tokens[0] {
	case "%import":
		return g.addImport(tokens[1:])
	case "%ignore":
		if g.ignoredTokens != nil {
			g.ignoredTokens = append(g.ignoredTokens, "|")
		}
		g.ignoredTokens = append(g.ignoredTokens, tokens[1:]...)
		return nil
	case "?", "!": // these shape the tree, not the language
		tokens = tokens[1:]
	}
	if len(tokens) > 3 && tokens[1] == "." { // a priority
		tokens = append(tokens[:1], tokens[3:]...)
	}
	if len(tokens) < 2 || tokens[1] != ":" {
		return fmt.Errorf("the line %.60q is not understood", strings.Join(tokens, " "))
	}
	g.definitions[tokens[0]] = tokens[2:]
	return nil
}

// addImport reads "common.NAME", "common.NAME -> ALIAS" or "common (NAME, NAME)".
func (g *grammar) addImport(tokens []string) error {
	if len(tokens) < 3 || tokens[0] != "common" {
		return errors.New("only terminals of common can be imported")
	}
	if len(tokens) == 5 && tokens[3] == "->" && common[tokens[2]] != "" {
		g.patterns[tokens[4]] = group(common[tokens[2]])
		return nil
	}
	for _, name := range tokens[2:] {
		if common[name] != "" {
			g.patterns[name] = group(common[name])
		} else if name != "," && name != ")" {
			return fmt.Errorf("common.%.40s is not known", name)
		}
	}
	return nil
}

const (
	decimal = `[0-9]+\.[0-9]*|\.[0-9]+`
	float   = `[0-9]+[eE][+-]?[0-9]+|(?:` + decimal + `)(?:[eE][+-]?[0-9]+)?`
	number  = float + `|[0-9]+`
)

// common has the terminals of Lark's own library.
var common = map[string]string{
	"DIGIT": `[0-9]`, "HEXDIGIT": `[0-9a-fA-F]`, "INT": `[0-9]+`, "SIGNED_INT": `[+-]?[0-9]+`, "DECIMAL": decimal,
	"FLOAT": float, "SIGNED_FLOAT": `[+-]?(?:` + float + `)`, "NUMBER": number, "SIGNED_NUMBER": `[+-]?(?:` + number + `)`,
	"LCASE_LETTER": `[a-z]`, "UCASE_LETTER": `[A-Z]`, "LETTER": `[a-zA-Z]`, "WORD": `[a-zA-Z]+`, "CNAME": `[_a-zA-Z][_a-zA-Z0-9]*`,
	"WS_INLINE": `[ \t]+`, "WS": `[ \t\f\r\n]+`, "CR": `\r`, "LF": `\n`, "NEWLINE": `(?:\r?\n)+`,
	"ESCAPED_STRING": `"(?:\\.|[^"\\\n])*"`,
}

func group(pattern string) string { return "(?:" + pattern + ")" }

// isTerminal reports whether a name is in capitals. Nothing is ignored inside a terminal.
func isTerminal(name string) bool { return name == strings.ToUpper(name) }

func (g *grammar) expand(name string) (string, error) {
	if pattern, done := g.patterns[name]; done {
		return pattern, nil
	}
	tokens, defined := g.definitions[name]
	if !defined {
		return "", fmt.Errorf("%.40q is not defined", name)
	}
	if g.open[name] {
		return "", fmt.Errorf("the rule %.40s refers to itself; write it with * or +, or describe the input in words", name)
	}
	ignored := g.ignored
	if isTerminal(name) {
		ignored = ""
	}
	g.open[name] = true
	pattern, err := g.translate(tokens, ignored)
	g.patterns[name] = pattern
	g.size += len(pattern)
	if err == nil && g.size > maxDepth*maxBytes {
		err = errTooLarge
	}
	return pattern, err
}

var errTooLarge = errors.New("it is too large or too deeply nested once its rules are written out")

// translate returns one group for a definition's tokens, with ignored after each terminal.
func (g *grammar) translate(tokens []string, ignored string) (string, error) {
	p := &parser{grammar: g, tokens: tokens, afterTerminal: ignored}
	return p.alternatives("")
}

// A parser reads the tokens of one definition.
type parser struct {
	*grammar
	tokens        []string
	afterTerminal string
}

// next returns "" at the end.
func (p *parser) next() (token string) {
	if len(p.tokens) > 0 {
		token, p.tokens = p.tokens[0], p.tokens[1:]
	}
	return token
}

// skip takes the next token if it is this one.
func (p *parser) skip(token string) bool {
	found := len(p.tokens) > 0 && p.tokens[0] == token
	if found {
		p.next()
	}
	return found
}

// alternatives reads up to and including the closing token.
func (p *parser) alternatives(closing string) (string, error) {
	p.depth++
	defer func() { p.depth-- }()
	var out strings.Builder
	for p.depth <= maxDepth && out.Len() <= maxBytes {
		switch token := p.next(); token {
		case closing:
			return group(out.String()), nil
		case "":
			return "", fmt.Errorf("a %q is missing", closing)
		case "|":
			out.WriteString("|")
		case "->": // an alias names a branch of the tree
			p.next()
		default:
			item, err := p.item(token)
			if err != nil {
				return "", err
			}
			out.WriteString(item + p.repetition())
		}
	}
	return "", errTooLarge
}

// item returns one group.
func (p *parser) item(token string) (pattern string, err error) {
	switch {
	case token == "(":
		return p.alternatives(")")
	case token == "[":
		pattern, err = p.alternatives("]")
		return group(pattern + "?"), err
	case token[0] == '"' && p.skip(".."):
		pattern, err = characterRange(token, p.next())
	case token[0] == '"':
		pattern, err = literal(token)
	case token[0] == '/' && len(token) > 1:
		end := strings.LastIndexByte(token, '/')
		pattern = "(?" + strings.ReplaceAll(token[end+1:], "u", "") + ":" + token[1:end] + ")"
	case isTerminal(token):
		pattern, err = p.expand(token)
	default:
		return p.expand(token)
	}
	return group(pattern + p.afterTerminal), err
}

// repetition reads ?, *, +, ~N, ~N..M or {N,M}, if one is next.
func (p *parser) repetition() string {
	for _, sign := range []string{"?", "*", "+"} {
		if p.skip(sign) {
			return sign
		}
	}
	switch {
	case p.skip("~"):
		counts := p.next()
		if p.skip("..") {
			counts += "," + p.next()
		}
		return "{" + counts + "}"
	case p.skip("{"):
		var counts strings.Builder
		for len(p.tokens) > 0 && !p.skip("}") {
			counts.WriteString(p.next())
		}
		return "{" + counts.String() + "}"
	}
	return ""
}

// literal translates a string, which ignores case if an i follows it.
func literal(token string) (string, error) {
	quoted, anyCase := strings.CutSuffix(token, "i")
	text, err := strconv.Unquote(quoted)
	if err != nil {
		return "", fmt.Errorf("the string %.40s is not understood", token)
	}
	if !anyCase {
		return regexp.QuoteMeta(text), nil
	}
	var out strings.Builder
	for _, r := range text {
		lower, upper := strings.ToLower(string(r)), strings.ToUpper(string(r))
		if lower == upper {
			out.WriteString(regexp.QuoteMeta(lower))
		} else {
			out.WriteString("[" + lower + upper + "]")
		}
	}
	return out.String(), nil
}

func characterRange(first, last string) (string, error) {
	from, fromErr := literal(first)
	to, toErr := literal(last)
	escape := strings.NewReplacer("-", `\-`).Replace
	return "[" + escape(from) + "-" + escape(to) + "]", errors.Join(fromErr, toErr)
}
