package dashboard

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate/internal/timeline"
	"github.com/toolgate/toolgate/journal"
)

// A decision waits this long for its run, which another decision may have for a moment.
const (
	busyWait  = 3 * time.Second
	busyRetry = 25 * time.Millisecond
)

// decideByForm answers with a page that shows that card alone. In a browser with no JavaScript, the
// second half of a double click lands on that page, which has nothing to press.
func (s *Server) decideByForm(w http.ResponseWriter, r *request) error {
	run, verdict, choice := r.PostFormValue("run"), r.PostFormValue("verdict"), r.PostFormValue("decision")
	if verdict == "" || choice != "approve" && choice != "deny" {
		return errBadForm
	}
	err := s.decide(r, run, verdict, choice == "approve", r.PostFormValue("reason"))
	if errors.Is(err, journal.ErrNotPending) {
		v, err := s.callView(r, run, verdict, true)
		if err != nil {
			return err
		}
		v.Refresh = 0 // the page's address is this one, which answers only to POST
		return s.render(w, r, http.StatusConflict, v)
	}
	if err != nil {
		return err
	}
	return r.redirect(w, "call?"+url.Values{"run": {run}, "verdict": {verdict}}.Encode())
}

// decide records the person's decision on a verdict, and goes on with the run if that was its last.
func (s *Server) decide(r *request, run, verdict string, approved bool, reason string) error {
	// A second click abandons this request, which must not leave a decided run standing still.
	ctx := context.WithoutCancel(r.Context())
	decision := journal.Decision{Approved: approved, By: r.person.Name, Reason: strings.TrimSpace(reason)}
	err := s.record(ctx, run, verdict, decision)
	for deadline := time.Now().Add(busyWait); errors.Is(err, journal.ErrBusy) && time.Now().Before(deadline); {
		time.Sleep(busyRetry)
		err = s.record(ctx, run, verdict, decision)
	}
	if err != nil {
		return err
	}
	summary, err := timeline.Find(ctx, s.config.Store.Journal(), run)
	if err == nil && summary.Pending == 0 && summary.Via == "" { // a client's request goes on by itself
		s.resumer.start(summary.Run, summary.Owner, true)
	}
	return err
}

// record stores a decision on the very verdict that was shown.
func (s *Server) record(ctx context.Context, run, verdict string, decision journal.Decision) error {
	runs := s.config.Store.Journal()
	records, err := timeline.Records(ctx, runs, run)
	if err != nil {
		return err
	}
	c, err := waitingCard(records, verdict)
	if err != nil {
		return err
	}
	decision.ID = c.Call.ID
	return journal.DecideIf(ctx, runs, run, c.Run.Owner, decision, func(records []journal.Record) error {
		return checkVerdict(records, verdict)
	})
}

// checkVerdict returns an error unless a decision on the verdict's call id would settle that verdict.
func checkVerdict(records []journal.Record, verdict string) error {
	c, err := waitingCard(records, verdict)
	if err != nil {
		return err
	}
	// A decision goes to the first waiting call that has its id, in any thread.
	slots := journal.Replay(records).Unfinished()
	first := slices.IndexFunc(slots, func(slot *journal.Slot) bool { return slot.Pending() && slot.Use.ID == c.Call.ID })
	if first < 0 {
		return journal.ErrNotPending
	}
	if slots[first].Thread != c.Thread || !bytes.Equal(slots[first].Call.Input, c.Call.Input) {
		return errSameID
	}
	return nil
}
