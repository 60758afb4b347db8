package store

import (
	"context"
	"errors"

	"github.com/toolgate/toolgate/journal"
)

// errAlone tells the caller of grouped work that it was not done, and needs a transaction of its own.
var errAlone = refuse(errors.New("the work was left out of its group"))

// wrongGuess is the code that toolgate_wrong_guess raises.
const wrongGuess = "TG001"

func (p *postgres) transact(ctx context.Context, w work) error {
	if w.grouped {
		return p.enqueue(w)(ctx)
	}
	return p.commitAlone(ctx, w)
}

func (p *postgres) enqueue(w work) func(context.Context) error {
	wait := p.writes.enqueue(w)
	return func(ctx context.Context) error {
		if err := wait(ctx); err != errAlone {
			return err
		}
		return p.commitAlone(ctx, w)
	}
}

func (p *postgres) commitAlone(ctx context.Context, w work) error {
	ctx, cancel := context.WithTimeout(ctx, w.patience)
	defer cancel()
	j := &job{work: w}
	err := p.connected(ctx, w.urgent, func(pipe *pipeline) error {
		pipe.begin(p.db)
		return pipe.commit([]*job{j})
	})
	if err != nil {
		return err
	}
	return j.err
}

// commitGroup tries again, with less guessing, for as long as the server has undone the transaction.
func (p *postgres) commitGroup(ctx context.Context, take func() []*job) {
	jobs := take()
	if len(jobs) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, jobs[0].patience)
	defer cancel()
	// Later tries leave out a job that failed, and those that gave way to another, which might each be the
	// next to fail. They go alone only at the end, so that they do not compete with the rest for the same rows.
	var leftOut []*job
	defer func() { endAll(leftOut, errAlone) }()
	var doubtedKeys map[journal.Key]bool // see index_group.go
	for source := asRemembered; len(jobs) > 0; {
		var culprit *job
		var undone bool
		err := p.connected(ctx, true, func(pipe *pipeline) error {
			t := pipe.beginGroup(p.db)
			t.balances.source = source
			err := t.readVersions(doubtedKeys)
			if err == nil {
				err = pipe.commit(jobs)
			}
			doubtedKeys = nil
			if pipe.culprit != nil && postgresCode(err) == wrongGuess {
				doubtedKeys = t.keys.read
			}
			culprit, undone = pipe.culprit, !pipe.mayHaveCommitted && !pipe.conn.IsClosed()
			return err
		})
		switch {
		case err == nil || !undone || ctx.Err() != nil:
			endAll(jobs, err)
			return
		case culprit != nil:
			var rest []*job
			for _, j := range jobs {
				if j == culprit || j.err == errAlone {
					leftOut = append(leftOut, j)
				} else {
					rest = append(rest, j)
				}
			}
			jobs = rest
		case postgresCode(err) == wrongGuess && source != underLock:
			source--
		default:
			endAll(jobs, errAlone)
			return
		}
	}
}
