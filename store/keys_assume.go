package store

import (
	"context"
	"errors"
	"sync"
	"time"
)

// confirmWithin is the longest that the check of an assumed key waits for a lookup to go with. So a revoked
// key is soon forgotten, however slowly its requests come.
const confirmWithin = 100 * time.Millisecond

// Assume spares [Keys.Admit] a round trip of its own. It returns the key as it was last found, and has the
// process's next lookup check it, and count the request against its rate limit. Until confirm has returned true,
// the caller may only read, and must show nobody what it has read. After false, it must start again with Admit.
//
// The key is nil if there is nothing to gain, or if it has lately been over its limit, and so should be refused unread.
func (k *Keys) Assume(ctx context.Context, secret string) (_ *Key, confirm func() (bool, error)) {
	server, isRemote := k.db.engine.(*postgres)
	if !isRemote || k.db.closed.Load() {
		return nil, nil
	}
	hash := hashOf(secret)
	known := k.lastFound(hash)
	if known.key == nil || !known.works() || k.db.wasLatelyFull(keyRow(known.key)) {
		return nil, nil
	}
	found := false
	condition, args := known.unchanged(hash)
	query, lockedRow := `SELECT 1 FROM toolgate_keys WHERE `+condition, ""
	if known.key.PerMinute > 0 {
		query, args = pacing(known.key, condition, args)
		query, lockedRow = query+` RETURNING 1`, keyRow(known.key)
	}
	wait := server.lockWithNextLookup(lockedRow, query, args, []any{new(int)}, func() error {
		found = true
		return nil
	})
	check := sync.OnceValues(func() (bool, error) {
		ctx := context.WithoutCancel(ctx) // or a client that hung up each time would keep its key known
		err := wait(ctx)
		if err != nil && !errors.Is(err, errAlone) {
			return false, k.db.report(ctx, err)
		}
		isSame := found && err == nil // a later failure of the group has undone the count
		if !isSame {
			k.decoded.CompareAndDelete(hash, known)
		}
		return isSame, nil
	})
	timer := time.AfterFunc(confirmWithin, func() { check() })
	return known.key, func() (bool, error) {
		timer.Stop()
		return check()
	}
}

// unchanged returns the condition that a row of toolgate_keys is still as it was found.
func (d decodedKey) unchanged(hash string) (condition string, args []any) {
	column := "hash"
	if d.isOld {
		column = "old_hash"
	}
	return column + ` = ? AND settings = ?`, []any{hash, []byte(d.settings)}
}
