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
)

// cardsPerPage is how many cards the queue shows at first, and how many more on request.
const cardsPerPage = 50

type queuePage struct {
	Cards     []*card
	NextLimit int // 0 if no card was left out
}

func (s *Server) approvals(r *http.Request) (*view, error) {
	limit, _ := strconv.Atoi(r.FormValue("limit"))
	limit = max(limit, cardsPerPage)
	cards, err := s.oldestCards(r.Context(), limit)
	if err != nil {
		return nil, err
	}
	page := &queuePage{Cards: cards}
	if len(cards) > limit {
		page.Cards, page.NextLimit = cards[:limit], limit+cardsPerPage
	}
	return &view{template: "approvals", Title: "Approvals", Section: "approvals", Refresh: 2000, Data: page}, nil
}

// oldestCards returns the open cards of the runs that wait, oldest first. If there are more than
// limit, it returns one more than that.
func (s *Server) oldestCards(ctx context.Context, limit int) (cards []*card, _ error) {
	var waiting []journal.Summary
	for summary, err := range timeline.Summaries(ctx, s.config.Journal, journal.Filter{Pending: true}) {
		if err != nil {
			return nil, err
		}
		waiting = append(waiting, summary)
	}
	for _, summary := range slices.Backward(waiting) {
		// No call is older than its run, so this run and the later ones need not be read.
		if len(cards) > limit && summary.Started.After(cards[limit].Asked) {
			break
		}
		run, err := s.source.Run(ctx, summary.Run)
		if errors.Is(err, journal.ErrNotFound) {
			continue
		} else if err != nil {
			return nil, err
		}
		cards = append(cards, s.openCards(run)...)
		slices.SortStableFunc(cards, func(a, b *card) int { return a.Asked.Compare(b.Asked) })
		if len(cards) > limit {
			cards = cards[:limit+1]
		}
	}
	return cards, nil
}

// A callPage shows one card alone.
type callPage struct {
	Card    *card
	TooLate bool // the request was a decision, and the call no longer waited for one
}

func (s *Server) call(r *http.Request) (*view, error) {
	return s.callView(r.Context(), r.FormValue("run"), r.FormValue("verdict"), false)
}

func (s *Server) callView(ctx context.Context, runID, verdict string, tooLate bool) (*view, error) {
	run, err := s.source.Run(ctx, runID)
	if err != nil {
		return nil, err
	}
	c, err := findCard(s.cards(run), verdict)
	if err != nil {
		return nil, err
	}
	return &view{template: "call", Title: "Approval", Section: "approvals", Refresh: 700, Data: &callPage{c, tooLate}}, nil
}

// exactInput shows an approver who asks for it all that would run. It does so only while the call waits.
func (s *Server) exactInput(w http.ResponseWriter, r *http.Request) error {
	records, err := timeline.Records(r.Context(), s.config.Journal, r.FormValue("id"))
	if err != nil {
		return err
	}
	c, err := waitingCard(records, r.FormValue("verdict"))
	if err != nil {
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
	runs, _ := s.config.Journal.List(ctx, journal.Filter{Pending: true, Limit: most + 1})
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
