package store

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/toolgate/toolgate/spend"
)

var (
	// ErrNoKey means that no key has that name or secret.
	ErrNoKey = errors.New("there is no such key")

	// ErrKeyExists means that a key has, or once had, that name.
	ErrKeyExists = errors.New("a key of that name exists, or did")
)

// A Key lets a program use the gateway. Only a hash of its secret is stored.
type Key struct {
	Name    string    `json:"name"` // also the owner of its spending
	Created time.Time `json:"created"`
	Revoked time.Time `json:"revoked,omitzero"`
	Expires time.Time `json:"expires,omitzero"`
	// OldSecretExpires is when the secret from before the last rotation stops working.
	OldSecretExpires time.Time `json:"old_secret_expires,omitzero"`

	Budget    spend.Budget `json:"budget"`                       // named by [Key.BudgetName]
	PerMinute int          `json:"requests_per_minute,omitzero"` // 0 is no limit
	Models    []string     `json:"models,omitempty"`             // none means all; a final * matches any ending

	// Policy names the rules that the key's calls are under, if not the config's own.
	Policy string `json:"policy,omitempty"`
	// Context is what contracts know of the key's requests, written as on a command line.
	Context map[string]string `json:"context,omitempty"`
	// HeaderContext names the fields of the context that a request may set.
	HeaderContext []string `json:"header_context,omitempty"`
}

// State says whether the key works.
func (k *Key) State() State { return stateOf(k.Revoked, k.Expires) }

// BudgetName returns the name under which the ledger keeps the key's balance.
func (k *Key) BudgetName() string { return "key:" + k.Name }

// Validate reports what is wrong with the key.
func (k *Key) Validate() error {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._@-"
	if k.Name == "" || len(k.Name) > 100 || strings.Trim(k.Name, allowed) != "" {
		return fmt.Errorf("the key's name %.120q must be 1 to 100 letters, digits or any of . _ @ -", k.Name)
	}
	if k.PerMinute < 0 {
		return errors.New("the key's rate limit must not be negative")
	}
	if k.Budget.Per != "" {
		return errors.New("a key's budget cannot have per; put that budget in the config")
	}
	return k.Budget.Validate()
}

func (k *Key) encode() ([]byte, error) {
	k.Budget.Name = k.BudgetName()
	if err := k.Validate(); err != nil {
		return nil, err
	}
	return json.Marshal(k)
}

func decodeKey(settings []byte) (*Key, error) {
	key := new(Key)
	if err := json.Unmarshal(settings, key); err != nil {
		return nil, damaged("a key", err)
	}
	return key, nil
}

// Keys are the gateway's keys in a store. They are safe for concurrent use.
type Keys struct {
	lookups
	decoded sync.Map // of decodedKey by hash
	by      string
}

type decodedKey struct {
	settings string
	key      *Key
	isOld    bool // the hash is of the secret from before the last rotation
}

func (d decodedKey) works() bool {
	return d.key.State() == Active && (!d.isOld || time.Now().Before(d.key.OldSecretExpires))
}

// Keys returns the store's keys. Keep the result, since it remembers those that it has decoded.
func (s *Store) Keys() *Keys { return &Keys{lookups: lookups{db: s.db}} }

// A secret has 130 random bits, so a fast hash is enough.
func hashOf(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:])
}

// List returns all keys, revoked ones too, ordered by name.
func (k *Keys) List(ctx context.Context) (keys []*Key, err error) {
	err = k.db.read(ctx, func(c *conn) error {
		var settings []byte
		keys = nil
		return c.each(`SELECT settings FROM toolgate_keys ORDER BY name`, nil, []any{&settings}, func() error {
			key, err := decodeKey(settings)
			keys = append(keys, key)
			return err
		})
	})
	return keys, err
}

// Find returns the key with that secret, which must not be modified, or [ErrNoKey] if there is
// none or it is revoked or expired.
func (k *Keys) Find(ctx context.Context, secret string) (*Key, error) {
	found, err := k.find(ctx, hashOf(secret))
	return found.key, err
}

func (k *Keys) lastFound(hash string) decodedKey {
	cached, _ := k.decoded.Load(hash)
	known, _ := cached.(decodedKey)
	return known
}

func (k *Keys) find(ctx context.Context, hash string) (none decodedKey, _ error) {
	var found decodedKey
	known := k.lastFound(hash)
	if known.key == nil {
		k.db.readBalancesAhead(`(SELECT 'key:' || name FROM toolgate_keys WHERE hash = ?) a(value)`, hash)
	}
	err := k.read(ctx, func(c *conn) error {
		found = decodedKey{}
		isCurrent, err := c.get(`SELECT settings FROM toolgate_keys WHERE hash = ?`, []any{hash}, &found.settings)
		if err == nil && !isCurrent {
			found.isOld, err = c.get(`SELECT settings FROM toolgate_keys WHERE old_hash = ?`, []any{hash}, &found.settings)
		}
		return err
	})
	if err != nil {
		return none, err
	}
	if found.settings == "" {
		k.decoded.Delete(hash)
		return none, ErrNoKey
	}
	if found.key = known.key; found.settings != known.settings {
		if found.key, err = decodeKey([]byte(found.settings)); err != nil {
			return none, err
		}
	}
	if found != known {
		k.decoded.Store(hash, found)
	}
	if !found.works() {
		return none, ErrNoKey
	}
	return found, nil
}
