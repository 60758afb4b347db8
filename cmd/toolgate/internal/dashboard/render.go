package dashboard

import (
	"bytes"
	"embed"
	"html/template"
	"net/http"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/toolgate/toolgate/internal/timeline"
)

//go:embed pages static
var files embed.FS

var templates = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(template.FuncMap{
		"text": shown, "line": timeline.Line, "json": indented, "status": shownStatus, "label": label, "tone": tone,
		"duration": timeline.Duration, "tokens": timeline.Tokens, "number": humanize.Comma, "ago": humanize.Time,
		"usd": dollars, "cost": roughCost, "runCost": timeline.Cost, "brief": brief, "plural": english.Plural, "subject": subject, "fields": fieldsOf,
		"stamp": func(t time.Time) string { return t.Local().Format("2006-01-02 15:04:05 MST") },
		"date":  func(t time.Time) string { return t.UTC().Format(time.DateOnly) },
	}).ParseFS(files, "pages/*.html"))
})

// A view is a page, ready to render.
type view struct {
	template string
	Title    string
	Section  string // of the navigation
	Refresh  int    // milliseconds between updates; 0 for none
	Version  string // lets an update be answered without rendering if nothing changed
	Data     any

	Person   person
	SignedIn bool
	Waiting  string // how many calls wait for approval
}

// page serves a view. A nil one means that nothing has changed.
func (s *Server) page(build func(*request) (*view, error)) handler {
	return func(w http.ResponseWriter, r *request) error {
		v, err := build(r)
		if err != nil {
			return err
		}
		if v == nil {
			w.WriteHeader(http.StatusNoContent)
			return nil
		}
		return s.render(w, r, http.StatusOK, v)
	}
}

func (s *Server) render(w http.ResponseWriter, r *request, status int, v *view) error {
	if r.person.Role != anyone {
		v.Person, v.SignedIn, v.Waiting = r.person, !r.bySecret(), s.waitingCount(r.Context())
	}
	var page bytes.Buffer
	if err := templates().ExecuteTemplate(&page, v.template, v); err != nil {
		return err
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	w.Write(page.Bytes())
	return nil
}
