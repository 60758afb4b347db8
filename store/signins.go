package store

import (
	"context"
	"crypto/rand"
	"database/sql"
	"encoding/json"
	"time"
)

// A sign-in lets a browser act as a user for a while. The browser holds a secret, and the store its
// hash. A sign-in starts with its user's row locked, so none can slip past a revocation.

// A SignIn is what a browser's secret stands for.
type SignIn struct {
	User *User
	// Claims are what an identity provider said of the user. They are nil after a sign-in with a token.
	Claims json.RawMessage
}

// SignInWithToken starts a sign-in, and returns its secret. It fails as [Users.Find] does.
func (u Users) SignInWithToken(ctx context.Context, token string, lifetime time.Duration) (secret string, err error) {
	return u.signIn(ctx, nil, lifetime, func(t *tx) (*User, error) { return findUser(&t.conn, token, `{lock}`) })
}

// SignInWithClaims starts a sign-in for someone whom an identity provider has vouched for, and returns
// its secret. It adds the user if the name is new, and fails with [ErrRevoked] if they are revoked.
func (u Users) SignInWithClaims(ctx context.Context, name string, claims json.RawMessage, lifetime time.Duration) (secret string, err error) {
	return u.signIn(ctx, claims, lifetime, func(t *tx) (*User, error) {
		if _, err := u.By(name).add(t, User{Name: name}, sql.NullString{}); err != nil {
			return nil, err
		}
		user, err := lockUser(t, name)
		if err == nil && !user.Revoked.IsZero() {
			return nil, refuse(ErrRevoked)
		}
		return user, err
	})
}

func (u Users) signIn(ctx context.Context, claims []byte, lifetime time.Duration, lock func(*tx) (*User, error)) (secret string, err error) {
	secret = rand.Text()
	err = u.db.write(ctx, func(t *tx) error {
		user, err := lock(t)
		if err != nil {
			return err
		}
		if err := t.exec(`DELETE FROM toolgate_sign_ins WHERE hash IN (SELECT hash FROM toolgate_sign_ins WHERE expires <= {now} {skip})`); err != nil {
			return err
		}
		if err := t.exec(`INSERT INTO toolgate_sign_ins VALUES (?, ?, {now} + ?, ?)`, hashOf(secret), user.Name, lifetime.Milliseconds(), claims); err != nil {
			return err
		}
		return addChange(t, Change{By: user.Name, Action: "user.sign-in", Subject: user.Name})
	})
	if err != nil {
		return "", err
	}
	return secret, nil
}

// FindSignIn returns the sign-in with that secret, or [ErrNoUser] if it has ended. One that began with a
// token ends when the token expires.
func (u Users) FindSignIn(ctx context.Context, secret string) (*SignIn, error) {
	var found bool
	var settings, claims []byte
	err := u.db.read(ctx, func(c *conn) (err error) {
		found, err = c.get(`SELECT u.settings, s.claims FROM toolgate_sign_ins s JOIN toolgate_users u ON u.name = s.name
			WHERE s.hash = ? AND s.expires > {now}`, []any{hashOf(secret)}, &settings, &claims)
		return err
	})
	if err != nil {
		return nil, err
	}
	if !found {
		return nil, ErrNoUser
	}
	user, err := decodeUser(settings)
	switch {
	case err != nil:
		return nil, err
	case len(claims) > 0 && user.Revoked.IsZero():
		return &SignIn{user, claims}, nil
	case user.State() == Active:
		return &SignIn{User: user}, nil
	}
	return nil, ErrNoUser
}

// EndSignIn ends the sign-in with that secret, if there is one.
func (u Users) EndSignIn(ctx context.Context, secret string) error {
	return u.db.write(ctx, func(t *tx) error { return t.exec(`DELETE FROM toolgate_sign_ins WHERE hash = ?`, hashOf(secret)) })
}

func endSignIns(t *tx, user string) error {
	return t.exec(`DELETE FROM toolgate_sign_ins WHERE name = ?`, user)
}
