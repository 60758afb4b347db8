package toolgate

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

// Prepare records a prompt without asking a model, and returns the run's id. The run rests at
// [StopPaused] until an agent that shares the store takes it up with [Finish].
//
// With [RunID] it is safe to repeat: given the same prompt and context, it adds no message, and
// only replaces the budgets; given others, it is [journal.ErrExists]. With [Resume] it adds a
// further message, if there is one. A run that has ended stays so unless it gets a message.
func Prepare(ctx context.Context, store Store, prompt string, options ...RunOption) (string, error) {
	o := newRunOptions(options)
	if err := o.reject("Prepare", "WithTools", "WithApprover", "PauseWhen", "Finish"); err != nil {
		return "", fmt.Errorf("%w, which cannot be recorded; that is for the agent that takes up the run", err)
	}
	message, err := o.promptMessage(prompt)
	switch {
	case err != nil:
		return "", err
	case store == nil:
		return "", errors.New("a prepared run needs a Store")
	case len(message.Content) == 0 && o.mode != journal.Resume:
		return "", errors.New("the prompt is empty")
	}
	o.context, err = recordable(o.context)
	if err != nil {
		return "", err
	}
	once := o.mode == journal.Create && o.id != ""
	if once {
		o.mode = journal.CreateOrResume
	}
	o.precondition = func(records []Event) error {
		if once && len(records) > 0 {
			if !beganWith(records, message.Content, o.context) {
				return fmt.Errorf("%w, with another prompt or context: %q", journal.ErrExists, o.id)
			}
			message.Content = nil
		}
		if len(message.Content) == 0 {
			return unlessEnded(records)
		}
		return nil
	}

	d, err := newRunOpener(Config{Store: store}).open(ctx, &Gate{}, o, nil)
	if _, ended := errors.AsType[*endedError](err); ended {
		return o.id, nil
	}
	if once && errors.Is(err, journal.ErrBusy) {
		err = o.alreadyPrepared(ctx, store, err)
	}
	if d == nil {
		return o.id, err
	}
	if len(message.Content) > 0 {
		d.supersede()
		d.record(message)
	}
	return d.run.id, d.run.stop(ctx, &journal.Stop{Reason: StopPaused, Detail: pausedText})
}

const pausedText = "the run is waiting to be taken up"

// alreadyPrepared returns nil if a run that someone is driving needs nothing recorded.
func (o *runOptions) alreadyPrepared(ctx context.Context, store Store, busy error) error {
	records, err := store.Journal().Read(ctx, o.id, o.owner, 0)
	if err != nil || len(records) == 0 {
		return busy
	}
	if err := o.precondition(records); errors.Is(err, journal.ErrExists) {
		return err
	}
	if o.budgets != nil && !slices.Equal(o.budgets, journal.Replay(records).Start.Budgets) {
		return busy
	}
	return nil
}

// beganWith reports whether a run's first message and context are these.
func beganWith(records []Event, message llm.Content, values Context) bool {
	first := slices.IndexFunc(records, func(e Event) bool { return e.Kind == journal.KindMessage })
	if first < 0 || records[0].Start == nil {
		return false
	}
	began := records[0].Start.Context
	return (len(began)+len(values) == 0 || reflect.DeepEqual(began, values)) &&
		slices.EqualFunc(records[first].Content, message, func(a, b llm.Block) bool {
			// A store may spell the same JSON in another way.
			return bytes.Equal(a, b) || reflect.DeepEqual(gjson.ParseBytes(a).Value(), gjson.ParseBytes(b).Value())
		})
}

// An endedError keeps a run that has ended from being opened, and carries its result.
type endedError struct {
	result Result
	stop   Event
}

func (e *endedError) Error() string { return fmt.Sprintf("the run has ended (%s)", e.result.Stop) }

// report gives the listener, which may be nil, the stop that ended the run, and returns the result.
func (e *endedError) report(listener func(Event)) Result {
	if listener != nil {
		listener(e.stop)
	}
	return e.result
}

func unlessEnded(records []Event) error {
	if len(records) == 0 {
		return nil
	}
	stop := records[len(records)-1].Stop
	if stop == nil || !stop.Reason.Ended() {
		return nil
	}
	result := resultOf(stop)
	result.Messages = journal.Replay(records).Thread("").Messages
	return &endedError{result, records[len(records)-1]}
}
