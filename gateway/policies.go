package gateway

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"github.com/toolgate/toolgate/internal/external"
	"github.com/toolgate/toolgate/store"
)

// addPolicies gives each named policy settings of its own, which share all else with s.
func (s *settings) addPolicies() error {
	s.named = map[string]*settings{}
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(s.Policies)) {
		named := &settings{Config: s.Config, meter: s.meter, pool: s.pool}
		named.Policy = s.Policies[name]
		named.Policy.Name = name
		err := named.compilePolicy()
		if name == "" || name == s.Policy.Name {
			err = errors.New("it needs a name of its own")
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("policy %q: %w", name, err))
		}
		s.named[name] = named
	}
	return errors.Join(errs...)
}

// forKey returns the settings of a key's policy. A key whose policy has gone gets no other in its place.
func (s *settings) forKey(key *store.Key) (*settings, *failure) {
	if key.Policy == "" {
		return s, nil
	}
	if named := s.named[key.Policy]; named != nil {
		return named, nil
	}
	return s, refusal(http.StatusForbidden, "unknown_policy", "this key's policy %q is not in the gateway's config; tell whoever runs the gateway", key.Policy)
}

// sweep erases the runs that have expired. The indexes come first, so that no run expires before a new
// rule has seen its calls.
func (s *settings) sweep(ctx context.Context, runs *external.Runs) error {
	indexes := s.policy.Indexes()
	for _, named := range s.named {
		indexes = append(indexes, named.policy.Indexes()...)
	}
	if err := s.Store.Indexes().AddIndexes(ctx, indexes); err != nil {
		return err
	}
	if err := runs.Sweep(ctx); err != nil {
		return err
	}
	return s.Store.RollUp(ctx, s.Retention)
}
