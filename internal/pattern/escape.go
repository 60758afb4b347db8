package pattern

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
)

// escape reads what follows a backslash outside a class.
func (p *parser) escape() *node {
	switch {
	case p.take("b"):
		return p.assert(wordBoundary)
	case p.take("B"):
		return p.assert(notWordBoundary)
	case p.take("A"):
		return p.assert(textStart)
	case p.take("z"), p.take("Z"):
		return p.assert(textEnd)
	case p.namedGroups && p.take("k"):
		if !p.take("<") {
			p.failf(`\k needs the name of a group, as in \k<name>`)
		}
		return p.namedReference(p.takeUntil(">"))
	}
	start := p.rest
	group, isNumber := p.number()
	if isNumber && start[0] != '0' {
		p.sawNumberedEscape = true
		if group <= p.totalGroups {
			p.backreferences = true
			return &node{kind: kindBackreference, group: group, ignoreCase: p.ignoreCase}
		}
	}
	p.rest = start
	return p.character(p.characterEscape(false))
}

// characterEscape reads an escape that stands for one character, or for any of several.
func (p *parser) characterEscape(inClass bool) member {
	if p.rest == "" {
		p.failf("it ends with a backslash")
	}
	start := p.rest
	switch r := p.next(); r {
	case 'd', 'D':
		return member{ranges: digits, negated: r == 'D'}
	case 's', 'S':
		return member{ranges: spaces, negated: r == 'S'}
	case 'w', 'W':
		return member{ranges: wordCharacters(p.ignoreCase), negated: r == 'W'}
	case 'p', 'P':
		return p.property(r == 'P')
	case 'a', 'f', 'n', 'r', 't', 'v':
		return only(rune("\a\f\n\r\t\v"[strings.IndexRune("afnrtv", r)]))
	case 'c':
		if p.rest != "" && isControlLetter(rune(p.rest[0]), inClass) {
			return only(p.next() % 32)
		}
		p.rest = start
		return only('\\')
	case 'x':
		return only(p.hexEscape(r, 2))
	case 'u':
		return only(p.unicodeEscape())
	case '0', '1', '2', '3', '4', '5', '6', '7':
		return only(p.octalEscape(r - '0'))
	default:
		return only(r)
	}
}

func isControlLetter(r rune, inClass bool) bool {
	return posixClasses["alpha"].contains(r) || inClass && words.contains(r)
}

// hexEscape reads so many digits, or any number of them in braces. Otherwise the letter of the
// escape stands for itself.
func (p *parser) hexEscape(letter rune, count int) rune {
	start := p.rest
	if p.take("{") {
		after := strings.TrimLeft(p.rest, "0123456789abcdefABCDEF")
		code, err := strconv.ParseUint(p.rest[:len(p.rest)-len(after)], 16, 32)
		p.rest = after
		if err == nil && code <= unicode.MaxRune && p.take("}") {
			return rune(code)
		}
	} else if len(p.rest) >= count {
		code, err := strconv.ParseUint(p.rest[:count], 16, 32)
		p.rest = p.rest[count:]
		if err == nil {
			return rune(code)
		}
	}
	p.rest = start
	return letter
}

// unicodeEscape reads a pair of escaped surrogates as one character.
func (p *parser) unicodeEscape() rune {
	first := p.hexEscape('u', 4)
	afterFirst := p.rest
	if p.take(`\u`) {
		pair := utf16.DecodeRune(first, p.hexEscape('u', 4))
		if pair != unicode.ReplacementChar {
			return pair
		}
	}
	p.rest = afterFirst
	return first
}

// octalEscape reads up to two more digits, as long as the value fits a byte.
func (p *parser) octalEscape(code rune) rune {
	for range 2 {
		if p.rest == "" || p.rest[0] < '0' || p.rest[0] > '7' || code >= 0o40 {
			break
		}
		code = code*8 + p.next() - '0'
	}
	return code
}

// property reads the name that follows \p or \P.
func (p *parser) property(negated bool) member {
	var name string
	if p.take("{") {
		negated = negated != p.take("^")
		name = p.takeUntil("}")
	} else {
		name = string(p.next())
	}
	characters, known := unicodeProperty(name)
	if !known {
		p.failf("%.40q is not a Unicode property", name)
	}
	return member{ranges: characters, negated: negated}
}
