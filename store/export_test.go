package store

import (
	"context"
	"time"
)

// SetPatience shortens the wait for a database that does not answer.
func (s *Store) SetPatience(d time.Duration) { s.db.patience = d }

// A Statement is SQL in the shared dialect, and then its arguments.
type Statement []any

// Exec runs statements in one transaction, grouped as the store's own are.
func (s *Store) Exec(statements ...Statement) error {
	return s.db.write(context.Background(), func(t *tx) error {
		for _, statement := range statements {
			if err := t.exec(statement[0].(string), statement[1:]...); err != nil {
				return err
			}
		}
		return nil
	})
}
