package dashboard

import (
	"bytes"
	"embed"
	"errors"
	"html/template"
	"net/http"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/toolgate/toolgate/internal/timeline"
	"github.com/toolgate/toolgate/journal"
)

//go:embed pages static
var files embed.FS

var templates = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(template.FuncMap{
		"text": shown, "line": timeline.Line, "json": indented, "status": timeline.Status, "label": label, "tone": timeline.Tone,
		"duration": timeline.Duration, "tokens": timeline.Tokens, "number": humanize.Comma, "ago": humanize.Time,
		"usd": dollars, "cost": roughCost, "brief": brief, "plural": english.Plural, "subject": subject, "fields": fieldsOf,
		"stamp": func(t time.Time) string { return t.Local().Format("2006-01-02 15:04:05 MST") },
	}).ParseFS(files, "pages/*.html"))
})

// A view is a page, ready to render.
type view struct {
	template string
	Title    string
	Section  string // of the navigation
	Refresh  int    // milliseconds between updates; 0 for none
	Version  string // lets an update be answered without rendering if nothing changed
	Waiting  string // how many calls wait for approval
	Data     any
}

var (
	errNoPage     = errors.New("there is no such page")
	errBadRequest = errors.New("the request is not one that these pages make")
)

// page serves a view. A nil one means that nothing has changed.
func (s *Server) page(build func(*http.Request) (*view, error)) http.Handler {
	return s.action(func(w http.ResponseWriter, r *http.Request) error {
		v, err := build(r)
		if err != nil {
			return err
		}
		if v == nil {
			w.WriteHeader(http.StatusNoContent)
			return nil
		}
		return s.render(w, r, http.StatusOK, v)
	})
}

// action shows a handler's error as a page.
func (s *Server) action(handle func(http.ResponseWriter, *http.Request) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		err := handle(w, r)
		if err == nil {
			return
		}
		status, title, advice := explain(err)
		data := struct{ Error, Advice, Run string }{s.config.Policy.Text(err.Error()), advice, r.PostFormValue("run")}
		if err := s.render(w, r, status, &view{template: "problem", Title: title, Data: data}); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	})
}

func explain(err error) (status int, title, advice string) {
	switch {
	case errors.Is(err, journal.ErrNotFound), errors.Is(err, errNoPage):
		return http.StatusNotFound, "Not found", "Check the address, or search the list of runs."
	case errors.Is(err, journal.ErrNotPending):
		return http.StatusConflict, "Nothing was decided", "The call has been decided or checked again since the page was drawn. Look at the run as it is now."
	case errors.Is(err, journal.ErrBusy):
		return http.StatusConflict, "Nothing was decided", "Nothing was decided. Another process has this run, and may be asking about the call itself. Decide there, or try again once it stops."
	case errors.Is(err, errSameID):
		return http.StatusConflict, "Nothing was decided", "Decide the other waiting call of this run first."
	case errors.Is(err, errBadRequest):
		return http.StatusBadRequest, "Bad request", "Go back, reload the page and try again."
	}
	return http.StatusInternalServerError, "Something went wrong", "Check that the store can be reached, then reload."
}

func (s *Server) render(w http.ResponseWriter, r *http.Request, status int, v *view) error {
	v.Waiting = s.waitingCount(r.Context())
	var page bytes.Buffer
	if err := templates().ExecuteTemplate(&page, v.template, v); err != nil {
		return err
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	w.Write(page.Bytes())
	return nil
}
