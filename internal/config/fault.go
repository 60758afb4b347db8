package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/internal/suggest"
)

// A Position is a place in a file. Line is 0 if it is the whole file.
type Position struct {
	File         string
	Line, Column int
}

func (p Position) String() string {
	if p.Line == 0 {
		return p.File
	}
	return fmt.Sprintf("%s:%d:%d", p.File, p.Line, p.Column)
}

func (p Position) faultf(format string, args ...any) Fault {
	return Fault{p, fmt.Sprintf(format, args...)}
}

// A Fault is one thing that is wrong, or worth a warning.
type Fault struct {
	Position
	Message string
}

func (f Fault) String() string {
	if f.File == "" {
		return f.Message
	}
	return f.Position.String() + ": " + f.Message
}

// Faults is the error for a config that cannot be used.
type Faults []Fault

func (l Faults) Error() string {
	lines := make([]string, len(l))
	for i, f := range l {
		lines[i] = f.String()
	}
	return strings.Join(lines, "\n")
}

// faultsOf splits a joined error, and places at p the parts that have no position.
func faultsOf(p Position, err error) (faults Faults) {
	switch err := err.(type) {
	case nil:
	case Faults:
		return err
	case interface{ Unwrap() []error }:
		for _, part := range err.Unwrap() {
			faults = append(faults, faultsOf(p, part)...)
		}
	default:
		faults = Faults{{p, err.Error()}}
	}
	return faults
}

// report returns faults as they are shown: in order, each once and free of secrets.
func (c *Config) report(faults Faults) Faults {
	for i := range faults {
		faults[i].Message = c.secrets.Hide(faults[i].Message)
	}
	slices.SortFunc(faults, func(a, b Fault) int {
		return cmp.Or(cmp.Compare(a.File, b.File), a.Line-b.Line, a.Column-b.Column, cmp.Compare(a.Message, b.Message))
	})
	return slices.Compact(faults)
}

func unreadable(path string, err error) Fault {
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		err = failure.Err
	}
	return Position{File: path}.faultf("cannot be read: %v", err)
}

// A source remembers where a section and its keys were written. Embed it in the section's struct.
type source struct {
	start  Position
	keys   map[string]Position
	broken bool // it has a fault, so its values may be incomplete
}

func (s *source) origin() *source { return s }

func (s *source) has(key string) bool {
	_, ok := s.keys[key]
	return ok
}

// at returns the position of a key, or of the section if the key is absent.
func (s *source) at(key string) Position { return cmp.Or(s.keys[key], s.start) }

// oneOf lowers the case of a key's value, since AutoGen writes some in capitals, and checks it.
func (s *source) oneOf(key string, value *string, among ...string) Faults {
	if *value = strings.ToLower(*value); *value == "" || slices.Contains(among, *value) {
		return nil
	}
	return Faults{s.at(key).faultf("%s cannot be %q; %s", key, *value, choices(*value, among))}
}

// choices says what could have been meant by a name that is not known.
func choices(name string, known []string) string {
	if closest := suggest.Closest(name, known); closest != "" {
		return fmt.Sprintf("did you mean %q?", closest)
	}
	return "the choices are " + strings.Join(known, ", ")
}

// noSuch is the fault of a name, such as a tool's, that its section does not define.
func (p Position) noSuch(noun, name, section string, known []string) Fault {
	hint := "define it under " + section
	if len(known) > 0 {
		hint = choices(name, known)
	}
	return p.faultf("there is no %s named %q; %s", noun, name, hint)
}
