package recall

import (
	"bytes"
	"slices"

	"github.com/toolgate/toolgate/llm"
)

// A record is a delivery as one request sees it.
type record struct {
	*delivery
	place int  // among its records
	seen  bool // the request has it
}

// records are the deliveries of the runs that a request draws on.
type records struct {
	all []*record
	// A request mostly has its run's calls in the order in which they were delivered, so the index is
	// made only when one is out of that order.
	next     int // all before it have been claimed
	byAnchor map[string][]*record
}

func (r *records) add(deliveries []delivery) {
	added := make([]record, len(deliveries))
	r.all, r.byAnchor = slices.Grow(r.all, len(added)), nil
	for i := range added {
		added[i] = record{delivery: &deliveries[i], place: len(r.all)}
		r.all = append(r.all, &added[i])
	}
}

func (r *records) of(anchor string) []*record {
	if r.byAnchor == nil {
		r.byAnchor = make(map[string][]*record, len(r.all))
		for _, rec := range r.all {
			r.byAnchor[rec.Anchor] = append(r.byAnchor[rec.Anchor], rec)
		}
	}
	return r.byAnchor[anchor]
}

// lacking returns those of the anchors that have no record. It reuses their slice.
func (r *records) lacking(anchors []string) []string {
	next := 0
	return slices.DeleteFunc(anchors, func(anchor string) bool {
		if next < len(r.all) && r.all[next].Anchor == anchor {
			next++
			return true
		}
		return r.of(anchor) != nil
	})
}

// claim returns the first record of an anchor that the request has not shown yet, or nil.
func (r *records) claim(anchor string) *record {
	if r.next < len(r.all) && r.all[r.next].Anchor == anchor && !r.all[r.next].seen {
		r.next++
		return claimFirst(r.all[r.next-1:], nil)
	}
	return claimFirst(r.of(anchor), nil)
}

// claimFirst returns the first of the records that the request has not shown yet, and that is of the given call, if any.
func claimFirst(records []*record, like *llm.ToolUse) *record {
	for _, rec := range records {
		if !rec.seen && (like == nil || rec.call.Name == like.Name && bytes.Equal(rec.call.Input, like.Input)) {
			rec.seen = true
			return rec
		}
	}
	return nil
}
