package store

import (
	"context"
	"errors"
)

// lookups runs the short, indexed reads that a gateway makes for every request. Both databases keep
// them prepared, so there must be few kinds of them.
type lookups struct{ db *database }

func (l *lookups) read(ctx context.Context, fn func(*conn) error) error {
	if l.db.closed.Load() {
		return ErrClosed
	}
	return l.db.report(ctx, l.db.lookUp(ctx, fn))
}

func (l *lookups) elements() string { return l.db.elements() }

// onlyReads is the part of [statements] that a connection for reading refuses.
type onlyReads struct{}

var errOnlyReads = errors.New("a read cannot write")

func (onlyReads) exec(string, []any) error           { return errOnlyReads }
func (onlyReads) change(string, []any) (bool, error) { return false, errOnlyReads }
