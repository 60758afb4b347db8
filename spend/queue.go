package spend

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// Another process's settlement wakes nobody here, so the first in a queue also polls.
const (
	minPoll = 2 * time.Millisecond
	maxPoll = 50 * time.Millisecond
)

// queues lines up the calls that wait for the same cap, so that only the first asks the ledger.
type queues struct {
	waiting atomic.Int64
	mu      sync.Mutex
	byCap   map[queueKey]*queue
}

// A queueKey is either a named budget or a run.
type queueKey struct {
	budget string
	run    *run
}

type queue struct {
	key     queueKey
	members int
	front   chan struct{} // full while someone is first; a channel serves its senders in order
	freed   chan struct{}
}

// join returns once the caller is first. The caller must then leave.
func (qs *queues) join(ctx context.Context, key queueKey) (*queue, error) {
	qs.waiting.Add(1)
	qs.mu.Lock()
	q := qs.byCap[key]
	if q == nil {
		if qs.byCap == nil {
			qs.byCap = map[queueKey]*queue{}
		}
		q = &queue{key: key, front: make(chan struct{}, 1), freed: make(chan struct{}, 1)}
		qs.byCap[key] = q
	}
	q.members++
	qs.mu.Unlock()
	select {
	case q.front <- struct{}{}:
		return q, nil
	case <-ctx.Done():
		qs.drop(q)
		return nil, ctx.Err()
	}
}

func (qs *queues) leave(q *queue) {
	if q != nil {
		<-q.front
		qs.drop(q)
	}
}

func (qs *queues) drop(q *queue) {
	qs.waiting.Add(-1)
	qs.mu.Lock()
	defer qs.mu.Unlock()
	q.members--
	if q.members == 0 {
		delete(qs.byCap, q.key)
	}
}

// wake tells those who are first for a run or for any of the budgets that a hold has gone.
func (qs *queues) wake(r *run, budgets []string) {
	if qs.waiting.Load() == 0 {
		return
	}
	qs.mu.Lock()
	defer qs.mu.Unlock()
	qs.byCap[queueKey{run: r}].wake()
	for _, name := range budgets {
		qs.byCap[queueKey{budget: name}].wake()
	}
}

func (q *queue) wake() {
	if q == nil {
		return
	}
	select {
	case q.freed <- struct{}{}:
	default:
	}
}

// A wait is one call's time in the queues.
type wait struct {
	meter *Meter
	queue *queue
	poll  time.Duration
	swept time.Time
}

// forRoom returns when it is worth asking again for the cap that fell short.
func (w *wait) forRoom(ctx context.Context, r *run, short *Shortfall) (err error) {
	key := queueKey{budget: short.Budget}
	if short.Period == PerRun {
		key = queueKey{run: r}
	}
	if w.queue == nil || w.queue.key != key {
		w.end()
		w.queue, err = w.meter.queues.join(ctx, key)
		w.poll, w.swept = minPoll, time.Now()
		return err
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-w.queue.freed:
	case <-time.After(w.poll):
		w.poll = min(2*w.poll, maxPoll)
	}
	if time.Since(w.swept) < time.Second {
		return nil
	}
	w.swept = time.Now()
	return w.meter.expire(ctx) // the holds in the way may be a dead process's
}

func (w *wait) end() {
	w.meter.queues.leave(w.queue)
	w.queue = nil
}
