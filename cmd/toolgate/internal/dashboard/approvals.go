package dashboard

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"

	"github.com/toolgate/toolgate/internal/timeline"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/store"
)

// cardsPerPage is how many cards the queue shows at first, and how many more on request.
const cardsPerPage = 50

type queuePage struct {
	Cards     []*card
	Approved  []*card // and not run
	NextLimit int     // 0 if no card was left out
}

func (s *Server) approvals(r *request) (*view, error) {
	limit, _ := strconv.Atoi(r.FormValue("limit"))
	limit = max(limit, cardsPerPage)
	waiting, moreWaiting, err := s.waitingCards(r, limit)
	if err != nil {
		return nil, err
	}
	approved, moreApproved, err := s.approvedCards(r, limit)
	if err != nil {
		return nil, err
	}
	page := &queuePage{Cards: waiting, Approved: approved}
	if moreWaiting || moreApproved {
		page.NextLimit = limit + cardsPerPage
	}
	return &view{template: "approvals", Title: "Approvals", Section: "approvals", Refresh: 2000, Data: page}, nil
}

// waitingCards returns the oldest calls that wait for a decision.
func (s *Server) waitingCards(r *request, limit int) (_ []*card, more bool, _ error) {
	return s.oldestCards(r, journal.Filter{Pending: true}, (*card).Waiting, limit)
}

// approvedCards returns the oldest calls that were approved and have not run.
func (s *Server) approvedCards(r *request, limit int) (_ []*card, more bool, _ error) {
	return s.oldestCards(r, journal.Filter{Approved: true}, (*card).isOwed, limit)
}

// oldestCards returns the wanted cards of the runs that match, oldest first.
func (s *Server) oldestCards(r *request, filter journal.Filter, wanted func(*card) bool, limit int) (cards []*card, more bool, _ error) {
	var runs []journal.Summary
	for summary, err := range timeline.Summaries(r.Context(), s.config.Store.Journal(), filter) {
		if err != nil {
			return nil, false, err
		}
		runs = append(runs, summary)
	}
	for _, summary := range slices.Backward(runs) {
		// No call is older than its run, so this run and the later ones need not be read.
		if len(cards) > limit && summary.Started.After(cards[limit].Asked) {
			break
		}
		run, err := r.readRun(summary.Run)
		if errors.Is(err, journal.ErrNotFound) {
			continue
		} else if err != nil {
			return nil, false, err
		}
		cards = append(cards, slices.DeleteFunc(s.cards(r, run), func(c *card) bool { return !wanted(c) })...)
		slices.SortStableFunc(cards, func(a, b *card) int { return a.Asked.Compare(b.Asked) })
	}
	return cards[:min(len(cards), limit)], len(cards) > limit, nil
}

// A callPage shows one card alone.
type callPage struct {
	Card    *card
	TooLate bool // the request was a decision, and the call no longer waited for one
}

func (s *Server) call(r *request) (*view, error) {
	return s.callView(r, r.FormValue("run"), r.FormValue("verdict"), false)
}

func (s *Server) callView(r *request, run, verdict string, tooLate bool) (*view, error) {
	c, err := s.readCard(r, run, verdict)
	if err != nil {
		return nil, err
	}
	return &view{template: "call", Title: "Approval", Section: "approvals", Refresh: 700, Data: &callPage{c, tooLate}}, nil
}

func (s *Server) readCard(r *request, id, verdict string) (*card, error) {
	run, err := r.readRun(id)
	if err != nil {
		return nil, err
	}
	return findCard(s.cards(r, run), verdict)
}

// exactInput shows an approver who asks for it all that would run. It does so only while the call waits.
func (s *Server) exactInput(w http.ResponseWriter, r *request) error {
	records, err := timeline.Records(r.Context(), s.config.Store.Journal(), r.FormValue("id"))
	if err != nil {
		return err
	}
	c, err := waitingCard(records, r.FormValue("verdict"))
	if err != nil {
		return err
	}
	unmasking := store.Change{By: r.person.Name, Action: "run.unmask", Subject: c.Run.Run, Detail: "call " + c.Call.ID}
	if err := s.config.Store.AddChange(r.Context(), unmasking); err != nil {
		return err
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	fmt.Fprintln(w, indented(c.Call.Input))
	return nil
}

// waitingCard returns a verdict's card, with nothing masked, if the verdict still waits.
func waitingCard(records []journal.Record, verdict string) (*card, error) {
	c, err := findCard(cardsOf(timeline.Read(records)), verdict)
	if err != nil || !c.Waiting() {
		return nil, journal.ErrNotPending
	}
	return c, nil
}

// waitingCount returns the number of waiting calls, for the navigation. It is "" if there is none.
func (s *Server) waitingCount(ctx context.Context) string {
	const most = 99
	// If this fails, the page goes without its count: it may be the one that reports the failure.
	runs, _ := s.config.Store.Journal().List(ctx, journal.Filter{Pending: true, Limit: most + 1})
	calls := 0
	for _, run := range runs {
		calls += run.Pending
	}
	switch {
	case calls > most:
		return fmt.Sprint(most, "+")
	case calls > 0:
		return fmt.Sprint(calls)
	}
	return ""
}
