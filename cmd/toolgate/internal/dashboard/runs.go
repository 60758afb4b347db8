package dashboard

import (
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/toolgate/toolgate/internal/timeline"
	"github.com/toolgate/toolgate/journal"
)

const runsPerPage = 50

// A count stops at these, so that a page takes no longer as the store grows. With a filter, each run costs more to count.
const mostCounted, mostCountedWithFilter = 1000, 200

type runList struct {
	Filter             journal.Filter
	Status             string
	Statuses           []string
	Filtered           bool
	Runs               []journal.Summary
	Count              string
	Older, Newest, CSV string // links
}

// filterParameters are the members of a query that [filterOf] reads.
var filterParameters = []parameter{
	{"q", "Words that the run's id or prompt must all have, in any order."},
	{"stop", "The run's status: " + strings.Join(timeline.Statuses, ", ") + "."},
	{"owner", "The run's owner. That of a client's run is its key."},
	{"tool", "A tool that the run called."},
	{"rule", "A rule that a call or a result of the run broke."},
	{"context", "KEY=VALUE, which the run's context has had. It may be repeated."},
	{"refused", "true for the runs that had a call refused."},
	cursorParameter,
}

var (
	cursorParameter = parameter{"cursor", "The next_cursor of the page before."}
	errBadCursor    = badRequest("The cursor is not one that a list gave.")
)

func filterOf(query url.Values) (journal.Filter, error) {
	filter := journal.Filter{Text: strings.TrimSpace(query.Get("q")), Owner: query.Get("owner"), Tool: query.Get("tool"), Rule: query.Get("rule")}
	status := query.Get("stop")
	if status != "" && !slices.Contains(timeline.Statuses, status) {
		return filter, badRequest("stop must be one of %s.", strings.Join(timeline.Statuses, ", "))
	}
	timeline.SelectStatus(&filter, status)
	switch query.Get("refused") {
	case "true", "on":
		filter.Refused = true
	case "":
	default:
		return filter, badRequest("refused must be true, or be left out.")
	}
	for _, pair := range query["context"] {
		name, value, ok := strings.Cut(pair, "=")
		if _, repeated := filter.Context[name]; !ok || repeated {
			return filter, badRequest("context must be KEY=VALUE, with each key once.")
		}
		if filter.Context == nil {
			filter.Context = map[string]string{}
		}
		filter.Context[name] = value
	}
	if cursor := query.Get("cursor"); cursor != "" {
		started, run, _ := strings.Cut(cursor, "_")
		if filter.After.Run = run; run == "" || filter.After.Started.UnmarshalText([]byte(started)) != nil {
			return filter, errBadCursor
		}
	}
	return filter, nil
}

// listRuns returns a page of runs, and the cursor of the next if there is one.
func listRuns(r *request, filter journal.Filter, size int) (_ []journal.Summary, next string, _ error) {
	filter.Limit = size + 1
	runs, err := r.source.List(r.Context(), filter)
	if err != nil || len(runs) <= size {
		return runs, "", err
	}
	last := runs[size-1]
	return runs[:size], last.Started.UTC().Format(time.RFC3339Nano) + "_" + last.Run, nil
}

func (s *Server) runs(r *request) (*view, error) {
	query := r.URL.Query()
	filter, err := filterOf(query)
	if err != nil {
		return nil, err
	}
	runs, next, err := listRuns(r, filter, runsPerPage)
	if err != nil {
		return nil, err
	}
	query.Del("cursor")
	list := &runList{Filter: filter, Status: query.Get("stop"), Statuses: timeline.Statuses, Filtered: !reflect.ValueOf(filter).IsZero(),
		Runs: runs, CSV: "runs.csv?" + query.Encode()}
	if filter.After.Run != "" {
		list.Newest = "?" + query.Encode()
	}
	if next != "" {
		query.Set("cursor", next)
		list.Older = "?" + query.Encode()
	}
	list.Count, err = s.countRuns(r, list)
	v := &view{template: "runs", Title: "Runs", Section: "runs", Data: list}
	if filter.Text == "" { // a search may read the whole index, so it is not repeated unasked
		v.Refresh = 3000
	}
	return v, err
}

// countRuns says how many runs match, on all pages together.
func (s *Server) countRuns(r *request, list *runList) (string, error) {
	if list.Older == "" && list.Newest == "" {
		return english.Plural(len(list.Runs), "run", ""), nil
	}
	filter := list.Filter
	// The store would also count the runs that match only by a masked value. And it has no index for a rule
	// together with a tool, so it would read many runs for each that it counts.
	if timeline.ReadsMaskable(filter) || filter.Rule != "" && filter.Tool != "" {
		return "More than " + english.Plural(runsPerPage, "run", ""), nil
	}
	filter.After = journal.Cursor{}
	most := mostCountedWithFilter
	if reflect.ValueOf(filter).IsZero() {
		most = mostCounted
	}
	filter.Limit = most + 1
	count, err := s.config.Store.CountRuns(r.Context(), filter)
	if count > most {
		return "More than " + humanize.Comma(int64(most)) + " runs", err
	}
	return english.Plural(count, "run", ""), err
}

func (s *Server) downloadRuns(w http.ResponseWriter, r *request) error {
	filter, err := filterOf(r.URL.Query())
	if err != nil {
		return err
	}
	attach(w, "text/csv", "runs.csv")
	err = timeline.WriteCSV(w, r.source.All(r.Context(), filter))
	if err != nil {
		panic(http.ErrAbortHandler) // so that the browser does not keep part of the list as if it were all
	}
	return nil
}

func (s *Server) downloadRun(w http.ResponseWriter, r *request) error {
	run, err := r.readRun(r.FormValue("id"))
	if err != nil {
		return err
	}
	attach(w, "application/jsonl", "run.jsonl")
	return run.Export(w)
}

func attach(w http.ResponseWriter, mediaType, name string) {
	w.Header().Set("Content-Type", mediaType+"; charset=utf-8")
	w.Header().Set("Content-Disposition", "attachment; filename="+name)
}
