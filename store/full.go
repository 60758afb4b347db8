package store

import (
	"errors"
	"slices"
	"time"

	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/spend"
)

// Work that assumes room under a rate limit or a cap costs its group a second try if there is none, and
// a burst would do that once for each request. So a process notes each limit that it finds full. For a
// time it turns such work away before any statement, and the caller takes the steps that assume nothing.

const fullFor = time.Minute

func rateRow(name string) string   { return "rate " + name }
func budgetRow(name string) string { return "budget " + name }
func keyRow(key *Key) string       { return "key " + key.Name }

func (db *database) noteFull(row string) { db.foundFull.Put(row, time.Now(), 1) }

// noteShortfall takes the answer to a claim.
func (db *database) noteShortfall(err error) {
	if short, isShort := errors.AsType[*spend.Shortfall](err); isShort {
		db.noteFull(budgetRow(short.Budget))
	}
}

func (db *database) wasLatelyFull(row string) bool {
	at, wasFull := db.foundFull.Get(row)
	return wasFull && time.Since(at) < fullFor
}

// mayLackRoom reports whether an extension assumes room under a limit that has lately been full.
func (db *database) mayLackRoom(e *extension) bool {
	isFull := func(budget string) bool { return db.wasLatelyFull(budgetRow(budget)) }
	for _, charge := range e.charges {
		if !charge.IsHeld() && slices.ContainsFunc(charge.Claim.Row.Budgets, isFull) {
			return true
		}
	}
	return slices.ContainsFunc(e.starts, func(start journal.RateStart) bool { return db.wasLatelyFull(rateRow(start.Name)) })
}
