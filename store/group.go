package store

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"time"
)

const (
	lockPoll = 2 * time.Millisecond   // the longest wait between tries for the file's lock
	lockTurn = 200 * time.Millisecond // how long a process writes before it leaves a gap for others
)

// A grouper commits all the work that is waiting in one transaction, so that it shares a sync.
type grouper struct {
	writer  *sqliteWriter
	wake    chan struct{}
	stopped chan struct{}
	ctx     context.Context
	cancel  context.CancelFunc

	mu      sync.Mutex
	waiting []*job
}

type job struct {
	do   func(*tx) error
	err  error
	done chan struct{}
}

func newGrouper(writer *sqliteWriter) *grouper {
	g := &grouper{writer: writer, wake: make(chan struct{}, 1), stopped: make(chan struct{})}
	g.ctx, g.cancel = context.WithCancel(context.Background())
	go g.serve()
	return g
}

func (g *grouper) transact(ctx context.Context, w work) error {
	j := &job{do: w.do, done: make(chan struct{})}
	g.mu.Lock()
	g.waiting = append(g.waiting, j)
	g.mu.Unlock()
	g.signal()

	timeout := time.NewTimer(w.patience)
	defer timeout.Stop()
	for cancelled := ctx.Done(); ; cancelled = nil {
		select {
		case <-j.done:
			return j.err
		case <-cancelled:
			if g.withdraw(j) { // if not, it has begun, and its outcome is worth the wait
				return ctx.Err()
			}
		case <-timeout.C:
			if g.withdraw(j) {
				return errLocked
			}
			return errNoAnswer
		case <-g.stopped:
			if g.withdraw(j) {
				return ErrClosed
			}
			return j.err
		}
	}
}

var errLocked = errors.New("another process, perhaps a suspended one, keeps it locked")

func (g *grouper) signal() {
	select {
	case g.wake <- struct{}{}:
	default:
	}
}

func (g *grouper) withdraw(j *job) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	i := slices.Index(g.waiting, j)
	if i >= 0 {
		g.waiting = slices.Delete(g.waiting, i, i+1)
	}
	return i >= 0
}

func (g *grouper) take() []*job {
	g.mu.Lock()
	defer g.mu.Unlock()
	jobs := g.waiting
	g.waiting = nil
	return jobs
}

func (g *grouper) idle() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return len(g.waiting) == 0
}

func (g *grouper) serve() {
	defer close(g.stopped)
	var turnBegan, lastCommit time.Time
	for {
		select {
		case <-g.ctx.Done():
			return
		case <-g.wake:
		}
		if g.idle() {
			continue
		}
		if time.Since(lastCommit) > lockPoll {
			turnBegan = time.Now()
		}
		g.commitWaiting()
		if lastCommit = time.Now(); lastCommit.Sub(turnBegan) > lockTurn {
			time.Sleep(2 * lockPoll)
		}
		runtime.Gosched() // those just answered often have more, which can then join the next group
	}
}

func (g *grouper) commitWaiting() {
	var jobs []*job
	var begun, spoiled bool
	err := g.writer.inTransaction(g.ctx, func() error {
		jobs, begun = g.take(), true // as late as can be: until now, a caller can withdraw
		err := g.apply(jobs)
		spoiled = err != nil
		return err
	})
	if !begun {
		if g.ctx.Err() != nil {
			return
		}
		jobs = g.take()
	}
	for _, j := range jobs {
		err := err
		if spoiled && len(jobs) > 1 { // one job's failure is not the others'
			err = g.writer.inTransaction(g.ctx, func() error { return g.apply([]*job{j}) })
		}
		if err != nil {
			j.err = err
		}
		close(j.done)
	}
}

func (g *grouper) apply(jobs []*job) error {
	t := &tx{conn: conn{g.writer}}
	for _, j := range jobs {
		if j.err = j.do(t); failed(j.err) {
			return j.err
		}
	}
	return t.flush()
}

func (g *grouper) stop() error {
	g.cancel()
	select {
	case <-g.stopped:
		return nil
	case <-time.After(defaultPatience):
		return errNoAnswer
	}
}
