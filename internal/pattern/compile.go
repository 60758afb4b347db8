package pattern

import (
	"slices"
	"strings"
	"unicode/utf8"
	"unsafe"
)

type operation uint8

const (
	opRead          operation = iota // read count characters of set
	opReadBackward                   // read one character of set, leftwards
	opScan                           // read up to count characters of set, the fewest first
	opBranch                         // go on; failing that, go to target
	opBranchAway                     // go to target; failing that, go on
	opJump                           // go to target
	opJoin                           // fail if this position has been here before
	opAssert                         // fail unless assertion holds
	opLook                           // run the next instructions as a lookaround, then go to target
	opRecord                         // write the position to the register index
	opClear                          // unset count registers, from index on
	opAdvanced                       // fail if the position is the one in the register index
	opBackreference                  // read the text between the registers index and index+1
	opAccept
)

// noJoin is the index of an opScan that does not record positions.
const noJoin = -1

type instruction struct {
	op                            operation
	assertion                     assertion
	negated, backward, ignoreCase bool
	count, target                 int32
	index                         int32 // of a register or a join
	set                           *characterSet
	// viable holds every byte that can come next in the text if a match is to go on from here.
	// It lets the matcher pass over most branches without trying them.
	viable byteSet
}

// A compiler writes the instructions for a tree.
//
// Only a backreference can observe which of several ways to match was taken. A pattern without
// one therefore records no groups, and its repetitions try the fewest turns first, which finds a
// match soonest and leaves little to go back to. What follows an instruction then depends on the
// position alone, so where paths join, a position that comes a second time has already failed.
// That makes the work linear in the text. A lookaround runs afresh each time, so it has no joins.
type compiler struct {
	*tree
	pattern  *Pattern
	budget   *Budget
	sets     map[*class]*characterSet
	literals map[rune]*characterSet
	useJoins bool
	backward bool
}

func compile(t *tree, budget *Budget) (*Pattern, error) {
	p := &Pattern{anchored: t.root.isAnchored()}
	c := compiler{tree: t, pattern: p, budget: budget, useJoins: !t.backreferences,
		sets: map[*class]*characterSet{}, literals: map[rune]*characterSet{}}
	if t.backreferences {
		p.registers = 2 * (t.groups + 1)
	}
	c.node(t.root)
	c.emit(instruction{op: opAccept})
	if *budget < 0 {
		return nil, ErrTooLarge
	}
	p.program = slices.Clone(p.program)
	findViableBytes(p.program)
	p.prefix = literalPrefix(p.program)
	return p, nil
}

// spend reports whether the budget covers n more elements.
func (c *compiler) spend(n int) bool {
	*c.budget -= Budget(n)
	return *c.budget >= 0
}

func (c *compiler) emit(i instruction) (at int) {
	if i.op != opRead { // the node of a character has paid for it
		c.spend(1)
	}
	c.pattern.program = append(c.pattern.program, i)
	return len(c.pattern.program) - 1
}

// aimHere makes the next instruction the target of earlier ones.
func (c *compiler) aimHere(sources ...int) {
	for _, at := range sources {
		c.pattern.program[at].target = int32(len(c.pattern.program))
	}
}

func (c *compiler) newJoin() int32 {
	if !c.useJoins {
		return noJoin
	}
	c.pattern.joins++
	return int32(c.pattern.joins - 1)
}

func (c *compiler) join() {
	if c.useJoins {
		c.emit(instruction{op: opJoin, index: c.newJoin()})
	}
}

func (c *compiler) node(n *node) {
	if !c.spend(1) {
		return
	}
	switch n.kind {
	case kindCharacter:
		op := opRead
		if c.backward {
			op = opReadBackward
		}
		c.emit(instruction{op: op, set: c.set(n.class), count: 1})
	case kindSequence:
		for i := range n.parts {
			if c.backward {
				i = len(n.parts) - 1 - i
			}
			c.node(n.parts[i])
		}
	case kindAlternation:
		parts := n.parts
		if c.spend(len(parts)/itemsPerElement) && !c.backward {
			parts = shareFirstCharacters(parts)
		}
		exits := c.alternation(parts)
		c.aimHere(exits...)
		if len(exits) > 0 {
			c.join()
		}
	case kindRepeat:
		c.repeat(n)
	case kindCapture:
		c.capture(n)
	case kindBackreference:
		c.backreference(n)
	case kindLookaround:
		c.lookaround(n)
	case kindAssertion:
		c.emit(instruction{op: opAssert, assertion: n.assertion, ignoreCase: n.ignoreCase})
	}
}

// alternation halves the list at each branch, so that the matcher passes over many parts at once.
// It returns the jumps that leave the parts, which have no target yet.
func (c *compiler) alternation(parts []*node) (exits []int) {
	if len(parts) == 1 {
		c.node(parts[0])
		return nil
	}
	branch := c.emit(instruction{op: opBranch})
	exits = c.alternation(parts[:len(parts)/2])
	exits = append(exits, c.emit(instruction{op: opJump}))
	c.aimHere(branch)
	return append(exits, c.alternation(parts[len(parts)/2:])...)
}

func (c *compiler) repeat(n *node) {
	body := n.parts[0]
	if body.kind == kindCharacter && !c.backreferences && !c.backward {
		c.repeatCharacter(c.set(body.class), n.least, n.most)
		return
	}
	for i := 0; i < n.least && *c.budget >= 0; i++ {
		c.turn(n)
	}
	branch := instruction{op: opBranchAway}
	if c.backreferences && !n.lazy {
		branch.op = opBranch
	}
	if n.most == unbounded {
		start := len(c.pattern.program)
		c.join()
		exit := c.emit(branch)
		c.optionalTurn(n)
		c.emit(instruction{op: opJump, target: int32(start)})
		c.aimHere(exit)
		return
	}
	var exits []int
	for i := n.least; i < n.most && *c.budget >= 0; i++ {
		exits = append(exits, c.emit(branch))
		c.optionalTurn(n)
	}
	c.aimHere(exits...)
	if len(exits) > 0 {
		c.join()
	}
}

// repeatCharacter counts the turns while matching, so that large bounds take no room.
func (c *compiler) repeatCharacter(set *characterSet, least, most int) {
	if least > 0 {
		c.emit(instruction{op: opRead, set: set, count: int32(least)})
	}
	switch {
	case most == unbounded:
		c.emit(instruction{op: opScan, set: set, count: unbounded, index: c.newJoin()})
	case most > least: // what follows depends on the turns that are left, so only its end is a join
		c.emit(instruction{op: opScan, set: set, count: int32(most - least), index: noJoin})
		c.join()
	}
}

// turn writes the body of a repetition once. Each turn starts with the groups inside it unset.
func (c *compiler) turn(n *node) {
	if c.backreferences && n.lastGroup >= n.group {
		c.emit(instruction{op: opClear, index: int32(2 * n.group), count: int32(2 * (n.lastGroup - n.group + 1))})
	}
	c.node(n.parts[0])
}

// optionalTurn writes a turn that fails if it reads nothing. With joins, such a turn ends by itself.
func (c *compiler) optionalTurn(n *node) {
	if c.useJoins || n.parts[0].kind == kindCharacter {
		c.turn(n)
		return
	}
	start := int32(c.pattern.registers)
	c.pattern.registers++
	c.emit(instruction{op: opRecord, index: start})
	c.turn(n)
	c.emit(instruction{op: opAdvanced, index: start})
}

func (c *compiler) capture(n *node) {
	if !c.backreferences {
		c.node(n.parts[0])
		return
	}
	before, after := int32(2*n.group), int32(2*n.group+1)
	if c.backward {
		before, after = after, before
	}
	c.emit(instruction{op: opRecord, index: before})
	c.node(n.parts[0])
	c.emit(instruction{op: opRecord, index: after})
}

// backreference reads each group of a name in turn. At most one is set, and the others read nothing.
func (c *compiler) backreference(n *node) {
	groups := []int{n.group}
	if n.name != "" {
		groups = c.names[n.name]
	}
	for _, group := range groups {
		c.emit(instruction{op: opBackreference, index: int32(2 * group), backward: c.backward, ignoreCase: n.ignoreCase})
	}
}

func (c *compiler) lookaround(n *node) {
	look := c.emit(instruction{op: opLook, negated: n.negated})
	inner := *c
	inner.useJoins, inner.backward = false, n.behind
	inner.node(n.parts[0])
	c.emit(instruction{op: opAccept})
	c.aimHere(look)
}

// itemsPerElement is how many spans of a class, or alternatives that are compared, count as one element of a budget.
const itemsPerElement = 8

// set works out a class, once however often it is written out.
func (c *compiler) set(written *class) *characterSet {
	if r, isLiteral := written.literal(); isLiteral {
		if c.literals[r] == nil {
			c.literals[r] = c.newSet(written)
		}
		return c.literals[r]
	}
	if c.sets[written] == nil {
		c.sets[written] = c.newSet(written)
	}
	return c.sets[written]
}

func (c *compiler) newSet(written *class) *characterSet {
	var spans []span
	for _, m := range written.members {
		if !c.spend(len(m.ranges) / itemsPerElement) {
			break
		}
		if m.negated {
			spans = append(spans, m.ranges.complement()...)
		} else {
			spans = append(spans, m.ranges...)
		}
	}
	characters := union(spans)
	if written.ignoreCase {
		others := characters.otherCases()
		c.spend(len(others) / itemsPerElement)
		characters = union(append(others, characters...))
	}
	if written.negated {
		characters = characters.complement()
	}
	c.pattern.size += int(unsafe.Sizeof(characterSet{})) + cap(characters)*int(unsafe.Sizeof(span{}))
	return newCharacterSet(characters)
}

// findViableBytes fills in viable, from the last instruction to the first. A jump back to the
// start of a loop leads to one that is not filled in yet, so the first pass takes any byte to be
// viable there. The second pass narrows that. A set that is too wide costs only time.
func findViableBytes(program []instruction) {
	for at := range program {
		program[at].viable = anyByte
	}
	for range 2 {
		for at := len(program) - 2; at >= 0; at-- {
			i, next := &program[at], &program[at+1].viable
			switch i.op {
			case opRead:
				i.viable = i.set.firstBytes
			case opScan:
				i.viable = next.with(&i.set.firstBytes)
			case opBranch, opBranchAway:
				i.viable = next.with(&program[i.target].viable)
			case opJump, opLook:
				i.viable = program[i.target].viable
			case opJoin, opRecord, opClear, opAdvanced, opAssert:
				i.viable = *next
			}
			if i.op == opAssert && i.assertion == textEnd {
				i.viable = byteSet{}
			}
		}
	}
}

// literalPrefix returns the text that a program must read first.
func literalPrefix(program []instruction) string {
	var prefix strings.Builder
	for _, i := range program {
		if i.op != opRead || len(i.set.ranges) != 1 {
			break
		}
		s := i.set.ranges[0]
		if s.low != s.high || s.low == utf8.RuneError || !utf8.ValidRune(s.low) {
			break
		}
		prefix.WriteRune(s.low)
		if i.count > 1 {
			break
		}
	}
	return prefix.String()
}
