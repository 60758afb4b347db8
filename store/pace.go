package store

import (
	"context"
	"time"
)

// clockSlack is how far the database's clock may step back without being noticed.
const clockSlack = time.Second

// Admit is [Keys.Find] and then [Keys.Pace]. For a key that has not changed since its last request,
// both are one statement.
func (k *Keys) Admit(ctx context.Context, secret string) (_ *Key, wait time.Duration, err error) {
	hash := hashOf(secret)
	known := k.lastFound(hash)
	isTried := known.key != nil && known.key.PerMinute > 0 && known.works()
	if isTried {
		condition, args := known.unchanged(hash)
		wait, err = k.paceIf(ctx, known.key, condition, args...)
		if err != nil {
			return nil, 0, err
		}
		if wait == 0 {
			return known.key, 0, nil
		}
	}
	found, err := k.find(ctx, hash)
	if err != nil {
		return nil, 0, err
	}
	if !isTried || found != known { // otherwise it was the limit that kept the request from counting
		wait, err = k.Pace(ctx, found.key)
	}
	return found.key, wait, err
}

// Pace counts a request against the key's rate limit, which all instances share. A key may use a
// minute's requests at once, and regains them evenly. If none is left, Pace says how long to wait.
func (k *Keys) Pace(ctx context.Context, key *Key) (wait time.Duration, err error) {
	if key.PerMinute == 0 {
		return 0, nil
	}
	return k.paceIf(ctx, key, `name = ?`, key.Name)
}

// paceIf also returns a wait if the key's row does not meet a condition.
func (k *Keys) paceIf(ctx context.Context, key *Key, condition string, args ...any) (wait time.Duration, err error) {
	counted := false
	query, args := pacing(key, condition, args)
	err = k.db.writeGrouped(ctx, func(t *tx) error {
		return t.inOrder(keyRow(key), func() error { return t.changeLater(&counted, query, args...) })
	})
	if err != nil || counted {
		return 0, err
	}
	k.db.noteFull(keyRow(key))
	return max(key.requestGap(), 1), nil
}

// requestGap is the time in which a key with a rate limit regains one request.
func (k *Key) requestGap() time.Duration { return time.Minute / time.Duration(k.PerMinute) }

// pacing returns a statement that counts a request, if the key has room for it and its row meets a condition.
func pacing(key *Key, condition string, conditionArgs []any) (query string, args []any) {
	// The column paced is the time, in microseconds, by which the key will have regained all that it
	// used. That is at most a minute ahead. If it is further, the clock was set back, and the key starts afresh.
	gap, tooFar := key.requestGap(), (time.Minute + clockSlack).Microseconds()
	return `UPDATE toolgate_keys SET paced = ? + CASE WHEN paced - {now} * 1000 BETWEEN 0 AND ? THEN paced ELSE {now} * 1000 END
		WHERE paced - {now} * 1000 NOT BETWEEN ? AND ? AND ` + condition,
		append([]any{gap.Microseconds(), tooFar, (time.Minute - gap).Microseconds() + 1, tooFar}, conditionArgs...)
}
