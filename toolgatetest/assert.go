package toolgatetest

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/toolgate/toolgate/internal/escape"
	"github.com/toolgate/toolgate/internal/redact"
	"github.com/toolgate/toolgate/internal/timeline"
	"github.com/toolgate/toolgate/journal"
)

// A Run holds a run's tool calls, for assertions. One that fails lists the calls, and the test goes on.
//
// An input is JSON, compared apart from white space and the order of keys; "" stands for any input.
type Run struct {
	t     TB
	calls []*timeline.Step
}

// Inspect reads a run from a journal, such as agent.Store().Journal().
func Inspect(t TB, store journal.Store, id string) *Run {
	t.Helper()
	records, err := timeline.Records(context.Background(), store, id)
	if err != nil {
		t.Fatalf("toolgatetest: %v", err)
	}
	return &Run{t, slices.DeleteFunc(timeline.Read(records).Steps, func(s *timeline.Step) bool { return s.Call == nil || s.Dropped })}
}

// CalledOnce asserts that the tool's handler ran exactly once with this input.
func (r *Run) CalledOnce(tool, input string) {
	r.t.Helper()
	r.Called(tool, input, 1)
}

// NotCalled asserts that the tool's handler never ran.
func (r *Run) NotCalled(tool string) {
	r.t.Helper()
	r.Called(tool, "", 0)
}

// Called asserts how many times the tool's handler ran with this input.
func (r *Run) Called(tool, input string, times int) {
	r.t.Helper()
	got := r.count(tool, input, (*timeline.Step).Ran)
	r.expect(got == times, "%s %s ran %d times, want %d", tool, input, got, times)
}

// Returned asserts that a call with this input succeeded with this result. Results that are JSON
// are compared as inputs are, and "[redacted]" in the one that is wanted stands for anything.
func (r *Run) Returned(tool, input, result string) {
	r.t.Helper()
	pattern := strings.ReplaceAll(regexp.QuoteMeta(tidied(result)), regexp.QuoteMeta(redact.Mask), ".*")
	want, err := regexp.Compile(`(?s)^` + strings.ReplaceAll(pattern, `".*"`, ".*") + `$`)
	r.expect(0 < r.count(tool, input, func(s *timeline.Step) bool {
		return s.Status() == string(journal.StatusOK) && (s.Result.Text() == result || err == nil && want.MatchString(tidied(s.Result.Text())))
	}), "%s %s did not return %.2000s", tool, input, result)
}

// Refused asserts that the gate refused a call with this input under a rule: "schema", or a contract's label.
func (r *Run) Refused(tool, input, rule string) {
	r.t.Helper()
	r.expect(0 < r.count(tool, input, func(s *timeline.Step) bool {
		return slices.ContainsFunc(s.Call.Faults, func(f journal.Fault) bool { return f.Rule == rule })
	}), "%s %s was not refused under the rule %q", tool, input, rule)
}

// Ended asserts that a call with this input ended with a status, such as [journal.StatusFailed].
func (r *Run) Ended(tool, input string, status journal.Status) {
	r.t.Helper()
	r.expect(0 < r.count(tool, input, func(s *timeline.Step) bool { return s.Status() == string(status) }), "%s %s did not end as %s", tool, input, status)
}

// NeededApproval asserts that a call with this input waited for a decision, or still does.
func (r *Run) NeededApproval(tool, input string) {
	r.t.Helper()
	r.expect(0 < r.count(tool, input, func(s *timeline.Step) bool { return s.Waiting() || s.Decision != nil }), "%s %s did not need approval", tool, input)
}

func (r *Run) count(tool, input string, holds func(*timeline.Step) bool) (n int) {
	input = tidied(input)
	for _, s := range r.calls {
		if s.Call.Tool == tool && (input == "" || input == tidied(string(s.Call.Use().Input))) && holds(s) {
			n++
		}
	}
	return n
}

// tidied sorts keys and drops white space. Numbers keep their digits, so that large ones stay apart.
func tidied(text string) string {
	if !gjson.Valid(text) || !strings.ContainsAny(text, "{[") {
		return text
	}
	return gjson.Get(text, `@pretty:{"sortKeys":true}|@ugly`).Raw
}

func (r *Run) expect(holds bool, format string, args ...any) {
	r.t.Helper()
	if holds {
		return
	}
	var calls strings.Builder
	for _, s := range r.calls {
		fmt.Fprintf(&calls, "\n  %s %.2000s: %s", s.Call.Tool, s.Call.Input, s.Status())
		if s.Result != nil {
			fmt.Fprintf(&calls, ": %.2000s", s.Result.Text())
		}
	}
	r.t.Errorf("%s\nThe run's %d calls:%s", fmt.Sprintf(format, args...), len(r.calls), escape.Text(calls.String()))
}
