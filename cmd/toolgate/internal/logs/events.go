package logs

import (
	"bytes"
	"cmp"
	"slices"
	"strconv"
)

// heldEventBytes bounds the events that wait for the others of their span.
const heldEventBytes = 4 << 20

// An eventCollector makes one piece of the events of each span. Exporters send them in any order, and
// nothing marks the last, so a span waits until it has to make room.
type eventCollector struct {
	bySpan map[string][]*piece
	order  []string // the spans, oldest first
	size   int
	loose  int // counts the replies that were outside any span
}

// add returns the spans that can wait no longer.
func (c *eventCollector) add(event *piece) (spans []*piece) {
	span := event.trace + event.id
	if event.id == "" { // such events follow one another, up to a reply
		span += strconv.Itoa(c.loose)
		if event.replyAt == 0 {
			c.loose++
		}
	}
	if c.bySpan[span] == nil {
		c.order = append(c.order, span)
	}
	for _, it := range event.items {
		it.data = bytes.Clone(it.data) // so that the rest of its record can be freed
	}
	c.bySpan[span], c.size = append(c.bySpan[span], event), c.size+event.size()
	for c.size > heldEventBytes && len(c.order) > 1 {
		spans = append(spans, c.takeOldest())
	}
	return spans
}

func (p *piece) size() int {
	size := pieceBytes
	for _, it := range p.items {
		size += itemBytes + len(it.data)
	}
	return size
}

// takeOldest returns nil if there is none.
func (c *eventCollector) takeOldest() *piece {
	if len(c.order) == 0 {
		return nil
	}
	events := c.bySpan[c.order[0]]
	delete(c.bySpan, c.order[0])
	c.order = c.order[1:]

	span := *events[0]
	slices.SortStableFunc(events, func(a, b *piece) int { return a.at.Compare(b.at) })
	span.form, span.items, span.at = conversationSoFar, nil, events[0].at
	var reply []*item
	for _, event := range events {
		c.size -= event.size()
		span.items, reply = append(span.items, event.items[:event.replyAt]...), append(reply, event.items[event.replyAt:]...)
		span.unread, span.endedAt = cmp.Or(span.unread, event.unread), event.at
		span.hasUnreadMessage = span.hasUnreadMessage || event.hasUnreadMessage
		if span.tools == nil {
			span.tools = event.tools
		}
	}
	span.replyAt, span.items = len(span.items), append(span.items, reply...)
	return &span
}
