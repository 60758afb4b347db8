package store

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/toolgate/toolgate/spend"
)

// balances are those that a transaction has locked, by name.
type balances map[string]*lockedBalance

type lockedBalance struct {
	spend.Balance
	stored []byte
}

// lockBalances returns the balances of budgets, whose names are sorted. Changes to them are stored.
func (t *tx) lockBalances(names []string) ([]*spend.Balance, error) {
	if t.balances == nil {
		t.balances = balances{}
	}
	found := make([]*spend.Balance, len(names))
	for i, name := range names {
		if t.balances[name] == nil {
			locked, err := lockBalance(&t.conn, name)
			if err != nil {
				return nil, err
			}
			t.balances[name] = locked
		}
		found[i] = &t.balances[name].Balance
	}
	return found, nil
}

func lockBalance(c *conn, name string) (*lockedBalance, error) {
	b := &lockedBalance{Balance: spend.Balance{Budget: spend.Budget{Name: name}}}
	found, err := c.get(`SELECT balance FROM toolgate_balances WHERE name = ? {lock}`, []any{name}, &b.stored)
	if err == nil && !found { // the update does nothing but lock a row that someone else has just made
		_, err = c.get(`INSERT INTO toolgate_balances VALUES (?, NULL) ON CONFLICT (name) DO UPDATE SET name = excluded.name
			RETURNING balance`, []any{name}, &b.stored)
	}
	if err == nil && b.stored != nil {
		err = decodeBalance(name, b.stored, &b.Balance)
	}
	return b, err
}

func decodeBalance(name string, data []byte, into *spend.Balance) error {
	if err := json.Unmarshal(data, into); err != nil {
		return damaged(fmt.Sprintf("the balance of %q", name), err)
	}
	return nil
}

func (all balances) flush(c *conn) error {
	for name, b := range all {
		data, err := json.Marshal(&b.Balance)
		if err == nil && !bytes.Equal(data, b.stored) {
			err = c.exec(`UPDATE toolgate_balances SET balance = ? WHERE name = ?`, data, name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (l ledger) Balances(ctx context.Context, names ...string) (found []spend.Balance, err error) {
	err = l.db.read(ctx, func(c *conn) error {
		found = nil
		collect := func(clause string, args ...any) error {
			var name string
			var data []byte
			return c.each(`SELECT name, balance FROM toolgate_balances `+clause, args, []any{&name, &data}, func() error {
				found = append(found, spend.Balance{})
				return decodeBalance(name, data, &found[len(found)-1])
			})
		}
		if len(names) == 0 {
			return collect(`ORDER BY name`)
		}
		for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
			if err := collect(`WHERE name = ?`, name); err != nil {
				return err
			}
		}
		return nil
	})
	return found, err
}
