package external

import (
	"context"
	"errors"

	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/spend"
)

// A client's call is charged its price as it is delivered, since its result may never be reported. If the
// result shows that it had no effect, the price is given back, as the loop would not have charged it.
// The ledger is told after the result is recorded, so a crash between the two cannot lead past a cap.

// IsRefunded reports whether a call that ends with the status is given a price back.
func IsRefunded(call *journal.Call, status journal.Status) bool {
	return call.External != nil && call.External.Charge != "" && call.HadNoEffect(status)
}

// Refunds are the calls whose prices are to be given back.
type Refunds []*journal.Call

// MarkRefunds sets the price of the results among records that are about to be appended.
func (c *Conversation) MarkRefunds(records []journal.Record) (refunds Refunds) {
	for _, record := range records {
		if record.Result == nil {
			continue
		}
		if slot := c.State.Direct(record.Result.ID); slot != nil && IsRefunded(slot.Call, record.Result.Status) {
			record.Result.Price = -slot.Call.External.Price
			refunds = append(refunds, slot.Call)
		}
	}
	return refunds
}

// Settle gives the prices back. After an error, the meter tries again.
func (refunds Refunds) Settle(ctx context.Context, meter *spend.Meter) error {
	var errs []error
	for _, call := range refunds {
		errs = append(errs, meter.Refund(ctx, call.External.Charge, call.Tool))
	}
	return errors.Join(errs...)
}
