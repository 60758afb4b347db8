package journal

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/toolgate/toolgate/internal/toolname"
	"github.com/toolgate/toolgate/internal/wire/rawjson"
)

// An IndexUpdate is what one append means for a store's indexes. Every store applies it in the
// same way, so the rules of indexing are written only here.
type IndexUpdate struct {
	// Basis has the versions that the keys must still have.
	Basis map[Key]int64
	Steps []IndexStep
}

// An IndexStep follows from one record.
//
//   - With Calls, the slot's call was admitted. Each is added as open, unless the slot already has an
//     open call under that key: a call that is run again after an interruption counts once.
//   - Without, the slot has its result. Its open calls are removed if it did not run, and else closed.
type IndexStep struct {
	Slot   string
	Calls  []IndexedCall
	NotRun bool
}

// expiryMargin keeps a call for longer than any rule looks back, since the clocks of machines differ.
const expiryMargin = time.Hour

// AffectsIndexes reports whether any index could have to change for the records.
func AffectsIndexes(records []Record) bool {
	return slices.ContainsFunc(records, func(r Record) bool { return r.Call != nil && r.Call.Verdict == Admitted || r.Result != nil })
}

// A RunState is what indexing needs to know of the records that came before.
type RunState struct {
	Run, Policy string
	Began       time.Time // tells the run from an earlier one of the same id
	Context     Context
	External    bool
}

// Apply takes account of one more record.
func (s *RunState) Apply(r *Record) {
	if s.Began.IsZero() {
		s.Began = r.Time
	}
	if r.Start != nil {
		s.Policy, s.Context, s.External = r.Start.Policy, r.Start.Context, r.Start.Via != ""
	}
}

// UpdateFor returns what appending the records means for the indexes.
func (s RunState) UpdateFor(records []Record, indexes []Index) IndexUpdate {
	var update IndexUpdate
	type admission struct {
		call *Call
		step int // -1 if no index has it
	}
	var admissions []admission
	open := map[string]int{} // by slot, its place in admissions
	for i := range records {
		r := &records[i]
		s.Apply(r)
		switch {
		case len(indexes) == 0:
		case r.Call != nil && r.Call.Verdict == Admitted:
			slot, step := s.slot(r.Thread, r.Call.ID), -1
			if calls := s.indexed(r, slot, indexes); calls != nil {
				step = len(update.Steps)
				update.Steps = append(update.Steps, IndexStep{Slot: slot, Calls: calls})
			}
			open[slot] = len(admissions)
			admissions = append(admissions, admission{r.Call, step})
		case r.Result != nil:
			slot, notRun := s.slot(r.Thread, r.Result.ID), r.Result.Status == StatusNotRun
			// A call that is admitted and withdrawn in one append, as when its turn is refused, is never seen.
			if at, isOpen := open[slot]; isOpen && notRun {
				if step := admissions[at].step; step >= 0 {
					update.Steps[step] = IndexStep{}
				}
				admissions[at].call = &Call{}
			}
			delete(open, slot)
			if slices.ContainsFunc(indexes, func(x Index) bool { return s.isIn(&x, r.Result.Tool) }) {
				update.Steps = append(update.Steps, IndexStep{Slot: slot, NotRun: notRun})
			}
		}
	}
	update.Steps = slices.DeleteFunc(update.Steps, func(step IndexStep) bool { return step.Slot == "" })
	for _, a := range admissions {
		if update.Basis == nil && a.call.Basis != nil {
			update.Basis = map[Key]int64{}
		}
		maps.Copy(update.Basis, a.call.Basis)
	}
	return update
}

func (s *RunState) slot(thread, id string) string {
	return digest(fmt.Appendf(nil, "%q %d %q %q", s.Run, s.Began.UnixNano(), thread, id))
}

// isIn reports whether the run's calls to a tool belong in an index.
func (s *RunState) isIn(x *Index, tool string) bool {
	return x.Policy == s.Policy && (x.Tool == tool || s.External && toolname.Matches(x.Tool, tool))
}

// indexed returns what is kept of an admitted call, once for each key. Indexes that share a key
// keep all the fields that any of them needs, for the longest of their times.
func (s *RunState) indexed(r *Record, slot string, indexes []Index) (calls []IndexedCall) {
	var keys []Key
	for i := range indexes {
		x := &indexes[i]
		if !s.isIn(x, r.Call.Tool) {
			continue
		}
		call := IndexedCall{Policy: x.Policy, Tool: x.Tool, Run: s.Run, ID: r.Call.ID, Seq: r.Seq, At: r.Time, Slot: slot,
			Same: x.valuesOf(r.Call.Input, s.Context), Open: true}
		if x.Within > 0 && !r.Time.IsZero() {
			call.Expires = r.Time.Add(x.Within).Add(expiryMargin)
		}
		key := call.Key()
		at := slices.Index(keys, key)
		if at < 0 {
			at, keys, calls = len(calls), append(keys, key), append(calls, call)
		}
		calls[at].keep(x.Keep, r.Call.Input)
		if until := calls[at].Expires; !until.IsZero() && (call.Expires.IsZero() || call.Expires.After(until)) {
			calls[at].Expires = call.Expires
		}
	}
	return calls
}

func (c *IndexedCall) keep(names []string, input json.RawMessage) {
	object, _ := rawjson.ParseObject(input) // what is not an object has no members
	for _, name := range names {
		if slices.Contains(c.Kept, name) {
			continue
		}
		c.Kept = append(c.Kept, name)
		if value := object.Get(name); value != nil {
			if c.Input == nil {
				c.Input = map[string]json.RawMessage{}
			}
			c.Input[name] = json.RawMessage(slices.Clone(value)) // or it would keep the whole input in memory
		}
	}
}

// AddedKeys returns the keys under which the update adds a call.
func (u *IndexUpdate) AddedKeys() map[Key]bool {
	keys := map[Key]bool{}
	for _, step := range u.Steps {
		for i := range step.Calls {
			keys[step.Calls[i].Key()] = true
		}
	}
	return keys
}

// ErrKeyOvertaken is the [ErrOvertaken] of an append whose [Call.Basis] is out of date.
var ErrKeyOvertaken = fmt.Errorf("%w: another run has made a call that its rules read", ErrOvertaken)
