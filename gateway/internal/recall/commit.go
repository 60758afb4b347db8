package recall

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/toolgate/toolgate/internal/review"
	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/store"
)

// An Answer is what a request ends in.
type Answer struct {
	Hidden []llm.Message // the refused turns, each followed by what the model was told
	Final  llm.Content   // the last turn, as the API will want it back
	Shown  llm.Content   // what the client will have been given
	// Counted says that contracts count calls, so that one which is delivered twice is kept twice.
	Counted bool
}

// Commit records an answer before the client is given its calls. If other requests have added to
// the run since it was read, nothing is recorded and it returns false: the verdicts may be stale,
// so the caller catches up and judges again.
func (r *Run) Commit(ctx context.Context, answer Answer, lifetime time.Duration) (bool, error) {
	deliveries := r.deliveries(answer)
	if len(deliveries) == 0 || !answer.Counted && r.has(deliveries) {
		return true, nil
	}
	from := origin{r.ID, time.Now().Add(lifetime)}
	err := r.memory.store.Add(ctx, r.request.Owner, r.ID, lifetime, deliveries)
	if errors.Is(err, store.ErrOvertaken) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	for _, d := range deliveries {
		r.memory.noteOrigin(r.request.Owner, d.Anchor, from)
	}
	return true, nil
}

// CatchUp gives past the calls that other requests have added to the run.
func (r *Run) CatchUp(ctx context.Context, past *review.Conversation) error {
	known := len(r.records.all)
	err := r.read(ctx, r.ID)
	for call := range omitted(r.records.all[known:]) {
		past.Called(call)
	}
	return err
}

func (r *Run) has(deliveries []store.Delivery) bool {
	return !slices.ContainsFunc(deliveries, func(d store.Delivery) bool {
		return !slices.ContainsFunc(r.records.all, func(rec *record) bool { return rec.Anchor == d.Anchor && bytes.Equal(rec.Data, d.Data) })
	})
}

// deliveries has one for each call, the first of which also keeps the turn if that will be needed.
func (r *Run) deliveries(answer Answer) (all []store.Delivery) {
	hides, end := len(answer.Hidden) > 0, len(r.request.Messages)
	uses := answer.Shown.ToolUses()
	add := func(anchor string, data []byte) {
		if len(all) == 0 && (hides || r.request.DropsThinking && slices.ContainsFunc(answer.Final, llm.Block.IsThinking)) {
			data = r.appendTurn(data, answer)
		}
		all = append(all, store.Delivery{Seq: r.seq + int64(len(all)) + 1, Anchor: anchor, Hides: hides, Data: append(data, '}')})
	}
	for _, use := range uses {
		anchor := idAnchor(use.ID)
		if r.request.Legacy {
			anchor = r.contentAnchor(end, answer.Shown)
		}
		add(anchor, append(append(rawjson.Quote(nil, `{"tool":`, use.Name), `,"input":`...), use.Input...))
	}
	if len(uses) == 0 && hides {
		add(r.contentAnchor(end, answer.Shown), []byte(`{"tool":null`))
	}
	return all
}

func (r *Run) appendTurn(data []byte, answer Answer) []byte {
	data = rawjson.Quote(data, `,"turn":{"prefix":`, r.prefix(len(r.request.Messages)))
	separator := `,"messages":[`
	for _, message := range append(slices.Clip(answer.Hidden), llm.Message{Role: llm.Assistant, Content: answer.Final}) {
		data, separator = AppendMessage(append(data, separator...), message), ","
	}
	return append(data, "]}"...)
}

// AppendMessage appends a message's JSON to dst.
func AppendMessage(dst []byte, message llm.Message) []byte {
	dst = append(rawjson.Quote(dst, `{"role":`, string(message.Role)), `,"content":`...)
	return append(llm.AppendArray(dst, message.Content), '}')
}
