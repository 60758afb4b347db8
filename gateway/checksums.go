package gateway

import (
	"github.com/toolgate/toolgate/internal/outline"
	"github.com/toolgate/toolgate/journal"
)

// checksums stand for the parts of a prompt, whatever markers they have. They steer caching and spare
// work on [digests], and no verdict rests on them, so a quick sum will do.
type checksums struct {
	tools, system uint32
	messages      []uint32 // messages[n] covers the first n
	marked        bool     // some tool or block has a marker of the client's
}

// checksums must first be called before the gateway adds any marker.
func (r *request) checksums() *checksums {
	if r.sums != nil {
		return r.sums
	}
	tools, system := outline.OfAll(r.Tools), outline.OfAll(r.System)
	var messages outline.Outline
	r.sums = &checksums{tools: tools.Checksum, system: system.Checksum, messages: make([]uint32, len(r.outlines)+1)}
	for i, message := range r.outlines {
		messages = messages.Then(message)
		r.sums.messages[i+1] = messages.Checksum
	}
	r.sums.marked = tools.Marked || system.Marked || messages.Marked
	return r.sums
}

// before covers all that comes before a message, or before the end.
func (c *checksums) before(index int) uint32 {
	all := outline.Outline{Checksum: c.tools}
	all = all.Then(outline.Outline{Checksum: c.system})
	return all.Then(outline.Outline{Checksum: c.messages[index]}).Checksum
}

// compare returns the request's prefix, as it differs from the closest of the earlier ones.
func (c *checksums) compare(earlier []*journal.Prefix) *journal.Prefix {
	length := len(c.messages) - 1
	prefix := &journal.Prefix{Tools: c.tools, System: c.system, Messages: c.messages[length], Length: length, Compared: len(earlier) > 0}
	if !prefix.Compared {
		return prefix
	}
	prefix.Changed = journal.PartTools
	for _, p := range earlier {
		switch {
		case p.Tools != c.tools:
		case p.System != c.system && prefix.Changed == journal.PartTools:
			prefix.Changed = journal.PartSystem
		case p.System != c.system:
		case p.Length > length || p.Messages != c.messages[p.Length]:
			prefix.Changed = journal.PartMessages
		default:
			prefix.Changed = ""
			return prefix
		}
	}
	return prefix
}
