package spend

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
)

// A Notice says that a cap is 80% spent, or that it has stopped a call.
type Notice struct {
	Alert             // for a cap on the number of calls, only Period is set
	Exceeded   bool   // the cap refused a call, or cut a reply short
	Run, Owner string // whose call it was
	Text       string // for people
}

// A NotifyingLedger is told what its own methods cannot see: the alerts of run caps, which an [Account]
// keeps, and which shortfalls were final.
type NotifyingLedger interface {
	Ledger

	Notify(ctx context.Context, notice Notice) error
}

// notify only logs a failure, since the call's own outcome does not depend on it.
func (r *run) notify(ctx context.Context, notice Notice) {
	ledger, ok := r.meter.ledger.(NotifyingLedger)
	if !ok {
		return
	}
	ctx, cancel := detach(ctx)
	defer cancel()
	notice.Run, notice.Owner = r.scope.Run, r.scope.Owner
	if err := ledger.Notify(ctx, notice); err != nil {
		slog.WarnContext(ctx, "toolgate: a budget's event was not recorded", "error", err)
	}
}

// notifyIfRefused takes the last answer to a claim.
func (r *run) notifyIfRefused(ctx context.Context, err error) {
	if !errors.Is(err, ErrBudget) {
		return
	}
	notice := Notice{Alert: Alert{Period: PerRun}, Exceeded: true, Text: err.Error()}
	if short, ok := errors.AsType[*Shortfall](err); ok {
		notice.Alert = short.standing()
	}
	r.notify(ctx, notice)
}

// notifyOfCut is for a reply that used all the tokens that a cap had room for.
func (r *run) notifyOfCut(ctx context.Context, before Alert, cost USD) {
	after := before
	after.Spent += cost
	text := fmt.Sprintf("%v: a reply was cut off by the %s cap of $%s of %s; raise the cap to go on", ErrBudget, after.Period, after.Cap, describe(after.Budget))
	r.notify(ctx, Notice{Alert: after, Exceeded: true, Text: text})
}

func (s *Shortfall) standing() Alert { return Alert{s.Budget, s.Period, s.Cap, s.Spent} }
