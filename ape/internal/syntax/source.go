// Package syntax turns APE text into trees and keeps track of where things are in it.
package syntax

import (
	"cmp"
	"fmt"
	"slices"
	"sort"
	"strings"
	"unicode/utf8"
)

// A Pos is a place in one of the files of a [Sources]. Zero is no place.
type Pos int

// A Position is a [Pos] as people read it. Line and Column count from 1, in characters.
type Position struct {
	File         string
	Line, Column int
	Source       string // the text of the line
}

// A Problem is an error or a warning.
type Problem struct {
	Pos           Pos
	Message, Hint string
}

// MaxProblems is how many errors are kept. A file with more is probably not APE.
const MaxProblems = 100

// Sources holds the text of a program's files and the errors found in them.
type Sources struct {
	files  []source
	next   Pos
	errors []Problem
}

type source struct {
	name, text string
	base       Pos
	lines      []int // the offset at which each starts
}

// Add records a file and returns the position of its first byte.
func (s *Sources) Add(name, text string) Pos {
	f := source{name: name, text: text, base: s.next + 1, lines: []int{0}}
	for i := range len(text) {
		if text[i] == '\n' {
			f.lines = append(f.lines, i+1)
		}
	}
	s.files = append(s.files, f)
	s.next = f.base + Pos(len(text))
	return f.base
}

// Position locates p.
func (s *Sources) Position(p Pos) Position {
	if p == 0 {
		return Position{}
	}
	f := s.files[sort.Search(len(s.files), func(i int) bool { return s.files[i].base > p })-1]
	offset := int(p - f.base)
	line := sort.SearchInts(f.lines, offset+1)
	start := f.lines[line-1]
	text, _, _ := strings.Cut(f.text[start:], "\n")
	return Position{f.name, line, utf8.RuneCountInString(f.text[start:offset]) + 1, strings.TrimRight(text, " \t")}
}

// Errorf records an error. Only the first at any one place is kept.
func (s *Sources) Errorf(p Pos, hint, format string, args ...any) {
	if s.Full() || p != 0 && slices.ContainsFunc(s.errors, func(e Problem) bool { return e.Pos == p }) {
		return
	}
	s.errors = append(s.errors, Problem{p, fmt.Sprintf(format, args...), hint})
}

// Full reports whether further errors would be dropped.
func (s *Sources) Full() bool { return len(s.errors) >= MaxProblems }

// Errors returns the errors in source order.
func (s *Sources) Errors() []Problem {
	slices.SortStableFunc(s.errors, func(a, b Problem) int { return cmp.Compare(a.Pos, b.Pos) })
	return s.errors
}

// Failed reports whether there is any error.
func (s *Sources) Failed() bool { return len(s.errors) > 0 }
