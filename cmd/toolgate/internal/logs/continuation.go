package logs

import (
	"slices"

	"github.com/toolgate/toolgate/llm"
)

// Each request to a model repeats the conversation so far, and many logs have nothing else to show
// which requests belong together. A request is known by its chain: a running hash of what the user
// wrote, the calls, and the ids of the results. The rest is left out, since clients rewrite it.
//
// A request joins the group whose latest request has a chain that it extends. Failing that, it joins
// one whose chain extends its own, since some logs have the newest first. Failing that, it joins the
// one whose latest call it has, since clients trim and summarise.
//
// Data sets have separate conversations that begin alike, or are equal. So a record that may be a
// saved conversation is joined only if its calls have issued ids, or if it is one turn longer and
// its file has not shown itself to be a data set.

// A continuation is how a piece follows from earlier ones.
type continuation struct {
	group    *group // nil if it joins none
	hasGrown bool   // it extends an earlier request
	keys     []key  // by which later pieces will find it
}

// isDoubtful reports whether nothing in a piece tells a request from a line of a data set.
func (p *piece) isDoubtful() bool {
	return p.form == conversationSoFar && !p.isRequest && !slices.ContainsFunc(p.items, (*item).hasIssuedID)
}

// mayBeContinued reports whether a piece that has no links must wait for later ones.
func (p *piece) mayBeContinued() bool { return !p.isDoubtful() || p.namesModel || p.turns(0) == 0 }

// isInDataSet reports whether a piece is doubtful, and most of those before it in its file continued nothing.
func (j *joiner) isInDataSet(p *piece) bool { return p.isDoubtful() && j.file.unjoined > 1 }

func (j *joiner) countDoubtful(p *piece, c continuation) {
	if p.isDoubtful() && (c.hasGrown || c.group != nil) {
		j.file.unjoined--
	} else if p.isDoubtful() && p.turns(0) > 0 {
		j.file.unjoined++
	}
}

// A chainStep is the state of a chain after an item.
type chainStep struct {
	hash uint64
	end  int // the index after the item
}

// chainOf also gives the piece's calls their identities.
func chainOf(p *piece) (chain []chainStep) {
	hash, inputs := hashOf(p.label), uint64(0)
	for name, value := range p.context.Members() {
		if string(name) != "now" {
			hash += mix(hashOf(string(name)), hashOf(string(value)))
		}
	}
	for i, it := range p.items {
		switch {
		case it.hasIssuedID(): // its input counts with its result, since a client may amend it before it sends it back
			hash, inputs = mix(hash, hashOf(it.id)), inputs+it.hash
			it.identity = mix(hash, hashOf(p.file.Name))
		case it.kind == resultItem:
			hash, inputs = mix(hash, hashOf(it.id)+inputs), 0
		case it.kind == callItem, it.kind == textItem && it.role == llm.User:
			hash = mix(hash, it.hash)
		default:
			continue
		}
		chain = append(chain, chainStep{hash, i + 1})
	}
	return chain
}

// continuation is given the group that the piece's links lead to, if any.
func (j *joiner) continuation(p *piece, linked *group) (c continuation) {
	chain := chainOf(p)
	if len(chain) == 0 {
		return c
	}
	if c = j.extended(p, chain, linked); c.group == nil && !c.hasGrown {
		c.group = j.longer(p, chain)
		if c.group != nil {
			return continuation{group: c.group, hasGrown: true}
		}
		c.group = j.withLatestCall(p)
	}
	c.keys = append(c.keys, keyOf("end", chain[len(chain)-1].hash))
	firstCall := slices.IndexFunc(p.items, isCall)
	if firstCall < 0 {
		return c
	}
	for _, step := range chain {
		if step.end > firstCall {
			c.keys = append(c.keys, keyOf("within", step.hash))
		}
	}
	for i, it := range slices.Backward(p.items) {
		if it.kind == callItem {
			c.keys = append(c.keys, keyOf("call", it.hash))
			if i >= p.replyAt && it.hasIssuedID() {
				c.keys = append(c.keys, keyOf("unanswered", hashOf(it.id)))
			}
			break
		}
	}
	return c
}

// mayJoin keeps apart the pieces of different sessions, however alike they are.
func (p *piece) mayJoin(g *group) bool {
	return g != nil && (p.session == "" || g.session == "" || p.session == g.session)
}

// extended looks for the latest request that a piece repeats and goes on from.
func (j *joiner) extended(p *piece, chain []chainStep, linked *group) continuation {
	for _, step := range slices.Backward(chain[:len(chain)-1]) {
		end, shared := keyOf("end", step.hash), p.items[:step.end]
		g := j.byKey[end]
		if !p.mayJoin(g) {
			continue
		}
		isNextRequest := p.turns(step.end) == 1 && (p.items[len(p.items)-1].role != llm.Assistant || !p.isDoubtful())
		if !isNextRequest && !(p.isRequest && g.isRequests) && !slices.ContainsFunc(shared, (*item).hasIssuedID) {
			continue
		}
		switch {
		case g == linked, slices.ContainsFunc(shared, isCall):
			delete(j.byKey, end)
			return continuation{group: g, hasGrown: true}
		case g.calls > 0:
		case g.pieces[0].trace == "" && p.trace == "":
			delete(j.byKey, end)
			return continuation{group: g, hasGrown: true}
		case len(g.pieces) == 1:
			// Many traces begin with the same greeting. To join this one could bring in the rest of
			// another's trace, and nothing is lost without it.
			j.remove(g)
			return continuation{hasGrown: true}
		}
	}
	return continuation{}
}

// longer looks for a group that has all that a piece has. The piece is then a request that was sent
// again, or one that the log has after those that followed it.
func (j *joiner) longer(p *piece, chain []chainStep) *group {
	last := chain[len(chain)-1].hash
	g, isEqual := j.byKey[keyOf("within", last)], false
	if ended := j.byKey[keyOf("end", last)]; ended != nil && (g == nil || g == ended) {
		g, isEqual = ended, true
	}
	if !p.mayJoin(g) || !p.mayBeContinued() && !g.hasGrown {
		return nil
	}
	isSameFile := g.pieces[len(g.pieces)-1].file == p.file
	switch hasReply := p.replyAt < len(p.items); {
	case !p.hasCalls():
		return groupIf(g, isSameFile && p.isRequest && p.trace == "" && g.calls == 0)
	case isEqual:
		isSentAgain := g.hasGrown && (isSameFile || p.isRequest && !hasReply)
		return groupIf(g, isSentAgain || isSameFile && hasReply && slices.ContainsFunc(p.items, (*item).hasIssuedID))
	case p.isDoubtful() && !g.hasGrown && (!isSameFile || p.items[len(p.items)-1].role == llm.Assistant):
		return nil
	case slices.ContainsFunc(p.items[:p.replyAt], isCall):
		return g
	}
	return groupIf(g, isSameFile && (p.trace == "" || slices.ContainsFunc(p.items, (*item).hasIssuedID)))
}

func groupIf(g *group, ok bool) *group {
	if ok {
		return g
	}
	return nil
}

// withLatestCall looks for the group that a piece continues although its beginning is gone or rewritten.
func (j *joiner) withLatestCall(p *piece) *group {
	asked := p.items[:p.replyAt]
	for i, it := range slices.Backward(asked) {
		var g *group
		if it.kind == callItem {
			g = j.byKey[keyOf("call", it.hash)]
			g = groupIf(g, g != nil && g.hasGrown && g.pieces[len(g.pieces)-1].file == p.file)
		} else if it.kind == resultItem && !slices.ContainsFunc(asked[:i], isCall) { // the API holds the conversation
			g = j.byKey[keyOf("unanswered", hashOf(it.id))]
		}
		if p.mayJoin(g) && !slices.ContainsFunc(asked[:i], func(earlier *item) bool { return earlier.kind == callItem && !g.holds(earlier) }) {
			return g
		}
	}
	return nil
}
