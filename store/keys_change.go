package store

import (
	"bytes"
	"context"
	"crypto/rand"
	"time"
)

// By returns the same keys, with each [Change] to them recorded under a person's name.
func (k *Keys) By(name string) *Keys { return &Keys{lookups: lookups{db: k.db}, by: name} }

func newKeySecret() string { return "tg_" + rand.Text() }

// Create stores a key, and returns its secret, which cannot be had again.
func (k *Keys) Create(ctx context.Context, key Key) (secret string, err error) {
	key.Created, secret = thisSecond(), newKeySecret()
	settings, err := key.encode()
	if err != nil {
		return "", err
	}
	err = k.db.write(ctx, func(t *tx) error {
		added, err := t.change(`INSERT INTO toolgate_keys (name, hash, settings) VALUES (?, ?, ?) ON CONFLICT DO NOTHING`, key.Name, hashOf(secret), settings)
		if err != nil {
			return err
		}
		if !added {
			return refuse(ErrKeyExists)
		}
		return addChange(t, Change{By: k.by, Action: "key.create", Subject: key.Name, Detail: differences(nil, settings)})
	})
	if err != nil {
		return "", err
	}
	return secret, nil
}

// Update changes a key, though not its name. Change may be called more than once.
func (k *Keys) Update(ctx context.Context, name string, change func(*Key)) error {
	return k.edit(ctx, name, "key.update", func(_ *tx, key *Key) error {
		change(key)
		return nil
	})
}

// Revoke ends a key, for every instance, from its next request.
func (k *Keys) Revoke(ctx context.Context, name string) error {
	return k.edit(ctx, name, "key.revoke", func(_ *tx, key *Key) error {
		if key.Revoked.IsZero() {
			key.Revoked = thisSecond()
		}
		return nil
	})
}

// Rotate gives a key a new secret, and returns it. The secret that it replaces works for the
// grace, and any earlier one ends at once. The key keeps its settings, its runs and its spending.
func (k *Keys) Rotate(ctx context.Context, name string, grace time.Duration) (secret string, err error) {
	secret = newKeySecret()
	err = k.edit(ctx, name, "key.rotate", func(t *tx, key *Key) error {
		if !key.Revoked.IsZero() {
			return refuse(ErrRevoked)
		}
		key.OldSecretExpires = time.Now().UTC().Add(grace)
		// With no grace, the old hash is dropped, so that no instance's clock has a say.
		return t.exec(`UPDATE toolgate_keys SET old_hash = CASE WHEN ? = 1 THEN hash END, hash = ? WHERE name = ?`, bit(grace > 0), hashOf(secret), name)
	})
	if err != nil {
		return "", err
	}
	return secret, nil
}

// edit stores what change does to a key and, if that is anything, records it as the action.
func (k *Keys) edit(ctx context.Context, name, action string, change func(*tx, *Key) error) error {
	return k.db.write(ctx, func(t *tx) error {
		var before []byte
		if found, err := t.get(`SELECT settings FROM toolgate_keys WHERE name = ? {lock}`, []any{name}, &before); err != nil {
			return err
		} else if !found {
			return refuse(ErrNoKey)
		}
		key, err := decodeKey(before)
		if err != nil {
			return err
		}
		if err := change(t, key); err != nil {
			return err
		}
		key.Name = name
		after, err := key.encode()
		if err != nil || bytes.Equal(before, after) {
			return refuse(err)
		}
		if err := t.exec(`UPDATE toolgate_keys SET settings = ? WHERE name = ?`, after, name); err != nil {
			return err
		}
		return addChange(t, Change{By: k.by, Action: action, Subject: name, Detail: differences(before, after)})
	})
}
