package gateway

import (
	"context"
	"time"

	"github.com/toolgate/toolgate/internal/external"
	"github.com/toolgate/toolgate/llm"
)

// transcript returns the request's passages, for rules about origin. It is empty if there are none.
func (x *exchange) transcript() *external.Transcript {
	r := x.run
	if x.settings.policy.ReadsOrigin() {
		// The store has only a hash of the client's key, so it cannot test a guess against a digest.
		r.conversation.Trace(x.keySecret, x.settings.RecordFull)
	}
	return r.conversation.Transcript(x.request.System, x.request.Messages, r.steps)
}

// loadWithQuotes folds the conversation. If its run is new, it first asks the store whether a model
// wrote some of its text in a tainted run.
func (x *exchange) loadWithQuotes(ctx context.Context) error {
	r := x.run
	x.loadFirst()
	transcript := x.transcript()
	if quotes := transcript.Quotes(); len(quotes) > 0 {
		heads, err := x.gateway.store.External().Find(ctx, x.key.Name, quotes)
		if err != nil {
			return err
		}
		for _, head := range heads {
			r.quoted = append(r.quoted, head.Anchor)
		}
	}
	r.passages = transcript.Reconcile(r.steps, r.quoted)
	return nil
}

// hear records what the model has said, if some rule reads origin.
func (d *draft) hear(reply llm.Content) {
	for _, record := range d.conversation.HearReply(reply) {
		record.Time = time.Now()
		d.Records = append(d.Records, record)
	}
}
