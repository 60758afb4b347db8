package store

import "time"

// Work that assumes room under a rate limit costs its group a second try if there is none. So a process
// asks first about any limit that it has lately found full.

const fullFor = time.Minute

// noteFull takes the name of the limit's row in [tx.inOrder].
func (db *database) noteFull(row string) { db.foundFull.Put(row, time.Now(), 1) }

func (db *database) wasLatelyFull(row string) bool {
	at, wasFull := db.foundFull.Get(row)
	return wasFull && time.Since(at) < fullFor
}

func rateRow(name string) string { return "rate " + name }
func keyRow(key *Key) string     { return "key " + key.Name }

// LikelyHasRoom reports whether an append is likely to find room for a [journal.RateStart] of that name.
func (s *Store) LikelyHasRoom(name string) bool { return !s.db.wasLatelyFull(rateRow(name)) }
