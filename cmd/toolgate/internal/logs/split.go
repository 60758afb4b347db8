package logs

import (
	"bufio"
	"bytes"
	"errors"
	"io"

	"github.com/toolgate/toolgate/internal/textfile"
	"github.com/toolgate/toolgate/internal/wire/rawjson"
)

// maxConversation keeps a bracket that is never closed from pulling a whole log into memory.
const maxConversation = 256 << 20

const byteOrderMark = "\ufeff"

var (
	errTooLarge = errors.New("a conversation is over the limit of 256 MiB; the rest of this log was not read")
	errOpenList = errors.New("the array of conversations is not closed: the log is cut short")
)

// A splitter cuts a log into the texts of its records. It only follows brackets and quotes:
// whether a text is JSON is for the workers to find out.
type splitter struct {
	in     *bufio.Reader
	err    error // of the last read
	line   int   // 0 until the first read
	indent int   // the white space before the latest value, on its line
	inList bool  // within an array of conversations
	byLine bool  // the log has shown itself to be JSON Lines

	text     []byte
	depth    int
	last     byte // the latest byte outside strings that is not white space
	inString bool
	escaped  bool
}

func newSplitter(log io.Reader) *splitter {
	return &splitter{in: bufio.NewReaderSize(textfile.NewReader(log), 64<<10)}
}

// checkStart names what a log is instead of text, once, where each of its lines would be an error.
func (s *splitter) checkStart() error {
	ready := s.window()
	switch start := ready[:min(2, len(ready))]; {
	case string(start) == "\x1f\x8b":
		return errors.New("the log is compressed; pipe it in, as in: gunzip -c LOG | toolgate audit")
	case bytes.IndexByte(start, 0) >= 0:
		return errors.New("the log is not UTF-8 text, and has no byte order mark; save it as UTF-8")
	}
	return nil
}

// next returns a record's text, valid until the next call, and the line where it starts.
func (s *splitter) next() (text []byte, line int, err error) {
	if s.line == 0 {
		s.line = 1
		if err := s.checkStart(); err != nil {
			return nil, s.line, err
		}
	}
	first, ok := s.skipSpace()
	line, s.text = s.line, s.text[:0]
	switch {
	case !ok && s.err == io.EOF && s.inList:
		return nil, line, errOpenList
	case !ok:
		return nil, line, s.err
	case s.inList && first == ']':
		s.inList = false
		s.in.Discard(1)
		return s.next()
	case s.byLine, first != '{' && first != '[':
		s.restOfLine()
	default:
		line = s.value(first)
	}
	if s.err != nil && s.err != io.EOF {
		return nil, line, s.err
	}
	return s.text, line, nil
}

// window returns the bytes that are ready, and none only at the end of the log.
func (s *splitter) window() []byte {
	if len(s.text) > maxConversation {
		s.err = errTooLarge
		return nil
	}
	if s.in.Buffered() == 0 && s.err == nil {
		_, s.err = s.in.Peek(1)
	}
	ready, _ := s.in.Peek(s.in.Buffered())
	return ready
}

func (s *splitter) take(piece []byte) {
	s.text = append(s.text, piece...)
	s.in.Discard(len(piece))
}

func (s *splitter) skipSpace() (next byte, ok bool) {
	s.indent = 0
	for ready := s.window(); len(ready) > 0; ready = s.window() {
		switch c := ready[0]; {
		case c == '\n':
			s.line, s.indent = s.line+1, 0
		case c == ' ' || c == '\t':
			s.indent = min(s.indent+1, 64)
		case c == byteOrderMark[0] && s.comes(byteOrderMark): // logs that were joined keep each one's mark
			s.in.Discard(len(byteOrderMark) - 1)
		case c != '\r' && (c != ',' || !s.inList):
			return c, true
		}
		s.in.Discard(1)
	}
	return 0, false
}

func (s *splitter) comes(text string) bool {
	ahead, _ := s.in.Peek(len(text))
	return string(ahead) == text
}

func (s *splitter) restOfLine() {
	for ready := s.window(); len(ready) > 0; ready = s.window() {
		if end := bytes.IndexByte(ready, '\n'); end >= 0 {
			s.take(ready[:end])
			return
		}
		s.take(ready)
	}
}

// value reads an object or an array, and returns its line. An array may turn out to be a list of
// conversations, and then only the first of them is read.
func (s *splitter) value(first byte) (line int) {
	line, s.depth, s.inString, s.escaped = s.line, 0, false, false
	whole, indent := true, s.indent
	if first == '[' && !s.inList {
		s.take(s.window()[:1])
		if inner, _ := s.skipSpace(); inner == '{' || inner == '[' {
			start := s.line
			if whole = s.scan(); whole && isRecord(s.text[1:]) {
				s.inList, s.text = true, s.text[1:]
				return start
			}
		}
		s.depth++
	}
	switch whole = whole && s.scan(); {
	case !whole && s.line > line+1:
		s.skipIndented(indent)
	case whole && s.line == line && !s.inList:
		s.restOfLine()
		s.byLine = true
	}
	return line
}

// isRecord tells the first element of a list of records from the first message of a conversation.
func isRecord(text []byte) bool {
	value, err := rawjson.Parse(text)
	if err != nil {
		return bytes.Contains(text, []byte(`"messages"`))
	}
	o := objectOf(value)
	return isSessionLine(o) || !isMessage(o)
}

// scan reads until the open brackets are closed. It gives up at the end of a line after which the
// value cannot go on, so that a line which was cut short does not swallow the next.
func (s *splitter) scan() (closed bool) {
	for ready := s.window(); len(ready) > 0; ready = s.window() {
		end, closed := s.follow(ready)
		if s.take(ready[:end]); closed {
			return true
		}
		if s.text[len(s.text)-1] == '\n' {
			if s.line++; s.inString || s.startsAnother() {
				return false
			}
		}
	}
	return false
}

// follow returns how far it read: to the closing bracket, a line's end or the end of ready.
func (s *splitter) follow(ready []byte) (end int, closed bool) {
	for i, c := range ready {
		switch {
		case c == '\n':
			return i + 1, false
		case s.escaped:
			s.escaped = false
		case s.inString:
			s.inString, s.escaped = c != '"', c == '\\'
		case c > ' ':
			s.last, s.inString = c, c == '"'
			if c == '{' || c == '[' {
				s.depth++
			} else if c == '}' || c == ']' {
				if s.depth--; s.depth == 0 {
					return i + 1, true
				}
			}
		}
	}
	return len(ready), false
}

// startsAnother reports whether the next line, which is not indented, begins a new conversation.
func (s *splitter) startsAnother() bool {
	ahead, _ := s.in.Peek(4 << 10)
	ahead, _, _ = bytes.Cut(bytes.TrimLeft(ahead, "\r\n"), []byte("\n"))
	if len(ahead) == 0 || ahead[0] != '{' && ahead[0] != '[' {
		return false
	}
	if s.last != ',' && s.last != '[' && s.last != ':' {
		return true
	}
	if ahead[0] == '{' {
		return bytes.Contains(ahead, []byte(`"messages"`))
	}
	return bytes.Contains(ahead, []byte(`"role"`))
}

// skipIndented passes over the rest of a broken conversation that was printed on many lines: up to
// a line that opens another at the same indentation, or closes their list.
func (s *splitter) skipIndented(indent int) {
	for broken := len(s.text); ; s.line, s.text = s.line+1, s.text[:broken] {
		ahead, _ := s.in.Peek(indent + 1)
		start := bytes.TrimLeft(ahead, " \t")
		if len(ahead) == 0 || len(start) > 0 && (start[0] == '{' || start[0] == '[' || s.inList && ahead[0] == ']') {
			return
		}
		s.restOfLine()
		if n, _ := s.in.Discard(1); n == 0 || s.err != nil {
			return
		}
	}
}
