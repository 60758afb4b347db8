package value

import "fmt"

// A Failure is a run-time error. Operations panic with one and the evaluator recovers it, which
// keeps error checks off the path that succeeds. Its message never holds a value, since values
// may come from the context or the history, which the model must not see.
type Failure struct {
	Message string
	Limit   bool
	Unread  bool // it read an earlier result that is not at hand, or is malformed
}

// Failf ends the evaluation.
func Failf(format string, args ...any) {
	panic(&Failure{Message: fmt.Sprintf(format, args...)})
}

// Exceed ends the evaluation because it reached a limit.
func Exceed(format string, args ...any) {
	panic(&Failure{Message: fmt.Sprintf(format, args...), Limit: true})
}

// A Meter counts the work of one call.
type Meter struct {
	MaxSteps, MaxBytes, MaxDepth int
	steps, bytes                 int
}

// Step charges n operations.
func (m *Meter) Step(n int) {
	if m.steps += n; m.steps > m.MaxSteps {
		m.outOfSteps()
	}
}

// StepsLeft returns how many operations may still be charged.
func (m *Meter) StepsLeft() int { return max(m.MaxSteps-m.steps, 0) }

// Exhaust uses up the steps, which ends the evaluation.
func (m *Meter) Exhaust() {
	m.steps = m.MaxSteps
	m.outOfSteps()
}

//go:noinline
func (m *Meter) outOfSteps() { Exceed("the call took more than %d steps", m.MaxSteps) }

// Scan charges for reading n bytes of text.
func (m *Meter) Scan(n int) { m.Step(n >> 5) }

// Alloc charges n bytes. Call it before allocating them.
func (m *Meter) Alloc(n int) {
	if m.bytes += n; m.bytes > m.MaxBytes {
		Exceed("the call allocated more than %d bytes", m.MaxBytes)
	}
}

// Make charges for n values and returns them.
func (m *Meter) Make(n int) []Value {
	m.Step(n)
	m.Alloc(n * Size)
	return make([]Value, n)
}

// Enter charges for visiting a value at the given depth.
func (m *Meter) Enter(depth int) {
	if m.Step(1); depth > m.MaxDepth {
		Exceed("a value is nested more than %d deep", m.MaxDepth)
	}
}
