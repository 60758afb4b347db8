package pattern

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// maxDepth bounds the nesting of groups, and so the recursion of the parser, compiler and matcher.
const maxDepth = 1000

type flags struct{ ignoreCase, multiline, dotAll bool }

// A dialect holds what the meaning of a spelling depends on, and only the whole pattern shows.
type dialect struct {
	totalGroups    int  // \2 is a backreference if there are two groups, and else an octal escape
	namedGroups    bool // \k starts a backreference if any group has a name, and else is the letter
	leadingBracket bool // a ] that comes first in a class is a member of it, as in Go and Python
}

type parser struct {
	tree
	dialect
	flags
	rest       string
	depth      int
	references []string // the names that backreferences use

	sawNumberedEscape, sawEmptyClass, sawLoneBracket bool
}

// A syntaxError is thrown inside the parser and recovered by parseAs.
type syntaxError struct{ error }

func (p *parser) failf(format string, args ...any) { panic(syntaxError{fmt.Errorf(format, args...)}) }

// parse reads a pattern, and reads it again if the first reading shows that its dialect matters.
func parse(text string) (*tree, error) {
	p, err := parseAs(text, dialect{})
	found := dialect{p.groups, len(p.names) > 0, p.sawEmptyClass && (p.sawLoneBracket || err != nil)}
	if found.leadingBracket {
		p, err = parseAs(text, found)
		found.totalGroups, found.namedGroups = p.groups, len(p.names) > 0
	}
	if err == nil && (p.sawNumberedEscape || found.namedGroups) {
		p, err = parseAs(text, found)
	}
	if err != nil {
		return nil, err
	}
	for _, name := range p.references {
		if p.names[name] == nil {
			return nil, fmt.Errorf("no group is named %.40q", name)
		}
	}
	return &p.tree, nil
}

func parseAs(text string, d dialect) (p *parser, err error) {
	p = &parser{dialect: d, rest: text}
	defer func() {
		switch thrown := recover().(type) {
		case nil:
		case syntaxError:
			err = thrown.error
		default:
			panic(thrown)
		}
	}()
	p.root = p.alternation()
	if p.rest != "" {
		p.failf("a ) has no ( before it")
	}
	return p, nil
}

// take reads prefix if it comes next.
func (p *parser) take(prefix string) (found bool) {
	p.rest, found = strings.CutPrefix(p.rest, prefix)
	return found
}

// takeUntil reads up to and including end, and returns what came before it.
func (p *parser) takeUntil(end string) string {
	before, after, found := strings.Cut(p.rest, end)
	if !found {
		p.failf("missing closing %s", end)
	}
	p.rest = after
	return before
}

func (p *parser) next() rune {
	r, width := utf8.DecodeRuneInString(p.rest)
	p.rest = p.rest[width:]
	return r
}

func (p *parser) alternation() *node {
	parts := []*node{p.sequence()}
	for p.take("|") {
		parts = append(parts, p.sequence())
	}
	if len(parts) == 1 {
		return parts[0]
	}
	return &node{kind: kindAlternation, parts: parts}
}

func (p *parser) sequence() *node {
	var parts []*node
	for p.rest != "" && p.rest[0] != '|' && p.rest[0] != ')' {
		if p.take(`\Q`) {
			parts = p.quoted(parts)
			continue
		}
		firstGroup := p.groups + 1
		atom := p.atom()
		if atom != nil {
			parts = append(parts, p.repetition(atom, firstGroup))
		}
	}
	if len(parts) == 1 {
		return parts[0]
	}
	return &node{kind: kindSequence, parts: parts}
}

// quoted appends the characters up to \E, which stand for themselves.
func (p *parser) quoted(parts []*node) []*node {
	var text string
	text, p.rest, _ = strings.Cut(p.rest, `\E`)
	for _, r := range text {
		parts = append(parts, p.character(only(r)))
	}
	if text != "" {
		parts[len(parts)-1] = p.repetition(parts[len(parts)-1], p.groups+1)
	}
	return parts
}

// repetition wraps atom in the quantifier that follows it, if one does.
func (p *parser) repetition(atom *node, firstGroup int) *node {
	least, most, found := p.quantifier()
	if !found {
		return atom
	}
	lazy := p.take("?")
	return &node{kind: kindRepeat, parts: []*node{atom}, least: least, most: most, lazy: lazy, group: firstGroup, lastGroup: p.groups}
}

func (p *parser) quantifier() (least, most int, found bool) {
	start := p.rest
	switch {
	case p.take("*"):
		return 0, unbounded, true
	case p.take("+"):
		return 1, unbounded, true
	case p.take("?"):
		return 0, 1, true
	case !p.take("{"):
		return 0, 0, false
	}
	least, found = p.number()
	most = least
	if p.take(",") {
		limit, bounded := p.number()
		most = unbounded
		if bounded {
			most = limit
		}
	}
	if !found || !p.take("}") {
		p.rest = start // the brace stands for itself
		return 0, 0, false
	}
	if least > most {
		p.failf("the numbers of {%d,%d} are out of order", least, most)
	}
	return least, most, true
}

func (p *parser) number() (n int, found bool) {
	after := strings.TrimLeft(p.rest, "0123456789")
	digits := p.rest[:len(p.rest)-len(after)]
	p.rest = after
	value, _ := strconv.ParseInt(digits, 10, 32) // saturates at unbounded
	return int(value), digits != ""
}

// atom returns nil for a group that only sets flags.
func (p *parser) atom() *node {
	_, _, isQuantifier := p.quantifier()
	if isQuantifier {
		p.failf("a quantifier has nothing to repeat")
	}
	switch r := p.next(); {
	case r == '^' && p.multiline:
		return p.assert(lineStart)
	case r == '^':
		return p.assert(textStart)
	case r == '$' && p.multiline:
		return p.assert(lineEnd)
	case r == '$':
		return p.assert(textEnd)
	case r == '.':
		if p.dotAll {
			return p.character(member{negated: true})
		}
		return p.character(member{ranges: lineEnds, negated: true})
	case r == '(':
		return p.group()
	case r == '[':
		return p.bracketedClass()
	case r == '\\':
		return p.escape()
	default:
		p.sawLoneBracket = p.sawLoneBracket || r == ']'
		return p.character(only(r))
	}
}

func (p *parser) assert(a assertion) *node {
	return &node{kind: kindAssertion, assertion: a, ignoreCase: p.ignoreCase}
}

func (p *parser) character(members ...member) *node {
	return &node{kind: kindCharacter, class: &class{members: members, ignoreCase: p.ignoreCase}}
}

// group reads what follows an opening parenthesis.
func (p *parser) group() *node {
	outer := p.flags
	var wrapper *node
	switch {
	case p.take("?="):
		wrapper = &node{kind: kindLookaround}
	case p.take("?!"):
		wrapper = &node{kind: kindLookaround, negated: true}
	case p.take("?<="):
		wrapper = &node{kind: kindLookaround, behind: true}
	case p.take("?<!"):
		wrapper = &node{kind: kindLookaround, behind: true, negated: true}
	case p.take("?<"), p.take("?P<"):
		wrapper = p.namedCapture(p.takeUntil(">"))
	case p.take("?P="):
		return p.namedReference(p.takeUntil(")"))
	case p.take("?"):
		p.setFlags()
		if p.take(")") {
			return nil // the flags hold to the end of the enclosing group
		}
		if !p.take(":") {
			p.failf("(? starts no known kind of group")
		}
	default:
		wrapper = p.capture()
	}
	inner := p.groupBody()
	p.flags = outer
	if wrapper == nil {
		return inner
	}
	wrapper.parts = []*node{inner}
	return wrapper
}

func (p *parser) groupBody() *node {
	p.depth++
	if p.depth > maxDepth {
		p.failf("groups are nested more than %d deep", maxDepth)
	}
	inner := p.alternation()
	p.depth--
	if !p.take(")") {
		p.failf("missing closing )")
	}
	return inner
}

func (p *parser) setFlags() {
	for on := true; ; {
		switch {
		case on && p.take("-"):
			on = false
		case p.take("i"):
			p.ignoreCase = on
		case p.take("m"):
			p.multiline = on
		case p.take("s"):
			p.dotAll = on
		case p.take("U"): // Go's flag for lazy repetition changes where a match ends, not whether there is one
		default:
			return
		}
	}
}

func (p *parser) capture() *node {
	p.groups++
	return &node{kind: kindCapture, group: p.groups}
}

func (p *parser) namedCapture(name string) *node {
	isForbidden := func(r rune) bool {
		return r != '_' && r != '$' && !unicode.In(r, unicode.L, unicode.M, unicode.Nd, unicode.Nl)
	}
	if name == "" || strings.ContainsFunc(name, isForbidden) {
		p.failf("%.40q is not a name for a group", name)
	}
	n := p.capture()
	if p.names == nil {
		p.names = map[string][]int{}
	}
	p.names[name] = append(p.names[name], n.group)
	return n
}

func (p *parser) namedReference(name string) *node {
	p.backreferences, p.references = true, append(p.references, name)
	return &node{kind: kindBackreference, name: name, ignoreCase: p.ignoreCase}
}

// bracketedClass reads what follows an opening bracket.
func (p *parser) bracketedClass() *node {
	n := p.character()
	c := n.class
	c.negated = p.take("^")
	for (p.leadingBracket && len(c.members) == 0) || !p.take("]") {
		low := p.classMember()
		if strings.HasPrefix(p.rest, "-]") || !p.take("-") {
			c.members = append(c.members, low)
			continue
		}
		high := p.classMember()
		switch {
		case !low.single || !high.single: // as in [\w-.], where the hyphen stands for itself
			c.members = append(c.members, low, only('-'), high)
		case low.ranges[0].low > high.ranges[0].low:
			p.failf("the range %q-%q is out of order", low.ranges[0].low, high.ranges[0].low)
		default:
			c.members = append(c.members, member{ranges: ranges{{low.ranges[0].low, high.ranges[0].low}}})
		}
	}
	p.sawEmptyClass = p.sawEmptyClass || len(c.members) == 0
	return n
}

func (p *parser) classMember() member {
	if p.rest == "" {
		p.failf("missing closing ]")
	}
	if m, found := p.posixClass(); found {
		return m
	}
	switch {
	case p.take(`\b`):
		return only('\b')
	case p.take(`\`):
		return p.characterEscape(true)
	}
	return only(p.next())
}

// posixClass reads a member such as [:alpha:], if one comes next.
func (p *parser) posixClass() (m member, found bool) {
	const longest = len("[:^xdigit:]")
	if !strings.HasPrefix(p.rest, "[:") {
		return m, false
	}
	written, _, closed := strings.Cut(p.rest[:min(len(p.rest), longest)], ":]")
	name, negated := strings.CutPrefix(strings.TrimPrefix(written, "[:"), "^")
	if !closed || posixClasses[name] == nil {
		return m, false
	}
	p.take(written + ":]")
	return member{ranges: posixClasses[name], negated: negated}, true
}
