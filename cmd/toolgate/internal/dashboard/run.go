package dashboard

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/toolgate/toolgate/internal/timeline"
	"github.com/toolgate/toolgate/journal"
)

const (
	stepsPerPage = 200
	// A run with more steps than this has its answer and its broken rules repeated above them.
	fewSteps = 12
	// shownBreaches is how many of those broken rules are shown.
	shownBreaches = 10
)

type runPage struct {
	resumption
	Run              *timeline.Run
	Status           string
	InModel, InTools journal.Duration
	Cards            []*card

	Answer   string
	Breaches []row // the latest steps that broke a rule
	Broken   int   // how many did

	Rows           []row
	Scale          journal.Duration // of the waterfall
	First, Last    int              // the numbers of the rows, from 1
	Earlier, Later int              // the first step of those pages, or 0
}

// A row is a step with its bar in the waterfall.
type row struct {
	*timeline.Step
	Number   int  // from 1
	Sought   bool // the link that led here was to this step
	X, Width string
	Open     bool // it went wrong or is the answer, so its details show at once
}

// Gist returns what a closed step shows of itself.
func (r row) Gist() string {
	switch {
	case r.Call != nil:
		return string(r.Call.Input)
	case r.Stop != nil && r.Stop.Reason == journal.StopApproval:
		return ""
	case r.Text == "" && r.Reply != nil && len(r.Reply.Content.ToolUses()) > 0:
		var tools []string
		for _, use := range r.Reply.Content.ToolUses() {
			tools = append(tools, use.Name)
		}
		return "calls " + strings.Join(tools, ", ")
	}
	return r.Text
}

func (s *Server) run(r *request) (*view, error) {
	summary, err := timeline.Find(r.Context(), s.config.Store.Journal(), r.FormValue("id"))
	if err != nil {
		return nil, err
	}
	next := s.resumptionOf(r, summary)
	version := fmt.Sprintf("%d %d %s %t %t %s %p %s", summary.Updated.UnixNano(), summary.Calls, timeline.Status(summary),
		next.Resuming, next.Failure != "", r.person.Role, r.Settings, s.waitingCount(r.Context()))
	version = fmt.Sprintf("%x", sha256.Sum256([]byte(version)))
	if r.Header.Get("Toolgate-Version") == version {
		return nil, nil
	}
	run, err := r.readRun(summary.Run)
	if err != nil {
		return nil, err
	}
	p := &runPage{resumption: next, Run: run, Status: shownStatus(run.Summary)}
	p.Cards = slices.DeleteFunc(s.cards(r, run), func(c *card) bool { return c.Final })
	if p.Resuming && isInterrupted(run.Summary) {
		p.Status = "running"
	}
	p.sumUp()
	first, _ := strconv.Atoi(r.FormValue("from"))
	p.layOut(first, soughtStep(run.Steps, r.URL.Query()))
	return &view{template: "run", Title: run.Run, Section: "runs", Refresh: 700, Version: version, Data: p}, nil
}

// soughtStep returns the number of the step that a link leads to, or 0. A link from a list of runs
// names a rule or a tool, and leads to its first refusal or, failing that, to its first call.
func soughtStep(steps []*timeline.Step, query url.Values) int {
	if number, err := strconv.Atoi(query.Get("step")); err == nil {
		return min(max(number, 0), len(steps))
	}
	rule, tool := query.Get("rule"), query.Get("tool")
	if rule == "" && tool == "" {
		return 0
	}
	isRule := func(fault journal.Fault) bool { return fault.Rule == rule }
	matches := func(s *timeline.Step) bool {
		return s.Call != nil && (tool == "" || s.Call.Tool == tool) &&
			(rule == "" || slices.ContainsFunc(s.Faults(), isRule) || slices.ContainsFunc(s.Call.Faults, isRule))
	}
	refusal := slices.IndexFunc(steps, func(s *timeline.Step) bool { return matches(s) && len(s.Faults()) > 0 })
	return cmp.Or(refusal+1, slices.IndexFunc(steps, matches)+1)
}

func (p *runPage) sumUp() {
	for i, step := range p.Run.Steps {
		if step.Kind == timeline.Model {
			p.InModel += step.Elapsed
		} else {
			p.InTools += step.Elapsed
		}
		if step.Reply != nil && step.Thread == "" {
			p.Answer = answerOf(step)
		}
		if len(step.Faults()) > 0 {
			p.Breaches = append(p.Breaches, row{Step: step, Number: i + 1})
		}
	}
	p.Broken = len(p.Breaches)
	p.Breaches = p.Breaches[max(p.Broken-shownBreaches, 0):]
	if len(p.Run.Steps) <= fewSteps {
		p.Answer, p.Breaches = "", nil
	}
}

// answerOf returns the text of a reply that calls no tool.
func answerOf(step *timeline.Step) string {
	if step.Reply == nil || len(step.Reply.Content.ToolUses()) > 0 {
		return ""
	}
	return step.Text
}

// layOut makes the rows of one full page of steps. It starts at first or, if that is 0, shows the
// sought step or else the end, where a run in progress grows.
func (p *runPage) layOut(first, sought int) {
	count := len(p.Run.Steps)
	if first <= 0 && sought > 0 {
		first = max(sought-stepsPerPage/2, 1)
	}
	lastPage := max(count-stepsPerPage+1, 1)
	p.First = min(cmp.Or(max(first, 0), lastPage), lastPage)
	p.Last = min(p.First+stepsPerPage-1, count)
	if p.First > 1 {
		p.Earlier = max(p.First-stepsPerPage, 1)
	}
	if p.Last < count {
		p.Later = p.Last + 1
	}
	steps := p.Run.Steps[p.First-1 : p.Last]
	offsets, total := activeTime(steps)
	p.Scale = journal.Duration(total)
	for i, step := range steps {
		number := p.First + i
		trouble := slices.Contains([]string{"bad", "warn"}, timeline.Tone(step.Status())) && step.Kind != timeline.Stop && !step.Waiting()
		width := max(time.Duration(step.Elapsed), total/150, 1) // so that the shortest can still be seen
		p.Rows = append(p.Rows, row{Step: step, Number: number, Sought: number == sought,
			X: percent(max(min(offsets[step], total-width), 0), total), Width: percent(width, total),
			Open: number == sought || trouble || len(step.Faults()) > 0 || answerOf(step) != "" && number >= count-1})
	}
}

// activeTime places steps on a clock that runs only while a model or a tool is at work. On the
// wall clock, a night's wait for approval would shrink every bar to nothing.
func activeTime(steps []*timeline.Step) (offsets map[*timeline.Step]time.Duration, total time.Duration) {
	offsets = map[*timeline.Step]time.Duration{}
	var busyUntil time.Time
	for _, step := range slices.SortedStableFunc(slices.Values(steps), func(a, b *timeline.Step) int { return a.Start.Compare(b.Start) }) {
		if step.Start.After(busyUntil) {
			busyUntil = step.Start
		}
		offsets[step] = total - busyUntil.Sub(step.Start)
		if end := step.Start.Add(time.Duration(step.Elapsed)); end.After(busyUntil) {
			total, busyUntil = total+end.Sub(busyUntil), end
		}
	}
	return offsets, total
}
