// Package batch runs a file of prompts.
//
// A batch keeps no state of its own. The id of each line's run is derived from the project, the
// batch's name and the line, so the store shows which lines are left to do. A submission reads
// the lines ([Read]), matches them with the runs in the store ([Batch.Load]), and then runs the
// unfinished ones ([Batch.Queue] and [Batch.Drive]).
package batch

import (
	"context"
	"errors"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/retry"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/spend"
)

// What a batch reports for a run that has not stopped.
const (
	notStarted journal.StopReason = "not_started"
	Running    journal.StopReason = "running"
)

// storeConcurrency is how many lines are read from the store, or handed to a queue, at once.
const storeConcurrency = 16

// An Item is a line and the state of its run.
type Item struct {
	Line
	Context      toolgate.Context
	Stop         journal.Stop      // Stop.Run is the run's id
	Unknown      []*journal.Result // calls that may or may not have taken effect
	EndedEarlier bool              // the run had ended before this submission

	id runID
}

// A Driver takes an item's run as far as it goes. The options hold its project, context and budget.
type Driver func(ctx context.Context, item *Item, options []toolgate.RunOption) error

// A Batch is the items of one file.
type Batch struct {
	Name  string
	Items []Item
	// OnStop, if set, is called with each item whose run stops, one at a time.
	OnStop func(*Item)

	// These are set by [Batch.Load].
	store   toolgate.Store
	project journal.Project
	budget  spend.Budget
}

// New returns a batch of lines that have no context yet.
func New(name string, lines []Line) *Batch {
	b := &Batch{Name: name, Items: make([]Item, len(lines))}
	for i, line := range lines {
		b.Items[i] = Item{Line: line, Stop: journal.Stop{Reason: notStarted}}
	}
	return b
}

// Finished reports whether every run had ended before this submission.
func (b *Batch) Finished() bool {
	for i := range b.Items {
		if !b.Items[i].EndedEarlier {
			return false
		}
	}
	return true
}

// Queue hands over every unfinished item, with a driver that does not wait for its run.
func (b *Batch) Queue(ctx context.Context, start Driver) error {
	return b.eachUnfinished(ctx, storeConcurrency, func(item *Item) error {
		err := start(ctx, item, b.options(item))
		if err == nil {
			item.Stop.Reason, item.Stop.Detail = Running, ""
		}
		return err
	})
}

// Drive runs the unfinished items until they stop, limit at a time. A run's failure is in its
// item; the error is ctx's or the store's.
func (b *Batch) Drive(ctx context.Context, limit int, drive Driver) error {
	var reporting sync.Mutex
	return b.eachUnfinished(ctx, limit, func(item *Item) error {
		failure := drive(ctx, item, b.options(item))
		_, err := b.refresh(context.WithoutCancel(ctx), item)
		if err != nil || ctx.Err() != nil {
			return err
		}
		if failure != nil && !item.Stop.Reason.Ended() && item.Stop.Reason != journal.StopError {
			item.Stop.Reason, item.Stop.Detail = journal.StopError, failure.Error()
		}
		if b.OnStop != nil {
			reporting.Lock()
			defer reporting.Unlock()
			b.OnStop(item)
		}
		return nil
	})
}

// Local returns a driver that runs items in this process.
func Local(agent *toolgate.Agent) Driver {
	return func(ctx context.Context, item *Item, options []toolgate.RunOption) error {
		options = append(options, toolgate.RunID(item.Stop.Run))
		if item.Stop.Reason == notStarted {
			_, err := agent.Run(ctx, item.Prompt, options...)
			startedElsewhere := errors.Is(err, journal.ErrExists) || errors.Is(err, journal.ErrBusy)
			if !startedElsewhere {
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
	return []toolgate.RunOption{toolgate.InProject(b.project), toolgate.WithContext(item.Context), toolgate.WithBudgets(b.budget)}
}

// eachUnfinished calls do for the items that had not ended earlier, in order, until ctx ends or a
// call fails. It waits for the calls in progress.
func (b *Batch) eachUnfinished(ctx context.Context, limit int, do func(*Item) error) error {
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(limit)
	for i := range b.Items {
		item := &b.Items[i]
		if item.EndedEarlier || groupCtx.Err() != nil {
			continue
		}
		group.Go(func() error {
			if groupCtx.Err() != nil { // it ended while this call waited for its turn
				return nil
			}
			return do(item)
		})
	}
	err := group.Wait()
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return err
}

// refresh brings an item up to date with its run, and returns the run's records, if there are any.
func (b *Batch) refresh(ctx context.Context, item *Item) ([]journal.Record, error) {
	records, err := b.read(ctx, item.id)
	if len(records) == 0 {
		return nil, err
	}
	item.Stop, item.Unknown = journal.Standing(records), nil
	item.Stop.Run = item.id.String()
	if item.Stop.Reason == "" || item.Stop.Reason == journal.StopPaused {
		item.Stop.Reason, item.Stop.Detail = Running, ""
	}
	for _, r := range records {
		if r.Result != nil && r.Result.Status == journal.StatusUnknown {
			item.Unknown = append(item.Unknown, r.Result)
		}
	}
	return records, nil
}

// read returns a run's records, or none if there is no such run.
func (b *Batch) read(ctx context.Context, id runID) ([]journal.Record, error) {
	records, err := b.store.Journal().Read(ctx, id.String(), "", 0)
	if errors.Is(err, journal.ErrNotFound) {
		return nil, nil
	}
	return records, err
}
