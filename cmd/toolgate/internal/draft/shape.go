package draft

import (
	"bytes"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgate/toolgate/internal/wire/rawjson"
)

// These limits keep a draft readable, and its memory fixed.
const (
	maxDepth      = 5
	maxFields     = 64
	maxChoices    = 5
	maxChoiceSize = 40
)

const maxDigits = 26

// A shape is what the values at one place of an input or a result have had in common.
type shape struct {
	isInput bool // it is of whole inputs, whose keys are always fields
	kinds   kinds
	count   int // of values other than null
	// hasOddNumber means that some value held a number that is too long or too large even for Any.
	hasOddNumber bool

	fields  []*field // of its entities, in the order that they were first seen
	element *shape   // of its lists, or the values of its dictionaries

	choices   []string // the distinct texts; nil once there are too many
	isVarious bool
	low, high number
}

type field struct {
	name string
	shape
}

type number struct {
	text  string
	value float64
}

// kinds is a set of kinds of value.
type kinds uint16

const (
	null kinds = 1 << iota
	boolean
	integer
	decimal
	text
	date
	dateTime
	list
	entity // an object whose keys are the names of fields
	dict   // an object whose keys are data, such as ids
	other  // a value that only Any takes
)

var (
	identifier = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]{0,63}$`)
	// dataKey matches the keys that are more likely ids or dates than names.
	dataKey = regexp.MustCompile(`\d{3}|^\d|[ /:]`)
	// plainDecimal matches numbers that a Decimal holds, unless they are longer than maxDigits.
	plainDecimal = regexp.MustCompile(`^-?\d+(\.\d+)?([eE][+-]?0?\d)?$`)
)

func kindOf(value rawjson.Value) kinds {
	switch {
	case value.IsNull():
		return null
	case value.IsArray():
		return list
	case value.IsObject():
		for key := range value.Members() {
			if bytes.ContainsAny(key, "0123456789 /:") && dataKey.Match(key) {
				return dict
			}
		}
		return entity
	case value.IsString():
		return kindOfText(value)
	case value[0] == 't' || value[0] == 'f':
		return boolean
	}
	if _, err := strconv.ParseInt(string(value), 10, 64); err == nil {
		return integer
	} else if len(value) <= maxDigits && plainDecimal.Match(value) {
		return decimal
	}
	return other
}

func kindOfText(value rawjson.Value) kinds {
	if len(value) < len(time.DateOnly)+2 || len(value) > 40 || value[5] != '-' || value[1] == '0' {
		return text
	}
	if _, err := time.Parse(time.DateOnly, value.Text()); err == nil {
		return date
	} else if at, err := time.Parse(time.RFC3339, value.Text()); err == nil && at.Format(time.DateOnly+"T"+time.TimeOnly) == value.Text()[:19] {
		return dateTime
	}
	return text
}

func (s *shape) add(value rawjson.Value, depth int) {
	kind := kindOf(value)
	if kind&(list|entity|dict) != 0 && depth >= maxDepth {
		kind = other
	} else if kind == dict && s.isInput {
		kind = entity
	}
	s.kinds |= kind
	if kind == null {
		return
	}
	s.count++
	addInner := func(inner *shape, value rawjson.Value) {
		if inner == nil {
			s.hasOddNumber = s.hasOddNumber || holdsOddNumber(value)
			return
		}
		inner.add(value, depth+1)
		s.hasOddNumber = s.hasOddNumber || inner.hasOddNumber
	}
	switch kind {
	case list:
		for element := range value.Elements() {
			addInner(s.elementShape(), element)
		}
	case dict:
		for _, member := range value.Members() {
			addInner(s.elementShape(), member)
		}
	case entity:
		for name, member := range value.Members() {
			addInner(s.fieldShape(name), member)
		}
	case integer, decimal:
		s.addNumber(string(value))
	case text:
		s.addChoice(value)
	case other:
		addInner(nil, value)
	}
}

func holdsOddNumber(value rawjson.Value) bool {
	numbers := jsontext.NewDecoder(bytes.NewBuffer(value), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	for token, err := numbers.ReadToken(); err == nil; token, err = numbers.ReadToken() {
		if token.Kind() == '0' && kindOf([]byte(token.String())) == other {
			return true
		}
	}
	return false
}

// hasType reports whether some type takes all the values.
func (s *shape) hasType() bool {
	switch kind := s.kind(); {
	case !s.hasOddNumber:
		return true
	case kind == entity:
		return len(s.stated()) > 0
	case kind == list, kind == dict:
		return s.element != nil && s.element.hasType()
	}
	return false
}

func (s *shape) elementShape() *shape {
	if s.element == nil {
		s.element = &shape{}
	}
	return s.element
}

func (s *shape) field(name string) *field {
	if i := slices.IndexFunc(s.fields, func(f *field) bool { return f.name == name }); i >= 0 {
		return s.fields[i]
	}
	return nil
}

// fieldShape returns nil if there are too many fields for a new one.
func (s *shape) fieldShape(name []byte) *shape {
	if f := s.field(string(name)); f != nil {
		return &f.shape
	} else if len(s.fields) == maxFields {
		return nil
	}
	s.fields = append(s.fields, &field{name: string(name)})
	return &s.fields[len(s.fields)-1].shape
}

func (s *shape) addNumber(text string) {
	value, _ := strconv.ParseFloat(text, 64) // kindOf has read it
	if s.low.text == "" || value < s.low.value {
		s.low = number{text, value}
	}
	if s.high.text == "" || value > s.high.value {
		s.high = number{text, value}
	}
}

func (s *shape) addChoice(value rawjson.Value) {
	if s.isVarious || slices.Contains(s.choices, value.Text()) {
		return
	}
	s.choices = append(s.choices, value.Text())
	if len(s.choices) > maxChoices || len(value) > maxChoiceSize {
		s.choices, s.isVarious = nil, true
	}
}

// kind returns the one kind that takes all the values other than null.
func (s *shape) kind() kinds {
	switch seen := s.kinds &^ null; {
	case seen == 0:
		return other
	case seen&(seen-1) == 0:
		return seen
	case seen == integer|decimal:
		return decimal
	case seen&^(text|date|dateTime) == 0:
		return text
	case seen == entity|dict && len(s.fields) == 0: // some were empty
		return dict
	}
	return other
}

// isOptional reports whether some object of a shape lacked a field, or had null there.
func (s *shape) isOptional(f *field) bool { return f.count < s.count }
