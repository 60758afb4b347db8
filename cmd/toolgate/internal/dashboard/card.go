package dashboard

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/toolgate/toolgate/internal/timeline"
	"github.com/toolgate/toolgate/journal"
)

// A card shows one request for approval, and what became of it.
//
// It stands for one pending verdict: the record that holds the call's input and why it must wait.
// A call's id would not do, since a model can use one id twice and a call can come to wait again
// for a new reason. A record never changes, so a decision that names it is about what was shown.
type card struct {
	Run     *timeline.Run
	Verdict string // see verdictID
	Thread  string
	Call    *journal.Call
	Asked   time.Time
	Input   json.RawMessage
	Masked  bool // Input is not all that would run
	Context journal.Context
	// Briefing is set while the call waits.
	Briefing *journal.Briefing

	Decision *journal.Decision
	Decided  time.Time
	Status   string // of the call; "pending" only while this verdict waits
	Final    bool   // nothing more will happen to this verdict
	Failure  string // why the run could not go on after the decision

	CanDecide, CanResume bool // whether the reader gets those buttons
}

// Waiting reports whether the card can be decided.
func (c *card) Waiting() bool { return c.Status == "pending" }

// isOwed reports whether the call was approved, and has neither started nor been given to its client.
func (c *card) isOwed() bool { return c.Status == "decided" && c.Decision.Approved }

// verdictID names a verdict's record. The time is part of it because a run can be deleted, and
// another made with the same id and the same record numbers.
func verdictID(run string, record journal.Record) string {
	sum := sha256.Sum256(fmt.Append(nil, record.Seq, record.Time.UnixMicro(), " ", run))
	return strconv.FormatUint(binary.BigEndian.Uint64(sum[:]), 10)
}

// cardsOf returns a card for each request for approval that a run has made, oldest first.
func cardsOf(run *timeline.Run) (cards []*card) {
	type callKey struct{ thread, id string }
	unfinished := map[callKey]*card{}
	finish := func(key callKey, status string) {
		if c := unfinished[key]; c != nil {
			c.Status, c.Final = status, true
			delete(unfinished, key)
		}
	}
	waiting := map[int64]*timeline.Step{}
	for _, step := range run.Waiting() {
		waiting[step.Judged] = step
	}
	var context journal.Context
	for _, record := range run.Records {
		switch record.Kind {
		case journal.KindStart:
			context = record.Start.Context
		case journal.KindCall:
			key := callKey{record.Thread, record.Call.ID}
			switch admitted := record.Call.Verdict == journal.Admitted; {
			case record.Call.Verdict == journal.Pending:
				finish(key, "asked again")
				unfinished[key] = newCard(run, record, context, waiting[record.Seq])
				cards = append(cards, unfinished[key])
			case admitted && record.Call.External != nil: // its result may never be reported
				finish(key, "delivered")
			case admitted && unfinished[key] != nil:
				unfinished[key].Status = "running"
			}
		case journal.KindDecision:
			key := callKey{record.Thread, record.Decision.ID}
			if c := unfinished[key]; c != nil {
				c.Decision, c.Decided, c.Status = record.Decision, record.Time, "decided"
			}
			if run.Via != "" && !record.Decision.Approved { // the client may never come back to hear of it
				finish(key, string(journal.StatusDenied))
			}
		case journal.KindResult:
			finish(callKey{record.Thread, record.Result.ID}, string(record.Result.Status))
		}
	}
	return cards
}

// newCard takes the step of a call that still waits. Any other shows its input fully redacted.
func newCard(run *timeline.Run, record journal.Record, context journal.Context, waiting *timeline.Step) *card {
	c := &card{Run: run, Verdict: verdictID(run.Run, record), Thread: record.Thread, Call: record.Call,
		Asked: record.Time, Input: record.Call.Input, Context: context, Status: "pending"}
	if waiting != nil && waiting.Request != nil {
		c.Input, c.Masked, c.Briefing = waiting.Request.Input, waiting.Request.Masked, briefingOf(run, waiting)
	}
	return c
}

func findCard(cards []*card, verdict string) (*card, error) {
	i := slices.IndexFunc(cards, func(c *card) bool { return c.Verdict == verdict })
	if i < 0 {
		return nil, journal.ErrNotPending
	}
	return cards[i], nil
}

// cards is [cardsOf] with what the reader may do, and what this process knows of resuming the run.
func (s *Server) cards(r *request, run *timeline.Run) []*card {
	cards, next := cardsOf(run), s.resumptionOf(r, run.Summary)
	for _, c := range cards {
		c.CanDecide = r.person.CanDecide()
		if c.Status == "decided" {
			c.Failure, c.CanResume = next.Failure, next.CanResume
		}
	}
	return cards
}
