package dashboard

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/toolgate/toolgate/internal/timeline"
	"github.com/toolgate/toolgate/journal"
)

const stepsPerPage = 200

type runPage struct {
	Run              *timeline.Run
	Status           string
	InModel, InTools journal.Duration
	Cards            []*card
	Rows             []row
	Scale            journal.Duration // of the waterfall
	Page, Pages      int
	Earlier, Later   int // pages, or 0

	Decided, CanResume bool // no call is waiting, yet the run has not gone on
	Failure            string
}

// A row is a step with its bar in the waterfall.
type row struct {
	*timeline.Step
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

func (s *Server) run(r *http.Request) (*view, error) {
	summary, err := timeline.Find(r.Context(), s.config.Journal, r.FormValue("id"))
	if err != nil {
		return nil, err
	}
	resuming, failure := s.resumer.status(summary.Run)
	version := fmt.Sprint(summary.Updated.UnixNano(), summary.Calls, timeline.Status(summary), resuming, failure != nil)
	if r.Header.Get("Toolgate-Version") == version {
		return nil, nil
	}
	run, err := s.source.Run(r.Context(), summary.Run)
	if err != nil {
		return nil, err
	}
	p := &runPage{Run: run, Status: timeline.Status(run.Summary), Cards: s.openCards(run), CanResume: s.config.Resume != nil}
	p.Decided = run.Via == "" && run.Stop == journal.StopApproval && len(run.Waiting()) == 0
	if p.Decided && resuming {
		p.Status, p.Decided = "running", false
	}
	if failure != nil && p.Decided {
		p.Failure = s.config.Policy.Text(failure.Error())
	}
	number, _ := strconv.Atoi(r.FormValue("page"))
	p.layOut(number)
	return &view{template: "run", Title: run.Run, Section: "runs", Refresh: 700, Version: version, Data: p}, nil
}

// layOut makes the rows of one page of steps: by default the last, where a run in progress grows.
func (p *runPage) layOut(number int) {
	steps := p.Run.Steps
	for _, step := range steps {
		if step.Kind == timeline.Model {
			p.InModel += step.Elapsed
		} else {
			p.InTools += step.Elapsed
		}
	}
	p.Pages = max((len(steps)+stepsPerPage-1)/stepsPerPage, 1)
	p.Page = min(cmp.Or(max(number, 0), p.Pages), p.Pages)
	p.Earlier = p.Page - 1
	if p.Page < p.Pages {
		p.Later = p.Page + 1
	}
	steps = steps[(p.Page-1)*stepsPerPage : min(p.Page*stepsPerPage, len(steps))]
	offsets, total := activeTime(steps)
	p.Scale = journal.Duration(total)
	for i, step := range steps {
		answer := step.Reply != nil && step.Text != "" && len(step.Reply.Content.ToolUses()) == 0
		trouble := slices.Contains([]string{"bad", "warn"}, timeline.Tone(step.Status())) && step.Kind != timeline.Stop && !step.Waiting()
		width := max(time.Duration(step.Elapsed), total/150, 1) // so that the shortest can still be seen
		p.Rows = append(p.Rows, row{step, percent(max(min(offsets[step], total-width), 0), total), percent(width, total),
			trouble || answer && i >= len(steps)-2})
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
