package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"os"
	"runtime"
	"strings"
	"sync"
	"unicode/utf8"

	"golang.org/x/term"

	"github.com/toolgate/toolgate/internal/escape"
)

// A screen is stdout or stderr. It shows control characters as escapes, even in a pipe, which often
// ends at a terminal too. Colour can come only from a span. It is safe for concurrent use.
type screen struct {
	file     *os.File
	terminal bool
	colour   bool

	mu      sync.Mutex
	midLine bool
	err     error // of the first write that failed
}

func newScreen(file *os.File) *screen {
	terminal := term.IsTerminal(int(file.Fd()))
	// The older Windows console would print the escapes themselves.
	capable := os.Getenv("TERM") != "dumb" && (runtime.GOOS != "windows" || os.Getenv("WT_SESSION") != "")
	return &screen{file: file, terminal: terminal, colour: terminal && capable && os.Getenv("NO_COLOR") == ""}
}

// A span is text in one style.
type span struct{ style, text string }

func plain(text string) span  { return span{"", text} }
func bold(text string) span   { return span{"1", text} }
func dim(text string) span    { return span{"2", text} }
func red(text string) span    { return span{"31", text} }
func green(text string) span  { return span{"32", text} }
func yellow(text string) span { return span{"33", text} }

func (s *screen) print(spans ...span) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var out string
	for _, part := range spans {
		if part.text == "" {
			continue
		}
		text := escape.Text(part.text)
		s.midLine = !strings.HasSuffix(text, "\n")
		if s.colour && part.style != "" {
			text = "\x1b[" + part.style + "m" + text + "\x1b[0m"
		}
		out += text
	}
	if out != "" && s.err == nil {
		_, s.err = io.WriteString(s.file, out)
	}
}

func (s *screen) line(spans ...span) { s.print(append(spans, plain("\n"))...) }

// text prints a result of any size as whole lines.
func (s *screen) text(text string) {
	for piece := range pieces(text) {
		s.print(plain(piece))
	}
	s.endLine()
}

// pieces cuts text between characters, so that escaping a large result does not copy all of it.
func pieces(text string) iter.Seq[string] {
	const size = 64 << 10
	return func(yield func(string) bool) {
		for text != "" {
			end := min(size, len(text))
			for end < min(size+utf8.UTFMax, len(text)) && (!utf8.RuneStart(text[end]) || text[end] == '\n') {
				end++
			}
			if !yield(text[:end]) {
				return
			}
			text = text[end:]
		}
	}
}

// endLine starts a new line, unless one has just started.
func (s *screen) endLine() {
	s.mu.Lock()
	midLine := s.midLine
	s.mu.Unlock()
	if midLine {
		s.line()
	}
}

// echoedNewline notes that the user's Enter has ended the line.
func (s *screen) echoedNewline() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.midLine = false
}

// Write prints plain text, which must not end in the middle of a character.
func (s *screen) Write(p []byte) (int, error) {
	s.print(plain(string(p)))
	return len(p), s.failure()
}

func (s *screen) failure() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err
}

// json prints a value on one line, or indented on a terminal.
func (s *screen) json(value any) error {
	encoder := json.NewEncoder(s)
	encoder.SetEscapeHTML(false)
	if s.terminal {
		encoder.SetIndent("", "  ")
	}
	return encoder.Encode(value)
}

// width returns how many characters fit on a line.
func (s *screen) width() int {
	if columns, _, err := term.GetSize(int(s.file.Fd())); err == nil && columns >= 40 {
		return columns
	}
	return 160
}

// excerpt returns the start of text on one line of at most width characters.
func excerpt(text string, width int) string {
	width = max(width, 20)
	start := text[:min(len(text), 16*width)]
	runes := []rune(escape.Text(strings.Join(strings.Fields(start), " ")))
	if len(runes) <= width && len(start) == len(text) {
		return string(runes)
	}
	return string(runes[:min(len(runes), width-1)]) + "…"
}

// indent makes the later lines of text line up under its first, so that none can pass for ours.
func indent(text, margin string) string { return strings.ReplaceAll(text, "\n", "\n"+margin) }

func count[N int | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
