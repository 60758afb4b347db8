// Package ordered works on several values of a sequence at once and keeps their order.
package ordered

import (
	"context"
	"iter"

	"golang.org/x/sync/semaphore"
)

const (
	inFlightBytes  = 2 << 20 // a larger value is worked on alone
	inFlightValues = 256
)

// A Sized value knows about how many bytes it holds.
type Sized interface{ Size() int }

// Map sends the result of work on each value, in order. It reads ahead only as far as a fixed amount
// of memory allows. The channel is closed after the last result. Cancel the context to stop sooner;
// the channel is then closed without waiting for values, which may be blocked in a read.
func Map[V Sized, R any](ctx context.Context, values iter.Seq[V], workers int, work func(V) R) <-chan R {
	type job struct {
		value  V
		weight int64
		result chan R
	}
	toDo, inOrder := make(chan job, inFlightValues), make(chan job, inFlightValues)
	room, results := semaphore.NewWeighted(inFlightBytes), make(chan R)
	go func() {
		defer close(toDo)
		defer close(inOrder)
		for value := range values {
			j := job{value, int64(min(value.Size(), inFlightBytes)), make(chan R, 1)}
			if room.Acquire(ctx, j.weight) != nil || !send(ctx, inOrder, j) {
				return
			}
			toDo <- j
		}
	}()
	for range workers {
		go func() {
			for j := range toDo {
				j.result <- work(j.value)
			}
		}()
	}
	go func() {
		defer close(results)
		for {
			select {
			case j, more := <-inOrder:
				if !more || !send(ctx, results, <-j.result) {
					return
				}
				room.Release(j.weight)
			case <-ctx.Done():
				return
			}
		}
	}()
	return results
}

func send[T any](ctx context.Context, to chan<- T, value T) bool {
	select {
	case to <- value:
		return true
	case <-ctx.Done():
		return false
	}
}
