// Package schema derives, compiles and enforces the JSON Schemas of tools, and
// adapts them to what the Messages API accepts.
//
// santhosh-tekuri/jsonschema checks a schema, resolves its references and
// supplies most formats. The input is judged here, because that library's
// validator takes exponential time on recursive unions and words its errors for
// programmers rather than for a model. A differential test holds the two together.
package schema

import (
	"encoding/json"
	"fmt"
	"slices"
	"sync"

	"github.com/toolgate/toolgate/internal/pattern"
	"github.com/toolgate/toolgate/llm"
)

// A Fault is one reason to refuse an input.
type Fault struct {
	Rule    string // always "schema"
	Path    string // a JSON Pointer; "" for the root
	Message string // what is wrong and how to fix it, without the path
}

// A Result is the verdict on one input.
type Result struct {
	// Input is what the handler gets: the very same bytes unless something had
	// to change. It is nil if there are faults.
	Input    json.RawMessage
	Repaired []string // the paths of the strings that were decoded
	Faults   []Fault
	// Undecided says that the faults are not the schema's verdict: the input is unreadable or
	// ambiguous, or passed a limit. It matters where failing a schema is the permissive outcome.
	Undecided bool
}

// A Schema is a compiled JSON Schema. It is safe for concurrent use.
type Schema struct {
	doc     value
	root    *node
	nodes   []*node
	aliases map[string]string // by property name, for those that the API refuses
	size    int
}

// Check judges an input and reports all its faults. With repair, it first
// decodes numbers, booleans, arrays and objects that arrived as JSON strings
// where the schema allows no string.
func (s *Schema) Check(input []byte, repair bool) Result {
	steps := pattern.StepsPerValue
	result := s.check(input, false, &steps)
	if repair && len(result.Faults) > 0 && steps >= 0 {
		return s.check(input, true, &steps)
	}
	return result
}

// A checker is the state of one Check.
type checker struct {
	schema *Schema
	input  value
	report

	repair   bool
	repaired []string
	changed  bool // the input must be encoded again
	room     int  // how many bytes it may still grow by
	guides   []guide
	visited  []uint64 // by node and role: the last round in which it became a guide
	round    uint64

	verdicts map[visit]verdict
	identity []byte

	matcher   pattern.Matcher
	exhausted *Fault // set when the matcher has run out of steps
}

var checkers = sync.Pool{New: func() any { return new(checker) }}

// check takes the work of its patterns from steps.
func (s *Schema) check(input []byte, repair bool, steps *int) Result {
	if len(input) > llm.MaxInputBytes {
		return Result{Faults: []Fault{{rule, "", tooLarge()}}, Undecided: true}
	}
	v, err := parse(input, llm.MaxInputDepth)
	if err != nil {
		return Result{Faults: []Fault{{rule, "", unreadable(err)}}, Undecided: true}
	}
	c := checkers.Get().(*checker)
	c.schema, c.input, c.repair, c.room = s, v, repair, llm.MaxInputBytes-len(input)
	c.visited = slices.Grow(c.visited[:0], len(s.nodes)*roles)[:len(s.nodes)*roles]

	c.matcher.Allow(*steps)
	c.round++
	c.follow(s.root, binding)
	c.prepare(&c.input, c.guides)
	ambiguous := len(c.faults) > 0
	c.evaluate(s.root, &c.input, true)
	*steps = c.matcher.StepsLeft()

	result := Result{Repaired: c.repaired, Faults: c.list(), Undecided: ambiguous}
	switch {
	case c.exhausted != nil:
		result.Faults, result.Undecided = []Fault{*c.exhausted}, true
	case len(result.Faults) > 0:
	case c.changed:
		result.Input = c.input.appendJSON(make([]byte, 0, len(input)))
	default:
		result.Input = input
	}
	if len(input) <= maxPooledBytes {
		*c = checker{report: report{path: c.path}, guides: c.guides[:0], visited: c.visited, round: c.round, identity: c.identity, matcher: c.matcher}
		checkers.Put(c)
	}
	return result
}

func tooLarge() string {
	return fmt.Sprintf("the input is larger than %d MiB; send less in one call", llm.MaxInputBytes>>20)
}
