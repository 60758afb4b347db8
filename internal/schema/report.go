package schema

import (
	"slices"
	"strings"
)

const (
	rule      = "schema"
	maxFaults = 20
	maxWorded = 10 * maxFaults // repeats are dropped only once worded, which takes time
)

// A report collects faults while a value is walked. Paths and messages are
// built only for the faults that are shown.
type report struct {
	path    []position
	faults  []Fault
	worded  int
	omitted int
}

type position struct {
	parent *value
	index  int
}

func (r *report) enter(parent *value, index int) { r.path = append(r.path, position{parent, index}) }

func (r *report) leave() { r.path = r.path[:len(r.path)-1] }

func (r *report) pointer() string {
	var b strings.Builder
	for _, p := range r.path {
		b.WriteString(p.parent.step(p.index))
	}
	return b.String()
}

// add records a fault of the current value.
func (r *report) add(message func() string) {
	if len(r.faults) == maxFaults || r.worded == maxWorded {
		r.omitted++
		return
	}
	r.worded++
	if f := (Fault{rule, r.pointer(), message()}); !slices.Contains(r.faults, f) {
		r.faults = append(r.faults, f)
	}
}

// addBelow records a fault of a member of the current value, present or not.
func (r *report) addBelow(key string, message func() string) {
	r.enter(&value{kind: kindObject, kids: []value{{label: key}}}, 0)
	r.add(message)
	r.leave()
}

func (r *report) list() []Fault {
	if r.omitted > 0 {
		return append(r.faults, Fault{rule, "", "and " + plural(r.omitted, "more fault") + ", not listed"})
	}
	return r.faults
}
