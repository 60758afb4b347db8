package store

import (
	"slices"
	"sync"

	"github.com/toolgate/toolgate/spend"
)

// ownHolds are the holds that this process made and has not settled. A hold never changes while it is open.
type ownHolds struct {
	mu   sync.Mutex
	byID map[string]ownHold
}

// An ownHold has one of its fields set.
type ownHold struct {
	row     *spend.Row
	charged *settlement // along with an append; the meter has yet to ask for it
}

func (h *ownHolds) add(row *spend.Row) {
	row.Budgets = slices.Clone(row.Budgets)
	h.put(row.ID, ownHold{row: row})
}

func (h *ownHolds) put(id string, own ownHold) {
	const most = 10_000 // some may never be settled here
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.byID == nil || len(h.byID) == most {
		h.byID = map[string]ownHold{}
	}
	h.byID[id] = own
}

func (h *ownHolds) take(id string) ownHold {
	h.mu.Lock()
	defer h.mu.Unlock()
	own := h.byID[id]
	delete(h.byID, id)
	return own
}

// settlementsOf passes over the charges whose holds are not among these.
func (h *ownHolds) settlementsOf(charges []spend.Row) (found []*settlement) {
	if len(charges) == 0 {
		return nil
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, charge := range charges {
		if row := h.byID[charge.ID].row; row != nil {
			found = append(found, &settlement{outcome: []spend.Row{charge}, hold: row})
		}
	}
	return found
}

// noteCharged takes settlements that are committed.
func (h *ownHolds) noteCharged(settlements []*settlement) {
	for _, s := range settlements {
		h.put(s.hold.ID, ownHold{charged: s})
	}
}
