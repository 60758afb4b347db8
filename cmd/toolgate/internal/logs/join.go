package logs

import (
	"cmp"
	"container/list"
	"errors"
	"slices"

	"github.com/toolgate/toolgate/internal/lru"
	"github.com/toolgate/toolgate/llm"
)

const (
	// heldBytes bounds the groups that wait for more pieces, apart from the latest.
	heldBytes = 20 << 20
	// rememberedKeys bounds what is remembered of the groups that have been released.
	rememberedKeys = 400_000
)

// A joiner puts pieces in groups, and releases each group as a conversation. Pieces are joined by
// the ids of their trace, session or previous response, and by their content: see continuation.go.
type joiner struct {
	yield func(*Conversation)

	queue  list.List // of groups; the one that has waited longest for a piece is first
	held   int       // their size
	groups int
	byKey  map[key]*group
	// released has the identities of the calls of released groups, and the keys of their traces and sessions.
	released lru.Cache[uint64, struct{}]

	request *piece // waits to see whether the next record is its reply
	events  eventCollector
	file    fileState
}

// fileState is what is known of the file of the latest piece.
type fileState struct {
	*File
	isLog     bool // it has had a conversation
	isSession bool // it has had a line of a session
	isOther   bool // it has been reported as not being a log
	unjoined  int  // its doubtful pieces that continued nothing, less those that did
}

// A key leads to a group. It is a hash of what kind of key it is, and of a value.
type key uint64

func keyOf(kind string, value uint64) key { return key(mix(hashOf(kind), value)) }

func newJoiner(yield func(*Conversation)) *joiner {
	j := &joiner{yield: yield, byKey: map[key]*group{}, events: eventCollector{bySpan: map[string][]*piece{}}}
	j.released.Limit = rememberedKeys
	return j
}

func (j *joiner) add(p *piece) {
	if request := j.request; request != nil && p.err == nil && p.isReplyBody {
		request.replyAt, request.items = len(request.items), append(request.items, p.items...)
		request.id, request.isRequest, request.unread = p.id, true, cmp.Or(request.unread, p.unread)
		request.endedAt, request.hasUnreadReply = p.at, p.unread != ""
		request.hasUnreadMessage, request.sightings = request.hasUnreadMessage || p.hasUnreadMessage, append(request.sightings, p.sightings...)
		j.joinRequest()
		return
	}
	j.joinRequest()
	if p.file != j.file.File {
		j.file = fileState{File: p.file}
	}
	j.file.isSession = j.file.isSession || p.form == addition
	switch {
	case p.mayBeMetadata && (j.file.isSession || sessionName.MatchString(p.file.Name)):
		return
	case p.isOfOtherFile() && !j.file.isLog:
		if !j.file.isOther {
			j.file.isOther = true
			j.yield(&Conversation{Place: p.place(), IsOtherFile: true})
		}
		return
	case p.err == nil && p.form == spanEvent:
		for _, span := range j.events.add(p) {
			j.join(span)
		}
	case p.awaitsReply():
		j.request = p
	default:
		j.join(p)
	}
	j.file.isLog = true
}

// isOfOtherFile reports whether a record is what a folder's other files hold: JSON with no conversation, or plain text.
func (p *piece) isOfOtherFile() bool {
	return p.file.wasFound && (errors.Is(p.err, errNoConversation) || errors.Is(p.err, errPlainText))
}

func (p *piece) awaitsReply() bool {
	return p.err == nil && p.trace == "" && len(p.items) > 0 && p.replyAt == len(p.items) && (p.isRequest || p.form == conversationSoFar && p.turns(0) == 0)
}

func (j *joiner) joinRequest() {
	if p := j.request; p != nil {
		j.request = nil
		j.join(p)
	}
}

// links returns the keys that a piece shares with the others of its conversation.
func (p *piece) links() (keys []key) {
	if p.err != nil {
		return nil
	}
	for _, link := range [][2]string{{"trace", p.trace}, {"session", p.session}, {"response", p.previousResponse}} {
		if link[1] != "" {
			keys = append(keys, keyOf(link[0], hashOf(link[1])))
		}
	}
	if p.form == looseMessage && keys == nil {
		keys = append(keys, keyOf("file", hashOf(p.file.Name)))
	}
	return keys
}

func (j *joiner) join(p *piece) {
	var g *group
	links, lacksStart := p.links(), false
	for _, link := range links {
		g = j.merge(g, j.byKey[link])
		_, wasReleased := j.released.Get(uint64(link))
		lacksStart = lacksStart || wasReleased
	}
	var c continuation
	standsAlone := p.err != nil || j.isInDataSet(p)
	if !standsAlone && p.form == conversationSoFar {
		c = j.continuation(p, g)
		j.countDoubtful(p, c)
		g = j.merge(g, c.group)
	}
	if g == nil {
		j.groups++
		g = &group{number: j.groups, err: p.err, lacksStart: lacksStart && p.form != conversationSoFar}
		g.isClosed = standsAlone || links == nil && !c.hasGrown && !p.mayBeContinued()
		g.place = j.queue.PushBack(g)
	}
	j.held -= g.size
	g.hasGrown, g.session = g.hasGrown || c.hasGrown, cmp.Or(g.session, p.session)
	g.isRequests = g.isRequests || g.hasGrown
	if p.err != nil {
		g.pieces = []*piece{{file: p.file, line: p.line}}
	}
	g.add(p)
	if p.id != "" && p.trace == "" && p.isRequest {
		links = append(links, keyOf("response", hashOf(p.id)))
	}
	if !g.isClosed {
		j.register(g, links)
		j.register(g, c.keys)
	}
	j.held += g.size
	j.queue.MoveToBack(g.place)
	j.makeRoom(g)
}

func (j *joiner) register(g *group, keys []key) {
	for _, k := range keys {
		if j.byKey[k] != g {
			j.byKey[k], g.keys, g.size = g, append(g.keys, k), g.size+keyBytes
		}
	}
}

// merge moves the smaller of two groups into the larger, which it returns. Either may be nil.
func (j *joiner) merge(a, b *group) *group {
	if a == nil || b == nil || a == b {
		return cmp.Or(a, b)
	}
	if len(a.pieces) < len(b.pieces) {
		a, b = b, a
	}
	keys := slices.DeleteFunc(slices.Clone(b.keys), func(k key) bool { return j.byKey[k] != b })
	j.remove(b)
	j.held -= a.size
	a.number, a.err, a.session = min(a.number, b.number), cmp.Or(a.err, b.err), cmp.Or(a.session, b.session)
	a.hasGrown, a.lacksStart = a.hasGrown || b.hasGrown, a.lacksStart || b.lacksStart
	a.addTools(b.tools)
	for _, p := range b.pieces {
		a.add(p)
	}
	j.register(a, keys)
	j.held += a.size
	return a
}

func (j *joiner) remove(g *group) {
	j.queue.Remove(g.place)
	j.held -= g.size
	for _, k := range g.keys {
		if j.byKey[k] == g {
			delete(j.byKey, k)
		}
	}
}

func (j *joiner) first() *group {
	if j.queue.Len() == 0 {
		return nil
	}
	return j.queue.Front().Value.(*group)
}

// makeRoom releases groups in the order of the queue, so that a log of whole conversations keeps its order.
func (j *joiner) makeRoom(latest *group) {
	for g := j.first(); g != nil && (g.isClosed || g != latest && j.held-latest.size > heldBytes); g = j.first() {
		j.release(g)
	}
}

// releaseSaved releases the first groups, as long as nothing shows that they will go on.
func (j *joiner) releaseSaved() {
	isSaved := func(g *group) bool {
		return !g.isRequests && g.pieces[0].form == conversationSoFar && g.pieces[0].turns(0) > 0
	}
	for g := j.first(); g != nil && (g.isClosed || isSaved(g)); g = j.first() {
		j.release(g)
	}
}

func (j *joiner) finish() {
	j.joinRequest()
	for span := j.events.takeOldest(); span != nil; span = j.events.takeOldest() {
		j.join(span)
	}
	var rest []*group
	for e := j.queue.Front(); e != nil; e = e.Next() {
		rest = append(rest, e.Value.(*group))
	}
	slices.SortFunc(rest, func(a, b *group) int { return a.number - b.number })
	for _, g := range rest {
		j.release(g)
	}
}

func (j *joiner) release(g *group) {
	j.remove(g)
	if g.isRequests || g.pieces[0].form == addition {
		j.remember(g)
	}
	c := g.assemble()
	if c.Err == nil && len(c.Calls) == 0 && !slices.ContainsFunc(g.pieces, func(p *piece) bool { return p.untyped == nil }) {
		return // its spans were of other functions than tools
	}
	if len(c.Calls) == 0 || c.Incomplete != "" || slices.ContainsFunc(c.Calls, func(call Call) bool { return !call.IsRepeat }) {
		j.yield(c)
	}
}

// remember marks the calls that an earlier group had, and keeps a group's calls and links for later ones.
func (j *joiner) remember(g *group) {
	var known []uint64
	for _, p := range g.pieces {
		for _, it := range p.items {
			if it.identity != 0 && !it.isChecked {
				_, it.isRepeat = j.released.Get(it.identity)
				it.isChecked, known = true, append(known, it.identity)
			}
		}
		for _, link := range p.links() {
			known = append(known, uint64(link))
		}
	}
	for _, k := range slices.Compact(known) {
		j.released.Put(k, struct{}{}, 1)
	}
}

// turns counts the model's turns in a piece, from an index on.
func (p *piece) turns(from int) (n int) {
	for i := from; i < len(p.items); i++ {
		if p.items[i].role == llm.Assistant && (i == 0 || p.items[i-1].role != llm.Assistant) {
			n++
		}
	}
	return n
}
