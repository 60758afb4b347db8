package gateway

import (
	"cmp"
	"net/http"
	"time"

	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/spend"
)

// tell gives the watcher the record that a run would have. The gateway keeps no journal.
func (x *exchange) tell(record journal.Record) {
	record.Time = time.Now()
	x.watcher.Event(record)
}

func (x *exchange) watchAttempt(charge spend.Charge, reply *llm.Reply, failed *failure) {
	switch {
	case x.watcher == nil:
	case failed != nil:
		x.tell(journal.Record{Kind: journal.KindAttempt, Attempt: &journal.Attempt{Charge: charge, Error: cmp.Or(failed.Message, "the request failed")}})
	case reply != nil:
		x.tell(journal.Record{Kind: journal.KindAttempt, Attempt: &journal.Attempt{Charge: charge}})
		x.tell(journal.Record{Kind: journal.KindReply, Reply: reply})
	}
}

// watchRefusal reports only a call that ends here. The client runs the others.
func (x *exchange) watchRefusal(call journal.Call) {
	if x.watcher != nil && !x.policy.Observe {
		x.tell(journal.Record{Kind: journal.KindCall, Call: &call})
		x.tell(journal.Record{Kind: journal.KindResult, Result: &journal.Result{ID: call.ID, Tool: call.Tool, Status: journal.StatusRefused}})
	}
}

func (x *exchange) watchEnd(failed *failure) {
	stop := journal.Stop{Run: x.run.ID, Reason: journal.StopDone, Cost: x.account.Cost()}
	if failed != nil {
		stop.Reason, stop.Detail = journal.StopError, failed.Message
		if failed.Status == http.StatusPaymentRequired && failed.Code == "budget_exceeded" {
			stop.Reason = journal.StopBudget
		}
	}
	x.tell(journal.Record{Kind: journal.KindStop, Stop: &stop})
	x.watcher.Done()
}
