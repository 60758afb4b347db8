package store

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/jackc/pgx/v5"
)

// The lookups that are waiting share a round trip, as writes do. A lookup never joins one that has
// begun, so it sees all that was committed before it. After any failure it is run again alone.

func (p *postgres) lookUp(ctx context.Context, fn func(*conn) error) error {
	if err := fn(&conn{groupedLookups{ctx: ctx, server: p}}); !errors.Is(err, errAlone) {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, p.db.patience)
	defer cancel()
	return p.view(ctx, fn)
}

type groupedLookups struct {
	onlyReads
	ctx    context.Context
	server *postgres
}

func (l groupedLookups) each(query string, args, into []any, visit func() error) error {
	return l.server.lookUpWithNext(query, args, into, visit)(l.ctx)
}

// lookUpWithNext has a query join the next group, but begins none until wait is called. The group's
// goroutine scans the rows, unless the caller has stopped waiting. Wait may return [errAlone].
func (p *postgres) lookUpWithNext(query string, args, into []any, visit func() error) (wait func(context.Context) error) {
	return p.lockWithNextLookup("", query, args, into, visit)
}

// lockWithNextLookup is [postgres.lookUpWithNext] for a statement that may change a row, which it names as
// for [tx.inOrder]. Its group is then one transaction, so the change stands only if wait succeeds.
func (p *postgres) lockWithNextLookup(row, query string, args, into []any, visit func() error) (wait func(context.Context) error) {
	var mu sync.Mutex
	var callerLeft bool
	var visitErr error
	read := func(results pgx.BatchResults) error {
		mu.Lock()
		defer mu.Unlock()
		if callerLeft {
			_, err := results.Exec()
			return err
		}
		return scanEach(results, into, func() error {
			if visitErr == nil { // it is this caller's own, and does not stop the group
				visitErr = visit()
			}
			return nil
		})
	}
	finish := p.lookups.enqueue(work{patience: p.db.patience, locksRow: row != "", do: func(t *tx) error {
		return t.inOrder(row, func() error {
			t.statements.(*pipeline).add(query, args, read)
			return nil
		})
	}})
	return func(ctx context.Context) error {
		err := finish(ctx)
		mu.Lock()
		defer mu.Unlock()
		if callerLeft = true; err != nil {
			return err
		}
		return visitErr
	}
}

func (p *postgres) lookUpGroup(ctx context.Context, take func() []*job) {
	jobs := take()
	if len(jobs) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, jobs[0].patience)
	defer cancel()
	sent := false
	err := p.connected(ctx, true, func(pipe *pipeline) error {
		if sent { // some rows may have been visited, and only the callers can start afresh
			return errAlone
		}
		sent, pipe.prepares = true, true
		if slices.ContainsFunc(jobs, func(j *job) bool { return j.locksRow }) {
			pipe.begin(p.db)
			pipe.planByIndexOnly()
			return pipe.commit(jobs)
		}
		pipe.planByIndexOnly()
		if err := newTx(p.db, pipe).run(jobs); err != nil {
			return err
		}
		return pipe.send()
	})
	if err != nil && sent && ctx.Err() == nil {
		err = errAlone
	}
	endAll(jobs, err)
}
