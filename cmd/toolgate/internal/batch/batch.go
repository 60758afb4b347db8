// Package batch runs a file of prompts. It keeps no state of its own: a line's run has an id that
// follows from the line, so the journal says what is left to do.
package batch

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/retry"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/spend"
)

// What a batch says of a run that has no stop of its own to report.
const (
	NotStarted journal.StopReason = "not_started"
	Running    journal.StopReason = "running"
)

// storeCalls is how many lines are read from the store, or handed to a queue, at once.
const storeCalls = 16

// An Item is a line, and where its run stands.
type Item struct {
	Line
	Context toolgate.Context
	Stop    journal.Stop      // Stop.Run is the run's id
	Unknown []*journal.Result // calls that may or may not have taken effect
	Earlier bool              // it had ended before this submission
}

// A Driver takes an item's run as far as it goes. The options hold its context and budget.
type Driver func(ctx context.Context, item *Item, options []toolgate.RunOption) error

// A Batch is the items of one file, on one store.
type Batch struct {
	Name  string
	Store toolgate.Store
	Items []Item
	// Cap is the most that the batch may spend, over all its submissions. With 0, [Batch.Load]
	// takes the cap that it was last given, if any.
	Cap spend.USD
	// OnRest, if set, is told of each item that comes to rest, one at a time.
	OnRest func(*Item)
}

// New returns a batch of lines that have no context yet.
func New(name string, lines []Line) *Batch {
	b := &Batch{Name: name, Items: make([]Item, len(lines))}
	for i, id := range RunIDs(name, lines) {
		b.Items[i] = Item{Line: lines[i], Stop: journal.Stop{Run: id, Reason: NotStarted}}
	}
	return b
}

// budget is named even with no cap, so that a cap given later counts what was spent before.
func (b *Batch) budget() spend.Budget { return spend.Budget{Name: "batch/" + b.Name, Total: b.Cap} }

// Load finds what earlier submissions did. A run that has begun keeps its context, and it is an
// error if the item's differs in one of the stated keys: the old result would pass for a new one.
func (b *Batch) Load(ctx context.Context, stated []string) error {
	var mu sync.Mutex
	var lastCap spend.USD
	var lastCapped time.Time
	err := b.each(ctx, storeCalls, func(item *Item) error {
		records, err := b.refresh(ctx, item)
		if len(records) == 0 && err == nil {
			return b.checkDeleted(ctx, item)
		}
		if len(records) == 0 || records[0].Start == nil {
			return err
		}
		began := records[0].Start.Context
		for _, key := range stated {
			if was, now := encoded(began[key]), encoded(item.Context[key]); was != now {
				return &ContextError{item.Number, key, was, now}
			}
		}
		item.Context, item.Earlier = began, item.Stop.Reason.Ended()
		mu.Lock()
		defer mu.Unlock()
		for _, r := range records {
			if r.Start == nil || !r.Time.After(lastCapped) {
				continue
			}
			for _, budget := range r.Start.Budgets {
				if budget.Name == b.budget().Name && budget.Total != 0 {
					lastCap, lastCapped = budget.Total, r.Time
				}
			}
		}
		return nil
	})
	if b.Cap == 0 {
		b.Cap = lastCap
	}
	return err
}

// A ContextError reports a run that began with another value in its context.
type ContextError struct {
	Line          int
	Key, Was, Now string
}

func (e *ContextError) Error() string {
	return fmt.Sprintf("line %d was submitted before with %s as %s, and now it is %s", e.Line, e.Key, e.Was, e.Now)
}

func encoded(value any) string {
	data, _ := json.Marshal(value) // a context that is not JSON is refused when its run starts
	return string(data)
}

// Queue hands over every unfinished item, with a driver that does not wait for its run.
func (b *Batch) Queue(ctx context.Context, start Driver) error {
	return b.each(ctx, storeCalls, func(item *Item) error {
		err := start(ctx, item, b.options(item))
		if err == nil {
			item.Stop.Reason, item.Stop.Detail = Running, ""
		}
		return err
	})
}

// Drive takes the unfinished items to rest, limit at a time. A run's failure is in its item; the
// error is ctx's or the store's.
func (b *Batch) Drive(ctx context.Context, limit int, drive Driver) error {
	var reporting sync.Mutex
	return b.each(ctx, limit, func(item *Item) error {
		failure := drive(ctx, item, b.options(item))
		if _, err := b.refresh(context.WithoutCancel(ctx), item); err != nil || ctx.Err() != nil {
			return err
		}
		if failure != nil && !item.Stop.Reason.Ended() && item.Stop.Reason != journal.StopError {
			item.Stop.Reason, item.Stop.Detail = journal.StopError, failure.Error()
		}
		if b.OnRest != nil {
			reporting.Lock()
			defer reporting.Unlock()
			b.OnRest(item)
		}
		return nil
	})
}

// Local returns a driver that runs items in this process.
func Local(agent *toolgate.Agent) Driver {
	return func(ctx context.Context, item *Item, options []toolgate.RunOption) error {
		options = append(options, toolgate.RunID(item.Stop.Run))
		if item.Stop.Reason == NotStarted {
			// The run exists after all if another process has the same batch, and was quicker.
			if _, err := agent.Run(ctx, item.Prompt, options...); !errors.Is(err, journal.ErrExists) && !errors.Is(err, journal.ErrBusy) {
				return err
			}
		}
		return retry.WhileBusy(ctx, func() error {
			id, err := toolgate.Prepare(ctx, agent.Store(), item.Prompt, options...)
			if err == nil {
				_, err = agent.Run(ctx, "", toolgate.Finish(id))
			}
			return err
		})
	}
}

func (b *Batch) options(item *Item) []toolgate.RunOption {
	return []toolgate.RunOption{toolgate.WithContext(item.Context), toolgate.WithBudgets(b.budget())}
}

// each calls do for the items that had not ended before, in order, until ctx ends or one fails.
// Those in progress are left to finish.
func (b *Batch) each(ctx context.Context, limit int, do func(*Item) error) error {
	group, going := errgroup.WithContext(ctx)
	group.SetLimit(limit)
	for i := range b.Items {
		if item := &b.Items[i]; !item.Earlier && going.Err() == nil {
			group.Go(func() error {
				if going.Err() != nil {
					return nil
				}
				return do(item)
			})
		}
	}
	if err := group.Wait(); ctx.Err() == nil {
		return err
	}
	return ctx.Err()
}

// refresh brings an item up to date with its journal, and returns the records, if there are any.
func (b *Batch) refresh(ctx context.Context, item *Item) ([]journal.Record, error) {
	id := item.Stop.Run
	records, err := b.Store.Journal().Read(ctx, id, "", 0)
	if errors.Is(err, journal.ErrNotFound) {
		return nil, nil
	}
	if len(records) == 0 {
		return nil, err
	}
	item.Stop, item.Unknown = journal.Standing(records), nil
	if item.Stop.Run = id; item.Stop.Reason == "" || item.Stop.Reason == journal.StopPaused {
		item.Stop.Reason, item.Stop.Detail = Running, ""
	}
	for _, r := range records {
		if r.Result != nil && r.Result.Status == journal.StatusUnknown {
			item.Unknown = append(item.Unknown, r.Result)
		}
	}
	return records, nil
}
