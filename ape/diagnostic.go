package ape

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/toolgate/toolgate/ape/internal/syntax"
)

// A Position is a place in a source file. Lines and columns count from 1, in characters.
type Position struct {
	File   string `json:"file"`
	Line   int    `json:"line"`
	Column int    `json:"column"`
}

func (p Position) String() string { return fmt.Sprintf("%s:%d:%d", p.File, p.Line, p.Column) }

// A Diagnostic is an error, a warning or a note about a place in the source.
type Diagnostic struct {
	Position
	Message string `json:"message"`
	Hint    string `json:"hint,omitempty"` // what to do about it
	Source  string `json:"source"`         // the line
}

// String returns the position and message, the line with a caret under the place, and the hint.
// It is safe to print to a terminal.
func (d Diagnostic) String() string {
	const reach = 100
	text := printable(d.Position.String() + ": " + d.Message)
	if line := []rune(strings.ReplaceAll(d.Source, "\t", " ")); len(line) > 0 {
		at := min(max(d.Column-1, 0), len(line))
		from := max(at-reach, 0)
		text += fmt.Sprintf("\n    %s\n    %*s", printable(string(line[from:min(at+reach, len(line))])), at-from+1, "^")
	}
	if d.Hint != "" {
		text += "\n    hint: " + printable(d.Hint)
	}
	return text
}

// didYouMean returns the end of a message about a name that is not among the candidates, or "".
func didYouMean(name string, candidates []string) string {
	if hint := syntax.DidYouMean(name, candidates); hint != "" {
		return "; " + hint
	}
	return ""
}

func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsGraphic(r) {
			return r
		}
		return unicode.ReplacementChar
	}, text)
}

// A CompileError lists everything that is wrong with a program, up to 100 errors, in source order.
type CompileError struct {
	Diagnostics []Diagnostic
}

func (e *CompileError) Error() string {
	lines := make([]string, len(e.Diagnostics))
	for i, d := range e.Diagnostics {
		lines[i] = d.String()
	}
	if len(lines) >= syntax.MaxProblems {
		lines = append(lines, "there may be more errors")
	}
	return strings.Join(lines, "\n")
}

func (p *Program) position(pos syntax.Pos) Position {
	at := p.sources.Position(pos)
	return Position{at.File, at.Line, at.Column}
}

func (p *Program) diagnostics(problems []syntax.Problem) []Diagnostic {
	var list []Diagnostic
	for _, problem := range problems {
		at := p.sources.Position(problem.Pos)
		list = append(list, Diagnostic{Position{at.File, at.Line, at.Column}, problem.Message, problem.Hint, at.Source})
	}
	return list
}
