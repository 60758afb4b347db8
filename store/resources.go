package store

import "context"

// All keys reach the API through one account, so the API would let any of them use another's
// container or file. The store remembers which key each was given to.

// Grant records that a key was given these container or file ids. An id keeps its first owner.
func (k *Keys) Grant(ctx context.Context, name string, ids []string) error {
	return k.db.write(ctx, func(t *tx) error {
		for _, id := range ids {
			if err := t.exec(`INSERT INTO toolgate_resources VALUES (?, ?) ON CONFLICT DO NOTHING`, id, name); err != nil {
				return err
			}
		}
		return nil
	})
}

// GrantedToAnother returns one of the ids that a different key was given, or "" if there is none.
func (k *Keys) GrantedToAnother(ctx context.Context, name string, ids []string) (id string, err error) {
	err = k.read(ctx, func(c *conn) error {
		_, err := c.get(`SELECT r.id FROM `+k.elements()+` CROSS JOIN toolgate_resources r WHERE r.id = a.value AND r.owner <> ? LIMIT 1`,
			[]any{jsonList(ids), name}, &id)
		return err
	})
	return id, err
}
