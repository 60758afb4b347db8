package dashboard

import (
	"net/http"
	"net/url"
	"slices"

	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/store"
)

// isInterrupted reports whether a run has more to do, and waits for nothing but to be taken up. Only its
// client can go on with an external run.
func isInterrupted(run journal.Summary) bool {
	needsMessage := []journal.StopReason{journal.StopDone, journal.StopInput, journal.StopRefusal, journal.StopContext}
	return run.Via == "" && run.Pending == 0 && (run.Stalled || run.Stop != "" && !slices.Contains(needsMessage, run.Stop))
}

// A resumption is how a run stands with this process, which may go on with it.
type resumption struct {
	Resuming    bool
	Interrupted bool   // and not being resumed
	CanResume   bool   // the reader gets the button
	Failure     string // why it could not go on last time
}

func (s *Server) resumptionOf(r *request, run journal.Summary) resumption {
	resuming, failure := s.resumer.status(run.Run)
	next := resumption{Resuming: resuming, Interrupted: !resuming && isInterrupted(run)}
	next.CanResume = next.Interrupted && s.config.Resume != nil && r.person.CanDecide()
	if failure != nil && next.Interrupted {
		next.Failure = r.Policy.Text(failure.Error())
	}
	return next
}

func (s *Server) resumeByForm(w http.ResponseWriter, r *request) error {
	run := r.PostFormValue("run")
	if _, err := s.resume(r, run); err != nil && err != errCannotResume { // the run's page shows how it stands
		return err
	}
	return r.redirect(w, "run?id="+url.QueryEscape(run))
}

var errCannotResume = newProblem(http.StatusConflict, "cannot_resume",
	"The run is done, running or waiting for somebody, or only the program that started it can go on with it.")

// resume goes on with an interrupted run in the background.
func (s *Server) resume(r *request, id string) (journal.Summary, error) {
	run, err := r.source.Summary(r.Context(), id)
	if err != nil {
		return run, err
	}
	if !isInterrupted(run) || s.config.Resume == nil {
		return run, errCannotResume
	}
	if err := s.config.Store.AddChange(r.Context(), store.Change{By: r.person.Name, Action: "run.resume", Subject: id}); err != nil {
		return run, err
	}
	s.resumer.start(run.Run, run.Owner, false)
	return run, nil
}
