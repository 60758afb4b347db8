package dashboard

import (
	"net/http"
	"net/url"
	"reflect"
	"strings"
	"time"

	"github.com/toolgate/toolgate/internal/timeline"
	"github.com/toolgate/toolgate/journal"
)

const runsPerPage = 50

type runList struct {
	Filter             journal.Filter
	Stops              []journal.StopReason
	Filtered           bool
	Runs               []journal.Summary
	Older, Newest, CSV string // links
}

func filterOf(query url.Values) (journal.Filter, error) {
	filter := journal.Filter{Text: strings.TrimSpace(query.Get("q")), Owner: query.Get("owner"),
		Stop: journal.StopReason(query.Get("stop")), Refused: query.Has("refused")}
	for _, pair := range query["context"] {
		name, value, _ := strings.Cut(pair, "=")
		if filter.Context == nil {
			filter.Context = map[string]string{}
		}
		filter.Context[name] = value
	}
	filter.After.Run = query.Get("after")
	if filter.After.Run != "" {
		if err := filter.After.Started.UnmarshalText([]byte(query.Get("started"))); err != nil {
			return filter, errBadRequest
		}
	}
	return filter, nil
}

// listPage returns some runs, and links to the first page and the next if there are such.
func (s *Server) listPage(r *http.Request, filter journal.Filter, size int) (runs []journal.Summary, newest, older string, err error) {
	filter.Limit = size + 1
	runs, err = s.source.List(r.Context(), filter)
	if err != nil {
		return nil, "", "", err
	}
	query := withoutCursor(r)
	if filter.After.Run != "" {
		newest = "?" + query.Encode()
	}
	if len(runs) > size {
		runs = runs[:size]
		query.Set("after", runs[size-1].Run)
		query.Set("started", runs[size-1].Started.UTC().Format(time.RFC3339Nano))
		older = "?" + query.Encode()
	}
	return runs, newest, older, nil
}

func withoutCursor(r *http.Request) url.Values {
	query := r.URL.Query()
	query.Del("after")
	query.Del("started")
	return query
}

func (s *Server) runs(r *http.Request) (*view, error) {
	filter, err := filterOf(r.URL.Query())
	if err != nil {
		return nil, err
	}
	list := &runList{Filter: filter, Stops: timeline.StopReasons, Filtered: !reflect.ValueOf(filter).IsZero(), CSV: "runs.csv?" + withoutCursor(r).Encode()}
	list.Runs, list.Newest, list.Older, err = s.listPage(r, filter, runsPerPage)
	v := &view{template: "runs", Title: "Runs", Section: "runs", Data: list}
	if filter.Text == "" { // a search may read the whole index, so it is not repeated unasked
		v.Refresh = 3000
	}
	return v, err
}

func (s *Server) downloadRuns(w http.ResponseWriter, r *http.Request) error {
	filter, err := filterOf(r.URL.Query())
	if err != nil {
		return err
	}
	attach(w, "text/csv", "runs.csv")
	err = timeline.WriteCSV(w, s.source.All(r.Context(), filter))
	if err != nil {
		panic(http.ErrAbortHandler) // so that the browser does not keep part of the list as if it were all
	}
	return nil
}

func (s *Server) downloadRun(w http.ResponseWriter, r *http.Request) error {
	run, err := s.source.Run(r.Context(), r.FormValue("id"))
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
