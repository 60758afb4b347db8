package store

import (
	"context"
	"crypto/rand"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate/journal"
)

var (
	// ErrNoUser means that no user has that name, or that a token or a sign-in is unknown, expired or revoked.
	ErrNoUser = errors.New("there is no such user")

	// ErrUserExists means that a user has, or once had, that name.
	ErrUserExists = errors.New("a user of that name exists, or did")

	// ErrRevoked means that a key or a user has been revoked.
	ErrRevoked = errors.New("it has been revoked")
)

// A Role says what a user may do in the dashboard and its API.
type Role string

// The roles. Each may do all that the one before it may.
const (
	Viewer   Role = "viewer"   // reads runs, approvals and spending
	Approver Role = "approver" // decides calls, and goes on with runs
	Admin    Role = "admin"    // manages keys and users
)

// Roles returns the roles, lowest first.
func Roles() []Role { return []Role{Viewer, Approver, Admin} }

// Includes reports whether r may do all that another role may.
func (r Role) Includes(other Role) bool {
	return slices.Index(Roles(), r) >= slices.Index(Roles(), other)
}

// A User is a person who may use the dashboard. Only a hash of their token is stored.
type User struct {
	Name string `json:"name"`
	// Role is that of the user's token. It is empty for someone who has only ever come through an
	// identity provider, and whose role therefore comes from the config.
	Role    Role      `json:"role,omitempty"`
	Created time.Time `json:"created"`
	Expires time.Time `json:"expires,omitzero"` // when the token stops working
	Revoked time.Time `json:"revoked,omitzero"`
}

// State says whether the user's token works.
func (u *User) State() State { return stateOf(u.Revoked, u.Expires) }

// A State says whether a key or a user's token works.
type State string

// The states.
const (
	Active  State = "active"
	Expired State = "expired"
	Revoked State = "revoked"
)

func stateOf(revoked, expires time.Time) State {
	switch {
	case !revoked.IsZero():
		return Revoked
	case !expires.IsZero() && !time.Now().Before(expires):
		return Expired
	}
	return Active
}

func thisSecond() time.Time { return time.Now().UTC().Truncate(time.Second) }

// Validate reports what is wrong with a user who is to have a token.
func (u *User) Validate() error {
	const longestName = 300
	if err := journal.CheckName(u.Name, longestName); err != nil {
		return fmt.Errorf("the user's name %w", err)
	}
	if u.Name != strings.TrimSpace(u.Name) {
		return fmt.Errorf("the user's name %q must not start or end with a space", u.Name)
	}
	if !slices.Contains(Roles(), u.Role) {
		return fmt.Errorf("the user %q needs one of the roles viewer, approver and admin for a token", u.Name)
	}
	return nil
}

func decodeUser(settings []byte) (*User, error) {
	user := new(User)
	if err := json.Unmarshal(settings, user); err != nil {
		return nil, damaged("a user", err)
	}
	return user, nil
}

// Users are the dashboard's users in a store. They are safe for concurrent use.
type Users struct {
	db *database
	by string
}

// Users returns the store's users.
func (s *Store) Users() Users { return Users{db: s.db} }

// By returns the same users, with each [Change] to them recorded under a person's name.
func (u Users) By(name string) Users { return Users{u.db, name} }

func newToken() string { return "tgu_" + rand.Text() }

// Create stores a user, and returns their token, which cannot be had again.
func (u Users) Create(ctx context.Context, user User) (token string, err error) {
	if err := user.Validate(); err != nil {
		return "", err
	}
	token = newToken()
	err = u.db.write(ctx, func(t *tx) error {
		added, err := u.add(t, user, sql.NullString{String: hashOf(token), Valid: true})
		if err == nil && !added {
			return refuse(ErrUserExists)
		}
		return err
	})
	if err != nil {
		return "", err
	}
	return token, nil
}

// add stores a user unless the name is taken.
func (u Users) add(t *tx, user User, hash sql.NullString) (added bool, _ error) {
	user.Created = thisSecond()
	settings, err := json.Marshal(user)
	if err != nil {
		return false, err
	}
	added, err = t.change(`INSERT INTO toolgate_users VALUES (?, ?, ?) ON CONFLICT DO NOTHING`, user.Name, hash, settings)
	if err != nil || !added {
		return false, err
	}
	return true, addChange(t, Change{By: u.by, Action: "user.create", Subject: user.Name, Detail: differences(nil, settings)})
}

func lockUser(t *tx, name string) (*User, error) {
	var settings []byte
	found, err := t.get(`SELECT settings FROM toolgate_users WHERE name = ? {lock}`, []any{name}, &settings)
	if err != nil {
		return nil, err
	}
	if !found {
		return nil, refuse(ErrNoUser)
	}
	return decodeUser(settings)
}

// edit stores what change does to a user, and records it as the action.
func (u Users) edit(ctx context.Context, name, action string, change func(*tx, *User) error) error {
	return u.db.write(ctx, func(t *tx) error {
		user, err := lockUser(t, name)
		if err != nil {
			return err
		}
		before, _ := json.Marshal(user) // it was just decoded
		if err := change(t, user); err != nil {
			return err
		}
		user.Name = name
		after, err := json.Marshal(user)
		if err != nil {
			return err
		}
		if err := t.exec(`UPDATE toolgate_users SET settings = ? WHERE name = ?`, after, name); err != nil {
			return err
		}
		return addChange(t, Change{By: u.by, Action: action, Subject: name, Detail: differences(before, after)})
	})
}

// Update changes a user, though not their name, from their next request. Change may be called more than once.
func (u Users) Update(ctx context.Context, name string, change func(*User)) error {
	return u.edit(ctx, name, "user.update", func(_ *tx, user *User) error {
		change(user)
		return refuse(user.Validate())
	})
}

// Rotate is [Users.Update], and also replaces the user's token and signs them out.
func (u Users) Rotate(ctx context.Context, name string, change func(*User)) (token string, err error) {
	token = newToken()
	err = u.edit(ctx, name, "user.rotate", func(t *tx, user *User) error {
		if !user.Revoked.IsZero() {
			return refuse(ErrRevoked)
		}
		change(user)
		if err := user.Validate(); err != nil {
			return refuse(err)
		}
		return replaceToken(t, name, sql.NullString{String: hashOf(token), Valid: true})
	})
	if err != nil {
		return "", err
	}
	return token, nil
}

// Revoke ends a user's token and sign-ins, and refuses their sign-ins through an identity provider too.
func (u Users) Revoke(ctx context.Context, name string) error {
	return u.edit(ctx, name, "user.revoke", func(t *tx, user *User) error {
		if user.Revoked.IsZero() {
			user.Revoked = thisSecond()
		}
		return replaceToken(t, name, sql.NullString{})
	})
}

// Restore lets a revoked user in again. Their old token stays void.
func (u Users) Restore(ctx context.Context, name string) error {
	return u.edit(ctx, name, "user.restore", func(_ *tx, user *User) error {
		user.Revoked = time.Time{}
		return nil
	})
}

// SignOut ends all of a user's sign-ins.
func (u Users) SignOut(ctx context.Context, name string) error {
	return u.edit(ctx, name, "user.sign-out", func(t *tx, _ *User) error { return endSignIns(t, name) })
}

func replaceToken(t *tx, name string, hash sql.NullString) error {
	if err := t.exec(`UPDATE toolgate_users SET hash = ? WHERE name = ?`, hash, name); err != nil {
		return err
	}
	return endSignIns(t, name)
}

// List returns all users, revoked ones too, ordered by name.
func (u Users) List(ctx context.Context) (users []*User, err error) {
	err = u.db.read(ctx, func(c *conn) error {
		var settings []byte
		users = []*User{}
		return c.each(`SELECT settings FROM toolgate_users ORDER BY name`, nil, []any{&settings}, func() error {
			user, err := decodeUser(settings)
			users = append(users, user)
			return err
		})
	})
	return users, err
}

// Any reports whether the store has, or once had, a user.
func (u Users) Any(ctx context.Context) (found bool, err error) {
	err = u.db.read(ctx, func(c *conn) (err error) {
		found, err = c.get(`SELECT 1 FROM toolgate_users LIMIT 1`, nil, new(int))
		return err
	})
	return found, err
}

// Find returns the user whose token this is, or [ErrNoUser].
func (u Users) Find(ctx context.Context, token string) (user *User, err error) {
	err = u.db.read(ctx, func(c *conn) (err error) {
		user, err = findUser(c, token, "")
		return err
	})
	return user, err
}

func findUser(c *conn, token, lock string) (*User, error) {
	var settings []byte
	found, err := c.get(`SELECT settings FROM toolgate_users WHERE hash = ? `+lock, []any{hashOf(token)}, &settings)
	if err != nil {
		return nil, err
	}
	if !found {
		return nil, refuse(ErrNoUser)
	}
	user, err := decodeUser(settings)
	if err == nil && user.State() != Active {
		return nil, refuse(ErrNoUser)
	}
	return user, err
}
