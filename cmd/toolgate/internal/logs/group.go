package logs

import (
	"bytes"
	"container/list"
	"errors"
	"slices"

	"github.com/toolgate/toolgate/llm"
)

// A group holds the pieces of one conversation. An item that several of them repeat is held once.
type group struct {
	pieces []*piece
	items  map[uint64]*item // by hash; nil while there is one piece
	tools  []llm.Tool
	calls  int // in all pieces
	size   int
	err    error

	isClosed   bool // nothing can join it
	isRequests bool // it is made of requests, and is not a conversation that was saved when it ended
	hasGrown   bool // one request has continued another
	lacksStart bool
	session    string

	number int           // counts the groups in the order that they began
	keys   []key         // that may lead to it
	place  *list.Element // in the joiner's queue
}

// Estimates of the bytes that each takes, apart from its text.
const (
	pieceBytes   = 400
	itemBytes    = 200
	keyBytes     = 64
	pointerBytes = 8
)

var errGroupTooLarge = errors.New("the conversation is over the limit of 256 MiB")

func (g *group) add(p *piece) {
	if g.size > maxConversation {
		g.err, g.pieces, g.items, g.size = errGroupTooLarge, slices.Clone(g.pieces[:1]), nil, 0
	}
	if g.err != nil {
		return
	}
	g.addTools(p.tools)
	p.tools, p.context = nil, bytes.Clone(p.context)
	g.pieces = append(g.pieces, p)
	g.isRequests = g.isRequests || p.isRequest
	g.size += pieceBytes + len(p.context) + keyBytes*len(p.sightings)
	if p.untyped != nil {
		for _, it := range p.untyped.run.items {
			it.data = bytes.Clone(it.data)
		}
		g.size += p.untyped.run.size()
	}
	if len(g.pieces) == 2 {
		g.items = map[uint64]*item{}
		for _, it := range g.pieces[0].items {
			g.items[it.hash] = it
		}
	}
	for i, it := range p.items {
		if it.kind == callItem {
			g.calls++
		}
		if held := g.items[it.hash]; held != nil && held.isSameAs(it) {
			p.items[i] = held
			continue
		}
		if g.items != nil {
			g.items[it.hash] = it
		}
		if !g.isClosed {
			it.data = bytes.Clone(it.data) // so that the rest of its record can be freed
		}
		g.size += itemBytes + len(it.data)
	}
	g.size += pointerBytes * (len(p.items) - g.shareItems(p))
}

// shareItems lets the latest piece go on from the list of the piece before it, if it repeats that list.
// Otherwise the lists of a long conversation's requests would take as much room as its square. It
// returns how many items are shared.
func (g *group) shareItems(p *piece) int {
	if len(g.pieces) < 2 {
		return 0
	}
	before := g.pieces[len(g.pieces)-2]
	n := len(before.items)
	if n > len(p.items) || !slices.Equal(before.items, p.items[:n]) {
		return 0
	}
	p.items, before.items = append(before.items, p.items[n:]...), slices.Clip(before.items)
	return n
}

// isSameAs compares two items that have one hash.
func (it *item) isSameAs(other *item) bool {
	return it.kind == other.kind && it.role == other.role && it.isFirst == other.isFirst && it.failed == other.failed &&
		it.isSummary == other.isSummary && it.identity == other.identity && it.at.Equal(other.at)
}

// addTools keeps the latest definition of each name.
func (g *group) addTools(tools []llm.Tool) {
	isSame := func(a, b llm.Tool) bool { return bytes.Equal(a, b) }
	if slices.EqualFunc(tools, g.tools[max(len(g.tools)-len(tools), 0):], isSame) {
		return
	}
	names := make(map[string]bool, len(tools))
	for _, tool := range tools {
		names[tool.Name()] = true
		g.size += len(tool)
	}
	g.tools = slices.DeleteFunc(g.tools, func(old llm.Tool) bool {
		isReplaced := names[old.Name()]
		if isReplaced {
			g.size -= len(old)
		}
		return isReplaced
	})
	g.tools = append(g.tools, tools...)
}

func (g *group) holds(it *item) bool {
	if g.items != nil {
		return g.items[it.hash] != nil
	}
	return slices.ContainsFunc(g.pieces[0].items, func(held *item) bool { return held.hash == it.hash })
}
