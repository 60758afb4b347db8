package testgen

import (
	"bytes"
	"encoding/json"
	"fmt"
	"go/format"
	"slices"
	"strconv"
	"strings"

	"github.com/toolgate/toolgate/journal"
)

// Options say how a test is written.
type Options struct {
	Package     string
	Name        string // of the test function, after "Test"
	FixturePath string // from the test's folder
	Tools       string // a Go expression of type []toolgate.Tool
	RunWrites   bool
}

// Source returns the test: it makes the fixture's calls again, and asserts what the run recorded.
func (f Fixture) Source(o Options) ([]byte, error) {
	var src bytes.Buffer
	fmt.Fprintf(&src, `package %s

import (
	"testing"

	"github.com/toolgate/toolgate/toolgatetest/rerun"
)

// Test%s makes the tool calls of the run %q again, with no model.
func Test%[2]s(t *testing.T) {
	fixture := rerun.Load(t, %[4]q)
	// Reads always run. While this is false, other tools answer from the recording: the test then
	// catches a change in their schemas, contracts or approval, and none in what they do or return.
	fixture.RunWrites = %t
	run := fixture.Run(t, %s)
`, o.Package, o.Name, f.Run, o.FixturePath, o.RunWrites, o.Tools)

	ran := map[string]int{}
	for _, call := range f.Calls {
		if call.step.Ran() {
			ran[call.arguments()]++
		}
	}
	written := map[string]bool{}
	for i, call := range f.Calls {
		src.WriteString("\n")
		for _, assertion := range call.assertions(i, ran[call.arguments()]) {
			if !written[assertion] {
				written[assertion] = true
				fmt.Fprintf(&src, "run.%s\n", assertion)
			}
		}
	}
	src.WriteString("}\n")
	formatted, err := format.Source(src.Bytes())
	if err != nil {
		return nil, fmt.Errorf("the test would not be valid Go; check its name, package and tools: %w", err)
	}
	return formatted, nil
}

// inlineBytes is the longest result that stands in the test itself.
const inlineBytes = 200

func (c Call) assertions(index, times int) (all []string) {
	add := func(name string, rest ...string) {
		all = append(all, name+"("+strings.Join(slices.Insert(rest, 0, c.arguments()), ", ")+")")
	}
	if c.Approved != nil || c.step.Waiting() {
		add("NeededApproval")
	}
	if times == 1 {
		add("CalledOnce")
	} else {
		add("Called", strconv.Itoa(times))
	}
	switch result := c.step.Result; {
	case result == nil:
	case c.Status == journal.StatusRefused:
		for _, fault := range c.Faults {
			add("Refused", strconv.Quote(fault.Rule))
		}
	case c.Status != journal.StatusOK:
		add("Ended", strconv.Quote(string(c.Status)))
	case len(result.Text()) > inlineBytes:
		add("Returned", fmt.Sprintf("fixture.Result(%d)", index))
	default:
		add("Returned", literal(result.Text()))
	}
	return all
}

func (c Call) arguments() string {
	var input bytes.Buffer
	json.Compact(&input, c.Input) // a recorded input is always JSON
	return strconv.Quote(c.Tool) + ", " + literal(input.String())
}

func literal(text string) string {
	if strconv.CanBackquote(text) && strings.Contains(text, `"`) && !strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return "`" + text + "`"
	}
	return strconv.Quote(text)
}
