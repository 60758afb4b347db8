package dashboard

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/toolgate/toolgate/internal/timeline"
	"github.com/toolgate/toolgate/journal"
)

const approvalsPerPage = 20

// A request is a call that waits for a decision.
type request struct {
	Run    *timeline.Run
	Step   *timeline.Step
	Others int // of its run that wait too
}

type approvalList struct {
	Requests      []request
	Older, Newest string
}

func requestsOf(run *timeline.Run) (requests []request) {
	waiting := run.Waiting()
	for _, step := range waiting {
		requests = append(requests, request{run, step, len(waiting) - 1})
	}
	return requests
}

func (s *Server) approvals(r *http.Request) (*view, error) {
	filter, err := filterOf(r.URL.Query())
	if err != nil {
		return nil, err
	}
	filter.Pending = true
	runs, newest, older, err := s.listPage(r, filter, approvalsPerPage)
	if err != nil {
		return nil, err
	}
	list := &approvalList{Newest: newest, Older: older}
	for _, summary := range runs {
		if run, err := s.source.Run(r.Context(), summary.Run); err == nil {
			list.Requests = append(list.Requests, requestsOf(run)...)
		} else if !errors.Is(err, journal.ErrNotFound) {
			return nil, err
		}
	}
	return &view{template: "approvals", Title: "Approvals", Section: "approvals", Refresh: 2000, Data: list}, nil
}

// exactInput shows an approver who asks for it all that would run. It does so only while the call waits.
func (s *Server) exactInput(w http.ResponseWriter, r *http.Request) error {
	records, err := timeline.Records(r.Context(), s.config.Journal, r.FormValue("id"))
	if err != nil {
		return err
	}
	for _, step := range timeline.Read(records).Waiting() {
		if strconv.FormatInt(step.Judged, 10) == r.FormValue("verdict") {
			w.Header().Set("Content-Type", "text/plain; charset=utf-8")
			fmt.Fprintln(w, indented(step.Call.Input))
			return nil
		}
	}
	return journal.ErrNotPending
}

// decide settles the very verdict that was shown. An id alone would not do: a call can come to
// wait again for a new reason, and a model can use one id twice.
func (s *Server) decide(w http.ResponseWriter, r *http.Request) error {
	shown, err := strconv.ParseInt(r.PostFormValue("verdict"), 10, 64)
	choice := r.PostFormValue("decision")
	if err != nil || choice != "approve" && choice != "deny" {
		return errBadRequest
	}
	run, err := s.source.Run(r.Context(), r.PostFormValue("run"))
	if err != nil {
		return err
	}
	waiting := run.Waiting()
	i := slices.IndexFunc(waiting, func(step *timeline.Step) bool { return step.Judged == shown })
	if i < 0 {
		return journal.ErrNotPending
	}
	id := waiting[i].Call.ID
	if slices.ContainsFunc(waiting[:i], func(step *timeline.Step) bool { return step.Call.ID == id }) {
		return fmt.Errorf("%w: an earlier call has the same id, and must be decided first", journal.ErrNotPending)
	}
	decision := journal.Decision{ID: id, Approved: choice == "approve", By: s.config.Operator, Reason: strings.TrimSpace(r.PostFormValue("reason"))}
	if err := journal.Decide(r.Context(), s.config.Journal, run.Run, run.Owner, decision); err != nil {
		return err
	}
	return s.resumeByHand(w, r)
}

// resumeByHand goes on with a run that stopped for approval and has no call left to decide.
func (s *Server) resumeByHand(w http.ResponseWriter, r *http.Request) error {
	run, err := timeline.Find(r.Context(), s.config.Journal, r.PostFormValue("run"))
	if err != nil {
		return err
	}
	if decided := r.PostForm.Has("decision"); run.Pending == 0 && (run.Stop == journal.StopApproval || decided) {
		s.resumer.start(run.Run, run.Owner, decided)
	}
	http.Redirect(w, r, "/"+s.token+"/run?id="+url.QueryEscape(run.Run), http.StatusSeeOther)
	return nil
}
