package store

import (
	"slices"
	"sync"

	"github.com/toolgate/toolgate/spend"
)

// ownHolds are the holds that this process made and has not settled. A hold never changes while it is open.
type ownHolds struct {
	mu   sync.Mutex
	byID map[string]*spend.Row
}

func (h *ownHolds) add(row *spend.Row) {
	const most = 10_000 // some may never be settled here
	row.Budgets = slices.Clone(row.Budgets)
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.byID == nil || len(h.byID) == most {
		h.byID = map[string]*spend.Row{}
	}
	h.byID[row.ID] = row
}

func (h *ownHolds) take(id string) *spend.Row {
	h.mu.Lock()
	defer h.mu.Unlock()
	row := h.byID[id]
	delete(h.byID, id)
	return row
}

func (h *ownHolds) peek(id string) *spend.Row {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.byID[id]
}
