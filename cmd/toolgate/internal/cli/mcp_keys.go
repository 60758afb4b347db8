package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/config"
	"github.com/toolgate/toolgate/mcpserver"
	"github.com/toolgate/toolgate/store"
)

// tokenOrKey accepts the token, or any of the gateway's keys with its context, budgets and rate limit.
// It reads the key for every request, so that a change applies at once.
func (a *app) tokenOrKey(ctx context.Context, cfg *config.Config, token string, pairs []string) (mcpserver.Authenticator, error) {
	db, err := a.openStore(ctx)
	if err != nil {
		return nil, err
	}
	keys, byToken := db.Keys(), mcpserver.Token(token)
	return func(ctx context.Context, secret string) (none mcpserver.Caller, _ error) {
		caller, err := byToken(ctx, secret)
		if err == nil {
			return caller, nil
		}
		key, wait, err := keys.Admit(ctx, secret)
		switch {
		case errors.Is(err, store.ErrNoKey):
			return none, err
		case err != nil:
			return none, &mcpserver.RetryError{Status: http.StatusServiceUnavailable, After: time.Second}
		case key.Policy != "":
			return none, fmt.Errorf("%w: its policy %q is for the gateway, and this server applies the config's own rules", mcpserver.ErrForbidden, key.Policy)
		}
		own := slices.Clone(pairs)
		for name, text := range key.Context {
			own = append(own, name+"="+text)
		}
		values, err := cfg.RunContext(nil, own)
		if err != nil {
			return none, err
		}
		// The owner has a prefix, so that a key's name cannot make it the token's owner.
		caller = mcpserver.Caller{Owner: key.BudgetName(), Options: []toolgate.RunOption{toolgate.WithContext(values), toolgate.WithBudgets(key.Budget)}}
		if wait > 0 {
			return caller, &mcpserver.RetryError{Status: http.StatusTooManyRequests, After: wait}
		}
		return caller, nil
	}, nil
}
