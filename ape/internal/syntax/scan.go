package syntax

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

type tokenKind uint8

const (
	endToken tokenKind = iota
	nameToken
	numberToken
	stringToken
	labelToken
	symbolToken
	badToken // value says what is wrong
)

type token struct {
	kind  tokenKind
	pos   Pos
	text  string // as written
	value string // of a string
}

func (t token) end() Pos { return t.pos + Pos(len(t.text)) }

// A line is a logical line, which brackets may stretch over several, and the block under it.
type line struct {
	tokens []token
	indent string
	bullet bool
	block  []*line
}

type scanner struct {
	sources *Sources
	text    string
	base    Pos
	at      int
	buffer  []token
}

// lines arranges the whole text by indentation.
func (s *scanner) lines(maxDepth int) []*line {
	root := &line{}
	open := []*line{root}
	for s.at < len(s.text) && !s.sources.Full() {
		l := s.line()
		if len(l.tokens) == 0 {
			continue
		}
		for len(open) > 1 && !extends(l.indent, open[len(open)-1].indent) {
			open = open[:len(open)-1]
		}
		parent := open[len(open)-1]
		if len(parent.block) > 0 && parent.block[0].indent != l.indent {
			s.sources.Errorf(l.tokens[0].pos, "indent the lines of a block alike, with the same tabs or spaces", "this indentation matches no block above")
			l.indent = parent.block[0].indent
		}
		if len(open) > maxDepth {
			s.sources.Errorf(l.tokens[0].pos, "", "blocks are nested more than %d deep", maxDepth)
			return nil
		}
		parent.block = append(parent.block, l)
		open = append(open, l)
	}
	return root.block
}

func extends(indent, parent string) bool {
	return len(indent) > len(parent) && strings.HasPrefix(indent, parent)
}

func isBlank(r rune) bool { return r == ' ' || r == '\t' }
func isDigit(r rune) bool { return '0' <= r && r <= '9' }
func isWord(r rune) bool  { return r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r) }

// IsName reports whether text is an identifier.
func IsName(text string) bool {
	return text != "" && !isDigit(rune(text[0])) && strings.TrimFunc(text, isWord) == ""
}

func (s *scanner) take(accept func(rune) bool) string {
	rest := s.text[s.at:]
	n := len(rest) - len(strings.TrimLeftFunc(rest, accept))
	s.at += n
	return rest[:n]
}

func (s *scanner) line() *line {
	l := &line{indent: s.take(isBlank)}
	if rest := s.text[s.at:]; strings.HasPrefix(rest, "- ") || strings.HasPrefix(rest, "-\t") {
		l.bullet = true
		s.at++
	}
	tokens := s.buffer[:0]
	var brackets []int
	for s.take(isBlank); s.at < len(s.text); s.take(isBlank) {
		if s.text[s.at] == '#' {
			s.take(func(r rune) bool { return r != '\n' })
			continue
		}
		if s.text[s.at] == '\n' {
			if s.at++; len(brackets) == 0 || s.startsTask() {
				break
			}
			continue
		}
		t := s.token()
		switch t.text {
		case "(", "[", "{":
			brackets = append(brackets, len(tokens))
		case ")", "]", "}":
			brackets = brackets[:max(len(brackets)-1, 0)]
		}
		tokens = append(tokens, t)
	}
	if len(brackets) > 0 && tokens[len(tokens)-1].kind != badToken {
		t := &tokens[brackets[0]]
		t.kind, t.value = badToken, fmt.Sprintf("this %s is never closed", t.text)
	}
	l.tokens, s.buffer = append(l.tokens, tokens...), tokens
	return l
}

// startsTask reports whether the next line is a task's or a rule's header, so that one unclosed bracket
// does not hide the errors in the rest of the file.
func (s *scanner) startsTask() bool {
	if strings.HasPrefix(s.text[s.at:], "rule on ") {
		return true
	}
	rest, ok := strings.CutPrefix(s.text[s.at:], "task ")
	if !ok {
		return false
	}
	header, _, _ := strings.Cut(rest, "\n")
	return IsName(strings.TrimRight(header, ": \t"))
}

func (s *scanner) token() token {
	start := s.at
	t := token{pos: s.base + Pos(start), kind: symbolToken}
	r, size := utf8.DecodeRuneInString(s.text[start:])
	switch {
	case isDigit(r):
		t.kind = numberToken
		s.number()
	case isWord(r):
		t.kind = nameToken
		s.take(isWord)
	case r == '"' || r == '\'':
		t.kind, t.value = s.quoted(byte(r))
	case r == '@':
		s.at++
		if t.kind = labelToken; s.take(func(r rune) bool { return isWord(r) || r == '-' }) == "" {
			t.kind, t.value = badToken, "a label needs a name after the @"
		}
	default:
		switch s.text[start:min(start+2, len(s.text))] {
		case "==", "!=", "<=", ">=", "??", "?.", "//", "->", "&&", "||", "**", "+=", "-=", "*=":
			size = 2
		default:
			if !strings.ContainsRune("()[]{}<>=+-*/%,.:?!", r) {
				t.kind, t.value = badToken, unexpected(r)
			}
		}
		s.at += size
	}
	t.text = s.text[start:s.at]
	return t
}

// unexpected explains the characters that text picks up in a word processor or on a web page.
func unexpected(r rune) string {
	message := fmt.Sprintf("unexpected character %q (%U)", r, r)
	switch {
	case unicode.IsSpace(r):
		return message + "; use plain spaces or tabs"
	case unicode.Is(unicode.Quotation_Mark, r):
		return message + "; use straight quotes"
	}
	return message
}

func (s *scanner) number() {
	s.take(isDigit)
	for _, prefix := range []string{".", "e", "E", "e+", "e-", "E+", "E-"} {
		if rest, ok := strings.CutPrefix(s.text[s.at:], prefix); ok && rest != "" && isDigit(rune(rest[0])) {
			s.at += len(prefix)
			if s.take(isDigit); prefix != "." {
				return
			}
		}
	}
}

// quoted reads a string by rewriting it as a JSON one.
func (s *scanner) quoted(quote byte) (tokenKind, string) {
	text := []byte{'"'}
	for s.at++; s.at < len(s.text) && s.text[s.at] != '\n'; s.at++ {
		switch c := s.text[s.at]; {
		case c == quote:
			s.at++
			value, err := jsontext.AppendUnquote(nil, append(text, '"'))
			if err != nil {
				return badToken, `this string has a control character or an escape that JSON lacks; write a backslash as \\`
			}
			return stringToken, string(value)
		case c == '\\' && s.at+1 < len(s.text) && s.text[s.at+1] != '\n':
			if s.at++; s.text[s.at] != '\'' {
				text = append(text, c)
			}
			text = append(text, s.text[s.at])
		case c == '"':
			text = append(text, `\"`...)
		case c == '\t':
			text = append(text, `\t`...)
		default:
			text = append(text, c)
		}
	}
	return badToken, "this string is never closed"
}
