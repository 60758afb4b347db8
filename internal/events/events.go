// Package events turns work that reports to a listener into an iterator.
package events

import (
	"context"
	"iter"
)

// Seq yields what work tells its listener, and then work's error, if there is one. Leaving the
// loop early cancels work's context, and work still runs to its end.
func Seq[E any](ctx context.Context, work func(ctx context.Context, listener func(E)) error) iter.Seq2[E, error] {
	return func(yield func(E, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		listening := true
		err := work(ctx, func(e E) {
			if listening {
				listening = false // and so it stays if yield panics
				defer func() {
					if !listening {
						cancel()
					}
				}()
				listening = yield(e, nil)
			}
		})
		if err != nil && listening {
			var none E
			yield(none, err)
		}
	}
}
