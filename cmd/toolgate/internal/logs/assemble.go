package logs

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/toolgate/toolgate/internal/wire"
	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
)

// An entry is an item at its place in a conversation.
type entry struct {
	*item
	from *piece // the first that has it
	role llm.Role
	at   time.Time

	call   *entry // that a result answers
	result *entry // of a call
	// These are for a call.
	number    int
	run       *piece // the span of its tool
	lastPiece *piece // the latest that has it
}

// An assembler puts the items of a group's pieces in order, and leaves out those that a piece repeats.
type assembler struct {
	entries []*entry
	known   map[uint64]*entry // by position: see [piece.positions]
	calls   openCalls
	traces  map[string]bool // that have had a call

	latestTurn []*entry // its calls, less those that takeUnanswered has passed
}

func (g *group) assemble() *Conversation {
	first := slices.MinFunc(g.pieces, func(a, b *piece) int { return cmp.Or(a.file.index-b.file.index, a.line-b.line) })
	c := &Conversation{Place: first.place(), Err: g.err, LacksStart: g.lacksStart, Tools: g.tools, size: g.size}
	if c.Err != nil {
		return c
	}
	var a assembler
	if len(g.pieces) > 1 {
		a.known, a.traces = map[uint64]*entry{}, map[string]bool{}
	}
	var runs []*piece
	unread, endsUnread := "", false
	for _, p := range inOrderOfTime(withoutCopies(g.pieces)) {
		if p.untyped != nil {
			continue
		}
		if p.form == toolRun {
			runs = append(runs, p)
			continue
		}
		a.add(p)
		unread = cmp.Or(unread, p.unread)
		if len(p.items) > 0 {
			endsUnread = p.hasUnreadReply
		}
		if p.context != nil {
			c.Context = p.context
		}
	}
	if len(g.pieces) > 1 && c.Context.Get("now") != nil { // each call has the time of its own request
		c.Context = slices.DeleteFunc(objectOf(c.Context), func(m member) bool { return string(m.name) == "now" }).json()
	}
	untyped, unknownSpan := g.untypedRuns(runs != nil || slices.ContainsFunc(a.entries, func(e *entry) bool { return isCall(e.item) }))
	if untyped != nil {
		runs = inOrderOfTime(append(runs, untyped...))
	}
	c.Err = a.addRuns(runs)
	a.write(c)
	c.Incomplete = cmp.Or(unknownSpan, a.whyIncomplete(g.pieces))
	if runs == nil && !g.lacksStart && a.hasStrayResult() { // a tool's span gives a call that the model's spans lack
		c.Incomplete = "it has a result whose call could not be read"
	}
	switch {
	case c.Err != nil:
	case len(c.Calls) == 0 && cmp.Or(unread, c.Incomplete) != "":
		c.Err = errors.New(cmp.Or(unread, c.Incomplete))
	case endsUnread && runs == nil:
		c.Err = errors.New("in the last reply, " + unknownCalls)
	case len(c.Calls) == 0 && len(g.pieces) == 1 && first.form == looseMessage:
		c.Err = errors.New("not a conversation, but a single message")
	}
	return c
}

// inOrderOfTime sorts pieces by their times. A piece without one stays after the piece before it,
// and the lines of one agent of a session stay in their order.
func inOrderOfTime(pieces []*piece) []*piece {
	if len(pieces) == 1 {
		return pieces
	}
	slices.SortStableFunc(pieces, func(a, b *piece) int { return cmp.Or(a.file.index-b.file.index, a.line-b.line) })
	type writer struct {
		file  *File
		agent string
	}
	latest, times := map[writer]time.Time{}, make(map[*piece]time.Time, len(pieces))
	var previous time.Time
	for _, p := range pieces {
		at, by := p.at, writer{p.file, p.agent}
		if at.IsZero() {
			at = previous
		}
		if (p.form == addition || p.form == looseMessage) && p.trace == "" && at.Before(latest[by]) {
			at = latest[by]
		}
		times[p], latest[by], previous = at, at, at
	}
	slices.SortStableFunc(pieces, func(a, b *piece) int { return times[a].Compare(times[b]) })
	return pieces
}

// positions returns for each item a hash that it also has in the pieces that repeat it, and that an
// equal item elsewhere in the conversation does not have.
func (p *piece) positions() []uint64 {
	positions, count := make([]uint64, len(p.items)), make(map[uint64]uint64, len(p.items))
	var salt, previous uint64
	if p.form != conversationSoFar {
		salt = mix(hashOf(p.id), hashOf(p.previousResponse))
		if p.id == "" || p.form == looseMessage {
			salt = mix(uint64(p.file.index), uint64(p.line))
		}
	}
	for i, it := range p.items {
		position := mix(salt, it.hash)
		if it.kind == textItem && it.role == llm.User { // "Yes" may answer many questions
			position = mix(position, previous)
		}
		if it.role != llm.System {
			previous = it.hash
		}
		if it.kind == resultItem { // whose content a client may cut or clear
			previous = hashOf(it.id)
		}
		count[position]++
		positions[i] = mix(position, count[position])
	}
	return positions
}

func (a *assembler) add(p *piece) {
	known, lastKnown := make([]*entry, len(p.items)), -1
	var positions []uint64
	if a.known != nil {
		positions = p.positions()
		for i, it := range p.items {
			if known[i] = a.known[positions[i]]; known[i] != nil && it.role != llm.System {
				known[i].lastPiece, lastKnown = p, i
			}
		}
	}
	// A request that shares nothing with the earlier ones of its trace is to a sub-agent, or follows a summary.
	isOtherAgent := p.form == conversationSoFar && lastKnown < 0 && a.traces[p.trace]
	var own openCalls
	for i, it := range p.items {
		e := known[i]
		if e == nil && it.kind == callItem && a.known != nil {
			e = a.calls.amended(it, p)
		}
		isNew := e == nil
		if isNew {
			e = &entry{item: it, from: p, lastPiece: p, role: it.role, at: p.timeOf(i)}
		}
		switch it.kind {
		case callItem:
			own.add(e, p.startsTurn(i))
			if isNew && a.known != nil {
				a.calls.add(e, p.startsTurn(i))
				a.traces[p.trace] = p.trace != ""
			}
			if isNew && p.startsTurn(i) {
				a.latestTurn = nil
			}
			if isNew {
				a.latestTurn = append(a.latestTurn, e)
			}
		case resultItem:
			call := own.take(it)
			if call == nil {
				call = a.calls.take(it)
			}
			if call == nil && isNew && it.id == "" && it.name == "" {
				call = a.takeUnanswered()
			}
			if isNew = call == nil && isNew || call != nil && call.result == nil; isNew && call != nil {
				e = &entry{item: it, from: p, role: it.role, at: p.timeOf(i), call: call}
				call.result = e
			}
		case textItem:
			if isNew && it.role == llm.User && (i < lastKnown || isOtherAgent || it.isSummary && len(a.entries) > 0) {
				e.role = llm.Assistant
			}
		}
		if a.known != nil {
			a.known[positions[i]] = e
		}
		if isNew {
			a.entries = append(a.entries, e)
		}
	}
}

// takeUnanswered returns the call for a result that was logged with neither an id nor a name, or nil.
func (a *assembler) takeUnanswered() *entry {
	for len(a.latestTurn) > 0 {
		call := a.latestTurn[0]
		a.latestTurn = a.latestTurn[1:]
		if call.result == nil {
			return call
		}
	}
	return nil
}

// hasStrayResult passes over the results before the first call, since a client may trim a history anywhere.
func (a *assembler) hasStrayResult() bool {
	first := slices.IndexFunc(a.entries, func(e *entry) bool { return isCall(e.item) })
	return first >= 0 && slices.ContainsFunc(a.entries[first:], func(e *entry) bool { return e.kind == resultItem && e.call == nil })
}

func (p *piece) timeOf(i int) time.Time {
	switch {
	case !p.items[i].at.IsZero():
		return p.items[i].at
	case !p.endedAt.IsZero() && p.form != toolRun && (i >= p.replyAt || p.at.IsZero()) && p.context.Get("now") == nil:
		return p.endedAt
	}
	return p.at
}

// startsTurn reports whether a call is the first of its message.
func (p *piece) startsTurn(call int) bool {
	for i := call; i > 0 && !p.items[i].isFirst && p.items[i-1].role == llm.Assistant; i-- {
		if p.items[i-1].kind == callItem {
			return false
		}
	}
	return true
}

// openCalls finds the call that a result answers. Ids may repeat or be missing, so that is the first
// unanswered call with its id, or else its name, in the latest turn that has any.
type openCalls struct {
	turn  int
	byKey map[string]*callsOfTurn
}

type callsOfTurn struct {
	turn  int
	calls []*entry
}

func (o *openCalls) add(call *entry, startsTurn bool) {
	if o.byKey == nil {
		o.byKey = map[string]*callsOfTurn{}
	}
	if startsTurn {
		o.turn++
	}
	for _, key := range []string{call.id, " " + call.name} {
		if same := o.byKey[key]; same != nil && same.turn == o.turn {
			same.calls = append(same.calls, call)
		} else {
			o.byKey[key] = &callsOfTurn{o.turn, []*entry{call}}
		}
	}
}

// take returns the last of the calls again once all have been taken, and nil if there are none.
func (o *openCalls) take(result *item) *entry {
	same := o.byKey[result.id]
	if result.name != "" && (result.id == "" || same == nil && o.byKey[""] != nil) {
		same = o.byKey[" "+result.name]
	}
	if same == nil {
		return nil
	}
	call := same.calls[0]
	if len(same.calls) > 1 {
		same.calls = same.calls[1:]
	}
	return call
}

// amended returns the unanswered call that a piece repeats with another input, or nil.
func (o *openCalls) amended(call *item, p *piece) *entry {
	if same := o.byKey[call.id]; same != nil && call.hasIssuedID() {
		if e := same.calls[0]; e.name == call.name && e.result == nil && e.lastPiece != p {
			e.lastPiece = p
			return e
		}
	}
	return nil
}

// write gives a conversation its messages and calls.
func (a *assembler) write(c *Conversation) {
	replies := map[string]int{} // the index of the message of each reply that is spread over several pieces
	lastCallMessage := 0
	for _, e := range a.entries {
		at, isSpread := replies[e.from.reply]
		if !isSpread || e.kind == callItem && at < lastCallMessage {
			if at = len(c.Messages) - 1; at < 0 || e.isFirst || c.Messages[at].Role != e.role {
				at++
				c.Messages = append(c.Messages, llm.Message{Role: e.role})
			}
		}
		if e.from.reply != "" {
			replies[e.from.reply] = at
		}
		if e.kind == callItem {
			e.number, lastCallMessage = len(c.Calls), at
			c.Calls = append(c.Calls, Call{Place: e.from.place(), At: e.at, IsRepeat: e.isRepeat})
		}
		c.Messages[at].Content = append(c.Messages[at].Content, e.block())
	}
}

func (e *entry) block() llm.Block {
	switch e.kind {
	case textItem:
		return wire.TextBlock(e.data)
	case callItem:
		return llm.ToolUse{ID: strconv.Itoa(e.number), Name: e.name, Input: e.data}.Block()
	case resultItem:
		block := append(make([]byte, 0, len(e.data)+80), `{"type":"tool_result"`...)
		if e.call != nil {
			block = rawjson.Quote(block, `,"tool_use_id":`, strconv.Itoa(e.call.number))
		}
		if e.failed || e.call != nil && e.call.run != nil && e.call.run.hasFailed() {
			block = append(block, `,"is_error":true`...)
		}
		if e.data != nil {
			block = append(append(block, `,"content":`...), e.data...)
		}
		return append(block, '}')
	}
	return e.data
}
