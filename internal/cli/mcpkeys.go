package cli

import (
	"context"
	"errors"
	"slices"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/mcpserver"
)

// tokenOrKey accepts the token, or any of the gateway's keys with its context, budgets and rate limit.
func (a *app) tokenOrKey(ctx context.Context, token string, pairs []string) (mcpserver.Authenticator, error) {
	cfg, err := a.loadConfig()
	if err != nil {
		return nil, err
	}
	db, err := a.openDatabase(ctx)
	if err != nil {
		return nil, err
	}
	keys, byToken := db.Keys(), mcpserver.Token(token)
	return func(ctx context.Context, secret string) (none mcpserver.Caller, _ error) {
		if caller, err := byToken(ctx, secret); err == nil {
			return caller, nil
		}
		key, err := keys.Find(ctx, secret)
		if err != nil {
			return none, err
		}
		if wait, err := keys.Pace(ctx, key); err != nil || wait > 0 {
			return none, errors.Join(err, errors.New("the key is over its rate limit"))
		}
		own := slices.Clone(pairs)
		for name, text := range key.Context {
			own = append(own, name+"="+text)
		}
		values, err := cfg.RunContext(nil, own)
		// The owner has a prefix, so that a key's name cannot make it the token's owner.
		return mcpserver.Caller{Owner: key.BudgetName(), Options: []toolgate.RunOption{toolgate.WithContext(values), toolgate.WithBudgets(key.Budget)}}, err
	}, nil
}
