package store

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// A Change says who did what to a key, a user or a run. That of a key or a user is stored in the
// transaction that makes it. A decision on a call is not a change: it is a record of its run.
type Change struct {
	Number  int64     `json:"number"` // rises with each change
	Time    time.Time `json:"time"`
	By      string    `json:"by"`      // empty if a program made it and named nobody
	Action  string    `json:"action"`  // such as key.create or user.revoke
	Subject string    `json:"subject"` // the name of the key or the user, or the id of the run
	Detail  string    `json:"detail,omitempty"`
}

func addChange(t *tx, change Change) error {
	data, err := json.Marshal(change)
	if err != nil {
		return err
	}
	return t.exec(`INSERT INTO toolgate_changes (at, data) VALUES ({now}, ?)`, data)
}

// AddChange records something that was done elsewhere. The store sets its number and its time.
func (s *Store) AddChange(ctx context.Context, change Change) error {
	return s.db.write(ctx, func(t *tx) error { return addChange(t, change) })
}

// Changes returns the changes whose number is below before, newest first. Either argument may be 0 for no bound.
func (s *Store) Changes(ctx context.Context, before int64, limit int) (changes []Change, err error) {
	var w where
	w.and(before > 0, `number < ?`, before)
	err = s.db.read(ctx, func(c *conn) error {
		changes = []Change{}
		var number, at int64
		var data []byte
		return c.each(`SELECT number, at, data FROM toolgate_changes`+w.String()+` ORDER BY number DESC LIMIT ?`,
			append(w.args, atMost(limit)), []any{&number, &at, &data}, func() error {
				var change Change
				if err := json.Unmarshal(data, &change); err != nil {
					return damaged(fmt.Sprint("change ", number), err)
				}
				change.Number, change.Time = number, time.UnixMilli(at).UTC()
				changes = append(changes, change)
				return nil
			})
	})
	return changes, err
}

// differences describes the members in which two JSON objects differ, but for those that a
// [Change] tells anyway. Before is nil for something new.
func differences(before, after []byte) string {
	var old, current map[string]json.RawMessage
	json.Unmarshal(before, &old) // the store encoded both, and nil leaves the map empty
	json.Unmarshal(after, &current)
	names := slices.Concat(slices.Collect(maps.Keys(old)), slices.Collect(maps.Keys(current)))
	slices.Sort(names)
	var found []string
	for _, name := range slices.Compact(names) {
		if name == "name" || name == "created" || name == "revoked" || bytes.Equal(old[name], current[name]) {
			continue
		}
		text := name + " " + cmp.Or(string(current[name]), "none")
		if old[name] != nil {
			text += " (was " + string(old[name]) + ")"
		}
		found = append(found, text)
	}
	return strings.Join(found, ", ")
}
