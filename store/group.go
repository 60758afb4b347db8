package store

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// largestGroup keeps a transaction short, and cheap to try again.
const largestGroup = 512

// busyCallers is how many must be waiting for a commit to be delayed. So many at once show that more are on their way.
const busyCallers = 8

// A grouper commits all the work that is waiting in one transaction, so that it shares a sync and a
// round trip. It commits one group at a time: the busier it is, the larger they get.
type grouper struct {
	// commit must end each job that it takes. It takes them as late as it can: until then, a caller can withdraw.
	commit   func(ctx context.Context, take func() []*job)
	notBegun error // for work that waited in vain
	// commitIfFree, if set, is commit for a caller that is alone, and need not wake another goroutine. It
	// takes no job if it would have to wait.
	commitIfFree func(ctx context.Context, take func() []*job)
	callers      atomic.Int64 // in [grouper.wait]
	// busyDelay is how long a busy grouper lets more work join a group before it commits.
	busyDelay    time.Duration
	splitsBursts bool // see [grouper.groupSize]

	wake    chan struct{}
	stopped chan struct{}
	ctx     context.Context
	cancel  context.CancelFunc

	mu      sync.Mutex
	waiting []*job
}

type job struct {
	work
	err  error
	done chan struct{}
}

// end wakes the job's caller. Without an error, the answer that its work gave stands.
func (j *job) end(err error) {
	if err != nil {
		j.err = err
	}
	close(j.done)
}

func (j *job) hasEnded() bool {
	select {
	case <-j.done:
		return true
	default:
		return false
	}
}

func endAll(jobs []*job, err error) {
	for _, j := range jobs {
		j.end(err)
	}
}

func newGrouper(commit func(context.Context, func() []*job), notBegun error) *grouper {
	g := &grouper{commit: commit, notBegun: notBegun, wake: make(chan struct{}, 1), stopped: make(chan struct{})}
	g.ctx, g.cancel = context.WithCancel(context.Background())
	go g.serve()
	return g
}

func (g *grouper) enqueue(w work) (wait func(context.Context) error) {
	j := &job{work: w, done: make(chan struct{})}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.waiting = append(g.waiting, j)
	return func(ctx context.Context) error { return g.wait(ctx, j) }
}

func (g *grouper) wait(ctx context.Context, j *job) error {
	isAlone := g.callers.Add(1) == 1
	defer g.callers.Add(-1)
	if isAlone && j.grouped && g.commitIfFree != nil && g.ctx.Err() == nil && !j.hasEnded() {
		g.commitIfFree(g.ctx, g.take)
	}
	if j.hasEnded() {
		return j.err
	}
	g.signal()
	timeout := time.NewTimer(j.patience)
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
				return g.notBegun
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
	if size := g.groupSize(len(jobs)); len(jobs) > size {
		jobs, g.waiting = jobs[:size], slices.Clone(jobs[size:])
		g.signal()
	}
	return jobs
}

// groupSize keeps the groups of a burst small, if that is wanted. Callers that are all answered at once tend
// to come back at once, and then the process and the server take turns to be idle. A long queue still gets
// larger groups, so that a distant server does not limit the rate.
func (g *grouper) groupSize(waiting int) int {
	const small, share = 48, 4
	if !g.splitsBursts {
		return largestGroup
	}
	return min(max(waiting/share, small), largestGroup)
}

func (g *grouper) idle() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return len(g.waiting) == 0
}

func (g *grouper) serve() {
	defer close(g.stopped)
	for {
		select {
		case <-g.ctx.Done():
			return
		case <-g.wake:
		}
		if g.idle() {
			continue
		}
		if g.callers.Load() >= busyCallers {
			time.Sleep(g.busyDelay)
		}
		g.commit(g.ctx, g.take)
		runtime.Gosched() // those just answered often have more, which can then join the next group
	}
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
