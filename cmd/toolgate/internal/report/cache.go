package report

import (
	"context"
	"fmt"

	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/spend"
	"github.com/toolgate/toolgate/store"
)

// Cache says what the prompt cache has done for a key.
type Cache struct {
	Saved spend.USD `json:"cache_saved_usd"` // negative if writes have cost more than reads have saved
	// Changing is the part of the prompt that keeps changing in the key's latest runs, if any.
	Changing journal.PromptPart    `json:"changing_part,omitempty"`
	Changes  journal.PrefixChanges `json:"prefix_changes,omitzero"`
}

var adviceFor = map[journal.PromptPart]string{
	journal.PartTools:    "The tools changed in %d of %d requests, so the prompt cache missed. Send the same tools, in the same order, each time.",
	journal.PartSystem:   "The system prompt changed in %d of %d requests, so the prompt cache missed. Move what varies, such as the time, to the newest message.",
	journal.PartMessages: "Earlier messages changed in %d of %d requests, so the prompt cache missed. Add to the history, and trim it seldom.",
}

// CacheAdvice says what to do about the part that keeps changing. It is empty if there is none.
func (c Cache) CacheAdvice() string {
	part, changes := c.Changes.Frequent()
	if part == "" {
		return ""
	}
	return fmt.Sprintf(adviceFor[part], changes, c.Changes.Requests)
}

// readCache fills in the key's Cache. It goes by the key's budget, whose totals the store keeps ready.
func (k *Key) readCache(ctx context.Context, db *store.Store) error {
	if k.Spent == 0 {
		return nil
	}
	totals, err := db.Ledger().Totals(ctx, spend.Filter{Budget: k.BudgetName()})
	for _, total := range totals {
		k.Saved += total.Saved
	}
	if err != nil || !k.Revoked.IsZero() {
		return err
	}
	k.Changes, err = journal.RecentPrefixChanges(ctx, db.Journal(), k.Name)
	k.Changing, _ = k.Changes.Frequent()
	return err
}
