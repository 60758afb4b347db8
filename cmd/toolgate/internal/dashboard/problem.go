package dashboard

import (
	"errors"
	"fmt"
	"log"
	"net/http"

	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/store"
)

// A problem is an error as a page or the API reports it.
type problem struct {
	status  int
	Code    string `json:"code"`
	Message string `json:"message"`
	// Approval is set if a decision came too late. It says who decided what.
	Approval *approval `json:"approval,omitempty"`
}

func (p *problem) Error() string { return p.Message }

func newProblem(status int, code, format string, args ...any) *problem {
	return &problem{status: status, Code: code, Message: fmt.Sprintf(format, args...)}
}

func badRequest(format string, args ...any) *problem {
	return newProblem(http.StatusBadRequest, "bad_request", format, args...)
}

var (
	errNoPage      = newProblem(http.StatusNotFound, "not_found", "There is nothing at this address, or not for this method.")
	errBadForm     = badRequest("The request is not one that these pages make. Go back, reload the page and try again.")
	errSignedOut   = newProblem(http.StatusUnauthorized, "unauthorized", `Sign in, or send a token from "toolgate users create" as a bearer token.`)
	errUnavailable = newProblem(http.StatusServiceUnavailable, "unavailable", "The store cannot be reached.")
	errSameID      = newProblem(http.StatusConflict, "same_id", "Nothing was decided. An earlier call of this run has the same id, and must be decided first.")
)

// explain returns what the sender of a request may be told of an error.
func explain(r *request, err error) *problem {
	if p, ok := errors.AsType[*problem](err); ok {
		return p
	}
	if r.person.Role == anyone {
		log.Print(err)
		return errUnavailable
	}
	text := r.Policy.Text(err.Error())
	switch {
	case errors.Is(err, journal.ErrNotFound), errors.Is(err, store.ErrNoKey), errors.Is(err, store.ErrNoUser):
		return newProblem(http.StatusNotFound, "not_found", "Not found: %s.", text)
	case errors.Is(err, store.ErrKeyExists), errors.Is(err, store.ErrRevoked):
		return newProblem(http.StatusConflict, "conflict", "Nothing was changed: %s.", text)
	case errors.Is(err, journal.ErrNotPending):
		return newProblem(http.StatusConflict, "not_pending", "Nothing was decided. No such call is waiting: look at the run as it is now.")
	case errors.Is(err, journal.ErrBusy):
		return newProblem(http.StatusConflict, "busy",
			"Nothing was decided. Another process has this run, and may be asking about the call itself. Decide there, or try again once it stops.")
	}
	return newProblem(http.StatusInternalServerError, "internal", "Something went wrong: %s.", text)
}

// fail answers a request with an error.
func (s *Server) fail(w http.ResponseWriter, r *request, err error) {
	p := explain(r, err)
	if isAPI(r.Request) {
		writeProblem(w, p)
		return
	}
	v := &view{template: "problem", Title: http.StatusText(p.status), Data: struct{ Message, Run string }{p.Message, r.PostFormValue("run")}}
	if p == errSignedOut {
		v = signInView(r, pageAskedFor(r), "")
	}
	if s.render(w, r, p.status, v) != nil {
		http.Error(w, p.Message, p.status)
	}
}

type problemBody struct {
	Error *problem `json:"error"`
}

func writeProblem(w http.ResponseWriter, p *problem) {
	if p.status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	writeJSON(w, p.status, problemBody{p}) // a problem always encodes
}
