package origin

import (
	"iter"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A token is a word, an address, one symbol or a run of white space. Values are compared token by
// token, so a value never matches a part of a longer word or address.
type token struct {
	text    string // in lower case; a URL has no scheme and no "www."
	address string // if the token is an address: its text, or a URL's host
	isWord  bool   // it is a word or an address
}

// A scanner reads text in one of two ways, so that a doubt about where an address ends always counts
// against the address. Text that may vouch for a value is read plainly. Text that is searched for
// destinations is read widely: an address takes in every character that some program might count as
// part of it, and addresses inside other addresses are reported too.
type scanner struct {
	text string
	wide bool
	at   int

	noEmailBefore int // no e-mail address begins before this offset, which keeps the work linear
	pathEnd       int // in a wide scan, the end of the latest URL's path
	queue         []token
}

func tokens(text string, wide bool) iter.Seq[token] {
	return func(yield func(token) bool) {
		s := scanner{text: strings.TrimFunc(strings.Map(foldCase, text), isSpace), wide: wide}
		for s.at < len(s.text) {
			s.queue = s.queue[:0]
			s.next()
			for _, t := range s.queue {
				if !yield(t) {
					return
				}
			}
		}
	}
}

// foldCase leaves alone the letters that only resemble an ordinary capital, such as the Kelvin sign.
func foldCase(r rune) rune {
	if lower := unicode.ToLower(r); unicode.ToUpper(lower) == r {
		return lower
	}
	return r
}

func (s *scanner) rest() string { return s.text[s.at:] }

func (s *scanner) emit(t token, length int) {
	s.queue = append(s.queue, t)
	s.at += length
}

func (s *scanner) emitAddress(address string, length int) {
	s.emit(token{text: address, address: address, isWord: true}, length)
}

func (s *scanner) next() {
	rest := s.rest()
	r, size := utf8.DecodeRuneInString(rest)
	switch {
	case isSpace(r):
		s.emit(token{text: " "}, lengthWhile(rest, isSpace))
	case s.readScheme(), s.readEmail(), s.readNumber():
	case s.isWordRune(r):
		s.readWord()
	default:
		s.emit(token{text: rest[:size], isWord: unicode.IsLetter(r)}, size)
	}
}

// readWord reads a word, or an address that has the form of one.
func (s *scanner) readWord() {
	rest := s.rest()
	name := rest[:s.nameLength(rest)]
	if compact := strings.ReplaceAll(name, "-", ""); isIBAN(compact) {
		s.emitAddress(strings.ToUpper(compact), len(name))
		return
	}
	if s.at >= s.pathEnd && isHost(name) {
		s.readURL("", name)
		return
	}
	length := len(name)
	for !s.wide && s.continuesWord(rest, length) {
		length += 1 + s.nameLength(rest[length+1:])
	}
	s.emit(token{text: rest[:length], isWord: true}, length)
}

// continuesWord reports whether the character at an offset joins two parts of a file's path, a time
// or a number.
func (s *scanner) continuesWord(text string, at int) bool {
	if at+1 >= len(text) {
		return false
	}
	next, _ := utf8.DecodeRuneInString(text[at+1:])
	switch text[at] {
	case '/', '\\':
		return s.isWordRune(next)
	case ':', ',':
		return isDigit(rune(text[at-1])) && isDigit(next)
	}
	return false
}

// nameLength returns the length of the word or host name that text begins with. Hyphens, dots and
// the like belong to it only if it goes on after them.
func (s *scanner) nameLength(text string) (length int) {
	for i, r := range text {
		switch {
		case s.isWordRune(r):
			_, size := utf8.DecodeRuneInString(text[i:])
			length = i + size
		case i == 0:
			return 0
		case r == '-', r == '_', r == '%':
		case r == '.' && text[i-1] != '.':
		case strings.ContainsRune(otherDots, r) && isASCIIAround(text, i, utf8.RuneLen(r)):
		default:
			return length
		}
	}
	return length
}

// otherDots are what browsers take for the dot in a host name.
const otherDots = "。．｡"

func isASCIIAround(text string, at, size int) bool {
	return text[at-1] < utf8.RuneSelf && at+size < len(text) && text[at+size] < utf8.RuneSelf
}

// isWordRune counts invisible characters, so that one cannot pass a longer name off as a known one.
// In a plain scan, each character of a script that has no spaces is a word of its own.
func (s *scanner) isWordRune(r rune) bool {
	switch {
	case r < utf8.RuneSelf:
		return isLetter(r) || isDigit(r)
	case s.wide:
		return unicode.In(r, unicode.L, unicode.N, unicode.M, unicode.Cf, unicode.So)
	}
	return unicode.In(r, unicode.L, unicode.N, unicode.M, unicode.Cf) && !unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Thai)
}

func isSpace(r rune) bool  { return r <= ' ' || unicode.IsSpace(r) }
func isLetter(r rune) bool { return 'a' <= r && r <= 'z' }
func isDigit(r rune) bool  { return '0' <= r && r <= '9' }

func lengthWhile(text string, accept func(rune) bool) int {
	return len(text) - len(strings.TrimLeftFunc(text, accept))
}
