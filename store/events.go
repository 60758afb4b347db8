package store

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/spend"
)

// An EventType is a kind of event that can be subscribed to. See [Outbox].
type EventType string

// The types of event.
const (
	ApprovalPending EventType = "approval.pending" // a call waits for a person
	ApprovalDecided EventType = "approval.decided" // it was approved or denied
	CallRefused     EventType = "call.refused"     // a call broke its schema or a rule
	BudgetAlert     EventType = "budget.alert"     // a cap is 80% spent
	BudgetExceeded  EventType = "budget.exceeded"  // a cap has stopped a call; once a day for each cap
)

// An Event is something that happened in a run. That of a call points to its record and holds none
// of its content, so deleting the run erases the content.
type Event struct {
	ID    string    `json:"id"`
	Type  EventType `json:"type"`
	Time  time.Time `json:"time"`
	Run   string    `json:"run,omitempty"`
	Owner string    `json:"owner,omitempty"`

	Call string `json:"call,omitempty"` // the call's id
	Seq  int64  `json:"seq,omitempty"`  // the record of the verdict or the decision

	Budget spend.Alert `json:"budget,omitzero"`
	Text   string      `json:"text,omitempty"` // about the budget, for people
}

func newEventID() string { return "msg_" + rand.Text() }

// eventsOf returns the events among records that are appended together.
func eventsOf(run *journal.Summary, records []journal.Record) (events []Event) {
	for i, r := range records {
		event := Event{Time: r.Time, Run: run.Run, Owner: run.Owner, Seq: r.Seq}
		switch {
		case r.Kind == journal.KindDecision:
			event.Type, event.Call = ApprovalDecided, r.Decision.ID
		case r.Kind == journal.KindCall && r.Call.Verdict == journal.Refused:
			event.Type, event.Call = CallRefused, r.Call.ID
		case r.Kind == journal.KindCall && r.Call.Verdict == journal.Pending && !endsUndecided(r.Call.ID, records[i+1:]):
			event.Type, event.Call = ApprovalPending, r.Call.ID
		default:
			continue
		}
		event.ID = newEventID()
		events = append(events, event)
	}
	return events
}

// endsUndecided reports whether a pending call never gets to wait, as when another call of its turn is refused.
func endsUndecided(call string, later []journal.Record) bool {
	next := slices.IndexFunc(later, func(r journal.Record) bool {
		return r.Kind == journal.KindDecision && r.Decision.ID == call || r.Kind == journal.KindResult && r.Result.ID == call
	})
	return next >= 0 && later[next].Kind == journal.KindResult
}

func eventOfNotice(n spend.Notice) Event {
	event := Event{ID: newEventID(), Type: BudgetAlert, Time: time.Now(), Run: n.Run, Owner: n.Owner, Budget: n.Alert, Text: n.Text}
	if isBudgetOfRun(n.Budget, n.Run) { // as the config states it, not as the gateway keeps it
		event.Budget.Budget, event.Budget.Period = "", spend.PerRun
	}
	if !n.Exceeded {
		return event
	}
	// A spent cap refuses every request. Those of one day get the same id, so only the first is queued.
	run := ""
	if event.Budget.Period == spend.PerRun {
		run = n.Run
	}
	digest := sha256.Sum256(fmt.Appendf(nil, "%q %s %s %q %s", n.Budget, n.Period, n.Cap, run, event.Time.UTC().Format(time.DateOnly)))
	event.ID, event.Type = fmt.Sprintf("msg_%x", digest[:16]), BudgetExceeded
	return event
}

// Notify implements [spend.NotifyingLedger].
func (l ledger) Notify(ctx context.Context, notice spend.Notice) error {
	event := eventOfNotice(notice)
	return l.db.writeGrouped(ctx, func(t *tx) error { return t.queueEvents(event) })
}

func (t *tx) queueAlerts(cause *spend.Row, alerts []spend.Alert) error {
	var events []Event
	for _, alert := range alerts {
		events = append(events, eventOfNotice(spend.Notice{Alert: alert, Run: cause.Run, Owner: cause.Owner, Text: alert.String()}))
	}
	return t.queueEvents(events...)
}

// queueEvents adds a delivery for each subscriber. The database knows who they are, so the writer
// needs no config and waits for no answer.
func (t *tx) queueEvents(events ...Event) error {
	for _, event := range events {
		data, err := json.Marshal(event)
		if err != nil {
			return err
		}
		err = t.exec(`INSERT INTO toolgate_outbox (receiver, type, id, data, due, expires)
			SELECT receiver, type, ?, ?, {now}, {now} + ? FROM toolgate_subscriptions WHERE type = ? AND expires > {now}
			ORDER BY receiver ON CONFLICT DO NOTHING`, event.ID, data, DeliveryLifetime.Milliseconds(), string(event.Type))
		if err != nil {
			return err
		}
	}
	return nil
}
