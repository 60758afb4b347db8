package dashboard

import (
	"net/http"
	"strings"

	"github.com/toolgate/toolgate/store"
)

// anyone is the role of a path that needs no sign-in.
const anyone store.Role = ""

// A handler answers a request, or returns an error for [Server.fail] to show.
type handler func(http.ResponseWriter, *request) error

// A route is a path and the least role that may use it.
type route struct {
	pattern string
	role    store.Role
	handle  handler
}

func (s *Server) pages() []route {
	return []route{
		{"GET /static/{file}", anyone, serveStatic},
		{"GET /healthz", anyone, s.health},
		{"POST /sign-in", anyone, s.signInWithToken},
		{"GET /oidc", anyone, s.startOIDC},
		{"GET /oidc-callback", anyone, s.finishOIDC},
		{"POST /sign-out", anyone, s.signOut},

		{"GET /{$}", store.Viewer, s.page(s.overview)},
		{"GET /spend", store.Viewer, s.page(s.spend)},
		{"GET /runs", store.Viewer, s.page(s.runs)},
		{"GET /runs.csv", store.Viewer, s.downloadRuns},
		{"GET /run", store.Viewer, s.page(s.run)},
		{"GET /run.jsonl", store.Viewer, s.downloadRun},
		{"GET /approvals", store.Viewer, s.page(s.approvals)},
		{"GET /call", store.Viewer, s.page(s.call)},

		{"GET /input", store.Approver, s.exactInput},
		{"POST /decide", store.Approver, s.decideByForm},
		{"POST /resume", store.Approver, s.resumeByForm},

		{"GET /keys", store.Admin, s.page(s.keys)},
		{"POST /keys", store.Admin, s.changeKeyByForm},
		{"GET /users", store.Admin, s.page(s.users)},
		{"POST /users", store.Admin, s.changeUserByForm},
		{"GET /changes", store.Admin, s.page(s.changes)},

		{"/", store.Viewer, func(http.ResponseWriter, *request) error { return errNoPage }},
	}
}

func (s *Server) routes() http.Handler {
	mux := http.NewServeMux()
	for _, route := range append(s.pages(), s.apiRoutes()...) {
		mux.HandleFunc(route.pattern, func(w http.ResponseWriter, original *http.Request) {
			r := &request{Request: original, visit: original.Context().Value(visitKey{}).(visit)}
			err := s.authorize(r, route.role)
			if err == nil {
				err = route.handle(w, r)
			}
			if err != nil {
				s.fail(w, r, err)
			}
		})
	}
	return mux
}

func serveStatic(w http.ResponseWriter, r *request) error {
	if strings.Contains(r.PathValue("file"), "/") { // it was escaped, and could lead to the templates
		return errNoPage
	}
	http.FileServerFS(files).ServeHTTP(w, r.Request)
	return nil
}

func (s *Server) health(w http.ResponseWriter, r *request) error {
	if err := s.config.Store.Ping(r.Context()); err != nil {
		return err
	}
	w.Write([]byte("ok\n"))
	return nil
}
